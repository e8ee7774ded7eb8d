"""Prove rows valid without building GEOS objects. A row that is not proven may be valid all the same.

- A point is valid if it is finite, and a line if it also has two different vertices.
- A ring is simple if, seen from some point, every edge turns the same way and the ring goes round once.
- A multipolygon of such rings is valid if their boxes are apart.
"""

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.vertices import Vertices, offsets_of, spread
from airflow_gpkg_quality.geopackage.geometry.wkb import Kind

# A turn is a*b - c*d, of differences that were each rounded once. Its error is under 3.4e-16 times
# |a*b| + |c*d| (Shewchuk, "Adaptive Precision Floating-Point Arithmetic", 1997), and each product is at most
# the area of the ring's box. The margin is far wider, to stay clear of where GEOS's own arithmetic gives out.
_MARGIN = 1e-12
# Between these, no product overflows, and underflow is far below the margin.
_SMALLEST_AREA, _LARGEST_ORDINATE = 1e-100, 1e100
_MOST_PARTS = 8
_LONG_RING, _PROBED_EDGES = 48, 12


def proven_valid(vertices: Vertices) -> Bools:
    """One entry a row; true too for a row without vertices."""
    with np.errstate(all="ignore"):
        boxes = vertices.ring_bounds
        sound = (np.abs(boxes) < _LARGEST_ORDINATE).all(axis=0)
        has_length = (boxes[0] < boxes[2]) | (boxes[1] < boxes[3])
        sound &= has_length | (vertices.kinds == Kind.POINT.value)
        if vertices.closed.any():
            sound &= vertices.kinds != Kind.HOLE.value
            sound &= ~vertices.closed | _apart(vertices)
            rings = np.flatnonzero(vertices.closed & _whole_rows(vertices, sound)[vertices.rows])
            sound &= ~vertices.closed
            sound[_star_shaped(vertices, rings)] = True
    return _whole_rows(vertices, sound)


def _whole_rows(vertices: Vertices, rings: Bools) -> Bools:
    rows = np.ones(vertices.row_count, dtype=bool)
    rows[vertices.rows[~rings]] = False
    return rows


def _apart(vertices: Vertices) -> Bools:
    """Which rings have a box that does not even touch that of a later ring of their row."""
    rows, boxes = vertices.rows, vertices.ring_bounds
    apart = np.ones(len(rows), dtype=bool)
    for gap in range(1, _MOST_PARTS + 1):
        one = np.flatnonzero(rows[gap:] == rows[:-gap])
        if not len(one):
            break
        a, b = boxes[:, one], boxes[:, one + gap]
        apart[one] &= ((a[2:] < b[:2]) | (b[2:] < a[:2])).any(axis=0) & (gap < _MOST_PARTS)
    return apart


def _star_shaped(vertices: Vertices, rings: Ints) -> Ints:
    """Those of the rings that are proven simple, as seen from the middle of their boxes."""
    boxes = vertices.ring_bounds
    middles = (boxes[:2] + boxes[2:]) / 2
    rings = _worth_trying(vertices, rings, middles)
    if not len(rings):
        return rings
    x, y, counts, offsets = vertices.x, vertices.y, vertices.counts, vertices.offsets
    # Picking rings out costs about a third of testing them, so most of a batch is tested as a whole.
    picked = 3 * counts[rings].sum() < 2 * len(x)
    if picked:
        counts, boxes, middles = counts[rings], boxes[:, rings], middles[:, rings]
        positions = spread(offsets[rings], counts)
        x, y, offsets = x[positions], y[positions], offsets_of(counts)
    simple = _goes_round_once(x, y, offsets, middles, (boxes[2] - boxes[0]) * (boxes[3] - boxes[1]))
    return rings[simple if picked else simple[rings]]


def _worth_trying(vertices: Vertices, rings: Ints, middles: Floats) -> Ints:
    """Drop the long rings in which a few edges already turn both ways, as on any coast or border."""
    is_long = vertices.counts[rings] > _LONG_RING
    if not is_long.any():
        return rings
    long = rings[is_long]
    edges = vertices.offsets[long] + np.arange(_PROBED_EDGES)[:, None] * (
        (vertices.counts[long] - 1) // _PROBED_EDGES
    )
    x, y, (middle_x, middle_y) = vertices.x, vertices.y, middles[:, long]
    left = (x[edges] - middle_x) * (y[edges + 1] - middle_y) > (y[edges] - middle_y) * (
        x[edges + 1] - middle_x
    )
    is_long[is_long] = (left != left[0]).any(axis=0)
    return rings[~is_long]


def _goes_round_once(x: Floats, y: Floats, offsets: Ints, middles: Floats, box_areas: Floats) -> Bools:
    counts, starts, lasts = np.diff(offsets), offsets[:-1], offsets[1:] - 1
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
    margin = _MARGIN * box_areas
    one_way = (np.minimum.reduceat(turns, starts) > margin) | (np.maximum.reduceat(turns, starts) < -margin)
    simple: Bools = one_way & (crossings == 2) & (box_areas > _SMALLEST_AREA)
    return simple
