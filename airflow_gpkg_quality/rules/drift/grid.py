"""A small grid of feature counts. It stands in for fingerprints where a manifest is all there is.

Cells are squares whose side is a power of two, on one lattice for all files. A layer gets the finest one at
which it occupies few enough cells, so clusters and strays cost nothing, and two grids can always be compared.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.rules.base import Aggregator, Scan
from airflow_gpkg_quality.rules.drift.packing import pack, unpack

MOST_CELLS = 1024
_STEPS_A_UNIT = 2.0**24
_FARTHEST = 2.0**36
# A third of a cell at every level, so that round coordinates never lie on a line of the lattice.
_OFFSET = 0x0555555555555555
_WIDEST = 1 << 13
_CELL = np.dtype([("x", "<u2"), ("y", "<u2"), ("count", "<u4")])


def _spread(numbers: Ints) -> NDArray[np.uint32]:
    """The low 16 bits of each, with a zero between every two."""
    bits = numbers.astype(np.uint16).astype(np.uint32)
    for shift, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        bits |= bits << shift
        bits &= mask
    return bits


@dataclass(frozen=True)
class Grid:
    # A cell is 2**level steps wide.
    level: int
    x: Ints
    y: Ints
    counts: Ints

    @classmethod
    def of_points(cls, x: Floats, y: Floats) -> Grid:
        x_steps, y_steps = (
            np.floor(axis.clip(-_FARTHEST, _FARTHEST) * _STEPS_A_UNIT).astype(np.int64) + _OFFSET
            for axis in (x, y)
        )
        return cls(0, x_steps, y_steps, np.ones(len(x), np.int64))

    @classmethod
    def joined(cls, grids: list[Grid]) -> Grid:
        """All their cells, at the coarsest one's level. A cell may come more than once."""
        level = max(grid.level for grid in grids)
        parts = [(one.x >> level - one.level, one.y >> level - one.level, one.counts) for one in grids]
        return cls(level, *map(np.concatenate, zip(*parts, strict=True)))

    def reduced(self, most: int) -> Grid:
        """At the finest level with at most `most` cells. It takes at least four to cover any place."""
        ends = [(int(axis.min()), int(axis.max())) for axis in (self.x, self.y)]
        shift = next(s for s in range(64) if all((high >> s) - (low >> s) < _WIDEST for low, high in ends))
        # In Z-order, the cells of any coarser level are runs, which end where high bits change.
        # The low half of each number carries its position through the sort.
        ranked = np.empty((len(self.x), 2), "<u4")
        ranked[:, 0] = np.arange(len(ranked))
        ranked[:, 1] = _spread(self.x >> shift) << 1 | _spread(self.y >> shift)
        ranked.view("<u8").ravel().sort()
        order, codes = ranked.T
        jumps = codes[1:] ^ codes[:-1]
        further = (int(np.partition(jumps, -most)[-most]).bit_length() + 1) // 2 if len(jumps) >= most else 0
        starts = np.append(0, np.flatnonzero(jumps >= 4**further) + 1)
        first, shift = order[starts], shift + further
        counts = np.add.reduceat(self.counts.take(order), starts)
        return Grid(self.level + shift, self.x[first] >> shift, self.y[first] >> shift, counts)

    def cells(self, level: int) -> dict[tuple[int, int], int]:
        """The counts by column and row, at this or a coarser level."""
        found: dict[tuple[int, int], int] = {}
        shift = level - self.level
        for x, y, count in zip(self.x.tolist(), self.y.tolist(), self.counts.tolist(), strict=True):
            found[x >> shift, y >> shift] = found.get((x >> shift, y >> shift), 0) + count
        return found

    def count_outside(self, box: tuple[float, float, float, float]) -> int:
        """The features in cells that do not touch `box`."""
        west, south, east, north = cell_bounds(self.x, self.y, self.level)
        return int(self.counts[(east < box[0]) | (north < box[1]) | (west > box[2]) | (south > box[3])].sum())

    def to_json(self) -> dict[str, JsonValue]:
        west, south = int(self.x.min()), int(self.y.min())
        records = np.empty(len(self.x), _CELL)
        records["x"], records["y"], records["count"] = self.x - west, self.y - south, self.counts
        # As text, because they are too large for readers that make every number a float.
        origin = f"{west} {south}"
        return {"level": self.level, "origin": origin, "cells": pack(np.sort(records, order=["x", "y"]))}

    @classmethod
    def from_json(cls, stored: Any) -> Grid:
        records, (west, south) = unpack(stored["cells"], _CELL), map(int, stored["origin"].split())
        x, y, counts = (records[name].astype(np.int64) for name in ("x", "y", "count"))
        return cls(stored["level"], x + west, y + south, counts)


def cell_bounds(x: Ints, y: Ints, level: int) -> list[Floats]:
    """West, south, east and north, in the layer's units."""
    return [((axis << level) - _OFFSET) / _STEPS_A_UNIT for axis in (x, y, x + 1, y + 1)]


def features_between(before: Grid, now: Grid) -> tuple[Floats, Floats, Ints]:
    """Return stand-ins for the features of two grids, in their cells, as `local_losses` takes them."""
    level = max(before.level, now.level)
    old, new = before.cells(level), now.cells(level)
    cells = sorted(old | new)
    had, has = (np.array([counts.get(cell, 0) for cell in cells]) for counts in (old, new))
    counts = np.column_stack(
        [np.maximum(had - has, 0), np.minimum(had, has), np.maximum(has - had, 0)]
    ).ravel()
    x, y = np.array(cells).T
    which = np.arange(len(counts)).repeat(counts)
    west, south, east, north = (side[which // 3] for side in cell_bounds(x, y, level))
    across, up = np.random.default_rng(0).random((2, len(which)))
    return west + across * (east - west), south + up * (north - south), which % 3 - 1


class GridAggregator(Aggregator[Grid | None, JsonValue]):
    """A feature counts in the cell that holds the middle of its bounds. None if no feature has a place."""

    def measure(self, batch: Batch) -> Grid | None:
        x, y = batch.geometries.centres.T
        if not (placed := np.isfinite(x) & np.isfinite(y)).all():
            x, y = x[placed], y[placed]
        return Grid.of_points(x, y).reduced(MOST_CELLS) if len(x) else None

    def merge(self, partials: list[Grid | None], scan: Scan) -> JsonValue:
        if not (grids := [grid for grid in partials if grid]):
            return None
        grid = Grid.joined(grids)
        # With a cell for each feature, every edit would move one.
        return grid.reduced(min(MOST_CELLS, max(4, int(grid.counts.sum()) // 2))).to_json()
