"""How badly a feature breaks a relation, so that a waiver can tell when the other layer has made it worse.

A size is the area, length or number of points on the wrong side, plus the metres by which the feature misses.
"""

from __future__ import annotations

import numpy as np
import shapely

from airflow_gpkg_quality.contract.classes import DEFAULT_TOLERANCE_M
from airflow_gpkg_quality.errors import CannotJudge
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Shapes
from airflow_gpkg_quality.spatial.scale import MetricScale

# The distance to a shape that is not there.
ROUND_THE_EARTH_M = 4e7


def tolerance(scale: MetricScale, stated: float | None, default: float = DEFAULT_TOLERANCE_M) -> float:
    """Return the metres that a rule gives or takes. Without a CRS that can only be 0."""
    if stated and not scale.known:
        raise CannotJudge("the CRS is undefined, so no distance in metres can be measured")
    return stated if stated is not None else default if scale.known else 0


def amounts(shapes: Shapes, scale: MetricScale) -> Floats:
    """Square metres of polygons, metres of lines and the number of points, added up."""
    parts, owners = shapely.get_parts(scale.in_metres(shapes), return_index=True)
    measures = [~shapely.is_empty(parts), shapely.length(parts), shapely.area(parts)]
    each = np.choose(shapely.get_dimensions(parts).clip(0), measures)
    return np.bincount(owners, each, len(shapes)).astype(np.float64)


def distances(theirs: Shapes, features: Shapes, scale: MetricScale) -> Floats:
    """The distances in metres. Unlike `distance`, `shortest_line` uses the index of a prepared shape."""
    lines = scale.in_metres(shapely.shortest_line(theirs, features))
    metres: Floats = np.nan_to_num(shapely.length(lines), nan=ROUND_THE_EARTH_M)
    return metres
