"""Remove vertices without moving any outline by more than a distance on the ground."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from airflow_gpkg_quality.errors import InputError, UsageError
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Geometries, Kind
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.encoding import encode, keep_vertices, with_headers
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.steps.editing import Edit, editing
from airflow_gpkg_quality.steps.patch import Patch
from airflow_gpkg_quality.steps.profiles import thin_in_space
from airflow_gpkg_quality.steps.result import StepResult
from airflow_gpkg_quality.steps.source import require_metres
from airflow_gpkg_quality.steps.thinning import thin
from airflow_gpkg_quality.steps.vertex_graph import Paths, VertexGraph
from airflow_gpkg_quality.storage import Location

Method = Literal["shared", "feature"]
# Neighbours nearer than a tenth of the tolerance, kept within these limits, were meant to share their edge.
_NEAR_MISS_M = (0.01, 1.0)


@dataclass(frozen=True)
class _Outlines:
    """The paths of a batch, whose `feature` is the fid."""

    first_fid: int
    paths: Paths
    # Paths that must stay as they are.
    frozen: Bools
    invalid: Ints
    # Z in metres and M for each vertex; None if the batch has neither.
    zm: Floats | None


def simplify(
    source: Location,
    target: Location,
    *,
    tolerance_m: float,
    layer: str | None = None,
    method: Method = "shared",
    id_column: str | None = None,
    ledger: Location | None = None,
) -> StepResult:
    """Write a copy of `source` in which `layer` has fewer vertices, and no outline moved over `tolerance_m`.

    `shared` simplifies an edge once for all the features that have it, and lets no feature cross another.
    `feature` takes each feature alone, which opens gaps and overlaps between neighbours. Both keep valid
    features valid, and leave invalid ones as they are. The tolerance holds in three dimensions, and for M.
    """
    if method not in ("shared", "feature"):
        raise UsageError(f"the simplify method must be 'shared' or 'feature', not {method!r}")
    require_metres(tolerance_m)
    with editing(source, target, layer, id_column, ledger) as edit:
        scale = edit.source.metric_scale()
        edit.counts.update(vertices_before=0, vertices_after=0)
        z_unit = scale.height_unit_m

        def alone(batch: Batch) -> Patch:
            outlines = _outlines(z_unit, batch)
            (kept,), _ = _kept([outlines], scale, tolerance_m, shared=False)
            patch = _thin_batch(edit, {outlines.first_fid: kept}, batch)
            patch.note("invalid", np.searchsorted(batch.fids, outlines.invalid))
            return patch

        work = alone if method == "feature" else _together(edit, scale, z_unit, tolerance_m)
        edit.apply(edit.source.scan(work))
        return edit.commit("simplify", {"tolerance_m": tolerance_m, "method": method})


def _together(edit: Edit, scale: MetricScale, z_unit: float, tolerance_m: float) -> partial[Patch]:
    batches = list(edit.source.scan(partial(_outlines, z_unit)))
    kept, mismatched = _kept(batches, scale, tolerance_m, shared=True)
    invalid = [fid for one in batches for fid in one.invalid.tolist()]
    edit.noted.update(
        {name: fids for name, fids in (("invalid", invalid), ("mismatched", mismatched)) if fids}
    )
    return partial(
        _thin_batch, edit, {one.first_fid: flags for one, flags in zip(batches, kept, strict=True)}
    )


def _usable(geometries: Geometries) -> Bools:
    """Which runs of vertices are lines or rings with a position for every vertex."""
    vertices = geometries.vertices
    return np.asarray((vertices.kinds != Kind.POINT) & np.isfinite(vertices.ring_bounds).all(axis=0))


def _outlines(z_unit: float, batch: Batch) -> _Outlines:
    geometries = batch.geometries
    vertices, usable = geometries.vertices, _usable(geometries)
    # Linearising a curve would drop its M.
    frozen = geometries.faceted | (geometries.curved & geometries.has_m)
    frozen[list(geometries.invalid)] = True
    rows = vertices.rows[usable]
    xy = np.stack([vertices.x, vertices.y], axis=1)
    paths = Paths(
        xy if usable.all() else xy[usable.repeat(vertices.counts)],
        vertices.counts[usable],
        vertices.closed[usable],
        batch.fids[rows],
    )
    zm = None
    if geometries.has_z.any() or geometries.has_m.any():
        zm = geometries.ordinates()[usable.repeat(vertices.counts)] * [z_unit, 1]
    return _Outlines(int(batch.fids[0]), paths, frozen[rows], batch.fids[list(geometries.faults)], zm)


def _kept(
    batches: list[_Outlines], scale: MetricScale, tolerance_m: float, *, shared: bool
) -> tuple[list[Bools], list[int]]:
    """For each batch, which vertices stay; and the fids whose edges nearly match a neighbour's."""
    sizes = [len(one.paths.xy) for one in batches]
    if not any(sizes):
        return [np.empty(0, dtype=bool) for _ in batches], []
    paths = Paths._make(map(np.concatenate, zip(*(one.paths for one in batches), strict=True)))
    if scale.contradicted_by(paths.xy):
        raise InputError(
            "the layer's CRS is in degrees but its coordinates are not, so its units are unknown"
        )
    graph = VertexGraph(paths, scale, shared=shared)
    fixed = graph.junctions()
    fixed[graph.stored[np.concatenate([one.frozen for one in batches]).repeat(paths.sizes)]] = True
    mismatched: list[int] = []
    if shared:
        near = graph.near_misses(float(np.clip(tolerance_m / 10, *_NEAR_MISS_M)))
        fixed |= near
        touched = np.logical_or.reduceat(near[graph.stored], np.cumsum(paths.sizes) - paths.sizes)
        mismatched = np.unique(paths.feature[touched]).tolist()
    if all(one.zm is None for one in batches):
        kept = thin(graph, fixed, tolerance_m)
    else:
        zm = [np.full_like(one.paths.xy, np.nan) if one.zm is None else one.zm for one in batches]
        kept = thin_in_space(graph, fixed, np.concatenate(zm), tolerance_m)
    return np.split(kept[graph.stored], np.cumsum(sizes)[:-1]), mismatched


