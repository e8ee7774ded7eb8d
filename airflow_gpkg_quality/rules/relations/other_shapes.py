"""Another layer's geometries, made valid and brought into the CRS of the layer that is judged."""

from __future__ import annotations

from functools import partial

import numpy as np
import shapely

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.geometry import UNDEFINED_CRS
from airflow_gpkg_quality.contract.relations import OtherLayer
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.crs import Crs, crs_from_text
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints, Shapes
from airflow_gpkg_quality.rules.base import CannotJudge, Target
from airflow_gpkg_quality.rules.geometry.base import show_box
from airflow_gpkg_quality.rules.relations.other_layer import OtherRows
from airflow_gpkg_quality.spatial import crs_area
from airflow_gpkg_quality.spatial.parts import made_valid
from airflow_gpkg_quality.spatial.reprojection import MARGIN_DEGREES, transformed, with_wrapped_copies
from airflow_gpkg_quality.workers import in_order

_JOB_BYTES = 4 * limits.MEGABYTE


def valid_shapes(geometries: Geometries, rows: Ints) -> Shapes:
    """The shapes of `rows`, with invalid ones made valid: GEOS gives no sound answer about those."""
    shapes = geometries.shapes_at(rows)
    if geometries.invalid:
        invalid = np.isin(rows, list(geometries.invalid))
        shapes[invalid] = made_valid(shapes[invalid])
    return shapes


def other_shapes(target: Target, other: OtherLayer, rows: OtherRows) -> tuple[Shapes, int]:
    """The rows' shapes in the CRS of the target, None where there is none, and the number repaired."""
    try:
        crs = _crs_of(target, other, rows)
        weights = np.cumsum([len(blob) if isinstance(blob, bytes) else 0 for blob in rows.blobs])
        parts = np.split(np.arange(len(weights)), np.flatnonzero(np.diff(weights // _JOB_BYTES)) + 1)
        seconds = limits.job_seconds(_JOB_BYTES + int(weights.max(initial=0)))
        tasks = [partial(_decoded, rows, part, crs, target.layer) for part in parts]
        done = list(in_order(tasks, seconds, target.workers))
        bounds = np.concatenate([bounds for _, bounds, _ in done])
        _refuse_misplaced(bounds, crs, other, target.layer.crs)
    except Exception as error:
        raise CannotJudge(f"{other} cannot be used: {error}") from None
    return np.concatenate([shapes for shapes, _, _ in done]), sum(repaired for _, _, repaired in done)


def _crs_of(target: Target, other: OtherLayer, rows: OtherRows) -> Crs:
    found, ours = rows.layer.crs, target.layer.crs
    in_contract = None if other.file else target.contract.layer(rows.layer.name).crs
    if written := other.crs or (in_contract.value if in_contract else None):
        stated = Crs() if written == UNDEFINED_CRS else crs_from_text(written)
        if found.proj is None and other.crs:
            found = stated
        elif not found.same_as(stated):
            raise CannotJudge(f"its CRS is {found}, but the contract asks for {stated}")
    if contradiction := found.contradiction():
        raise CannotJudge(f"its CRS is registered as {found}, but its WKT defines {contradiction}")
    if found.proj is None and (ours.proj or (other.file and not other.crs)):
        raise CannotJudge(
            f"its CRS is undefined; if it is that of {target.layer.name}, write crs: {ours.label}"
        )
    if found.proj and ours.proj is None:
        raise CannotJudge(f"it is in {found}, and the CRS of {target.layer.name} is undefined")
    return found


def _refuse_misplaced(bounds: Floats, crs: Crs, other: OtherLayer, ours: Crs) -> None:
    """Raises `CannotJudge` if the shapes do not fit their CRS. Every feature would then avoid them."""
    if not len(bounds):
        if other.file:
            raise CannotJudge("it has no geometries")
        return
    whole = np.concatenate([bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)])
    box, area = crs_area.plausible_box(crs), crs_area.area_of_use(crs)
    in_degrees = area and crs_area.within(whole, area) and not crs_area.within(np.zeros(4), area)
    middles = np.tile((bounds[:, :2] + bounds[:, 2:]) / 2, 2)
    if (in_degrees and not crs_area.in_degrees(crs)) or (box and not crs_area.within(middles, box).any()):
        raise CannotJudge(f"its coordinates, {show_box(whole)}, do not fit its CRS, {crs}")
    region = crs_area.area_of_use(ours) if crs_area.in_degrees(crs) else None
    if (
        region
        and not crs_area.within(middles, region).any()
        and crs_area.within(middles[:, ::-1], region).all()
    ):
        raise CannotJudge(f"its coordinates, {show_box(whole)}, lie far from {ours}: {crs_area.SWAPPED}")


def _decoded(rows: OtherRows, part: Ints, given: Crs, layer: Layer) -> tuple[Shapes, Floats, int]:
    wanted = layer.crs
    geometries = Geometries([rows.blobs[row] for row in part.tolist()])
    for row, problem in geometries.problems.items():
        raise CannotJudge(f"the geometry of its fid {rows.fids[part[row]]} cannot be read: {problem}")
    if not np.isfinite(geometries.vertices.x + geometries.vertices.y).all():
        raise CannotJudge("it has coordinates that are not numbers")
    present = np.flatnonzero(geometries.present)
    shapes = np.full(len(part), None, dtype=object)
    shapes[present] = valid_shapes(geometries, present)
    raised = geometries.has_z | geometries.has_m
    shapes[raised] = shapely.force_2d(shapes[raised])
    if len(present) and given.proj and wanted.proj and not given.same_as(wanted):
        shapes[present] = transformed(shapes[present], given.proj, wanted.proj)
    if crs_area.in_degrees(wanted):
        west, _, east, _ = layer.declared_extent or (0, 0, 0, 0)
        shapes = with_wrapped_copies(
            shapes, min(west, -180) - MARGIN_DEGREES, max(east, 180) + MARGIN_DEGREES
        )
    return shapes, geometries.bounds[present], len(geometries.invalid)
