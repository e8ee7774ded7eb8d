"""Repair a partition: remove its overlaps and narrow gaps, without moving an outline far."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.errors import InputError, UsageError
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.spatial.coverage.arcs import with_arcs_followed
from airflow_gpkg_quality.spatial.coverage.cleaning import clean
from airflow_gpkg_quality.spatial.parts import as_multiparts, polygons_only
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.steps.editing import Edit
from airflow_gpkg_quality.steps.ordinates import from_nearest_edge
from airflow_gpkg_quality.steps.patch import Patch

_OLDEST_GEOS = (3, 14, 0)
# GEOS draws a buffer with chords, and smooths it a little.
_BUFFER_SLACK = 1.002


class _Polygons(NamedTuple):
    """The features of a layer that have an area, with arcs as chords."""

    fids: Ints
    shapes: Shapes
    # The vertices that stand for arcs, as x + yj, and the fid of each.
    arc_points: Floats
    arc_fids: Ints


def repair_coverage(edit: Edit, scale: MetricScale, tolerance_m: float) -> None:
    """Clean the layer's polygons, or stop if one would have to move by more than `tolerance_m`."""
    # Not a dependency of the package, since Airflow's constraints may pin an older shapely.
    if not hasattr(shapely, "coverage_clean") or shapely.geos_version < _OLDEST_GEOS:
        found = f"shapely {shapely.__version__} with GEOS {shapely.geos_version_string}"
        raise UsageError(f"method='coverage' needs shapely 2.2 with GEOS 3.14, and this is {found}")
    layer = _read(edit, scale)
    before = shapely.force_2d(polygons_only(layer.shapes))
    after, faulty, left = clean(before, tolerance_m, scale)
    edit.counts.update(gaps_left=left)
    if left:
        edit.notes.append(f"{left:,} gaps are wider than {tolerance_m:g} m, and were left as they are")
    changed = _must_change(layer, before, after, faulty)
    fids, before, after = layer.fids[changed], before[changed], after[changed]
    if too_far := _moved_too_far(before, after, tolerance_m, scale):
        raise edit.source.refusal(
            {int(fids[row]): reason for row, reason in too_far.items()},
            f"features that would move by more than {tolerance_m:g} m; edit them, or raise tolerance_m",
        )
    edit.apply(edit.source.scan(partial(_patch, edit, fids, layer.shapes[changed], after)))


def _read(edit: Edit, scale: MetricScale) -> _Polygons:
    batches = list(edit.source.scan(partial(_polygons, scale)))
    if unfit := {fid: reason for _, reasons in batches for fid, reason in reasons.items()}:
        raise edit.source.refusal(unfit, "features that are not valid polygons; run repair() on them first")
    if not any(len(polygons.fids) for polygons, _ in batches):
        raise InputError(f"{edit.source.address}: {edit.source.layer.name} has no polygons to clean")
    layer = _Polygons._make(map(np.concatenate, zip(*(polygons for polygons, _ in batches), strict=True)))
    if scale.contradicted_by(shapely.bounds(layer.shapes)):
        raise InputError(
            "the layer's CRS is in degrees but its coordinates are not, so its units are unknown"
        )
    return layer


def _polygons(scale: MetricScale, batch: Batch) -> tuple[_Polygons, dict[int, str]]:
    """Return a batch's polygons, and for each fid that cannot be cleaned, the reason."""
    stored = batch.geometries
    geometries = with_arcs_followed(stored, scale)
    vertices = geometries.vertices
    rows = np.unique(vertices.rows[vertices.closed])
    unfit = dict.fromkeys(np.intersect1d(rows, vertices.rows[~vertices.closed]), "it is not only polygons")
    unfit |= dict.fromkeys(np.flatnonzero(stored.faceted), "it is made of faces")
    unfit |= {row: fault[0] for row, fault in geometries.invalid.items() if row in rows}
    unfit |= stored.problems
    owners, points = vertices.rows.repeat(vertices.counts), vertices.x + 1j * vertices.y
    on_arcs = stored.curved[owners]
    on_arcs[on_arcs] = ~np.isin(points[on_arcs], stored.stored_vertices.x + 1j * stored.stored_vertices.y)
    polygons = _Polygons(
        batch.fids[rows], geometries.shapes_at(rows), points[on_arcs], batch.fids[owners[on_arcs]]
    )
    return polygons, {int(batch.fids[row]): reason for row, reason in unfit.items()}