def _thin_batch(edit: Edit, kept_by_batch: dict[int, Bools], batch: Batch) -> Patch:
    geometries, patch = batch.geometries, edit.patch(batch)
    vertices = geometries.vertices
    kept = np.ones(len(vertices.x), dtype=bool)
    kept[_usable(geometries).repeat(vertices.counts)] = kept_by_batch[int(batch.fids[0])]
    owners = vertices.rows.repeat(vertices.counts)
    thinned = np.bincount(owners[~kept], minlength=len(batch)) > 0
    rows = np.flatnonzero(thinned)
    # A ring that loses its first vertex loses it twice, and repeats another.
    left = int(kept.sum() + (~kept[vertices.offsets[:-1]]).sum())
    patch.counts.update(vertices_before=len(kept), vertices_after=left)
    if not len(rows):
        return patch

    blobs = np.array(batch.stored(edit.source.geometry.name), dtype=object)
    curved = rows[geometries.curved[rows]]
    if len(curved):
        shapes = geometries.shapes_at(curved)
        blobs[curved] = np.array(encode(shapes, edit.srs_id), dtype=object)
        patch.new_types.update(shape.geom_type for shape in shapes)
        patch.note("linearised", curved)
    staying = kept & thinned[owners]
    starts = np.searchsorted(owners[staying], rows)
    axes = vertices.x[staying], vertices.y[staying]
    bounds = np.stack(
        [pick.reduceat(axis, starts) for pick in (np.minimum, np.maximum) for axis in axes], axis=1
    )
    bodies = keep_vertices(blobs[rows].tolist(), kept[thinned[owners]])
    patch.put_blobs(rows, with_headers(bodies, bounds, edit.srs_id), bounds)
    return patch
