"""The area that a clip keeps, in the coordinates of the layer that it cuts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import shapely

from airflow_gpkg_quality.errors import InputError, UsageError
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.crs import Crs, crs_from_text
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Shapes
from airflow_gpkg_quality.spatial.parts import clean_parts
from airflow_gpkg_quality.steps.source import Source, open_source
from airflow_gpkg_quality.storage import Location

if TYPE_CHECKING:
    import pyproj


def box_area(box: Sequence[float], crs_text: str | int | None) -> tuple[shapely.Geometry, Crs | None]:
    try:
        west, south, east, north = map(float, box.split(",") if isinstance(box, str) else box)
    except (TypeError, ValueError):
        raise UsageError(f"box must be four numbers (min x, min y, max x, max y), not {box!r}") from None
    if not (west < east and south < north and math.isfinite(west + south + east + north)):
        raise UsageError(f"box must be (min x, min y, max x, max y), each min below its max, not {box!r}")
    crs = None if crs_text is None else crs_from_text(str(crs_text))
    if crs and crs.proj is None:
        raise UsageError(f"box_crs {crs_text!r} is not a known CRS; write it like EPSG:4326")
    if crs and crs.proj and crs.proj.is_geographic and (south >= 100 or north <= -100):
        raise UsageError(f"box_crs {crs_text} is in degrees, and the box {box!r} lies beyond the poles")
    return shapely.box(west, south, east, north), crs


def layer_area(location: Location, layer: str | None) -> tuple[shapely.Geometry, Crs | None]:
    """The union of a layer's polygons."""

    def read(batch: Batch) -> tuple[Shapes, dict[int, str]]:
        found = batch.geometries
        reasons = found.problems | {row: fault[0] for row, fault in found.invalid.items()}
        return clean_parts(found.shapes)[0], {int(batch.fids[row]): why for row, why in reasons.items()}

    with open_source(location, layer, "boundary_layer") as source:
        batches = list(source.scan(read))
        if faults := {fid: why for _, found in batches for fid, why in found.items()}:
            raise source.refusal(
                faults, "invalid or unreadable geometries, so it is no boundary; repair it first"
            )
        parts = np.concatenate([np.empty(0, object), *(shapes for shapes, _ in batches)])
        if not len(parts) or (shapely.get_dimensions(parts) < 2).any():
            held = "points or lines" if len(parts) else "no geometry"
            raise InputError(
                f"{source.address}: {source.layer.name} holds {held}, but a boundary needs polygons"
            )
        return shapely.union_all(shapely.force_2d(parts)), source.layer.crs


def placed_on(source: Source, area: shapely.Geometry, crs: Crs | None) -> shapely.Geometry:
    """`area`, which is in `crs`, in the CRS of the source's layer."""
    if crs is None or crs.same_as(source.layer.crs):
        return area
    import pyproj

    from airflow_gpkg_quality.spatial.reprojection import reproject

    given, wanted = crs.proj, source.layer.crs.proj
    journey = f"the boundary from {crs} to the CRS of {source.layer.name}, {source.layer.crs}"
    if given is None or wanted is None:
        raise InputError(f"cannot transform {journey}")
    try:
        transformer = pyproj.Transformer.from_crs(given, wanted, always_xy=True)
        area = _near(source, area, transformer)
    except pyproj.exceptions.ProjError as error:
        raise InputError(f"cannot transform {journey}: {error}") from error
    if area.is_empty:
        return area
    (moved,) = reproject(np.array([area]), given, wanted)
    if not moved.is_valid:
        raise InputError(
            f"cannot transform {journey}: it does not fit there ({shapely.is_valid_reason(moved)})"
        )
    return moved


def _near(source: Source, area: shapely.Geometry, transformer: pyproj.Transformer) -> shapely.Geometry:
    """The part of `area` around the layer. A continent does not survive the trip into a local projection."""

    def outline(batch: Batch) -> Floats:
        bounds = batch.geometries.bounds
        corners = bounds[np.isfinite(bounds).all(axis=1)].reshape(-1, 2)
        return np.stack([corners.min(axis=0), corners.max(axis=0)]) if len(corners) else corners

    corners = np.concatenate([np.empty((0, 2)), *source.scan(outline)])
    if not len(corners):
        return shapely.Polygon()
    (left, bottom), (right, top) = corners.min(axis=0), corners.max(axis=0)
    x, y = np.meshgrid(np.linspace(left, right, 65), np.linspace(bottom, top, 65))
    x, y = transformer.transform(x.ravel(), y.ravel(), direction="INVERSE")
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        return area
    margin = max(np.ptp(x), np.ptp(y), 0.01) / 10
    window = shapely.box(x.min() - margin, y.min() - margin, x.max() + margin, y.max() + margin)
    parts = clean_parts(np.array([area.intersection(window)]))[0]
    return shapely.MultiPolygon(list(parts[shapely.get_dimensions(parts) == 2]))
