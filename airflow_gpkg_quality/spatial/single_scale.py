"""Metres on the ground for each shape by itself, quickly enough for SQL that may ask about one at a time."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
import pyproj
import shapely

from airflow_gpkg_quality.geopackage.crs import metres_per_unit
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Shapes
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.sizes import SMALL_M, areas_m2, lengths_m

# The scale is looked up once for each band of latitude, or each square of a grid, of these widths.
_BAND_M, _SQUARE_M = 50, 5_000

# The xx, xy and yy of a `LocalScale`.
_Local = tuple[float, float, float]


class SingleScale:
    """Measures shapes in one CRS as `spatial.sizes` does."""

    def __init__(self, crs: pyproj.CRS) -> None:
        self._scale, self._in_degrees = MetricScale(crs), crs.is_geographic
        unit_m = metres_per_unit(crs)
        self._small = SMALL_M / unit_m
        self._cell = (_BAND_M if self._in_degrees else _SQUARE_M) / unit_m
        self._in_cell = lru_cache(maxsize=100_000)(self._look_up)

    def areas(self, shapes: Shapes) -> Floats:
        return np.array(list(map(self._area, shapes, shapely.area(shapes).tolist(), self._around(shapes))))

    def lengths(self, shapes: Shapes) -> Floats:
        """Measure lines, and the perimeter of polygons."""
        return np.array(
            list(map(self._length, shapes, shapely.length(shapes).tolist(), self._around(shapes)))
        )

    def _area(self, shape: shapely.Geometry, planar: float, local: _Local | None) -> float:
        if local is None:
            return float(areas_m2(Geometries.from_shapes([shape]), self._scale)[0])
        return planar * local[0] * local[2]

    def _length(self, shape: shapely.Geometry, planar: float, local: _Local | None) -> float:
        if local is None:
            return float(lengths_m(Geometries.from_shapes([shape]), self._scale)[0])
        xx, xy, yy = local
        return planar * xx if (xx, xy) == (yy, 0) else float(_redrawn(shape, _matrix(local)).length)

    def distance(self, first: shapely.Geometry, second: shapely.Geometry) -> float:
        """Measure between the nearest points of two shapes. NaN if one is empty."""
        if (line := shapely.shortest_line(first, second)) is None:
            return math.nan
        xx, xy, yy = local = self._at(*line.bounds[:2])
        if (xx, xy) != (yy, 0):  # Other points may be the nearest on the ground.
            matrix = _matrix(local)
            line = shapely.shortest_line(_redrawn(first, matrix), _redrawn(second, matrix))
            line = _redrawn(line, np.linalg.inv(matrix).astype(np.float64))
        return float(self.lengths(np.array([line]))[0])

    def _around(self, shapes: Shapes) -> list[_Local | None]:
        """Give the scale of each small shape. None for a large or empty one."""
        return [
            self._at((west + east) / 2, (south + north) / 2)
            if east - west <= self._small and north - south <= self._small
            else None
            for west, south, east, north in shapely.bounds(shapes).tolist()
        ]

    def _at(self, x: float, y: float) -> _Local:
        return self._in_cell(0.0 if self._in_degrees else x // self._cell, y // self._cell)

    def _look_up(self, column: float, row: float) -> _Local:
        xx, xy, yy = self._scale.at(*(np.array([[column], [row]]) + 0.5) * self._cell)
        return float(xx[0]), float(xy[0]), float(yy[0])


def _matrix(local: _Local) -> Floats:
    return np.array([[local[0], 0], [local[1], local[2]]])


def _redrawn(shape: shapely.Geometry, matrix: Floats) -> shapely.Geometry:
    return shapely.transform(shape, lambda coordinates: coordinates @ matrix)
