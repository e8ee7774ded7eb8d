"""Give rings and some short lines a shared vertex wherever they meet or nearly do, by snap rounding.

Each such place makes a pixel hot, and whatever passes through a hot pixel is bent to its middle. That can
press two edges together, but never moves one across another.
"""

from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.edges import Edges
from airflow_gpkg_quality.spatial.paths import next_in_group

# In units of rounding. On a national grid this is a ten-thousandth of a millimetre.
_PIXEL = 16
# A coordinate is stray if it is this many times the usual, of which so many are looked at.
_STRAY, _SAMPLE = 100, 1000
# In pixels. A vertex this close to another edge has to be hot.
GRAZING = 2
# In pixels, and well above the error of a computed place.
ERROR = 1 / 128
# Pixels are moved by this odd share of their side, so that no vertex or edge lies exactly on their sides.
_OFF_X, _OFF_Y = 3.1e-6, 1.7e-6


class Noded(NamedTuple):
    pieces: Edges
    # The number of the node that each piece starts at and ends at, or -1.
    starts: Ints
    ends: Ints


def pixel_for(edges: Edges) -> float:
    """The side of a pixel, which is a power of two so that whole coordinates stay as they are."""
    sizes = np.maximum(np.abs(edges.x0), np.abs(edges.y0))
    # A stray feature far away must not coarsen all the others.
    largest = min(sizes.max(), _STRAY * np.median(sizes[:: len(sizes) // _SAMPLE + 1])) or sizes.max()
    return float(2 ** np.ceil(np.log2(_PIXEL * boxes.ROUNDING * largest)))


def noded(rings: Edges, banks: Ints, grazing: Ints, lines: Edges, pixel: float) -> Noded:
    """The pieces of the rings' edges, and then of `lines`, in order. The rings own their edges.

    The rings do not cross. The edges at `grazing` start near another edge. Those at `banks`, which ascend,
    are all that come near such a start or near a line.
    """
    whole = Edges.joined([rings, lines])
    positions = np.r_[banks, len(rings.owners) : len(whole.owners)]
    near = whole.select(positions)
    index = boxes.BoxIndex(boxes.padded(near.boxes, np.full(1, GRAZING * pixel)))
    vertices = np.hstack([lines[:2], lines[2:4], rings.select(grazing)[:2]])
    x, y = np.hstack([vertices, *_meetings(near, len(banks), index, pixel)])
    node_x, node_y = _distinct(*_middles(x, y, pixel))

    node, edge = index.meeting(boxes.around(node_x, node_y))
    (x0, y0, x1, y1, _), x, y, edge = near.select(edge), node_x[node], node_y[node], positions[edge]
    # Each line's end is a vertex of its own, after all the starts.
    following = np.r_[next_in_group(rings.owners), len(whole.owners) + np.arange(len(lines.owners))]
    all_x, all_y = np.r_[whole.x0, lines.x1], np.r_[whole.y0, lines.y1]
    node_at, passes = np.full(len(all_x), -1), _pass_through(x0 - x, y0 - y, x1 - x, y1 - y, pixel)
    for vertex, own in ((edge, _middles(x0, y0, pixel)), (following[edge], _middles(x1, y1, pixel))):
        at = np.flatnonzero((own[0] == x) & (own[1] == y))
        all_x[vertex[at]], all_y[vertex[at]], node_at[vertex[at]], passes[at] = x[at], y[at], node[at], False
    count = len(following)
    whole = Edges(all_x[:count], all_y[:count], all_x[following], all_y[following], whole.owners)

    along = (x1 - x0) * (x - x0) + (y1 - y0) * (y - y0)
    pieces, edge_of, cuts = whole.cut_at(edge[passes], along[passes], x[passes], y[passes])
    starts, ends = node_at[edge_of], node_at[following[edge_of]]
    starts[cuts] = ends[cuts - 1] = node[passes]
    return Noded(pieces, starts, ends)


def _meetings(near: Edges, first_line: int, index: boxes.BoxIndex, pixel: float) -> list[Floats]:
    """The x and y of the vertices that graze a line, and of places all round each crossing of a line."""
    # The rings are one group, whose members need not be compared.
    first, second = index.pairs(np.maximum(np.arange(len(near.owners)) - first_line + 1, 0))
    others, lines = near.select(first), near.select(second)
    grazing = others.select(lines.distances(others.x0, others.y0) <= GRAZING * pixel)
    crossing = np.flatnonzero(_straddle(lines, others) & _straddle(others, lines))
    others, lines = others.select(crossing), lines.select(crossing)
    before, after = _offsets(lines, others)
    x, y = lines.point_along(before / (before - after))
    steps = -ERROR * pixel, ERROR * pixel
    return [np.array(grazing[:2]), *(np.array([x + dx, y + dy]) for dx in steps for dy in steps)]


def _offsets(edges: Edges, others: Edges) -> tuple[Floats, Floats]:
    """How far each edge's start and end lie to the left of the other edge, times the length of that."""
    x, y, dx, dy = others.x0, others.y0, others.x1 - others.x0, others.y1 - others.y0
    return dx * (edges.y0 - y) - dy * (edges.x0 - x), dx * (edges.y1 - y) - dy * (edges.x1 - x)


def _straddle(edges: Edges, others: Edges) -> Bools:
    start, end = _offsets(edges, others)
    return np.less(np.sign(start) * end, 0)


def _middles(x: Floats, y: Floats, pixel: float) -> tuple[Floats, Floats]:
    """The middle of the pixel of each point."""
    column, row = np.rint(x / pixel), np.rint(y / pixel)
    # What is left of a coordinate is exact, however large that is.
    column += np.rint(x / pixel - column - _OFF_X)
    row += np.rint(y / pixel - row - _OFF_Y)
    # Adding zero turns -0.0 into 0.0.
    return column * pixel + 0.0, row * pixel + 0.0


def _distinct(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    points = np.sort(x + 1j * y)
    points = points[np.diff(points, prepend=np.inf) != 0]
    return points.real, points.imag


def _pass_through(x0: Floats, y0: Floats, x1: Floats, y1: Floats, pixel: float) -> Bools:
    """Which edges meet the pixel whose middle is at 0, 0."""
    x0, x1, y0, y1 = x0 - _OFF_X * pixel, x1 - _OFF_X * pixel, y0 - _OFF_Y * pixel, y1 - _OFF_Y * pixel
    dx, dy, half = x1 - x0, y1 - y0, pixel / 2
    passes: Bools = np.abs(dx * y0 - dy * x0) <= half * (np.abs(dx) + np.abs(dy))
    for start, end in ((x0, x1), (y0, y1)):
        passes &= (np.minimum(start, end) <= half) & (np.maximum(start, end) >= -half)
    return passes
