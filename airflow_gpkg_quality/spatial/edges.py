"""Straight edges in flat arrays, and the cancelling of those that two polygons share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry import Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Hashes, Ints, Shapes
from airflow_gpkg_quality.geopackage.geometry.mixing import hash_columns, sorted_with_positions
from airflow_gpkg_quality.geopackage.geometry.vertices import offsets_of, spread
from airflow_gpkg_quality.spatial.paths import anticlockwise
from airflow_gpkg_quality.spatial.scale import LocalScale, MetricScale


class Edges(NamedTuple):
    """Straight edges in flat arrays. An edge of a polygon has that polygon on its left."""

    x0: Floats
    y0: Floats
    x1: Floats
    y1: Floats
    owners: Ints

    @classmethod
    def between(cls, vertices: Vertices, starts: Ints, ends: Ints, owners: Ints) -> Edges:
        return cls(vertices.x[starts], vertices.y[starts], vertices.x[ends], vertices.y[ends], owners)

    @classmethod
    def joined(cls, several: Sequence[Edges]) -> Edges:
        return cls._make(map(np.concatenate, zip(*several, strict=True)))

    def select(self, which: Bools | Ints) -> Edges:
        positions = np.flatnonzero(which) if which.dtype == bool else which
        return Edges._make(column.take(positions) for column in self)

    @property
    def boxes(self) -> Floats:
        ends = (self.x0, self.x1), (self.y0, self.y1)
        return np.array([pick(*axis) for pick in (np.minimum, np.maximum) for axis in ends]).T

    @property
    def middles(self) -> tuple[Floats, Floats]:
        return (self.x0 + self.x1) / 2, (self.y0 + self.y1) / 2

    def lengths_m(self, scale: MetricScale) -> Floats:
        return np.hypot(*scale.at(*self.middles).metres(self.x1 - self.x0, self.y1 - self.y0))

    def point_along(self, share: Floats) -> tuple[Floats, Floats]:
        return self.x0 * (1 - share) + self.x1 * share, self.y0 * (1 - share) + self.y1 * share

    def locate(self, x: Floats, y: Floats, local: LocalScale | None = None) -> tuple[Floats, Floats, Floats]:
        """How far along its edge each point is, how far to the left, and how long the edge is."""
        run, to_point = (self.x1 - self.x0, self.y1 - self.y0), (x - self.x0, y - self.y0)
        (dx, dy), (px, py) = (local.metres(*run), local.metres(*to_point)) if local else (run, to_point)
        length = np.hypot(dx, dy)
        dx, dy = dx / length, dy / length
        return px * dx + py * dy, py * dx - px * dy, length

    def distances(self, x: Floats, y: Floats, local: LocalScale | None = None) -> Floats:
        along, left, length = self.locate(x, y, local)
        return np.hypot(along - np.clip(along, 0, length), left)

    def cut_at(self, edges: Ints, along: Floats, x: Floats, y: Floats) -> tuple[Edges, Ints, Ints]:
        """Cuts `edges` at points. Returns all pieces in order, their edges, and the piece after each cut."""
        order, cuts = along.argsort(), np.empty_like(edges)
        order = order[np.sort(edges[order] << 32 | np.arange(len(order))) & 0xFFFFFFFF]
        cuts[order] = edges[order] + np.arange(1, len(order) + 1)
        edge_of = np.arange(len(self.owners)).repeat(np.bincount(edges, minlength=len(self.owners)) + 1)
        pieces = self.select(edge_of)
        pieces.x0[cuts] = pieces.x1[cuts - 1] = x
        pieces.y0[cuts] = pieces.y1[cuts - 1] = y
        return pieces, edge_of, cuts

    def reverses(self, others: Edges) -> Bools:
        same_x = (self.x0 == others.x1) & (self.x1 == others.x0)
        same: Bools = same_x & (self.y0 == others.y1) & (self.y1 == others.y0)
        return same

    def without_twins(self) -> Edges:
        starts, ends = hash_columns(self.x0, self.y0), hash_columns(self.x1, self.y1)
        first, second = _likely_twins(starts + ends, starts < ends)
        kept = np.ones(len(self.owners), dtype=bool)
        kept[first] = kept[second] = ~self.select(first).reverses(self.select(second))
        return self.select(kept)

    def ends_chain(self) -> Bools:
        """Which edges end a chain, because the next edge does not start where they end."""
        last = np.ones(len(self.owners), dtype=bool)
        last[:-1] = (self.x1[:-1] != self.x0[1:]) | (self.y1[:-1] != self.y0[1:])
        return last

    def chains(self, last: Bools | None = None) -> Shapes:
        """The edges as lines, each up to an edge in `last`. By default, all that connect are joined."""
        last = self.ends_chain() if last is None else last
        wanted = np.column_stack([np.ones_like(last), last]).ravel()
        points = np.column_stack(self[:4]).reshape(-1, 2)[wanted]
        result: Shapes = shapely.linestrings(points, indices=(last.cumsum() - last).repeat(2)[wanted])
        return result


def edges_of(lines: Shapes) -> Edges:
    """The edges of lines or rings. The owner of each is the position of its line."""
    xy, index = shapely.get_coordinates(lines, return_index=True)
    starts = np.flatnonzero((index[1:] == index[:-1]) & (xy[1:] != xy[:-1]).any(axis=1))
    return Edges(xy[starts, 0], xy[starts, 1], xy[starts + 1, 0], xy[starts + 1, 1], index[starts])


def moves_on(vertices: Vertices) -> Bools:
    """Which vertices start an edge that has a length."""
    moves = np.zeros(len(vertices.x), dtype=bool)
    moves[:-1] = (vertices.x[1:] != vertices.x[:-1]) | (vertices.y[1:] != vertices.y[:-1])
    moves[vertices.offsets[1:] - 1] = False
    return moves


def rings_at(vertices: Vertices, positions: Ints) -> Ints:
    return np.searchsorted(vertices.offsets, positions, side="right") - 1


def ring_edges(rings: Vertices, which: Bools) -> Edges:
    """All the edges of the rings in `which`. The owner of each is the position of its ring."""
    starts = np.flatnonzero(moves_on(rings) & which.repeat(rings.counts))
    return _oriented(rings, _interior_on_right(rings), starts)


def unshared_edges(rings: Vertices) -> Edges:
    """The edges of valid polygons, without the pairs that run both ways. Rings are their owners.

    Crossing a cancelled edge leaves one polygon and enters another. So the number of polygons that cover
    a place changes only at the edges that are returned, and an edge too many does no harm.
    """
    backwards, unshared = _interior_on_right(rings), moves_on(rings)
    starts, hashes = np.flatnonzero(unshared), hash_columns(rings.x, rings.y)
    turned = backwards.repeat(rings.counts)
    ways = (hashes[:-1] < hashes[1:]) != turned[:-1]
    first, second = starts[_likely_twins((hashes[:-1] + hashes[1:])[starts], ways[starts])]
    # Hashes only propose. Twins must have the same coordinates, and their polygons on opposite sides.
    same_order = turned[first] != turned[second]
    start, end = second + ~same_order, second + same_order
    twins = np.ones(len(first), dtype=bool)
    for axis in (rings.x, rings.y):
        twins &= (axis[first] == axis[start]) & (axis[1:][first] == axis[end])
    unshared[first] = unshared[second] = ~twins
    return _oriented(rings, backwards, np.flatnonzero(unshared))


def _oriented(rings: Vertices, backwards: Bools, starts: Ints) -> Edges:
    """The edges that start at those vertices, with the rings that are `backwards` turned round."""
    counts = np.diff(starts.searchsorted(rings.offsets))
    owners = np.arange(len(counts)).repeat(counts)
    if not backwards.any():
        return Edges.between(rings, starts, starts + 1, owners)
    offsets, flip = offsets_of(counts), backwards.repeat(counts)
    starts = starts[spread(np.where(backwards, offsets[1:] - 1, offsets[:-1]), counts, 1 - 2 * backwards)]
    return Edges.between(rings, starts + flip, starts + ~flip, owners)


def _interior_on_right(rings: Vertices) -> Bools:
    return np.not_equal(anticlockwise(rings), rings.shells)


def _likely_twins(hashes: Hashes, ways: Bools) -> Ints:
    """Pairs of edges with equal hashes and opposite directions, in two rows. No edge is in two pairs."""
    way = np.uint64(2 ** len(hashes).bit_length())
    hashes, positions = sorted_with_positions(hashes & ~way | ways * way)
    low = np.flatnonzero((hashes[1:] ^ hashes[:-1]) == way)
    pairs, repeats = [np.array([low, low + 1])], np.r_[False, hashes[1:] == hashes[:-1], False]
    while (more := repeats[pairs[-1][0]] & repeats[pairs[-1][1] + 1]).any():
        pairs.append(pairs[-1][:, more] + [[-1], [1]])
    return positions[np.hstack(pairs)]
