"""Find the edges of each row whose boxes meet, by sorting them from west to east.

Boxes are rounded to 32 bits. Rounding keeps the order of ordinates, so boxes that meet still meet after it.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.vertices import Vertices, spread

# Each row gets a stretch of the x axis to itself, with this many whole numbers for each of its vertices.
_STEPS = 16
# An x and a position among 2**14 vertices fit one 32-bit key, which sorts thrice as fast as a longer one.
_SORTED_TOGETHER = 1 << 12
# Past these amounts of work for each vertex, GEOS is quicker.
_MOST_SHIFTS, _MOST_LISTED, _MOST_PAIRS = 128, 8, 3
# What it costs to list and compare two boxes, against comparing them where they lie in two slices.
_LISTING_COST = 8


class TooTangledError(Exception):
    """So many boxes overlap that the sweep is not worth its time."""


class _Boxes(NamedTuple):
    west: NDArray[np.int32]
    east: NDArray[np.int32]
    south: NDArray[np.float32]
    north: NDArray[np.float32]
    vertex: NDArray[np.int32]

    def meet(self, first: Any, second: Any) -> Bools:
        """Compare boxes that overlap in x. Those of two vertices in a row do not count as meeting."""
        met: Bools = self.south[first] <= self.north[second]
        met &= self.south[second] <= self.north[first]
        gap = self.vertex[first] - self.vertex[second]
        met &= np.abs(gap, out=gap) > 1
        return met


def near_pairs(rings: Vertices, rays: Bools) -> tuple[Ints, Ints]:
    """Return the pairs of vertices in one row, but not next to each other, whose boxes may meet.

    A vertex has the box of the edge that leaves it. The closing vertex of a ring has none, unless the ring is
    one of `rays`: then its box is the line due north from it. Each row must be finite and have some width.
    """
    boxes = _boxes(rings, rays)
    order = _from_west_to_east(boxes[0], rings.offsets[rings.first_rings])
    boxes = _Boxes(*(side.take(order) for side in boxes), order.astype(np.int32))
    size, firsts, seconds, room = len(order), [], [], _MOST_PAIRS * len(order)
    # A box can meet only the next few, so slices compare all boxes with their first, second... followers.
    for shift in range(1, _MOST_SHIFTS):
        reaches = boxes.west[shift:] <= boxes.east[:-shift]
        if np.count_nonzero(reaches) * _LISTING_COST < size or room < 0:
            break
        reaches &= boxes.meet(slice(None, -shift), slice(shift, None))
        (met,) = reaches.nonzero()
        firsts.append(met)
        seconds.append(met + shift)
        room -= len(met)
    (wide,) = (boxes.west[shift:] <= boxes.east[:-shift]).nonzero()
    counts = boxes.west.searchsorted(boxes.east.take(wide), "right") - wide - shift
    if room < 0 or counts.sum() > _MOST_LISTED * size:
        raise TooTangledError
    first, second = wide.repeat(counts), spread(wide + shift, counts)
    (met,) = boxes.meet(first, second).nonzero()
    return (
        order.take(np.concatenate([*firsts, first.take(met)])),
        order.take(np.concatenate([*seconds, second.take(met)])),
    )


def _boxes(rings: Vertices, rays: Bools) -> tuple[Any, Any, Any, Any]:
    starts = rings.offsets[rings.first_rings]
    counts = np.diff(starts, append=len(rings.x))
    west, _, east, _ = rings.row_bounds().T
    scaled: Floats = west.repeat(counts)
    np.subtract(rings.x, scaled, out=scaled)
    scaled *= ((_STEPS * counts - 1) / (east - west)).repeat(counts)
    x = scaled.astype(np.int32)
    x += (_STEPS * starts).astype(np.int32).repeat(counts)
    y = np.subtract(rings.y, rings.y[0], out=scaled).astype(np.float32)
    sides = x, x.copy(), y, y.copy()
    lasts = rings.offsets[1:] - 1
    at_lasts = x[lasts], x[lasts], np.where(rays, y[lasts], np.nan), np.inf
    for side, pick, closing in zip(sides, (np.minimum, np.maximum) * 2, at_lasts, strict=True):
        pick(side[:-1], side[1:], out=side[:-1])
        side[lasts] = closing
    return sides


def _from_west_to_east(west: NDArray[np.int32], starts: Ints) -> Ints:
    """Return the order that sorts `west`. The rows, which begin at `starts`, are in order already."""
    order = np.arange(len(west))
    cuts = starts[np.flatnonzero(np.diff(starts // _SORTED_TOGETHER, prepend=-1))]
    for start, end in pairwise([*cuts.tolist(), len(west)]):
        bits = (end - start - 1).bit_length()
        kind = np.uint32 if _STEPS << 2 * bits <= 1 << 32 else np.uint64
        keys = (west[start:end] - _STEPS * start).astype(kind)
        keys <<= bits
        keys |= np.arange(end - start, dtype=kind)
        keys.sort()
        keys &= (1 << bits) - 1
        keys += start
        order[start:end] = keys
    return order
