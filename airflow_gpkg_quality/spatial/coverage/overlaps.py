"""Pairs of polygons that share area."""

from collections.abc import Iterator

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.spatial import boxes, paths
from airflow_gpkg_quality.spatial.box_grid import BoxMask
from airflow_gpkg_quality.spatial.coverage.clipping import Clipper, pairs_of
from airflow_gpkg_quality.spatial.coverage.contacts import contacts_of
from airflow_gpkg_quality.spatial.coverage.defects import Defects, rows_of
from airflow_gpkg_quality.spatial.coverage.indexed_edges import IndexedEdges
from airflow_gpkg_quality.spatial.coverage.polygons import Coverage
from airflow_gpkg_quality.spatial.edges import ring_edges
from airflow_gpkg_quality.spatial.parts import polygons_only

_OVERLAYS_AT_ONCE = 200


def overlaps(coverage: Coverage, suspect: Floats, tile: Floats) -> Iterator[Defects]:
    """A defect for each two overlapping polygons whose common box has its lower left corner in the tile.

    All shared area must lie within the `suspect` boxes.
    """
    if not len(suspect):
        return
    rings, bounds = coverage.rings, coverage.rings.ring_bounds.T
    mask = BoxMask(boxes.padded(suspect, 4 * boxes.rounding(suspect)), bounds)
    in_play = np.zeros(rings.row_count, dtype=bool)
    in_play[rings.rows[mask.may_meet(bounds)]] = True
    edges = ring_edges(rings, in_play[rings.rows])
    chosen = mask.may_meet(edges.boxes) | ~rings.shells[edges.owners]
    positions = np.flatnonzero(chosen)
    near = positions[IndexedEdges(edges.select(positions), 2 * boxes.rounding(bounds)).pairs]
    clipped = Clipper(rings, edges).clip(contacts_of(edges, near))

    enclosed = in_play[rings.rows]
    enclosed[edges.owners[~chosen]] = False
    doubtful = np.unique(
        np.r_[clipped.doubtful, _nested(np.flatnonzero(enclosed), clipped.followed, coverage)]
    )
    traced = _owned(clipped.pairs, coverage, tile) & ~np.isin(clipped.pairs, doubtful)
    yield _defects(paths.take_rows(clipped.outlines, traced), clipped.pairs[traced], coverage)

    doubtful = doubtful[_owned(doubtful, coverage, tile)]
    shared = _intersections(*rows_of(doubtful), coverage)
    real = shapely.area(shared) > 0
    yield _defects(polygons_only(shared[real]), doubtful[real], coverage)


def _defects(locations: paths.Locations, pairs: Ints, coverage: Coverage) -> Defects:
    return Defects.of_rows(locations, coverage.scale.areas(locations), *rows_of(pairs))


def _owned(pairs: Ints, coverage: Coverage, tile: Floats) -> Bools:
    common = boxes.common(*(coverage.index.boxes[rows] for rows in rows_of(pairs)))
    return boxes.owns(tile, common[:, 0], common[:, 1]) & (common[:, :2] < common[:, 2:]).all(axis=1)


def _nested(candidates: Ints, followed: Ints, coverage: Coverage) -> Ints:
    """The pairs in which one of those rings may lie inside the other polygon without ever meeting it."""
    rings = coverage.rings
    x, y = rings.x[rings.offsets[candidates]], rings.y[rings.offsets[candidates]]
    at, rows = coverage.index.meeting(boxes.around(x, y))
    bounds, own = rings.ring_bounds.T[candidates[at]], rings.rows[candidates[at]]
    some = np.flatnonzero(
        (own != rows) & (boxes.common(coverage.index.boxes[rows], bounds) == bounds).all(axis=1)
    )
    some = some[~np.isin(candidates[at[some]] << 32 | rows[some], followed)]
    some = some[coverage.holds(rows[some], x[at[some]], y[at[some]])]
    return pairs_of(own[some], rows[some])


def _intersections(first: Ints, second: Ints, coverage: Coverage) -> Shapes:
    """The area that each pair shares. Rings outside its common box are left out, to save GEOS's time."""
    shared = np.empty(len(first), object)
    for start in range(0, len(first), _OVERLAYS_AT_ONCE):
        span = slice(start, start + _OVERLAYS_AT_ONCE)
        pairs = np.array([first[span], second[span]])
        bounds, some = coverage.index.boxes[pairs], shared[span]
        windows = boxes.common(*bounds)
        shapes = np.array([coverage.shapes_within(rows, windows) for rows in pairs])
        for outer, inner in ((0, 1), (1, 0)):
            nested = np.flatnonzero((windows == bounds[inner]).all(axis=1))
            shapely.prepare(shapes[outer, nested])
            nested = nested[shapely.covers(shapes[outer, nested], shapes[inner, nested])]
            some[nested] = coverage.shapes(pairs[inner, nested])
        rest = shapely.is_missing(some)
        some[rest] = shapely.intersection(*shapes[:, rest])
    return shared
