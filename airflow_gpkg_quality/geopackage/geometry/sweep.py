"""Find the edges of each row whose boxes meet, without comparing each edge with all others.

An edge is compared with the next few. To find the rest, blocks of edges are sorted from west to east.
Boxes are rounded to 32 bits. Rounding keeps the order of ordinates, so boxes that meet still meet after it.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints
from airflow_gpkg_quality.geopackage.geometry.vertices import Vertices, offsets_of, spread

_BLOCK_EDGES = 4
# Each row gets a stretch of the x axis to itself, with this many whole numbers for each of its vertices.
_STEPS = 16
# An x and a position among about this many blocks fit a 32-bit key, which sorts faster than a long one.
_SORTED_TOGETHER = 2048
# Past these amounts of work for each block, GEOS is quicker.
_MOST_SHIFTS, _MOST_LISTED, _MOST_PAIRS = 256, 32, 12
# What it costs to list and compare two boxes, against comparing them where they lie in two slices.
_LISTING_COST = 6

# Two arrays of positions, of one length.
Pairs = tuple[Ints, Ints]


class TooTangledError(Exception):
    """So many boxes overlap that the sweep is not worth its time."""


class _Boxes(NamedTuple):
    west: NDArray[np.int32]
    east: NDArray[np.int32]
    south: NDArray[np.float32]
    north: NDArray[np.float32]

    def at(self, index: Any) -> _Boxes:
        return _Boxes._make(side[index] for side in self)

    def take(self, positions: Ints) -> _Boxes:
        return _Boxes._make(side.take(positions, axis=-1) for side in self)

    def meet(self, other: _Boxes) -> Bools:
        met: Bools = self.west <= other.east
        met &= other.west <= self.east
        met &= self.south <= other.north
        met &= other.south <= self.north
        return met


class Sweep:
    """The edges of some rings that lie near each other. Raises `TooTangledError`.

    An edge is known by the vertex that it leaves. Each ring among `rays` also has a ray, which runs due north
    from its closing vertex and is known by it. Each row must have some width, and ordinates under 1e30.
    """

    def __init__(self, rings: Vertices, rays: Bools) -> None:
        self._rings, self._lasts = rings, rings.offsets[1:] - 1
        self._edges, closing_y = _edge_boxes(rings)
        # A ring's last block is padded with its closing vertex, whose box meets none. A ray is a block too.
        sizes = (rings.counts + _BLOCK_EDGES - 2) // _BLOCK_EDGES + rays
        first_blocks, self._ring_of = offsets_of(sizes), np.arange(len(sizes)).repeat(sizes)
        starts = spread(rings.offsets[:-1], sizes, _BLOCK_EDGES)
        self._members = np.minimum(starts + np.arange(_BLOCK_EDGES)[:, None], self._lasts.repeat(sizes))
        self._inside = inside = _Boxes._make(side.take(self._members) for side in self._edges)
        blocks = _Boxes(inside.west.min(0), inside.east.max(0), inside.south.min(0), inside.north.max(0))
        ray_blocks = first_blocks[1:][rays] - 1
        blocks.south[ray_blocks], blocks.north[ray_blocks] = closing_y[rays], np.inf
        ranks = np.arange(len(starts)) + self._ring_of
        self._one, self._other = _meeting(blocks, ranks, first_blocks[rings.first_rings])
        is_ray = np.zeros(len(starts), dtype=bool)
        is_ray[ray_blocks] = True
        self._one_is_ray, self._other_is_ray = is_ray.take(self._one), is_ray.take(self._other)

    def edge_pairs(self) -> Pairs:
        """Return the edges that may meet, some of them twice, but never two that are stored in a row."""
        plain = np.flatnonzero(~(self._one_is_ray | self._other_is_ray))
        one, other = self._one.take(plain), self._other.take(plain)
        met = self._inside.take(one).at(np.s_[:, None]).meet(self._inside.take(other))
        within, pair = np.divmod(np.flatnonzero(met), max(len(one), 1))
        firsts = [self._members[within // _BLOCK_EDGES, one.take(pair)]]
        seconds = [self._members[within % _BLOCK_EDGES, other.take(pair)]]
        # These are the edges of one block, or of two in a row.
        for shift in range(2, 2 * _BLOCK_EDGES):
            (found,) = self._edges.at(np.s_[:-shift]).meet(self._edges.at(np.s_[shift:])).nonzero()
            firsts.append(found)
            seconds.append(found + shift)
        return np.concatenate(firsts), np.concatenate(seconds)

    def ray_pairs(self) -> Pairs:
        """Return each ray with each edge that it may meet, once, of the other rings that it may start in."""
        mixed = np.flatnonzero(self._one_is_ray != self._other_is_ray)
        one, other = self._one.take(mixed), self._other.take(mixed)
        ray_blocks = np.where(self._one_is_ray.take(mixed), one, other)
        blocks = one + other - ray_blocks
        inner, outer = self._ring_of.take(ray_blocks), self._ring_of.take(blocks)
        rays, souths = self._lasts.take(inner), self._rings.ring_bounds[1]
        kept = np.flatnonzero((inner != outer) & (souths.take(outer) <= self._rings.y.take(rays)))
        edges = self._members.take(blocks.take(kept), axis=1)
        real = edges < self._lasts.take(outer.take(kept))
        return np.broadcast_to(rays.take(kept), edges.shape)[real], edges[real]


def _edge_boxes(rings: Vertices) -> tuple[_Boxes, NDArray[np.float32]]:
    """Return the box of the edge that leaves each vertex, and the y of each ring's closing vertex."""
    starts = rings.offsets[rings.first_rings]
    counts = np.diff(starts, append=len(rings.x))
    west, _, east, _ = rings.row_bounds().T
    scaled = west.repeat(counts)
    np.subtract(rings.x, scaled, out=scaled)
    scaled *= ((_STEPS * counts - 1) / (east - west)).repeat(counts)
    x = scaled.astype(np.int32)
    x += (_STEPS * starts).astype(np.int32).repeat(counts)
    y = np.subtract(rings.y, rings.y[0], out=scaled).astype(np.float32)
    lasts, sides = rings.offsets[1:] - 1, []
    closing_x = x.take(lasts)
    for axis, pick, closing in (
        (x, np.minimum, closing_x),
        (x, np.maximum, closing_x),
        (y, np.minimum, np.inf),
        (y, np.maximum, -np.inf),
    ):
        sides.append(np.empty_like(axis))
        pick(axis[:-1], axis[1:], out=sides[-1][:-1])
        sides[-1][lasts] = closing
    return _Boxes._make(sides), y.take(lasts)


