"""Find where the vertices of a batch of blobs lie.

Plain points, lines, polygons and their multiparts are walked side by side, one ring of every row at each
step. That walk only accepts: a row that is unusual in any way is left to `wkb.Walk`.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.geopackage.geometry import wkb
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints
from airflow_gpkg_quality.geopackage.geometry.buffer import Buffer
from airflow_gpkg_quality.geopackage.geometry.headers import Headers
from airflow_gpkg_quality.geopackage.geometry.wkb import Kind

# With fewer rows than this, a step of array operations costs more than walking each row alone.
FEWEST_ROWS_IN_STEP = 24


class Runs(NamedTuple):
    """One entry for each point, line or ring that has vertices, in stored order."""

    rows: Ints
    offsets: Ints
    counts: Ints
    kinds: Ints
    ordinates: Ints
    big_endian: Bools

    def select(self, which: Bools | Ints) -> "Runs":
        return Runs._make(column[which] for column in self)


class Layout:
    """The types and runs of vertices of each row. An unreadable row has type 0, no runs and a problem."""

    def __init__(self, values: Sequence[object]) -> None:
        size = len(values)
        self.values = values
        self.buffer = Buffer(values)
        self.headers = Headers(self.buffer)
        self.types = np.zeros(size, np.int64)
        self.dimensions = np.zeros(size, np.int64)  # 1 for Z, plus 2 for M
        self.nesting = np.zeros(size, np.uint64)
        self.curved = np.zeros(size, dtype=bool)
        self.faceted = np.zeros(size, dtype=bool)
        self.empty_part = np.zeros(size, dtype=bool)
        self.problems: dict[int, str] = {}

        found = self._walk_together() if size >= FEWEST_ROWS_IN_STEP else []
        left = np.flatnonzero((self.types == 0) & ~self.buffer.null)
        if len(left) or not found:
            found = [runs.select(self.types[runs.rows] > 0) for runs in found]
            found.append(self._walk_each(left))
        self.runs = found[0]
        if len(found) > 1:
            joined = Runs._make(map(np.concatenate, zip(*found, strict=True)))
            self.runs = joined.select(joined.offsets.argsort(kind="stable"))

    def _walk_together(self) -> list[Runs]:
        rows = np.flatnonzero(self.headers.sound)
        at = self.headers.wkb_starts[rows]
        order = self.buffer.bytes[at]
        codes = self.buffer.integers(at + 1, order == 0)
        codes[order > 1] = 0
        # A layer nearly always has one code, or two: rows of one code and byte order take the same steps.
        keys = codes * 2 + (order == 0)
        if len(keys) and (keys == keys[0]).all():
            return self._walk_alike(rows, at, int(keys[0]))
        common = [key for key, count in Counter(keys.tolist()).items() if count >= FEWEST_ROWS_IN_STEP]
        return [runs for key in common for runs in self._walk_alike(rows[keys == key], at[keys == key], key)]

    def _walk_alike(self, rows: Ints, at: Ints, key: int) -> list[Runs]:
        code, big = divmod(key, 2)
        dimensions, base = divmod(code, 1000)
        if dimensions > 3 or not wkb.POINT <= base <= wkb.MULTIPOLYGON:
            return []
        self.dimensions[rows] = dimensions
        buffer, big_endian = self.buffer, np.array([bool(big)])
        multi = base >= wkb.MULTIPOINT
        member = base - 3 * multi
        ordinates = 2 + dimensions.bit_count()
        ends = buffer.ends[rows]
        parts_left = np.ones(len(rows), np.int64)
        rings_left = np.zeros(len(rows), np.int64)
        if multi:
            parts_left = buffer.integers(at + 5, big_endian)
            at = at + 9

        found = []
        while len(rows) >= FEWEST_ROWS_IN_STEP:
            opens_part = rings_left == 0
            parts_left = parts_left - opens_part
            good = parts_left >= 0
            if multi:
                is_member = buffer.integers(at + 1, big_endian) == code - 3
                good &= (is_member & (buffer.bytes[at] == 1 - big)) | ~opens_part
            if member == wkb.POLYGON:
                rings_left = np.where(opens_part, buffer.integers(at + 5, big_endian), rings_left) - 1
                good &= rings_left >= 0
                kinds = Kind.HOLE.value - opens_part.astype(np.int64)
                at = at + 9 * opens_part
            else:
                kinds = np.full(len(rows), Kind.POINT if member == wkb.POINT else Kind.LINE, np.int64)
                at = at + 5
            if member == wkb.POINT:
                counts = np.ones(len(rows), np.int64)
            else:
                counts = buffer.integers(at, big_endian)
                good &= counts >= member  # 2 for a line, 3 for a ring
                at = at + 4
            after = at + 8 * ordinates * counts
            good &= after <= ends
            if member != wkb.LINESTRING:
                # A ring must close. For a point this only turns away NaN, which may mean that it is empty.
                last = np.where(good, after - 8 * ordinates, at)
                same = buffer.doubles(at, 2, big_endian) == buffer.doubles(last, 2, big_endian)
                good &= same[:, 0] & same[:, 1]
            found.append(
                Runs(rows, at, counts, kinds, np.full(len(rows), ordinates), big_endian.repeat(len(rows)))
            )
            more = (parts_left > 0) | (rings_left > 0)
            self.types[rows[good & ~more]] = base
            going = np.flatnonzero(good & more)
            rows, at, ends = rows[going], after[going], ends[going]
            parts_left, rings_left = parts_left[going], rings_left[going]
        return found

    def _walk_each(self, rows: Ints) -> Runs:
        numbers: list[int] = []
        run_counts = []
        self.dimensions[rows] = 0
        for row in rows.tolist():
            try:
                walk = wkb.Walk(self.values[row])
            except wkb.BlobError as error:
                self.problems[row] = str(error)
                run_counts.append(0)
                continue
            numbers += walk.runs
            run_counts.append(len(walk.runs) // 5)
            self.types[row] = walk.type
            self.dimensions[row] = walk.has_z + 2 * walk.has_m
            if walk.empty_part:
                self.empty_part[row] = True
            if walk.nesting:
                self.nesting[row] = walk.nesting
                self.curved[row] = walk.curved
                self.faceted[row] = bool(walk.faceted)
        offsets, counts, kinds, ordinates, big = np.array(numbers, np.int64).reshape(-1, 5).T.copy()
        owners = rows.repeat(run_counts)
        return Runs(owners, offsets + self.buffer.starts[owners], counts, kinds, ordinates, big > 0)

    def wkb_at(self, rows: Ints) -> list[bytes | None]:
        """The WKB of those rows; None where it is NULL or unreadable."""
        data = self.buffer.data
        starts = np.where(self.types[rows] > 0, self.headers.wkb_starts[rows], 0).tolist()
        ends = self.buffer.ends[rows].tolist()
        return [data[start:end] if start else None for start, end in zip(starts, ends, strict=True)]
