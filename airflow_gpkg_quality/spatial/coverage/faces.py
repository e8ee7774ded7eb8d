"""The faces that the unshared edges of a coverage enclose.

A face is covered by the same number of polygons throughout, so one point tells whether it is a gap,
sound, or an overlap. A sound coverage has one face however many polygons it has. Wherever floating-point
error could matter, the place is marked as doubtful, and GEOS overlays the polygons there.
"""

from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Shapes
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.coverage.closed_loops import (
    NO_CLOSED_LOOPS,
    ClosedLoops,
    Remains,
    take_closed_loops,
)
from airflow_gpkg_quality.spatial.coverage.polygons import Coverage
from airflow_gpkg_quality.spatial.edges import Edges
from airflow_gpkg_quality.spatial.paths import holding

# Moves a test point off the middle of its face, where a regular coverage has a cancelled edge.
_OFF_CENTRE = np.array([0.3183, 0.2718])
_MOST_IN_DOUBT = 0.9


class Faces(NamedTuple):
    # Those that some polygon covers. The closed loops are not cut out of them.
    covered: Shapes
    closed_loops: ClosedLoops
    # Boxes around what the faces do not settle, and around all that may be covered twice.
    doubts: Floats
    suspect: Floats


# Leaves everything to GEOS.
ALL_IN_DOUBT = Faces(np.empty(0, object), NO_CLOSED_LOOPS, boxes.EVERYWHERE[None], boxes.EVERYWHERE[None])


def faces_of(coverage: Coverage, tile: Floats) -> Faces:
    closed_loops, rest = take_closed_loops(coverage, tile)
    if not isinstance(rest, Remains):
        return Faces(np.array([rest]), closed_loops, np.empty((0, 4)), closed_loops.overlap_boxes)
    linework, traced = rest
    # Noding could lose the difference between these vertices and the edges that they miss.
    contacts = coverage.contours.contacts
    doubts = boxes.around(*contacts.near_miss_points[:, traced[contacts.near_misses].all(axis=0)])
    shapes = None if _nearly_all_meet(doubts, coverage) else _polygonize(linework)
    if shapes is None:
        return ALL_IN_DOUBT
    points, bounds = shapely.point_on_surface(shapes), shapely.bounds(shapes)
    room = shapely.distance(points, shapely.boundary(shapes))
    clear = (room > boxes.rounding(bounds)) & shapely.intersects(shapes, points)
    x, y = (shapely.get_coordinates(points[clear]) + room[clear, None] * _OFF_CENTRE).T
    depths = np.bincount(coverage.polygons_at(x, y)[0], minlength=len(x))
    # A test point inside a closed loop tells the depth of that loop, not of the face.
    depths[holding(closed_loops.gaps, np.ones(closed_loops.gaps.row_count, dtype=bool), x, y)[1]] = 1
    in_holes = boxes.BoxIndex(closed_loops.overlap_hole_boxes).meeting(boxes.around(x, y))[0]
    depths[in_holes] *= 2
    doubts = np.concatenate([bounds[~clear], doubts])
    doubts = boxes.padded(doubts, 4 * boxes.rounding(doubts))
    suspect = np.concatenate([closed_loops.overlap_boxes, bounds[clear][depths > 1], doubts])
    return Faces(shapes[clear][depths > 0], closed_loops, doubts, suspect)


def _nearly_all_meet(doubts: Floats, coverage: Coverage) -> bool:
    """Whether nearly all polygons meet a doubtful box. GEOS must then overlay them anyway."""
    return len(np.unique(coverage.index.meeting(doubts)[1])) > _MOST_IN_DOUBT * len(coverage.rows)


def _polygonize(edges: Edges) -> Shapes | None:
    """The faces that the edges enclose, or None if GEOS cannot make clean ones."""
    if not len(edges.owners):
        return np.empty(0, object)
    try:
        noded = shapely.node(shapely.multilinestrings(edges.chains()))
        faces, _, _, invalid_rings = shapely.polygonize_full([noded])
    except shapely.errors.GEOSException:
        return None
    return shapely.get_parts(faces) if invalid_rings.is_empty else None
