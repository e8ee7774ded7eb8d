"""Find where the vertices of a batch of blobs lie.

Plain points, lines, polygons and their multiparts are found for all rows of one type at once. That walk
only accepts: a row that is unusual in any way is left to `wkb.Walk`.
"""

from collections.abc import Sequence
from struct import Struct
from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.geopackage.geometry import wkb
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints
from airflow_gpkg_quality.geopackage.geometry.buffer import Buffer
from airflow_gpkg_quality.geopackage.geometry.headers import Headers
from airflow_gpkg_quality.geopackage.geometry.wkb import Kind

# With fewer rows than this, a step of array operations costs more than walking each row alone.
FEWEST_ROWS_IN_STEP = 24
# The ISO type codes, Z and M included, are below this.
_CODES = 4000
_FIRST_KINDS = {wkb.POINT: Kind.POINT, wkb.LINESTRING: Kind.LINE, wkb.POLYGON: Kind.SHELL}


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


class _Skimmer:
    """Hop from count to count through rows of several runs, and note where each run starts."""

    def __init__(self, data: bytes, member_code: int, big: bool) -> None:
        dimensions, self.member = divmod(member_code, 1000)
        integer = Struct(">I" if big else "<I")
        self.data, self.read, self.header = (
            data,
            integer.unpack_from,
            bytes([not big]) + integer.pack(member_code),
        )
        self.vertex_bytes = 8 * (2 + dimensions.bit_count())
        self.starts: list[int] = []
        # Positions in `starts`.
        self.holes: list[int] = []

    def skim(self, at: int, end: int, parts: int) -> int:
        """Return the number of runs in a row's members, which begin `at`, or 0 if they are not plain."""
        data, read, starts, vertex_bytes = self.data, self.read, self.starts, self.vertex_bytes
        before, holes_before = len(starts), len(self.holes)
        while parts and data.startswith(self.header, at, end):
            at += 5
            rings = 1
            if self.member == wkb.POLYGON:
                (rings,), at = read(data, at), at + 4
                if not 0 < 4 * rings <= end - at:
                    break
                if rings > 1:
                    self.holes += range(len(starts) + 1, len(starts) + rings)
            while rings and at < end:
                starts.append(at)
                at += vertex_bytes if self.member == wkb.POINT else 4 + vertex_bytes * read(data, at)[0]
                rings -= 1
            if rings:
                break
            parts -= 1
        if parts:
            del starts[before:], self.holes[holes_before:]
        return len(starts) - before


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
            found = [runs.select(np.flatnonzero(self.types[runs.rows])) for runs in found]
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
        # A layer nearly always has one code, or two: rows of one code and byte order take the same steps.
        keys = np.where((order > 1) | (codes >= _CODES), 0, codes * 2 + (order == 0))
        found = []
        for key in np.flatnonzero(np.bincount(keys)).tolist():
            code, big = divmod(key, 2)
            if wkb.POINT <= code % 1000 <= wkb.MULTIPOLYGON:
                found.append(self._walk_alike(rows[keys == key], at[keys == key], code, bool(big)))
        return found

    def _walk_alike(self, rows: Ints, at: Ints, code: int, big: bool) -> Runs:
        """Return the runs of the plain rows among some of one type, and note those rows' type."""
        dimensions, base = divmod(code, 1000)
        buffer, big_endian = self.buffer, np.array([big])
        multi = base >= wkb.MULTIPOINT
        member, ordinates = base - 3 * multi, 2 + dimensions.bit_count()
        self.types[rows], self.dimensions[rows] = base, dimensions

        # Most rows have one run, at a known place.
        parts, lone = np.ones(len(rows), np.int64), np.ones(len(rows), dtype=bool)
        if multi:
            parts, at = buffer.integers(at + 5, big_endian), at + 9
            lone = (
                (parts == 1) & (buffer.bytes[at] != big) & (buffer.integers(at + 1, big_endian) == code - 3)
            )
        if member == wkb.POLYGON:
            lone &= buffer.integers(at + 5, big_endian) == 1
        owners, starts = rows, at + (9 if member == wkb.POLYGON else 5)
        kinds = np.full(len(rows), _FIRST_KINDS[member], np.int64)
        if not lone.all():
            others, runs_a_row = ~lone, lone.astype(np.int64)
            skimmer = _Skimmer(buffer.data, code - 3 * multi, big)
            arguments = at[others].tolist(), buffer.ends[rows[others]].tolist(), parts[others].tolist()
            runs_a_row[others] = list(map(skimmer.skim, *arguments))
            self.types[rows[runs_a_row == 0]] = 0
            owners, starts, kinds = (column.repeat(runs_a_row) for column in (rows, starts, kinds))
            skimmed = np.flatnonzero(others.repeat(runs_a_row))
            starts[skimmed], kinds[skimmed[skimmer.holes]] = skimmer.starts, Kind.HOLE

        counts = np.ones(len(owners), np.int64)
        if member != wkb.POINT:
            counts, starts = buffer.integers(starts, big_endian), starts + 4
        after = starts + 8 * ordinates * counts
        good = (counts >= member) & (after <= buffer.ends[owners])  # 2 for a line, 3 for a ring
        if member != wkb.LINESTRING:
            # A ring must close. For a point this only turns away NaN, which may mean that it is empty.
            last = np.where(good, after - 8 * ordinates, starts)
            same = buffer.doubles(starts, 2, big_endian) == buffer.doubles(last, 2, big_endian)
            good &= same[:, 0] & same[:, 1]
        self.types[owners[~good]] = 0
        return Runs(owners, starts, counts, kinds, np.full(len(owners), ordinates), np.full(len(owners), big))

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
