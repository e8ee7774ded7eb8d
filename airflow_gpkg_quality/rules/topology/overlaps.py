"""Pairs of polygons that share area. The faces only choose the pairs; GEOS intersects them."""

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.vertices import spread
from airflow_gpkg_quality.rules.topology import boxes
from airflow_gpkg_quality.rules.topology.defects import Defects, distinct_pairs
from airflow_gpkg_quality.rules.topology.fabric import Fabric
from airflow_gpkg_quality.rules.topology.parts import polygons_only

_LARGEST_GROUP = 12


def overlaps(fabric: Fabric, tile: Floats) -> Defects:
    """One for each pair, of any width, whose common box has its lower left corner in the tile."""
    first, second = _suspect_pairs(fabric)
    common = boxes.common(fabric.index.boxes[first], fabric.index.boxes[second])
    wanted = boxes.owns(tile, common[:, 0], common[:, 1]) & (common[:, :2] < common[:, 2:]).all(axis=1)
    first, second = first[wanted], second[wanted]
    shared = shapely.intersection(fabric.shapes(first), fabric.shapes(second))
    real = shapely.area(shared) > 0
    places = polygons_only(shared[real])
    return Defects.of_rows(places, fabric.ground.areas(places), first[real], second[real])


def _suspect_pairs(fabric: Fabric) -> tuple[Ints, Ints]:
    faces = fabric.faces
    # A face of depth two that lies wholly in two polygons has no room for a third.
    twice = faces.depths[faces.face_of] == 2
    face_of, rows = faces.face_of[twice], faces.rows[twice]
    whole = shapely.covers(fabric.shapes(rows), faces.shapes[face_of]).reshape(-1, 2).all(axis=1)
    unsettled = faces.depths > 1
    unsettled[face_of[::2][whole]] = False

    shapes = faces.shapes[unsettled]
    group, members = fabric.index.meeting(shapely.bounds(shapes))
    shapely.prepare(shapes)
    meets = shapely.intersects(shapes[group], fabric.shapes(members))
    pairs = np.hstack(
        [
            rows.reshape(-1, 2)[whole].T,
            _pairs_within(group[meets], members[meets], fabric),
            _pairs_within(*fabric.index.meeting(faces.doubts), fabric),
        ]
    )
    return distinct_pairs(pairs.min(axis=0), pairs.max(axis=0))


def _pairs_within(groups: Ints, rows: Ints, fabric: Fabric) -> Ints:
    """Two rows of pairs: at least all those of one group whose boxes meet. `groups` must ascend."""
    large = np.bincount(groups)[groups] > _LARGEST_GROUP
    crowd = np.unique(rows[large])
    in_crowd = crowd[np.array(boxes.BoxIndex(fabric.index.boxes[crowd]).pairs())]
    groups, rows = groups[~large], rows[~large]
    following = np.arange(1, len(rows) + 1)
    partners = np.searchsorted(groups, groups, side="right") - following
    return np.hstack([in_crowd, [rows.repeat(partners), rows[spread(following, partners)]]])
