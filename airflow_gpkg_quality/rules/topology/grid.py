"""Boxes filed under the cells of a grid. Unlike a tree in GEOS, it needs no geometry for each box."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.vertices import spread

# Beyond these, for each box, the boxes are too unlike or too crowded for a grid.
_MOST_CELLS, _MOST_CANDIDATES = 16, 100
_FIRST_COLUMN, _FIRST_ROW = np.uint8(1), np.uint8(2)


class _Entries(NamedTuple):
    """One for each cell that each box reaches."""

    positions: Ints
    cells: Ints
    # Whether the cell is in its box's first column, and in its first row.
    firsts: NDArray[np.uint8]


class Grid:
    def __init__(self, boxes: Floats) -> None:
        self._sides = np.ascontiguousarray(boxes.T)
        self._filed: _Entries | None = None
        real = self._sides[:, ~np.isnan(self._sides).any(axis=0)]
        if not (real.size and np.isfinite(real).all()):
            return
        self._corner = real[:2].min(axis=1)
        extent, count = real[2:].max(axis=1) - self._corner, real.shape[1]
        usual = (real[2:] - real[:2]).sum() / count
        self._side = max(usual, np.sqrt(extent.prod() / count) / 2, extent.sum() / count) or 1.0
        self._shape = (extent / self._side).astype(np.int64) + 1
        if entries := self._entries(self._sides):
            order = np.sort(entries.cells << 32 | np.arange(len(entries.cells))) & 0xFFFFFFFF
            self._filed = _Entries._make(column[order] for column in entries)
            self._counts = np.bincount(entries.cells, minlength=self._shape.prod())
            self._starts = self._counts.cumsum() - self._counts

    def meeting(self, others: Floats) -> Ints | None:
        """Two rows: positions in `others`, ascending, and of our boxes. None if a tree would be quicker."""
        sides = np.ascontiguousarray(others.T)
        if not (self._filed and (entries := self._entries(sides))):
            return None
        counts = self._counts[entries.cells]
        if counts.sum() > _MOST_CANDIDATES * len(others):
            return None
        filed = spread(self._starts[entries.cells], counts)
        # Two boxes may share several cells, of which only the lower left one counts.
        firsts = entries.firsts.repeat(counts) | self._filed.firsts[filed]
        once = np.flatnonzero(firsts == _FIRST_COLUMN | _FIRST_ROW)
        asked, found = entries.positions.repeat(counts)[once], self._filed.positions[filed[once]]
        for low, high in ((0, 2), (1, 3)):
            meet = self._sides[low][found] <= sides[high][asked]
            meet &= self._sides[high][found] >= sides[low][asked]
            kept = np.flatnonzero(meet)
            asked, found = asked[kept], found[kept]
        return np.array([asked, found])

    def _entries(self, sides: Floats) -> _Entries | None:
        steps = (sides.reshape(2, 2, -1) - self._corner[:, None]) / self._side
        low, high = np.fmin(np.fmax(steps, 0), self._shape[:, None] - 1).astype(np.int64)
        columns, rows = np.maximum(high - low + 1, 0)
        counts = columns * rows
        counts[np.isnan(sides).any(axis=0)] = 0
        if counts.sum() > _MOST_CELLS * len(counts):
            return None
        positions = np.arange(len(counts)).repeat(counts)
        row, column = np.divmod(spread(np.zeros_like(counts), counts), columns[positions])
        cells = (low[1] * self._shape[0] + low[0])[positions] + row * self._shape[0] + column
        return _Entries(positions, cells, (column == 0) * _FIRST_COLUMN | (row == 0) * _FIRST_ROW)
