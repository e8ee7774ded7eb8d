"""Straight edges in flat arrays, and the cancelling of those that two polygons share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry import Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Hashes, Ints, Shapes
from airflow_gpkg_quality.rules.topology.ground import Scale

_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Edges(NamedTuple):
    """An edge of a polygon has that polygon on its left."""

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
        return Edges._make(column[which] for column in self)

    @property
    def boxes(self) -> Floats:
        ends = (self.x0, self.x1), (self.y0, self.y1)
        return np.array([pick(*axis) for pick in (np.minimum, np.maximum) for axis in ends]).T

    @property
    def middles(self) -> tuple[Floats, Floats]:
        return (self.x0 + self.x1) / 2, (self.y0 + self.y1) / 2

    def point_along(self, share: Floats) -> tuple[Floats, Floats]:
        return self.x0 * (1 - share) + self.x1 * share, self.y0 * (1 - share) + self.y1 * share

    def locate(self, x: Floats, y: Floats, scale: Scale | None = None) -> tuple[Floats, Floats, Floats]:
        """How far along its edge each point is, how far to the left, and how long the edge is."""
        run, to_point = (self.x1 - self.x0, self.y1 - self.y0), (x - self.x0, y - self.y0)
        (dx, dy), (px, py) = (scale.metres(*run), scale.metres(*to_point)) if scale else (run, to_point)
        length = np.hypot(dx, dy)
        dx, dy = dx / length, dy / length
        return px * dx + py * dy, py * dx - px * dy, length

    def distances(self, x: Floats, y: Floats, scale: Scale | None = None) -> Floats:
        along, left, length = self.locate(x, y, scale)
        return np.hypot(along - np.clip(along, 0, length), left)

    def lines(self) -> Shapes:
        """One line for each edge."""
        result: Shapes = shapely.linestrings(np.column_stack(self[:4]).reshape(-1, 2, 2))
        return result

    def ends_chain(self) -> Bools:
        """Which edges the next one does not follow on from."""
        last = np.ones(len(self.owners), dtype=bool)
        last[:-1] = (self.x1[:-1] != self.x0[1:]) | (self.y1[:-1] != self.y0[1:])
        return last

    def chains(self) -> Shapes:
        """The same linework in fewer pieces: edges that follow on from each other make one line."""
        last = self.ends_chain()
        wanted = np.column_stack([np.ones_like(last), last]).ravel()
        points = np.column_stack(self[:4]).reshape(-1, 2)[wanted]
        result: Shapes = shapely.linestrings(points, indices=(last.cumsum() - last).repeat(2)[wanted])
        return result


def edges_of(lines: Shapes) -> Edges:
    """The edges of lines or rings, owned by their positions."""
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


def unshared_edges(vertices: Vertices, rings: Bools) -> Edges:
    """The edges of those rings of valid polygons, less each that is also run the other way; owned by row.

    Crossing a cancelled edge leaves one polygon and enters another. So the number of polygons that cover
    a place changes only at the edges that are returned, and an edge too many does no harm.
    """
    backwards = _interior_on_right(vertices, rings)
    unshared = moves_on(vertices)
    if not rings.all():
        unshared &= rings.repeat(vertices.counts)
    first, second = _likely_twins(vertices, np.flatnonzero(unshared))
    # Hashes only propose. Twins must have the same coordinates, and their polygons on opposite sides.
    turned = backwards.repeat(vertices.counts)
    same_order = turned[first] != turned[second]
    start, end = second + ~same_order, second + same_order
    twins = np.ones(len(first), dtype=bool)
    for axis in (vertices.x, vertices.y):
        twins &= (axis[first] == axis[start]) & (axis[1:][first] == axis[end])
    unshared[first] = unshared[second] = ~twins

    starts = np.flatnonzero(unshared)
    ring = rings_at(vertices, starts)
    flip = backwards[ring]
    order = np.lexsort((np.where(flip, -starts, starts), ring))
    return Edges.between(vertices, starts + flip, starts + ~flip, vertices.rows[ring]).select(order)


def _likely_twins(vertices: Vertices, starts: Ints) -> tuple[Ints, Ints]:
    """The starts of edges whose hash occurs exactly twice. Of three alike, none is preferred."""
    hashes = _mixed(_mixed(_mixed(vertices.x.view(np.uint64)) + vertices.y.view(np.uint64)))
    keys = (hashes[:-1] + hashes[1:])[starts]
    # With the position in the low bits, a plain sort does the work of a much slower argsort.
    bits = np.uint64(len(hashes).bit_length())
    low = (np.uint64(1) << bits) - np.uint64(1)
    keys &= ~low
    keys |= starts.view(np.uint64)
    keys.sort()
    alike = np.zeros(len(keys) + 1, dtype=bool)
    alike[1:-1] = (keys[1:] ^ keys[:-1]) <= low
    at = np.flatnonzero(alike[1:-1] & ~alike[:-2] & ~alike[2:])
    positions = (keys & low).view(np.int64)
    return positions[at], positions[1:][at]


def _mixed(values: Hashes) -> Hashes:
    mixed = values >> np.uint64(32)
    mixed ^= values
    mixed *= _MIXER
    return mixed


def _interior_on_right(vertices: Vertices, rings: Bools) -> Bools:
    areas, (west, south, east, north) = vertices.ring_areas, vertices.ring_bounds
    anticlockwise = areas > 0
    # Where rounding could have changed the sign of the area, GEOS decides.
    error = 1e-15 * (vertices.counts * (east - west + north - south)) ** 2
    for ring in np.flatnonzero(rings & ~(np.abs(areas) > error)).tolist():
        span = slice(*vertices.offsets[ring : ring + 2])
        anticlockwise[ring] = shapely.is_ccw(shapely.linearrings(vertices.x[span], vertices.y[span]))
    return np.not_equal(anticlockwise, vertices.shells)
