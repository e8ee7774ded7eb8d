"""Another layer's geometries, made valid and brought into the CRS of the layer that is judged."""

from __future__ import annotations

from functools import partial

import numpy as np
import shapely

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.geometry import stated_crss
from airflow_gpkg_quality.contract.relations import OtherLayer
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints, Shapes
from airflow_gpkg_quality.rules.base import CannotJudge, Target
from airflow_gpkg_quality.rules.geometry.base import show_box
from airflow_gpkg_quality.rules.relations.other_layer import OtherRows
from airflow_gpkg_quality.spatial import crs_area
from airflow_gpkg_quality.spatial.boxes import measurable
from airflow_gpkg_quality.spatial.coverage.arcs import blobs_at, with_arcs_followed
from airflow_gpkg_quality.spatial.parts import made_valid
from airflow_gpkg_quality.spatial.reprojection import MARGIN_DEGREES, transformed, with_wrapped_copies
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.workers import in_order

_JOB_BYTES = 4 * limits.MEGABYTE


def require_geometry(target: Target) -> None:
    if target.layer.geometry is None:
        raise CannotJudge(f"{target.layer.name} has no geometry column")


def with_valid_polygons(geometries: Geometries) -> Geometries:
    """The same rows, with each invalid one as the area that it outlines."""
    rows = np.fromiter(geometries.invalid, np.int64)
    rows = rows[measurable(geometries)[rows]]
    if not len(rows):
        return geometries
    blobs = np.array(blobs_at(geometries, np.arange(len(geometries))), object)
    blobs[rows] = blobs_at(Geometries.from_shapes(valid_shapes(geometries, rows)), np.arange(len(rows)))
    return Geometries(blobs.tolist())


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


def other_geometries(target: Target, other: OtherLayer, rows: OtherRows, *, wrap: bool = True) -> Geometries:
    """The rows' geometries in the CRS of the target. Unlike `other_shapes`, this seldom needs GEOS.

    With `wrap`, those in degrees near the antimeridian also lie on its other side.
    """
    try:
        crs, ours = _crs_of(target, other, rows), target.layer.crs
        geometries = _readable(rows, np.arange(len(rows.blobs)), crs)
        bounds = geometries.bounds[geometries.present]
        _refuse_misplaced(bounds, crs, other, ours)
        longitudes = _longitudes(target.layer) if wrap else None
        wraps = (
            longitudes
            and ((bounds[:, 0] + 360 <= longitudes[1]) | (bounds[:, 2] - 360 >= longitudes[0])).any()
        )
        if wraps or _differ(crs, ours):
            return Geometries.from_shapes(_moved(geometries, crs, ours, longitudes))
        return geometries
    except Exception as error:
        raise CannotJudge(f"{other} cannot be used: {error}") from None


def _crs_of(target: Target, other: OtherLayer, rows: OtherRows) -> Crs:
    found, ours = rows.layer.crs, target.layer.crs
    in_contract = None if other.file else target.contract.layer(rows.layer.name).crs
    if stated := stated_crss(other.crs or (in_contract.value if in_contract else None)):
        if found.proj is None and other.crs:
            found = stated[0]
        elif not any(map(found.same_as, stated)):
            raise CannotJudge(
                f"its CRS is {found}, but the contract asks for {' or '.join(map(str, stated))}"
            )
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
    geometries = _readable(rows, part, given)
    shapes = _moved(geometries, given, layer.crs, _longitudes(layer))
    return shapes, geometries.bounds[geometries.present], len(geometries.invalid)


def _readable(rows: OtherRows, part: Ints, crs: Crs) -> Geometries:
    geometries = Geometries([rows.blobs[row] for row in part.tolist()])
    for row, problem in geometries.problems.items():
        raise CannotJudge(f"the geometry of its fid {rows.fids[part[row]]} cannot be read: {problem}")
    if not np.isfinite(geometries.vertices.x + geometries.vertices.y).all():
        raise CannotJudge("it has coordinates that are not numbers")
    return with_arcs_followed(geometries, MetricScale(crs.proj))


def _differ(given: Crs, wanted: Crs) -> bool:
    return bool(given.proj and wanted.proj and not given.same_as(wanted))


def _longitudes(layer: Layer) -> tuple[float, float] | None:
    """The longitudes between which a layer in degrees may meet another's shapes."""
    west, _, east, _ = layer.declared_extent or (0, 0, 0, 0)
    return (
        (min(west, -180) - MARGIN_DEGREES, max(east, 180) + MARGIN_DEGREES)
        if crs_area.in_degrees(layer.crs)
        else None
    )


def _moved(geometries: Geometries, given: Crs, wanted: Crs, longitudes: tuple[float, float] | None) -> Shapes:
    present = np.flatnonzero(geometries.present)
    shapes = np.full(len(geometries), None, dtype=object)
    shapes[present] = valid_shapes(geometries, present)
    raised = geometries.has_z | geometries.has_m
    shapes[raised] = shapely.force_2d(shapes[raised])
    if len(present) and given.proj and wanted.proj and _differ(given, wanted):
        shapes[present] = transformed(shapes[present], given.proj, wanted.proj)
    return with_wrapped_copies(shapes, *longitudes) if longitudes else shapes
