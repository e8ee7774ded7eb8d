"""Carry boundaries into another CRS."""

from __future__ import annotations

import numpy as np
import pyproj
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Shapes

# A straight edge bends in another CRS. In pieces of 100 m it strays by about a millimetre at most.
_PIECE_M = 100
_MOST_PIECES = 1_000_000
_EARTH_RADIUS_M = 6_371_000


def reproject(shapes: Shapes, given: pyproj.CRS, wanted: pyproj.CRS) -> Shapes:
    """A vertex that has no place in `wanted` comes out infinite."""
    unit_m = given.axis_info[0].unit_conversion_factor * (_EARTH_RADIUS_M if given.is_geographic else 1)
    piece = max(_PIECE_M / unit_m, np.nansum(shapely.length(shapes)) / _MOST_PIECES)
    transformer = pyproj.Transformer.from_crs(given, wanted, always_xy=True)

    def move(xy: Floats) -> Floats:
        # pyproj takes an array of one for a scalar.
        return np.column_stack(transformer.transform(*(xy.T.tolist() if len(xy) == 1 else xy.T)))

    moved: Shapes = shapely.transform(shapely.segmentize(shapes, piece), move)
    return moved
