"""Pairs of polygons that share area."""

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints, Shapes
from airflow_gpkg_quality.geopackage.geometry.vertices import spread
from airflow_gpkg_quality.rules.topology import boxes
from airflow_gpkg_quality.rules.topology.defects import Defects, distinct_pairs
from airflow_gpkg_quality.rules.topology.fabric import Fabric
from airflow_gpkg_quality.rules.topology.faces import Faces
from airflow_gpkg_quality.rules.topology.parts import polygons_only

_LARGEST_GROUP = 12


def overlaps(fabric: Fabric, faces: Faces, tile: Floats) -> Defects:
    """One for each pair, of any width, whose common box has its lower left corner in the tile."""
    plain, plain_pairs, other_pairs = _suspects(fabric, faces)
    suspects = np.concatenate([plain_pairs, other_pairs])
    keys, pair_of, mentions = np.unique(
        suspects[:, 0] << 32 | suspects[:, 1], return_inverse=True, return_counts=True
    )
    first, second = keys >> 32, keys & 0xFFFFFFFF
    common = boxes.common(fabric.index.boxes[first], fabric.index.boxes[second])
    wanted = boxes.owns(tile, common[:, 0], common[:, 1]) & (common[:, :2] < common[:, 2:]).all(axis=1)

    # A pair that is suspected nowhere else shares exactly its plain faces.
    known = np.ones(len(keys), dtype=bool)
    known[pair_of[len(plain) :]] = False
    places, pair_of = np.empty(len(keys), object), pair_of[: len(plain)]
    places[pair_of] = plain
    several = np.flatnonzero((known & (mentions > 1))[pair_of])
    if len(several):
        several = several[pair_of[several].argsort(kind="stable")]
        shapely.multipolygons(plain[several], indices=pair_of[several], out=places)
    rest = np.flatnonzero(wanted & ~known)
    shared = _intersections(first[rest], second[rest], fabric)
    wanted[rest] = real = shapely.area(shared) > 0
    places[rest[real]] = polygons_only(shared[real])
    return Defects.of_rows(places[wanted], fabric.ground.areas(places[wanted]), first[wanted], second[wanted])


def _intersections(first: Ints, second: Ints, fabric: Fabric) -> Shapes:
    """Polygons that lie under one large one would each pay for all of its vertices in an overlay."""
    shared = np.empty(len(first), object)
    for outer, inner in ((first, second), (second, first)):
        around, within = fabric.index.boxes[outer], fabric.index.boxes[inner]
        nested = np.flatnonzero((boxes.common(around, within) == within).all(axis=1))
        shapely.prepare(covering := fabric.shapes(outer[nested]))
        nested = nested[shapely.covers(covering, fabric.shapes(inner[nested]))]
        shared[nested] = fabric.shapes(inner[nested])
    rest = shapely.is_missing(shared)
    shared[rest] = shapely.intersection(fabric.shapes(first[rest]), fabric.shapes(second[rest]))
    return shared


def _suspects(fabric: Fabric, faces: Faces) -> tuple[Shapes, Ints, Ints]:
    """Faces that lie in just two polygons, those pairs, and the pairs that may share area elsewhere."""
    lenses, deeper = faces.lenses, faces.shapes[faces.depths > 2]
    shapes = np.concatenate([lenses.doubles, faces.shapes[faces.depths == 2], lenses.heaps, deeper])
    twice = np.sort(faces.rows[faces.depths[faces.face_of] == 2].reshape(-1, 2), axis=1)
    pairs = np.concatenate([lenses.pairs, twice])
    face_of, near = fabric.index.meeting(shapely.bounds(shapes))

    # Only a third polygon that meets a face could take the place of one of its two.
    held = np.concatenate([pairs, np.full((len(shapes) - len(pairs), 2), -1)])
    third = (near != held[face_of, 0]) & (near != held[face_of, 1])
    face_of, near = face_of[third], near[third]
    shapely.prepare(shapes[face_of])
    meets = shapely.intersects(shapes[face_of], fabric.shapes(near))
    face_of, near = face_of[meets], near[meets]
    crowded, covers = np.unique(face_of[face_of < len(pairs)]), held >= 0
    covers[crowded] = shapely.covers(fabric.shapes(held[crowded]), shapes[crowded, None])
    plain = covers[:, 0] & covers[:, 1]
    # Where one of the two covers the whole face, it is in every pair there.
    anchors = np.where(covers, held, -1).max(axis=1)
    unproved, side = np.nonzero(~covers[: len(pairs)])
    face_of, near = np.r_[face_of, unproved], np.r_[near, pairs[unproved, side]]
    order = np.flatnonzero(~plain[face_of])
    order = order[face_of[order].argsort(kind="stable")]
    face_of, near = face_of[order], near[order]
    anchored = anchors[face_of] >= 0
    more = np.hstack(
        [
            [anchors[face_of[anchored]], near[anchored]],
            _pairs_within(face_of[~anchored], near[~anchored], fabric),
            _pairs_within(*fabric.index.meeting(faces.doubts), fabric),
        ]
    )
    more = np.column_stack(distinct_pairs(more.min(axis=0), more.max(axis=0)))
    return shapes[plain], held[plain], more


def _pairs_within(groups: Ints, rows: Ints, fabric: Fabric) -> Ints:
    """Two rows of pairs: at least all those of one group whose boxes meet. `groups` must ascend."""
    large = np.bincount(groups)[groups] > _LARGEST_GROUP
    crowd = np.unique(rows[large])
    in_crowd = crowd[np.array(boxes.BoxIndex(fabric.index.boxes[crowd]).pairs())]
    groups, rows = groups[~large], rows[~large]
    following = np.arange(1, len(rows) + 1)
    partners = np.searchsorted(groups, groups, side="right") - following
    return np.hstack([in_crowd, [rows.repeat(partners), rows[spread(following, partners)]]])
