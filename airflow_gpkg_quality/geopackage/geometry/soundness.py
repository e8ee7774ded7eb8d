"""Prove rows valid without building GEOS objects. A row that is not proven may be valid all the same.

- A point is valid if it is finite, and a line if it also has two different vertices.
- A lone ring is valid if, seen from some point, every edge turns the same way and the ring goes round once.
- Other polygons go to the slower and general `rings_apart`.
"""

from itertools import pairwise

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints
from airflow_gpkg_quality.geopackage.geometry.rings_apart import MARGIN, SMALLEST_AREA, rings_apart
from airflow_gpkg_quality.geopackage.geometry.vertices import Vertices
from airflow_gpkg_quality.geopackage.geometry.wkb import Kind

# Below this, nothing overflows, even in single precision.
_LARGEST_ORDINATE = 1e30
_PROBED_RINGS = 32
# About this many vertices are swept at once, which keeps the arrays in the processor's cache.
_SWEPT_TOGETHER = 1 << 17
# GEOS is quicker for a handful of vertices, and takes less memory for a huge row.
FEWEST_SWEPT, _LARGEST_SWEPT_ROW = 4_000, 500_000
# GEOS is also quicker for a very long ring, many of whose edges lie north of each other.
_LONGEST_SWEPT_RING = 20_000


def proven_valid(vertices: Vertices) -> Bools:
    """Return one entry a row, which is true too for a row without vertices."""
    with np.errstate(all="ignore"):
        boxes, rows, closed = vertices.ring_bounds, vertices.rows, vertices.closed
        sound = (np.abs(boxes) < _LARGEST_ORDINATE).all(axis=0)
        width, height = boxes[2:] - boxes[:2]
        has_length = (width > 0) | (height > 0) | (vertices.kinds == Kind.POINT.value)
        sound &= np.where(closed, width * height > SMALLEST_AREA, has_length)
        proven = np.ones(vertices.row_count, dtype=bool)
        proven[rows[~sound]] = False
        if closed.any():
            unproven = closed & proven[rows]
            unproven[_star_shaped(vertices, np.flatnonzero(unproven & (np.bincount(rows)[rows] == 1)))] = (
                False
            )
            proven[rows[unproven]] = False
            proven[_swept(vertices, np.flatnonzero(unproven))] = True
    return proven


def _swept(vertices: Vertices, rings: Ints) -> Ints:
    """Return those rows of the rings that `rings_apart` proves."""
    sizes = np.bincount(vertices.rows[rings], vertices.counts[rings]).astype(np.int64)
    sizes[sizes > _LARGEST_SWEPT_ROW] = 0
    sizes[vertices.rows[rings[vertices.counts[rings] > _LONGEST_SWEPT_RING]]] = 0
    rings, proven = rings[sizes[vertices.rows[rings]] > 0], [rings[:0]]
    if (total := sizes.sum()) >= FEWEST_SWEPT:
        groups = -(-total // _SWEPT_TOGETHER)
        group_of = ((sizes.cumsum() - 1) * groups // total)[vertices.rows[rings]]
        for start, end in pairwise([*np.flatnonzero(np.diff(group_of, prepend=-1)), len(rings)]):
            some = vertices.select(rings[start:end])
            proven.append(vertices.rows[rings[start:end][some.first_rings]][rings_apart(some)])
    return np.concatenate(proven)


def _star_shaped(vertices: Vertices, rings: Ints) -> Ints:
    """Return those of the rings that are proven simple, as seen from the middle of their boxes."""
    # Coasts and borders are seldom star-shaped, which a few of them show for the whole batch.
    if len(rings) > 4 * _PROBED_RINGS:
        probed = vertices.select(rings[:: len(rings) // _PROBED_RINGS])
        if 3 * probed.counts[_goes_round_once(probed)].sum() < len(probed.x):
            return rings[:0]
    if not len(rings):
        return rings
    # Picking rings out costs about a third of testing them, so most of a batch is tested as a whole.
    if 3 * vertices.counts[rings].sum() < 2 * len(vertices.x):
        return rings[_goes_round_once(vertices.select(rings))]
    return rings[_goes_round_once(vertices)[rings]]


def _goes_round_once(rings: Vertices) -> Bools:
    x, y, boxes = rings.x, rings.y, rings.ring_bounds
    middles = (boxes[:2] + boxes[2:]) / 2
    counts, starts, lasts = rings.counts, rings.offsets[:-1], rings.offsets[1:] - 1
    east, north = middles[0].repeat(counts), middles[1].repeat(counts)
    np.subtract(x, east, out=east)
    np.subtract(y, north, out=north)

    # The sign of a rounded difference is exact, so this counts the true crossings of the middle's level.
    above = north > 0
    crosses = np.empty(len(x), dtype=bool)
    np.not_equal(above[1:], above[:-1], out=crosses[:-1])
    crosses[lasts] = False
    crossings = np.add.reduceat(crosses, starts, dtype=np.int32)

    turns = np.empty(len(x))
    np.multiply(east[:-1], north[1:], out=turns[:-1])
    north[:-1] *= east[1:]
    turns[:-1] -= north[:-1]
    turns[lasts] = turns[starts]  # no edge leaves the closing vertex
    # Each product in a turn is at most the area of the ring's box.
    margin = MARGIN * (boxes[2] - boxes[0]) * (boxes[3] - boxes[1])
    one_way = (np.minimum.reduceat(turns, starts) > margin) | (np.maximum.reduceat(turns, starts) < -margin)
    simple: Bools = one_way & (crossings == 2)
    return simple