def _canonical(polygons: Shapes) -> Shapes:
    canonical: Shapes = shapely.normalize(as_multiparts(shapely.remove_repeated_points(polygons)))
    return canonical


def _must_change(layer: _Polygons, before: Shapes, after: Shapes, faulty: Bools) -> Bools:
    """Choose the faulty polygons that cleaning changed, and those that must follow so that edges match.

    One follows another if it gains or loses a vertex of the other's, or shares an arc that becomes chords.
    """
    differs = ~shapely.equals_exact(_canonical(before), _canonical(after))
    rows = np.flatnonzero(differs)
    vertices = []
    for shapes in (before, after):
        xy, index = shapely.get_coordinates(shapes[rows], return_index=True)
        vertices.append(np.unique(np.column_stack([xy, rows[index]]), axis=0))
    distinct, counts = np.unique(np.vstack(vertices), axis=0, return_counts=True)
    x, y, owners = distinct.T
    follows = np.r_[counts == 1, np.ones(len(layer.arc_fids), dtype=bool)]
    owners = np.r_[owners.astype(np.int64), layer.fids.searchsorted(layer.arc_fids)]
    places = np.unique(np.r_[x + 1j * y, layer.arc_points], return_inverse=True)[1]
    changed: Bools = differs & faulty
    while (reached := np.isin(places, places[changed[owners]]) & follows & ~changed[owners]).any():
        changed[owners[reached]] = True
    return changed


def _moved_too_far(before: Shapes, after: Shapes, metres: float, scale: MetricScale) -> dict[int, str]:
    """Give the reason for each polygon that gains or loses ground more than `metres` from its other form."""
    pairs = scale.in_metres(shapely.geometrycollections(np.column_stack([before, after])))
    old, new = shapely.get_geometry(pairs, 0), shapely.get_geometry(pairs, 1)
    reach = metres * _BUFFER_SLACK + 1e-6
    reasons: dict[int, str] = {}
    for row in np.flatnonzero(~shapely.covers(shapely.buffer(old, reach), new)).tolist():
        reasons[row] = "it would reach too far into a gap"
    for row in np.flatnonzero(~shapely.covers(shapely.buffer(new, reach), old)).tolist():
        if new[row].is_empty:
            reasons[row] = "nothing would be left of it"
        else:
            lost = shapely.points(shapely.get_coordinates(old[row].difference(new[row]).segmentize(reach)))
            reasons[row] = f"it would give up an overlap {shapely.distance(lost, new[row]).max():.3g} m deep"
    return reasons


def _patch(edit: Edit, fids: Ints, originals: Shapes, results: Shapes, batch: Batch) -> Patch:
    geometries, patch = batch.geometries, edit.patch(batch)
    _, rows, which = np.intersect1d(batch.fids, fids, return_indices=True)
    originals, results = originals[which], results[which]
    multipart = shapely.get_type_id(originals) != shapely.GeometryType.POLYGON
    results[multipart] = as_multiparts(results[multipart])
    # GEOS turns rings its own way, and some readers tell shells from holes by their direction.
    first_shells = shapely.get_exterior_ring(shapely.get_geometry(polygons_only(originals), 0))
    for clockwise in (False, True):
        turned = shapely.is_ccw(first_shells) != clockwise
        results[turned] = shapely.orient_polygons(results[turned], exterior_cw=clockwise)
    results, lost = from_nearest_edge(originals, results)
    lost[:, 0] |= geometries.has_z[rows] & ~shapely.has_z(results)
    patch.refuse_lost(rows, lost, "its outline has two values at one place")
    patch.linearise(rows, geometries)
    patch.put_shapes(rows, results, geometries.types[rows])
    return patch
