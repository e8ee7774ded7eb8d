"""Prove polygons valid by showing that no two edges touch, and that the rings lie in each other as they must.

Rings may touch at a point and be valid. Such rows are not proven, and nor are those that nearly touch.
"""

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.sweep import Sweep, TooTangledError
from airflow_gpkg_quality.geopackage.geometry.vertices import Vertices

# A turn is a*b - c*d, of differences that were each rounded once. Its error is under 3.4e-16 times
# |a*b| + |c*d| (Shewchuk, "Adaptive Precision Floating-Point Arithmetic", 1997). The margin is far wider, to
# stay clear of where GEOS's own arithmetic gives out.
MARGIN = 1e-12
# Above this, underflow is far below the margin.
SMALLEST_AREA = 1e-100


def rings_apart(rings: Vertices) -> Bools:
    """Return which rows are proven valid. Each row must have only a polygon's rings, and some width."""
    rings = _without_repeats(rings)
    ring_of = np.arange(len(rings.counts)).repeat(rings.counts)
    has_company = np.bincount(rings.rows)[rings.rows] > 1
    try:
        sweep = Sweep(rings, rays=has_company)
    except TooTangledError:
        return np.zeros(rings.row_count, dtype=bool)
    doubtful = [_too_small(rings), _touching(rings, ring_of, *sweep.edge_pairs())]
    if has_company.any():
        doubtful += _wrongly_nested(rings, ring_of, *sweep.ray_pairs())
    proven = np.ones(rings.row_count, dtype=bool)
    proven[rings.rows[np.concatenate(doubtful)]] = False
    return proven


def _without_repeats(rings: Vertices) -> Vertices:
    """Drop each vertex that repeats the one before it, as GEOS does."""
    x, y = rings.x, rings.y
    repeats = np.zeros(len(x), dtype=bool)
    np.logical_and(x[1:] == x[:-1], y[1:] == y[:-1], out=repeats[1:])
    repeats[rings.offsets[:-1]] = False
    if not repeats.any():
        return rings
    counts = rings.counts - np.diff(np.flatnonzero(repeats).searchsorted(rings.offsets))
    kept = Vertices(x[~repeats], y[~repeats], counts, rings.kinds, rings.rows, rings.row_count)
    kept.ring_bounds = rings.ring_bounds
    return kept


def _sides(rings: Vertices, edges: Ints, *vertices: Ints) -> list[Floats]:
    """For each of `vertices`: 1 if it is left of its edge, -1 if right, and 0 if too near to tell."""
    x, y = rings.x.take(edges), rings.y.take(edges)
    run, rise = rings.x[1:].take(edges) - x, rings.y[1:].take(edges) - y
    sides = []
    for some in vertices:
        left, right = (rings.y.take(some) - y) * run, (rings.x.take(some) - x) * rise
        turn = left - right
        # The two products cancel only if they have one sign, and then their sum is as large as both.
        sides.append(np.copysign(np.abs(turn) > np.abs(left + right) * MARGIN + SMALLEST_AREA, turn))
    return sides


def _too_small(rings: Vertices) -> Ints:
    """Return the rings with under three edges, and the flat triangles, whose edges are all neighbours."""
    triangles = np.flatnonzero(rings.counts == 4)
    starts = rings.offsets[triangles]
    (side,) = _sides(rings, starts, starts + 2)
    return np.concatenate([np.flatnonzero(rings.counts < 4), triangles[side == 0]])


def _touching(rings: Vertices, ring_of: Ints, one: Ints, other: Ints) -> Ints:
    """Return a ring for each of those pairs of edges that may touch, other than a ring's first and last.

    Neighbours need no test. If an edge runs back along the one before, it touches a third edge.
    """
    one, other = np.minimum(one, other), np.maximum(one, other)
    ring = ring_of.take(one)
    left = np.flatnonzero((one != rings.offsets.take(ring)) | (other + 2 != rings.offsets[1:].take(ring)))
    for _ in range(2):
        one, other = other.take(left), one.take(left)
        start, end = _sides(rings, one, other, other + 1)
        left = np.flatnonzero(start * end <= 0)
    one, other = one.take(left), other.take(left)
    # Edges on one straight line are apart if their exact boxes are.
    meet = np.ones(len(one), dtype=bool)
    for axis in (rings.x, rings.y):
        for low, high in ((one, other), (other, one)):
            meet &= np.minimum(axis[low], axis[low + 1]) <= np.maximum(axis[high], axis[high + 1])
    return ring_of[one[meet]]


def _wrongly_nested(rings: Vertices, ring_of: Ints, rays: Ints, edges: Ints) -> list[Ints]:
    """Return the rings that may lie where they must not, given the edges near the ray north from each.

    A ring lies inside another if its ray crosses that one an odd number of times.
    """
    x = rings.x.take(rays)
    starts_west, ends_west = rings.x.take(edges) <= x, rings.x[1:].take(edges) <= x
    spanning = np.flatnonzero(starts_west != ends_west)
    rays, edges = rays[spanning], edges[spanning]
    (side,) = _sides(rings, edges, rays)
    crossed = (side < 0) == starts_west[spanning]
    inner, outer = _odd_pairs(ring_of[rays[crossed]], ring_of[edges[crossed]], len(rings.counts))
    own = rings.parts[inner] == rings.parts[outer]
    # A hole lies in its shell. No other ring lies in a ring of its own polygon.
    homeless = ~rings.shells
    homeless[inner[own & rings.shells[outer]]] = False
    in_own_hole = inner[own & ~rings.shells[outer]]
    # A ring that lies in the shell of another polygon also lies in one of that polygon's holes.
    covered, _ = _odd_pairs(inner[~own], rings.parts[outer[~own]], len(rings.counts))
    return [ring_of[rays[side == 0]], np.flatnonzero(homeless), in_own_hole, covered]


def _odd_pairs(firsts: Ints, seconds: Ints, limit: int) -> tuple[Ints, Ints]:
    """Return the pairs that occur an odd number of times. All numbers are below `limit`."""
    pairs, counts = np.unique(firsts * limit + seconds, return_counts=True)
    return np.divmod(pairs[counts % 2 == 1], limit)
