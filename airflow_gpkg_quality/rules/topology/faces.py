"""The faces that a fabric's unshared edges enclose.

A face is covered by the same number of polygons throughout, so one point tells whether it is a gap,
sound, or an overlap. A sound fabric has one face however many polygons it has. Wherever floating-point
error could matter, the place is marked as doubtful, and GEOS overlays the polygons there.
"""

from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.rules.topology import boxes
from airflow_gpkg_quality.rules.topology.edges import Edges
from airflow_gpkg_quality.rules.topology.fabric import Fabric
from airflow_gpkg_quality.rules.topology.lenses import NO_LENSES, Lenses, take_lenses

# Moves a test point off the middle of its face, where a regular fabric has a cancelled edge.
_OFF_CENTRE = np.array([0.3183, 0.2718])
_MOST_IN_DOUBT = 0.9


class Faces(NamedTuple):
    shapes: Shapes
    # How many polygons cover each, apart from the lenses in it.
    depths: Ints
    # A face's position, ascending, with the row of a polygon that holds its test point.
    face_of: Ints
    rows: Ints
    # Each lies in a face of depth one, and is not cut out of it.
    lenses: Lenses
    # Boxes around what the faces do not settle.
    doubts: Floats


_NONE = np.empty(0, np.int64)
# Leaves everything to GEOS.
ALL_IN_DOUBT = Faces(np.empty(0, object), _NONE, _NONE, _NONE, NO_LENSES, boxes.EVERYWHERE[None])


def faces_of(fabric: Fabric, tile: Floats) -> Faces:
    lenses, linework, traced = take_lenses(fabric, tile)
    doubts = _grazes(fabric, traced)
    shapes = None if _nearly_all_meet(doubts, fabric) else _polygonize(linework)
    if shapes is None:
        return ALL_IN_DOUBT
    points, bounds = shapely.point_on_surface(shapes), shapely.bounds(shapes)
    room = shapely.distance(points, shapely.boundary(shapes))
    clear = (room > boxes.rounding(bounds)) & shapely.intersects(shapes, points)
    x, y = (shapely.get_coordinates(points[clear]) + room[clear, None] * _OFF_CENTRE).T
    face_of, rows = fabric.index.meeting(boxes.around(x, y))
    holds = shapely.intersects_xy(fabric.shapes(rows), x[face_of], y[face_of])
    depths = np.bincount(face_of[holds], minlength=len(x))
    # A test point in a lens tells the lens's depth, not the face's.
    depths[_in_lenses(x, y, lenses.shapes)] = 1
    doubts = np.concatenate([bounds[~clear], doubts])
    doubts = boxes.padded(doubts, 4 * boxes.rounding(doubts))
    return Faces(shapes[clear], depths, face_of[holds], rows[holds], lenses, doubts)


def _nearly_all_meet(doubts: Floats, fabric: Fabric) -> bool:
    """If so, GEOS will overlay the polygons whatever the faces show."""
    return len(np.unique(fabric.index.meeting(doubts)[1])) > _MOST_IN_DOUBT * len(fabric.rows)


def _in_lenses(x: Floats, y: Floats, lenses: Shapes) -> Ints:
    bounds = shapely.bounds(lenses)
    slack = boxes.rounding(bounds) / 16
    lens, point = boxes.BoxIndex(boxes.around(x, y)).meeting(boxes.padded(bounds, slack))
    within: Bools = shapely.distance(lenses[lens], shapely.points(x[point], y[point])) <= slack[lens]
    return point[within]


def _polygonize(edges: Edges) -> Shapes | None:
    """None if GEOS cannot make clean faces of the edges."""
    if not len(edges.owners):
        return np.empty(0, object)
    try:
        noded = shapely.node(shapely.multilinestrings(edges.chains()))
        faces, _, _, invalid_rings = shapely.polygonize_full([noded])
    except shapely.errors.GEOSException:
        return None
    return shapely.get_parts(faces) if invalid_rings.is_empty else None


def _grazes(fabric: Fabric, traced: Bools) -> Floats:
    """Boxes of the vertices that miss an edge by so little that noding could lose the difference."""
    first, second = (side[traced[fabric.close_edges[0]]] for side in fabric.close_edges)
    edges, others = fabric.edges.select(np.r_[first, second]), np.r_[second, first]
    x, y = fabric.edges.x0[others], fabric.edges.y0[others]
    at_an_end = ((x == edges.x0) & (y == edges.y0)) | ((x == edges.x1) & (y == edges.y1))
    edges, x, y = edges.select(~at_an_end), x[~at_an_end], y[~at_an_end]
    close = edges.distances(x, y) <= boxes.rounding(edges.boxes)
    x, y = x[close], y[close]
    off = ~shapely.intersects_xy(edges.select(close).lines(), x, y)
    return boxes.around(x[off], y[off])
