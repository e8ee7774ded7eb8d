"""Transform shapes into another CRS."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyproj
import shapely

from airflow_gpkg_quality.errors import CannotJudge
from airflow_gpkg_quality.geopackage.crs import Crs, metres_per_unit
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Shapes
from airflow_gpkg_quality.spatial import crs_area
from airflow_gpkg_quality.spatial.parts import made_valid

# A straight edge bends in another CRS. In pieces of 100 m it strays by about a millimetre at most.
_PIECE_M = 100
_MOST_PIECES = 1_000_000
# How far beyond its area of use a projection is trusted with another layer's shapes.
MARGIN_DEGREES = 20


def reproject(shapes: Shapes, given: pyproj.CRS, wanted: pyproj.CRS) -> Shapes:
    """The shapes in `wanted`, with vertices added so that long edges keep their course."""
    piece = max(_PIECE_M / metres_per_unit(given), np.nansum(shapely.length(shapes)) / _MOST_PIECES)
    return move_vertices(shapely.segmentize(shapes, piece), given, wanted)


def move_vertices(shapes: Shapes, given: pyproj.CRS, wanted: pyproj.CRS) -> Shapes:
    """The shapes in `wanted`, in plan. A vertex that cannot be transformed comes out infinite."""
    transformer = pyproj.Transformer.from_crs(given, wanted, always_xy=True)

    def move(xy: Floats) -> Floats:
        # pyproj takes an array of one for a scalar.
        return np.column_stack(transformer.transform(*(xy.T.tolist() if len(xy) == 1 else xy.T)))

    moved: Shapes = shapely.transform(shapes, move)
    return moved


def with_wrapped_copies(shapes: Shapes, west: float, east: float) -> Shapes:
    """The shapes with their copies 360° away that lie between two longitudes: 181° E is 179° W."""
    bounds, wrapped = shapely.bounds(shapes), shapes.copy()
    for turn in (-360, 360):
        rows = np.flatnonzero((bounds[:, 0] + turn <= east) & (bounds[:, 2] + turn >= west))
        copies = shapely.transform(shapes[rows], partial(np.add, [turn, 0]))
        near = shapely.intersection(made_valid(copies), shapely.box(west, -91, east, 91))
        wrapped[rows] = shapely.union(wrapped[rows], near)
    return wrapped


def transformed(shapes: Shapes, given: pyproj.CRS, wanted: pyproj.CRS) -> Shapes:
    """The parts of the shapes around the area of `wanted`, in that CRS and valid."""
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
    moved[invalid] = made_valid(moved[invalid])
    return moved


def _near(shapes: Shapes, given: pyproj.CRS, wanted: pyproj.CRS) -> Shapes:
    """The parts of the shapes near the area of `wanted`. A continent does not survive a local projection."""
    region, worldwide = crs_area.area_of_use(Crs(wkt=wanted.to_wkt())), given.area_of_use
    is_worldwide = given.is_geographic or (worldwide and worldwide.east - worldwide.west > 359)
    if wanted.is_geographic or region is None or not is_worldwide:
        return shapes
    west, south, east, north = np.add(region, np.array([-1, -1, 1, 1]) * MARGIN_DEGREES)
    if region[0] > region[2] or west < -180 or east > 180:
        west, east = -180, 180
    if given.is_geographic:
        shapes = with_wrapped_copies(shapes, west, east)
    pole = 90 if given.is_geographic else 89
    to_given = pyproj.Transformer.from_crs(4326, given, always_xy=True)
    box = (west, max(south, -pole), east, min(north, pole))
    window = shapely.box(*(box if given.is_geographic else to_given.transform_bounds(*box)))
    beyond = ~crs_area.within(shapely.bounds(shapes), window.bounds) & shapely.is_geometry(shapes)
    near = shapes.copy()
    near[beyond] = shapely.intersection(shapes[beyond], window)
    return near
