"""A layer's fingerprints: a few bytes for each cell, enough to compare the next version without this one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.comparison.hashing import Codes, combine, hash_numbers, is_filled, shorten
from airflow_gpkg_quality.comparison.traits import Traits
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints

Array = NDArray[Any]
# A part of a feature is a column, by its name, or the geometry.
Part = str | None
GEOMETRY: Part = None


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """One version of a layer. Its arrays have an entry for each row, in the order of the scan.

    An array is fetched each time it is asked for, so that only a few are in memory at once.
    """

    count: int
    # Without the fid and the geometry.
    columns: tuple[str, ...]
    fid_column: str | None
    has_geometry: bool
    fetch: Callable[[str], Array]

    def measure(self, name: str) -> Array:
        """Return one measure of each geometry.

        `x` and `y` are the south-west corner of the bounds, NaN without any, and `width` and `height` their
        size. `area` is 0 for lines, and `length` is 0 for polygons. `vertices` and `rings` are counts.
        `heading` changes sign with a line's direction, and `z` is the mean height.
        """
        return np.broadcast_to(self.fetch(name), self.count)

    @cached_property
    def fids(self) -> Ints:
        return self.measure("fid steps").cumsum(dtype=np.int64)

    @cached_property
    def sample(self) -> Ints:
        """The rows that have traits, in order."""
        return self.fetch("sample")

    @cached_property
    def _positions(self) -> dict[str, int]:
        positions = {name: position for position, name in enumerate(self.columns)}
        return {name.casefold(): position for name, position in positions.items()} | positions

    def _position(self, column: str) -> int | None:
        return self._positions.get(column, self._positions.get(column.casefold()))

    def has(self, column: str) -> bool:
        """Return whether the layer has that attribute column, in any letter case."""
        return self._position(column) is not None

    def is_fid(self, column: str) -> bool:
        return not self.has(column) and column.casefold() == (self.fid_column or "").casefold()

    def codes(self, part: Part) -> Codes:
        """Return a code for each cell of an attribute column, of the fid column or of the geometry."""
        if part is None:
            return self.measure("geometry")
        if self.is_fid(part):
            return shorten(hash_numbers(self.fids))
        return self.measure(f"codes {self._position(part)}")

    def key_codes(self, parts: Sequence[Part]) -> Codes:
        """Return one code for each row from several parts, which is NULL if any of them is NULL or blank."""
        if len(parts) == 1:
            return self.codes(parts[0])
        codes = list(map(self.codes, parts))
        return shorten(combine(codes, self.count) * np.logical_and.reduce(list(map(is_filled, codes))))

    def traits(self, column: str) -> Traits:
        """Return the traits of an attribute column's values in the rows of `sample`."""
        return self.fetch(f"traits {self._position(column)}")

    def centres(self, rows: Ints | slice = slice(None)) -> tuple[Floats, Floats]:
        """Return the x and the y of the middle of those rows' bounds."""
        with np.errstate(all="ignore"):
            x = self.measure("x")[rows] + self.measure("width")[rows] / 2
            y = self.measure("y")[rows] + self.measure("height")[rows] / 2
        return x, y

    def numbers_the_rows(self, column: str) -> bool:
        """Return whether the column is the fid, or counts up by one as an export's own numbering does."""
        if self.is_fid(column):
            return True
        starts = self.traits(column)["number"] - self.sample
        if self.count < 2 or not (starts == starts[0]).all() or not abs(starts[0]) < 2**53:
            return False
        numbers = np.arange(self.count) + int(starts[0])
        return np.array_equal(self.codes(column), shorten(hash_numbers(numbers)))
