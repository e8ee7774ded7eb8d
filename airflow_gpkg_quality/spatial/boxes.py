"""Bounding boxes, as rows of min x, min y, max x and max y."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np
import shapely

from airflow_gpkg_quality.errors import CannotJudge
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.spatial.box_grid import BoxGrid

EVERYWHERE = np.array([-np.inf, -np.inf, np.inf, np.inf])
MOST_PAIRS = 20_000_000
_FEW = 16
_GRID_QUERIES_AT_ONCE = 8000
# Nothing bounds what a tree finds for each.
_TREE_QUERIES_AT_ONCE = 2000
# 64 units in the last place: well above what computing a crossing can be out by.
ROUNDING = 2.0**-46
# No place on Earth is this far out, even in millimetres. GEOS would scale its snapping to such a
# coordinate, and lose the defects of every other feature in the same overlay.
LARGEST_COORDINATE = 1e11


def measurable(geometries: Geometries) -> Bools:
    """Which rows have bounds that are numbers, and small enough to be on Earth."""
    return np.asarray((np.abs(geometries.bounds.T) < LARGEST_COORDINATE).all(axis=0))


def rounding(boxes: Floats) -> Floats:
    """For each box, the distance below which a difference may be floating-point error alone."""
    sizes = np.abs(boxes.T)
    largest: Floats = np.maximum(np.maximum(sizes[0], sizes[1]), np.maximum(sizes[2], sizes[3]))
    return largest * ROUNDING


def padded(boxes: Floats, by: Floats) -> Floats:
    return np.array([boxes[:, 0] - by, boxes[:, 1] - by, boxes[:, 2] + by, boxes[:, 3] + by]).T


def around(x: Floats, y: Floats) -> Floats:
    return np.array([x, y, x, y]).T


def common(first: Floats, second: Floats) -> Floats:
    return np.hstack([np.maximum(first[:, :2], second[:, :2]), np.minimum(first[:, 2:], second[:, 2:])])


def owns(tile: Floats, x: Floats, y: Floats) -> Bools:
    """Which points belong to the tile. A point on the side between two tiles belongs to only one."""
    inside: Bools = (x >= tile[0]) & (y >= tile[1]) & (x < tile[2]) & (y < tile[3])
    return inside


def holds(boxes: Floats, x: Floats, y: Floats) -> Bools:
    """Whether each point is in or on its box."""
    inside: Bools = (x >= boxes[:, 0]) & (y >= boxes[:, 1]) & (x <= boxes[:, 2]) & (y <= boxes[:, 3])
    return inside


def encloses(tile: Floats, boxes: Floats) -> Bools:
    """Which boxes lie inside the tile and do not reach its sides."""
    return np.logical_and((boxes[:, :2] > tile[:2]).all(axis=1), (boxes[:, 2:] < tile[2:]).all(axis=1))


def meets(tile: Floats, boxes: Floats) -> Bools:
    return np.logical_and((boxes[:, :2] <= tile[2:]).all(axis=1), (boxes[:, 2:] >= tile[:2]).all(axis=1))


def all_meeting(first: Floats, second: Floats) -> tuple[Ints, Ints]:
    """The positions of each two boxes that meet, found by trying all."""
    theirs, ours = first.T[:, :, None], second.T[:, None, :]
    meet = (ours[0] <= theirs[2]) & (ours[1] <= theirs[3])
    asked, found = np.nonzero(meet & (ours[2] >= theirs[0]) & (ours[3] >= theirs[1]))
    return asked, found


class BoxIndex:
    """Finds the boxes that meet others. A box of NaN meets none."""

    def __init__(self, boxes: Floats) -> None:
        self.boxes = boxes

    @cached_property
    def _grid(self) -> BoxGrid:
        return BoxGrid(self.boxes)

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(shapely.box(*self.boxes.T))

    def built(self) -> Self:
        """Build the index now, so that the workers that are forked later share it."""
        _ = self._grid
        return self

    def meeting(self, others: Floats) -> tuple[Ints, Ints]:
        """The pairs of boxes that meet, as positions in `others`, ascending, and positions among ours."""
        if len(others) <= _FEW:
            return all_meeting(others, self.boxes)
        pairs, count = [], 0
        for start, some in self._portions(others):
            some[0] += start
            pairs.append(some)
            if (count := count + some.shape[1]) > MOST_PAIRS:
                raise CannotJudge(
                    f"so many features lie on top of each other near {others[start, 0]:.8g}, "
                    f"{others[start, 1]:.8g} that more than {MOST_PAIRS:,} pairs would have to be compared"
                )
        asked, found = np.hstack(pairs)
        return asked, found

    def _portions(self, others: Floats) -> Iterator[tuple[int, Ints]]:
        """The position of the first of some of `others`, and their pairs, numbered from there."""
        for start in range(0, len(others), _GRID_QUERIES_AT_ONCE):
            some = others[start : start + _GRID_QUERIES_AT_ONCE]
            if (quick := self._grid.meeting(some)) is not None:
                yield start, quick
                continue
            for at in range(0, len(some), _TREE_QUERIES_AT_ONCE):
                yield start + at, self._tree.query(shapely.box(*some[at : at + _TREE_QUERIES_AT_ONCE].T))

    def pairs(self, groups: Ints | None = None) -> Ints:
        """Pairs of our boxes that meet and differ in group, in two rows. `groups` must ascend."""
        groups = np.arange(len(self.boxes)) if groups is None else groups
        if (quick := self._grid.pairs(groups, MOST_PAIRS)) is not None:
            return quick
        pairs = np.array(self.meeting(self.boxes))
        return pairs[:, groups[pairs[0]] < groups[pairs[1]]]