def _meeting(boxes: _Boxes, ranks: Ints, row_starts: Ints) -> Pairs:
    """Return each pair of boxes that meet, once, unless their `ranks` differ by one."""
    order = _from_west_to_east(boxes.west, row_starts)
    west, east, south, north = boxes.take(order)
    size, firsts, seconds, room = len(order), [], [], (_MOST_PAIRS + 1) * len(order)
    # A box can meet only the next few, so slices compare all boxes with their first, second... followers.
    for shift in range(1, _MOST_SHIFTS):
        reaches = west[shift:] <= east[:-shift]
        if np.count_nonzero(reaches) * _LISTING_COST < size or room < 0:
            break
        reaches &= south[shift:] <= north[:-shift]
        reaches &= south[:-shift] <= north[shift:]
        (met,) = reaches.nonzero()
        firsts.append(met)
        seconds.append(met + shift)
        room -= len(met)
    # The few boxes that reach further have their followers listed.
    (wide,) = (west[shift:] <= east[:-shift]).nonzero()
    counts = west.searchsorted(east.take(wide), "right") - wide - shift
    if room < 0 or counts.sum() > _MOST_LISTED * size:
        raise TooTangledError
    followers = spread(wide + shift, counts)
    reaches = south.take(followers) <= north.take(wide).repeat(counts)
    reaches &= south.take(wide).repeat(counts) <= north.take(followers)
    (met,) = reaches.nonzero()
    one = order.take(np.concatenate([*firsts, wide.repeat(counts).take(met)]))
    other = order.take(np.concatenate([*seconds, followers.take(met)]))
    kept = np.flatnonzero(np.abs(ranks.take(one) - ranks.take(other)) > 1)
    if len(kept) > _MOST_PAIRS * size:
        raise TooTangledError
    return one.take(kept), other.take(kept)


def _from_west_to_east(west: NDArray[np.int32], row_starts: Ints) -> Ints:
    """Return the order that sorts `west`, in which whole rows are in order already."""
    order = np.empty(len(west), np.int64)
    cuts = row_starts[np.flatnonzero(np.diff(row_starts // _SORTED_TOGETHER, prepend=-1))]
    for start, end in pairwise([*cuts.tolist(), len(west)]):
        x, bits = west[start:end] - west[start:end].min(), (end - start).bit_length()
        keys = x.astype(np.uint32 if int(x.max()).bit_length() + bits <= 32 else np.uint64)
        keys <<= bits
        keys |= np.arange(end - start, dtype=keys.dtype)
        keys.sort()
        keys &= (1 << bits) - 1
        keys += start
        order[start:end] = keys
    return order
