"""Where coordinates in a CRS can be, and why they might be somewhere else."""

import math
from functools import lru_cache

import numpy as np

from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats

# Min x, min y, max x, max y. In degrees, a min x above the max x crosses the antimeridian.
Box = tuple[float, float, float, float]

# Longitudes may run from 0 to 360, and cells that are centred on a pole reach a little beyond it.
DEGREES: Box = (-361, -91, 361, 91)
SWAPPED = "x and y look swapped"
DEGREES_AS_METRES = "the coordinates look like degrees, but the CRS is projected"
METRES_AS_DEGREES = "the coordinates look projected, but the CRS is in degrees"


def within(bounds: Floats, box: Box) -> Bools:
    """Which bounds lie in the box, edges included. NaN does not."""
    west, south, east, north = box
    min_x, min_y, max_x, max_y = bounds.T
    inside: Bools = (min_y >= south) & (max_y <= north)
    if west <= east:
        inside &= (min_x >= west) & (max_x <= east)
    else:
        inside &= ((min_x >= west) & (max_x <= east + 360)) | ((min_x >= west - 360) & (max_x <= east))
    return inside


def in_degrees(crs: Crs) -> bool:
    return (
        crs.proj is not None
        and crs.proj.is_geographic
        and "degree" in crs.proj.axis_info[0].unit_name.lower()
    )


@lru_cache(maxsize=256)
def area_of_use(crs: Crs) -> Box | None:
    """In degrees, for a projected CRS that has one."""
    area = crs.proj.area_of_use if crs.proj is not None and crs.proj.is_projected else None
    return area.bounds if area else None


@lru_cache(maxsize=256)
def plausible_box(crs: Crs) -> Box | None:
    """A generous limit for coordinates: data often spills into the next zone, or out to sea."""
    import pyproj

    if in_degrees(crs):
        return DEGREES
    area = area_of_use(crs)
    if area is None or crs.proj is None:
        return None
    try:
        projection = pyproj.Transformer.from_crs(crs.proj.geodetic_crs, crs.proj, always_xy=True)
        west, south, east, north = projection.transform_bounds(*area)
    except pyproj.exceptions.ProjError:
        return None
    margin = 1_500_000 / crs.proj.axis_info[0].unit_conversion_factor
    box = (west - margin, south - margin, east + margin, north + margin)
    return box if math.isfinite(sum(box)) else None


def likely_causes(bounds: Floats, box: Box, crs: Crs) -> list[str]:
    """For each of some bounds outside the box, what may have gone wrong, or an empty string."""
    swapped, small = within(bounds[:, [1, 0, 3, 2]], box), within(bounds, DEGREES)
    box_is_small = bool(within(np.array([box]), DEGREES)[0])
    causes: list[str] = np.select(
        [swapped, small & (not box_is_small and not in_degrees(crs)), ~small & in_degrees(crs)],
        [SWAPPED, DEGREES_AS_METRES, METRES_AS_DEGREES],
        "",
    ).tolist()
    return causes
