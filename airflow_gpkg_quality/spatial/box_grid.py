"""A grid index of boxes. On a damaged coverage it halves the time that topology takes with an STRtree."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.vertices import offsets_of, spread

# Beyond these, for each box, the boxes are too unlike or too crowded for a grid.
_MOST_CELLS, _MOST_CANDIDATES = 16, 100
_FIRST_COLUMN, _FIRST_ROW = np.uint8(1), np.uint8(2)
_CANDIDATES_AT_ONCE = 32_768
# A cell is this many average boxes wide.
_BOXES_ACROSS = 3
_MOST_MASK_SIDE = 512
# Four true values, read as one number.
_ALL_FOUR = 0x01010101


class _CellMembers(NamedTuple):
    """The entries of the index: one for each cell that each box reaches."""

    positions: Ints
    cells: Ints
    # Whether the cell is in its box's first column, and in its first row.
    firsts: NDArray[np.uint8]


class BoxGrid:
    def __init__(self, boxes: Floats) -> None:
        sides, self._sides = np.ascontiguousarray(boxes.T), _facing_in(boxes)
        self._filed: _CellMembers | None = None
        missing = np.isnan(sides).any(axis=0)
        real = sides[:, ~missing] if missing.any() else sides
        if not (real.size and np.isfinite(real).all()):
            return
        self._corner = real[:2].min(axis=1)
        extent, count = real[2:].max(axis=1) - self._corner, real.shape[1]
        usual = _BOXES_ACROSS * (real[2:] - real[:2]).mean()
        self._side = max(usual, np.sqrt(extent.prod() / count) / 2, extent.sum() / count) or 1.0
        self._shape = (extent / self._side).astype(np.int64) + 1
        if entries := self._entries(sides):
            keys = np.sort(entries.cells << 34 | entries.positions << 2 | entries.firsts)
            self._filed = _CellMembers(
                keys >> 2 & 0xFFFFFFFF, keys >> 34, keys.astype(np.uint8) & np.uint8(3)
            )
            self._counts = np.bincount(entries.cells, minlength=self._shape.prod())
            self._starts = self._counts.cumsum() - self._counts

    def meeting(self, others: Floats) -> Ints | None:
        """Pairs of a box in `others` and one of ours that meet, in two rows. None if a tree is quicker."""
        sides = np.ascontiguousarray(others.T)
        if not (self._filed and (entries := self._entries(sides))):
            return None
        counts = self._counts[entries.cells]
        if counts.sum() > _MOST_CANDIDATES * len(others):
            return None
        return self._meeting(_facing_in(others), entries, self._starts[entries.cells], counts)

    def pairs(self, groups: Ints, most: int) -> Ints | None:
        """Pairs of our boxes that meet and differ in group, in two rows. None if a tree is quicker."""
        if not (filed := self._filed):
            return None
        # Within its cell, an entry is compared with those of the later groups.
        lasts = np.flatnonzero(np.diff(filed.cells << 32 | groups[filed.positions], append=-1))
        starts = (lasts + 1).repeat(np.diff(lasts, prepend=-1))
        counts = (self._starts + self._counts)[filed.cells] - starts
        totals = offsets_of(counts)
        if totals[-1] > min(_MOST_CANDIDATES * len(groups), most):
            return None
        cuts = totals.searchsorted(np.arange(_CANDIDATES_AT_ONCE, totals[-1], _CANDIDATES_AT_ONCE))
        spans = map(slice, [0, *cuts], [*cuts, None])
        return np.hstack(
            [
                self._meeting(
                    self._sides, _CellMembers._make(one[span] for one in filed), starts[span], counts[span]
                )
                for span in spans
            ]
        )

    def _meeting(self, sides: Floats, entries: _CellMembers, starts: Ints, counts: Ints) -> Ints:
        """Compares each of the entries, whose boxes face in as `sides`, with a run of the filed ones."""
        assert self._filed
        filed, entry = spread(starts, counts), np.arange(len(counts)).repeat(counts)
        found = self._filed.positions.take(filed)
        asked = sides.take(entries.positions, axis=0)[:, [2, 3, 0, 1]]
        meet = self._sides.take(found, axis=0) <= np.negative(asked, order="C").take(entry, axis=0)
        kept = np.flatnonzero(meet.view(np.uint32) == _ALL_FOUR)
        # Two boxes may share several cells, of which only the lower left one counts.
        firsts = entries.firsts[entry[kept]] | self._filed.firsts[filed[kept]]
        kept = kept[firsts == _FIRST_COLUMN | _FIRST_ROW]
        return np.array([entries.positions[entry[kept]], found[kept]])

    def _entries(self, sides: Floats) -> _CellMembers | None:
        low, high = _cells(sides, self._corner, self._side, self._shape)
        columns, rows = np.maximum(high - low + 1, 0)
        rows[np.isnan(sides).any(axis=0)] = 0
        if columns @ rows > _MOST_CELLS * len(rows):
            return None
        counts = columns * rows
        positions = np.arange(len(rows)).repeat(counts)
        cells = (low[1] * self._shape[0] + low[0])[positions]
        firsts = np.full(len(cells), _FIRST_COLUMN | _FIRST_ROW)
        # Most boxes reach one cell, so only the further cells are worked out.
        further = np.flatnonzero(positions[1:] == positions[:-1]) + 1
        spanning = positions[further]
        row, column = np.divmod(further - offsets_of(counts)[spanning], columns[spanning])
        cells[further] += row * self._shape[0] + column
        firsts[further] = (column == 0) * _FIRST_COLUMN | (row == 0) * _FIRST_ROW
        return _CellMembers(positions, cells, firsts)


class BoxMask:
    """The cells that some boxes reach, on a grid over the boxes in `extent`."""

    def __init__(self, boxes: Floats, extent: Floats) -> None:
        side = min(_MOST_MASK_SIDE, 32 * int(np.sqrt(len(boxes))))
        corner = extent[:, :2].min(axis=0)
        self._grid = corner, float((extent[:, 2:] - corner).max()) / side, np.array([side, side])
        # Each box is a difference at its four corners, which two running sums fill in.
        steps = np.zeros((side + 1) ** 2, np.int32)
        for sign, cells in zip((1, -1, -1, 1), self._corners(boxes), strict=True):
            np.add.at(steps, cells, np.int32(sign))
        reached = _summed(steps.reshape(side + 1, -1))[:-1, :-1] > 0
        self._totals = _summed(np.pad(reached, (1, 0))).ravel()

    def may_meet(self, others: Floats) -> Bools:
        """Which of `others` may meet one of the boxes. Some that only come close are included."""
        low, first, second, high = (self._totals[cells] for cells in self._corners(others))
        reached: Bools = low + high > first + second
        return reached

    def _corners(self, boxes: Floats) -> list[Ints]:
        (low, high), width = _cells(boxes.T, *self._grid), self._grid[2][0] + 1
        return [row * width + column for row in (low[1], high[1] + 1) for column in (low[0], high[0] + 1)]


def _facing_in(boxes: Floats) -> Floats:
    """The boxes with their upper sides negated, so that one comparison serves for all four sides."""
    sides = np.array(boxes, np.float64, order="C")
    np.negative(sides[:, 2], out=sides[:, 2])
    np.negative(sides[:, 3], out=sides[:, 3])
    return sides


def _summed(table: NDArray[np.int32] | Bools) -> NDArray[np.int32]:
    return table.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32)


def _cells(sides: Floats, corner: Floats, side: float, shape: Ints) -> Ints:
    """The column and row of each box's lower corner, and of its upper one. Those outside go to the edge."""
    steps = sides.reshape(2, 2, -1) - corner[:, None]
    steps /= side
    np.fmin(np.fmax(steps, 0, out=steps), shape[:, None] - 1.0, out=steps)
    return steps.astype(np.int64)
