"""Settle most features from their bounds alone.

A raster marks the cells that any outline passes through. A box that meets no marked cell lies wholly inside
or wholly outside each shape, like every other point of the unmarked cells beside it.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.geopackage.geometry.vertices import offsets_of, spread

_VERTICES_AT_ONCE = 250_000
_LONGEST_SIDE = 20_000
_MOST_PIECES = 4_000_000
# In cells. Far more than rounding can move a point.
_SLACK = 1e-3


class Raster:
    """A raster of the outlines of `shapes`: about `cells` square cells over `box`, which has an area."""

    def __init__(self, shapes: Shapes, tree: shapely.STRtree, box: Floats, cells: int) -> None:
        self._origin, sides = box[:2], box[2:] - box[:2]
        self._cell = max(float(np.sqrt(sides.prod() / cells)), sides.max() / _LONGEST_SIDE)
        self._size: Ints = (sides // self._cell).astype(np.int64) + 1
        marked = self._outlines(shapes[tree.query(shapely.box(*box[:2], *box[:2] + self._size * self._cell))])
        self._marked_before = np.zeros((marked.shape[0] + 1, marked.shape[1] + 1), np.int32)
        marked.cumsum(axis=1, dtype=np.int32, out=self._marked_before[1:, 1:])
        for below, above in pairwise(self._marked_before):  # Five times as fast as a cumsum down columns.
            above += below

        # A run is a stretch of unmarked cells in one row. One point tells which shapes hold all of it.
        opens = ~marked
        opens[:, 1:] &= marked[:, :-1]
        self._run_starts = np.flatnonzero(opens)
        row, column = np.divmod(self._run_starts, self._size[0])
        x, y = (self._origin + (np.column_stack([column, row]) + 0.5) * self._cell).T
        runs, holders = tree.query(shapely.points(x, y))
        held = shapely.intersects_xy(shapes[holders], x[runs], y[runs])
        self._holders: Ints = holders[held]
        self._holder_counts = np.bincount(runs[held], minlength=len(x))
        self._holder_starts = offsets_of(self._holder_counts)

    def settle(self, boxes: Floats) -> tuple[Bools, Ints, Ints]:
        """Which boxes are clear of all outlines, and the pairs of such a box and a shape that holds it."""
        low = np.floor(self._in_cells(boxes[:, :2]) - _SLACK)
        high = np.floor(self._in_cells(boxes[:, 2:]) + _SLACK) + 1
        rows = np.flatnonzero(((low >= 0) & (high <= self._size[:, None])).all(axis=0))
        (left, bottom), (right, top) = (ends.take(rows, axis=1).astype(np.int64) for ends in (low, high))
        before = self._marked_before.take
        upper, lower = top * (self._size[0] + 1), bottom * (self._size[0] + 1)
        unmarked = before(upper + right) - before(upper + left) == before(lower + right) - before(
            lower + left
        )
        rows = rows[unmarked]
        runs = self._run_starts.searchsorted((bottom * self._size[0] + left)[unmarked], side="right") - 1
        counts = self._holder_counts[runs]
        clear = np.zeros(len(boxes), dtype=bool)
        clear[rows] = True
        return clear, rows.repeat(counts), self._holders[spread(self._holder_starts[runs], counts)]

    def _in_cells(self, xy: Floats) -> Floats:
        """The coordinates in cells, as a row of x and a row of y, on which NumPy is faster than on pairs."""
        return (np.ascontiguousarray(xy.T) - self._origin[:, None]) / self._cell

    def _outlines(self, shapes: Shapes) -> Bools:
        marked = np.zeros(self._size[::-1], dtype=bool)
        weights = shapely.get_num_coordinates(shapes).cumsum() // _VERTICES_AT_ONCE
        for some in np.split(shapes, np.flatnonzero(np.diff(weights)) + 1):
            xy, owners = shapely.get_coordinates(shapely.get_parts(some), return_index=True)
            places = self._in_cells(xy)
            # Along a detailed outline, most edges stay in the cell where the next one starts.
            x, y = np.floor(places)
            last = np.r_[owners[1:] != owners[:-1], True]
            edges = np.flatnonzero(np.r_[(x[1:] != x[:-1]) | (y[1:] != y[:-1]), True] | last)[: len(xy)]
            # The step from a shell to its hole counts as an edge too, which only marks more.
            starts, ends = places.take(edges, axis=1), places.take(edges + ~last[edges], axis=1)
            long = (np.abs(ends - starts) > 0.9).any(axis=0)
            pieces = self._pieces(starts[:, long], ends[:, long])
            if pieces is None:
                return np.ones_like(marked)
            ends[:, long] = starts[:, long]
            self._mark(marked, starts, ends)
            self._mark(marked, *pieces)
        return marked

    def _pieces(self, starts: Floats, ends: Floats) -> tuple[Floats, Floats] | None:
        """The edges' parts on the grid, in pieces shorter than a cell. None if there would be too many."""
        steps = ends - starts
        with np.errstate(all="ignore"):
            # How far along each edge it meets the grid's sides, one cell out.
            near, far = (-1 - starts) / steps, (self._size[:, None] + 1 - starts) / steps
        enter = np.fmax.reduce(np.fmin(near, far), initial=0).clip(0, 1)
        share = (np.fmin.reduce(np.fmax(near, far), initial=1).clip(0, 1) - enter).clip(0)
        counts = np.ceil(np.abs(steps).max(axis=0, initial=0) * share / 0.9).astype(np.int64)
        if counts.sum() > _MOST_PIECES:
            return None
        piece = (steps * share / counts.clip(1)).repeat(counts, axis=1)
        first = (starts + steps * enter).repeat(counts, axis=1) + piece * spread(counts * 0, counts)
        return first, first + piece

    def _mark(self, marked: Bools, starts: Floats, ends: Floats) -> None:
        """Marks the cells of edges shorter than a cell, which are those of the corners of their boxes."""
        limit = self._size[:, None]
        near = ((starts > -1) & (starts < limit + 1)).all(axis=0)
        if not near.all():
            starts, ends = starts[:, near], ends[:, near]
        (x0, y0), (x1, y1) = (end.astype(np.int32).clip(0, limit - 1) for end in (starts, ends))
        marked[y0, x0] = marked[y0, x1] = marked[y1, x0] = marked[y1, x1] = True
