"""The area in which a CRS is used, and likely causes of coordinates that lie outside it."""

import math
from functools import lru_cache

import numpy as np

from airflow_gpkg_quality.geopackage.crs import METRES_PER_DEGREE, Crs
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats

# Min x, min y, max x, max y. In degrees, a min x above the max x crosses the antimeridian.
Box = tuple[float, float, float, float]

# Longitudes may run from 0 to 360, and cells that are centred on a pole reach a little beyond it.
DEGREES: Box = (-361, -91, 361, 91)
SWAPPED = "x and y look swapped"
DEGREES_AS_METRES = "the coordinates look like degrees, but the CRS is projected"
METRES_AS_DEGREES = "the coordinates look projected, but the CRS is in degrees"
# How far beyond a CRS's area of use coordinates are still at home, far from it, and no longer plausible.
NEAR_METRES, FAR_METRES, _PLAUSIBLE_METRES = 50_000, 500_000, 1_500_000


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
    """The area of use of a projected CRS, in degrees, or None if it has none."""
    area = crs.proj.area_of_use if crs.proj is not None and crs.proj.is_projected else None
    return area.bounds if area else None


def plausible_box(crs: Crs) -> Box | None:
    """A generous limit for coordinates: data often spills into the next zone, or out to sea."""
    return DEGREES if in_degrees(crs) else around_area(crs, _PLAUSIBLE_METRES)


def around_area(crs: Crs, metres: float) -> Box | None:
    """The CRS's area of use in its own coordinates, widened by about that much."""
    area = _area_in_own_units(crs)
    if area is None or crs.proj is None:
        return None
    margin = metres / (METRES_PER_DEGREE if in_degrees(crs) else crs.proj.axis_info[0].unit_conversion_factor)
    return area[0] - margin, area[1] - margin, area[2] + margin, area[3] + margin


@lru_cache(maxsize=256)
def _area_in_own_units(crs: Crs) -> Box | None:
    import pyproj

    if in_degrees(crs):
        return crs.proj.area_of_use.bounds if crs.proj and crs.proj.area_of_use else None
    area = area_of_use(crs)
    if area is None or crs.proj is None:
        return None
    try:
        projection = pyproj.Transformer.from_crs(crs.proj.geodetic_crs, crs.proj, always_xy=True)
        box: Box = projection.transform_bounds(*area)
    except pyproj.exceptions.ProjError:
        return None
    return box if math.isfinite(sum(box)) else None


def look_swapped(bounds: Floats, crs: Crs, far: Box | None) -> Bools:
    """Which bounds lie outside `far`, but in the CRS's area of use once x and y change places."""
    near = around_area(crs, NEAR_METRES)
    if near is None or far is None:
        return np.zeros(len(bounds), dtype=bool)
    return within(bounds[:, [1, 0, 3, 2]], near) & ~within(bounds, far)


def telling_box(crs: Crs) -> Box | None:
    """The box outside which coordinates that fit once x and y are swapped are surely swapped.

    Data spills far from a long UTM zone, and near the equator it then fits both ways. A small country's grid
    leaves no such doubt.
    """
    area = around_area(crs, 0)
    if area is None or crs.proj is None or in_degrees(crs):
        return plausible_box(crs)
    across = math.dist(area[:2], area[2:]) * crs.proj.axis_info[0].unit_conversion_factor
    return around_area(crs, min(max(across, FAR_METRES), _PLAUSIBLE_METRES))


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
