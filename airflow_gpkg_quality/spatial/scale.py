"""Metres on the ground, for coordinates in any CRS."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyproj
import shapely

from airflow_gpkg_quality.geopackage.crs import EARTH_RADIUS_M
from airflow_gpkg_quality.geopackage.geometry import Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes

# A grid this close to true scale is taken at its word, so that sizes are the ones that a GIS shows.
_TRUE_SCALE = 0.005
_FINE_CELL_M, _COARSE_CELL_M = 5_000, 200_000
_COARSE_MARGIN = 1.5
_FEW_CELLS = 8
_STEP_M = 10
_HIGHEST_LATITUDE = np.radians(89.99)


class LocalScale(NamedTuple):
    """The scale at some points, where a step (dx, dy) is (xx * dx + xy * dy, yy * dy) in metres."""

    xx: Floats
    xy: Floats
    yy: Floats

    def select(self, which: Ints) -> LocalScale:
        return LocalScale._make(column[which] for column in self)

    def metres(self, dx: Floats, dy: Floats) -> tuple[Floats, Floats]:
        return self.xx * dx + self.xy * dy, self.yy * dy

    @property
    def area(self) -> Floats:
        return self.xx * self.yy

    @property
    def most(self) -> Floats:
        """The most metres that one unit can be, in any direction."""
        return np.maximum(self.xx, self.yy) + np.abs(self.xy)

    @property
    def least(self) -> Floats:
        """The fewest metres that one unit can be, in any direction."""
        return self.area / self.most


class MetricScale:
    """The local scale of a CRS. With unknown units it is 1, and sizes are in the layer's own units."""

    def __init__(self, crs: pyproj.CRS | None) -> None:
        self._crs = crs.to_2d() if crs and (crs.is_geographic or crs.is_projected) else None
        self.known = self._crs is not None
        self.length_unit, self.area_unit = ("m", "m²") if self.known else ("units", "square units")
        # Metres or radians in one unit.
        self._unit: float = self._crs.axis_info[0].unit_conversion_factor if self._crs else 1.0
        # Metres in one unit of Z, which is taken to be metres if the CRS has no vertical axis.
        self.height_unit_m: float = (
            crs.axis_info[2].unit_conversion_factor if crs and crs.axis_info[2:] else 1.0
        )
        # The scale of each cell that has been measured, by the side of the cells.
        self._cells: dict[float, dict[float, list[float]]] = {}
        self._blocks: dict[tuple[float, ...], Floats] = {}

    def contradicted_by(self, bounds: Floats) -> bool:
        """Whether a CRS in degrees holds coordinates that cannot be degrees."""
        return bool(self.cannot_be_degrees(bounds).any())

    def cannot_be_degrees(self, bounds: Floats) -> Bools:
        """Which boxes reach beyond a pole, in a CRS in degrees."""
        if not (self._crs and self._crs.is_geographic):
            return np.zeros(len(bounds), bool)
        return np.asarray((np.abs(bounds[:, 1::2]) * self._unit > np.radians(90.01)).any(axis=1))

    def in_degrees(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The longitudes and latitudes of some points. NaN if PROJ cannot undo the projection."""
        if self._unproject is None:
            return np.full(len(x), np.nan), np.full(len(x), np.nan)
        transformer, to_degrees = self._unproject
        # Lists, because pyproj takes an array of one for a scalar.
        east, north = np.array(transformer.transform(x.tolist(), y.tolist())) * to_degrees
        return east, north

    def at(self, x: Floats, y: Floats) -> LocalScale:
        return self._scale(x, y, _FINE_CELL_M)

    def is_true(self, local: LocalScale) -> Bools:
        """Where a scale from `at` is just the CRS's unit, as all over a national grid."""
        return np.equal(local.xx, self._unit) & np.equal(local.yy, self._unit) & np.equal(local.xy, 0)

    def at_shapes(self, shapes: Shapes | Vertices) -> LocalScale:
        """The scale at the middle of each shape's bounds."""
        bounds = (
            np.nan_to_num(shapes.row_bounds() if isinstance(shapes, Vertices) else shapely.bounds(shapes)) / 2
        )
        return self.at(bounds[:, 0] + bounds[:, 2], bounds[:, 1] + bounds[:, 3])

    def reach(self, metres: float, x: Floats, y: Floats) -> Floats:
        """A distance in units that is surely no less than `metres`, in any direction from each place."""
        if not metres:
            return np.zeros(len(x))
        return _COARSE_MARGIN * metres / self._scale(x, y, _COARSE_CELL_M).least

    def areas(self, shapes: Shapes | Vertices) -> Floats:
        """The area of each shape in square metres. Paths count as polygons without holes."""
        planar = (
            shapes.sum_by_row(np.abs(shapes.ring_areas))
            if isinstance(shapes, Vertices)
            else shapely.area(shapes)
        )
        areas: Floats = planar * self.at_shapes(shapes).area
        return areas

    def in_metres(self, shapes: Shapes) -> Shapes:
        """Each shape redrawn in metres, from the corner of its own bounds."""
        xy, index = shapely.get_coordinates(shapes, return_index=True)
        xy -= shapely.bounds(shapes)[index, :2]
        redrawn = np.column_stack(self.at_shapes(shapes).select(index).metres(*xy.T))
        result: Shapes = shapely.set_coordinates(shapes.copy(), redrawn)
        return result

    def _scale(self, x: Floats, y: Floats, cell_m: float) -> LocalScale:
        if self._crs is None or not len(x):
            return LocalScale(np.ones(len(x)), np.zeros(len(x)), np.ones(len(x)))
        if self._crs.is_geographic:
            return self._geographic(y)
        side = cell_m / self._unit
        # A few cells at one scale, as in a tile of a national grid, need no look-up for each place.
        (west, east), (south, north) = np.floor(np.array([[x.min(), x.max()], [y.min(), y.max()]]) / side)
        if np.hypot(east - west, north - south) < _FEW_CELLS and np.hypot(west, south) < 1e6:
            if (key := (side, west, east, south, north)) not in self._blocks:
                columns, rows = (np.mgrid[west : east + 1, south : north + 1].reshape(2, -1) + 0.5) * side
                self._blocks[key] = np.array(self._projected(columns, rows))
            scales = self._blocks[key]
            if (scales == scales[:, :1]).all():
                return LocalScale(*np.broadcast_to(scales[:, :1], (3, len(x))))
        column, row = (np.floor(np.clip(np.nan_to_num(axis) / side, -1e6, 1e6)) for axis in (x, y))
        # Neighbours in a layer tend to lie in one cell, so only the first of each run is looked up.
        keys = column * 4e6 + row
        runs = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        distinct, first, cells = np.unique(keys[runs], return_index=True, return_inverse=True)
        known, wanted = self._cells.setdefault(side, {}), distinct.tolist()
        new = runs[first[[key not in known for key in wanted]]]
        if len(new):
            scales = np.array(self._projected((column[new] + 0.5) * side, (row[new] + 0.5) * side))
            known.update(zip(keys[new].tolist(), scales.T.tolist(), strict=True))
        scales = np.array([known[key] for key in wanted]).T
        return LocalScale(*scales[:, cells].repeat(np.diff(runs, append=len(x)), axis=1))

    def _geographic(self, y: Floats) -> LocalScale:
        latitude = np.minimum(np.abs(np.nan_to_num(y) * self._unit), _HIGHEST_LATITUDE)
        squashed = 1 - self.geod.es * np.sin(latitude) ** 2
        normal = self._unit * self.geod.a / np.sqrt(squashed)
        return LocalScale(normal * np.cos(latitude), np.zeros(len(y)), normal * (1 - self.geod.es) / squashed)

    def _projected(self, x: Floats, y: Floats) -> LocalScale:
        step = _STEP_M / self._unit
        with np.errstate(all="ignore"):
            east, north, diagonal = (
                self._distance(x - dx, y - dy, x + dx, y + dy) / (2 * step)
                for dx, dy in ((step, 0), (0, step), (step, step))
            )
            shear = (diagonal**2 - east**2 - north**2) / (2 * east)
            measured = np.array([east, shear, np.sqrt(north**2 - shear**2)])
            nominal = np.array([[self._unit], [0], [self._unit]])
            distorted = np.abs(measured - nominal).max(axis=0) > _TRUE_SCALE * self._unit
            # Outside a projection's domain only its unit is known.
            usable = np.isfinite(measured).all(axis=0) & (measured[::2] > 0).all(axis=0)
        return LocalScale(*np.where(distorted & usable, measured, nominal))

    def _distance(self, x0: Floats, y0: Floats, x1: Floats, y1: Floats) -> Floats:
        ends = np.array(self.in_degrees(np.r_[x0, x1], np.r_[y0, y1]))
        return np.array(self.geod.inv(*ends[:, : len(x0)].tolist(), *ends[:, len(x0) :].tolist())[2])

    @cached_property
    def geod(self) -> pyproj.Geod:
        return (self._crs and self._crs.get_geod()) or pyproj.Geod(a=EARTH_RADIUS_M, f=0)

    @cached_property
    def _unproject(self) -> tuple[pyproj.Transformer, float] | None:
        """The transformer to longitude and latitude, and the degrees in its unit. None if PROJ has none."""
        base = self._crs and self._crs.geodetic_crs
        if base is None:
            return None
        try:
            transformer = pyproj.Transformer.from_crs(self._crs, base, always_xy=True)
        except pyproj.exceptions.ProjError:
            return None
        return transformer, float(np.degrees(base.axis_info[0].unit_conversion_factor))
