"""Areas and lengths in metres on the ground, whatever the CRS and however large the feature.

A small feature is measured in the plane and multiplied by the scale at its middle. Across a large one the
scale changes, so it is measured on the ellipsoid, with geodesics for its edges.
"""

from __future__ import annotations

import numpy as np

from airflow_gpkg_quality.geopackage.geometry import Geometries, Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.vertices import spread
from airflow_gpkg_quality.spatial.scale import LocalScale, MetricScale

# Up to this size, the scale at the middle gives the area to about 0.05%.
SMALL_M = 3000
_PROBES_A_SIDE = 9


def areas_m2(geometries: Geometries, scale: MetricScale) -> Floats:
    """The area of each row: 0 for points and lines, and NaN if its coordinates cannot be on the earth."""
    with np.errstate(all="ignore"):
        if unit := _true_unit(geometries, scale):
            return geometries.areas * unit**2
        local, large = _local_scale(geometries, scale)
        areas = geometries.areas * local.area
        if large.any():
            vertices = geometries.vertices
            rings = np.flatnonzero(large[vertices.rows] & vertices.closed)
            cuts, sizes = vertices.counts[rings].cumsum()[:-1], np.zeros(len(vertices.rows))
            longitudes, latitudes = (np.split(axis, cuts) for axis in _degrees(vertices, rings, scale))
            for ring, east, north in zip(rings.tolist(), longitudes, latitudes, strict=False):
                sizes[ring] = abs(scale.geod.polygon_area_perimeter(east, north)[0])
            areas[large] = vertices.sum_by_row(np.where(vertices.shells, sizes, -sizes))[large]
        return np.where(scale.cannot_be_degrees(geometries.bounds), np.nan, areas)


def lengths_m(geometries: Geometries, scale: MetricScale) -> Floats:
    """The length of each row's lines and rings in plan: 0 for points, and NaN as for `areas_m2`."""
    with np.errstate(all="ignore"):
        if unit := _true_unit(geometries, scale):
            return geometries.lengths * unit
        vertices, (local, large) = geometries.vertices, _local_scale(geometries, scale)
        if not len(vertices.x):
            return np.zeros(len(geometries))
        at_vertices = local.select(vertices.rows.repeat(vertices.counts))
        east, north = at_vertices.metres(np.diff(vertices.x, append=0), np.diff(vertices.y, append=0))
        edges = np.sqrt(east * east + north * north)
        if len(rings := np.flatnonzero(large[vertices.rows])):
            positions = spread(vertices.offsets[rings], vertices.counts[rings])
            longitudes, latitudes = _degrees(vertices, rings, scale)
            edges[positions] = scale.geod.line_lengths(np.append(longitudes, 0), np.append(latitudes, 0))
        lengths = vertices.sum_by_row(vertices.sum_edges(edges))
        return np.where(scale.cannot_be_degrees(geometries.bounds), np.nan, lengths)


def _true_unit(geometries: Geometries, scale: MetricScale) -> float | None:
    """The metres in one unit, if the CRS is true to scale all over the batch, as a national grid is."""
    bounds = geometries.bounds[np.isfinite(geometries.bounds).all(axis=1)]
    if not len(bounds):
        return 1.0
    low, high = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
    x, y = np.meshgrid(*np.linspace(low, high, _PROBES_A_SIDE).T)
    probes = scale.at(x.ravel(), y.ravel())
    return float(probes.xx[0]) if scale.is_true(probes).all() else None


def _local_scale(geometries: Geometries, scale: MetricScale) -> tuple[LocalScale, Bools]:
    """The scale at the middle of each row, and which rows are too large for one scale."""
    bounds, local = geometries.bounds, scale.at(*geometries.centres.T)
    large = (bounds[:, 2:] - bounds[:, :2]).max(axis=1) * local.most > SMALL_M
    # A row that lies where the grid is true is measured as if it were alone in its batch.
    west, south, east, north = bounds[large].T
    corners = (scale.at(x, y) for x in (west, east) for y in (south, north))
    large[large] = ~np.all(
        [scale.is_true(one) for one in (local.select(np.flatnonzero(large)), *corners)], axis=0
    )
    return local, large


def _degrees(vertices: Vertices, rings: Ints, scale: MetricScale) -> tuple[Floats, Floats]:
    positions = spread(vertices.offsets[rings], vertices.counts[rings])
    return scale.in_degrees(vertices.x[positions], vertices.y[positions])
