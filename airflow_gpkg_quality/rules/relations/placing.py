"""Another layer's geometries, made valid and brought into the CRS of the layer that is judged."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyproj
import shapely

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.geometry import UNDEFINED_CRS
from airflow_gpkg_quality.contract.relations import OtherLayer
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.crs import Crs, crs_from_text
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints, Shapes
from airflow_gpkg_quality.rules.base import CannotJudge, Target
from airflow_gpkg_quality.rules.geometry import places
from airflow_gpkg_quality.rules.geometry.base import show_box
from airflow_gpkg_quality.rules.relations.other_layer import OtherRows
from airflow_gpkg_quality.spatial.reprojection import reproject
from airflow_gpkg_quality.workers import in_order

# How far beyond its area of use a projection is trusted with another layer's shapes.
_MARGIN_DEGREES = 20
_JOB_BYTES = 4 * limits.MEGABYTE


def valid_shapes(geometries: Geometries, rows: Ints) -> Shapes:
    """GEOS gives no sound answer about an invalid geometry, so each stands for the area that it outlines."""
    shapes = geometries.shapes_at(rows)
    if geometries.invalid:
        invalid = np.isin(rows, list(geometries.invalid))
        shapes[invalid] = _repaired(shapes[invalid])
    return shapes


def _repaired(shapes: Shapes) -> Shapes:
    repaired: Shapes = shapely.make_valid(shapes, method="structure", keep_collapsed=True)
    return repaired


def place(target: Target, other: OtherLayer, rows: OtherRows) -> tuple[Shapes, int]:
    """A shape for each row, None where it has none, and the number that had to be repaired."""
    try:
        crs = _crs_of(target, other, rows)
        weights = np.cumsum([len(blob) if isinstance(blob, bytes) else 0 for blob in rows.blobs])
        parts = np.split(np.arange(len(weights)), np.flatnonzero(np.diff(weights // _JOB_BYTES)) + 1)
        seconds = limits.job_seconds(_JOB_BYTES + int(weights.max(initial=0)))
        tasks = [partial(_placed, rows, part, crs, target.layer) for part in parts]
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
    """Under a wrong CRS the shapes lie somewhere else, where every feature would avoid them."""
    if not len(bounds):
        if other.file:
            raise CannotJudge("it has no geometries")
        return
    whole = np.concatenate([bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)])
    box, area = places.plausible_box(crs), places.area_of_use(crs)
    in_degrees = area and places.within(whole, area) and not places.within(np.zeros(4), area)
    middles = np.tile((bounds[:, :2] + bounds[:, 2:]) / 2, 2)
    if (in_degrees and not places.in_degrees(crs)) or (box and not places.within(middles, box).any()):
        raise CannotJudge(f"its coordinates, {show_box(whole)}, do not fit its CRS, {crs}")
    region = places.area_of_use(ours) if places.in_degrees(crs) else None
    if region and not places.within(middles, region).any() and places.within(middles[:, ::-1], region).all():
        raise CannotJudge(f"its coordinates, {show_box(whole)}, lie far from {ours}: {places.SWAPPED}")


def _placed(rows: OtherRows, part: Ints, given: Crs, layer: Layer) -> tuple[Shapes, Floats, int]:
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
    if places.in_degrees(wanted):
        west, _, east, _ = layer.declared_extent or (0, 0, 0, 0)
        shapes = _wrapped(shapes, min(west, -180) - _MARGIN_DEGREES, max(east, 180) + _MARGIN_DEGREES)
    return shapes, geometries.bounds[present], len(geometries.invalid)


def _wrapped(shapes: Shapes, west: float, east: float) -> Shapes:
    """With their copies a turn away, where those reach between two longitudes: 181° E is 179° W."""
    bounds, wrapped = shapely.bounds(shapes), shapes.copy()
    for turn in (-360, 360):
        rows = np.flatnonzero((bounds[:, 0] + turn <= east) & (bounds[:, 2] + turn >= west))
        copies = shapely.transform(shapes[rows], partial(np.add, [turn, 0]))
        near = shapely.intersection(_repaired(copies), shapely.box(west, -91, east, 91))
        wrapped[rows] = shapely.union(wrapped[rows], near)
    return wrapped


def transformed(shapes: Shapes, given: pyproj.CRS, wanted: pyproj.CRS) -> Shapes:
    moved = reproject(_near(shapes, given, wanted), given, wanted)
    if not np.isfinite(shapely.get_coordinates(moved)).all():
        raise CannotJudge(f"its coordinates cannot be transformed from {given.name} to {wanted.name}")
    if wanted.is_geographic and not given.is_geographic:
        parts = shapely.get_parts(moved)
        xy, owners = shapely.get_coordinates(parts, return_index=True)
        steps = np.abs(np.diff(xy[:, 0]))[np.diff(owners) == 0]
        if (steps > 350).any():
            raise CannotJudge(f"it crosses the antimeridian; supply it in {wanted.name}, cut there")
    invalid = ~shapely.is_valid(moved) & shapely.is_geometry(moved)
    moved[invalid] = _repaired(moved[invalid])
    return moved


def _near(shapes: Shapes, given: pyproj.CRS, wanted: pyproj.CRS) -> Shapes:
    """The parts around the region of `wanted`. A continent does not survive a local projection."""
    region, worldwide = places.area_of_use(Crs(wkt=wanted.to_wkt())), given.area_of_use
    is_worldwide = given.is_geographic or (worldwide and worldwide.east - worldwide.west > 359)
    if wanted.is_geographic or region is None or not is_worldwide:
        return shapes
    west, south, east, north = np.add(region, np.array([-1, -1, 1, 1]) * _MARGIN_DEGREES)
    if region[0] > region[2] or west < -180 or east > 180:
        west, east = -180, 180
    if given.is_geographic:
        shapes = _wrapped(shapes, west, east)
    pole = 90 if given.is_geographic else 89
    to_given = pyproj.Transformer.from_crs(4326, given, always_xy=True)
    box = (west, max(south, -pole), east, min(north, pole))
    window = shapely.box(*(box if given.is_geographic else to_given.transform_bounds(*box)))
    beyond = ~places.within(shapely.bounds(shapes), window.bounds) & shapely.is_geometry(shapes)
    near = shapes.copy()
    near[beyond] = shapely.intersection(shapes[beyond], window)
    return near
