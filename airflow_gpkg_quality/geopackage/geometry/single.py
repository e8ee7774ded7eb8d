"""Measures of one blob, cheap enough to back SQL functions that are called once a row."""

import math
from collections.abc import Callable
from functools import lru_cache
from struct import unpack_from

from airflow_gpkg_quality.geopackage.geometry.geometries import Geometries
from airflow_gpkg_quality.geopackage.geometry.wkb import TYPE_NAMES, BlobError, Walk


def blob_is_empty(blob: object) -> bool | None:
    """Whether the geometry has no vertices, whatever its header says. None if NULL or unreadable."""
    try:
        return not Walk(blob).runs
    except BlobError:
        return None


@lru_cache(maxsize=2)  # a query usually asks for all four sides of a row in turn
def blob_bounds(blob: object) -> tuple[float, float, float, float] | None:
    """Min x, min y, max x, max y from the coordinates. None if NULL, empty or unreadable."""
    try:
        walk = Walk(blob)
    except BlobError:
        return None
    if not walk.runs:
        return None
    if not walk.curved and len(walk.blob) < 20_000:
        xs: list[float] = []
        ys: list[float] = []
        for run in range(0, len(walk.runs), 5):
            offset, count, _, ordinates, big_endian = walk.runs[run : run + 5]
            values = unpack_from(f"{'<>'[big_endian]}{count * ordinates}d", walk.blob, offset)
            xs += values[::ordinates]
            ys += values[1::ordinates]
        if not math.isnan(xs[0] + ys[0]):  # min and max pass over any NaN but the first
            return min(xs), min(ys), max(xs), max(ys)
    min_x, min_y, max_x, max_y = Geometries([blob]).bounds[0].tolist()
    return None if math.isnan(min_x) or math.isnan(min_y) else (min_x, min_y, max_x, max_y)


def _side(position: int) -> Callable[[object], float | None]:
    return lambda blob: bounds[position] if (bounds := blob_bounds(blob)) else None


def _measure(read: Callable[[Geometries], int | float | str]) -> Callable[[object], int | float | str | None]:
    return lambda blob: read(one) if (one := Geometries([blob])).readable[0] else None


# Each gives NULL for a geometry that is NULL or unreadable.
SQL_FUNCTIONS: dict[str, Callable[[object], int | float | str | None]] = {
    **{name: _side(position) for position, name in enumerate(("MinX", "MinY", "MaxX", "MaxY"))},
    "IsEmpty": blob_is_empty,
    "Area": _measure(lambda one: float(one.areas[0])),
    "Length": _measure(lambda one: float(one.lengths[0])),
    "GeometryType": _measure(lambda one: TYPE_NAMES[int(one.types[0])].upper()),
    "SRID": _measure(lambda one: int(one.headers.srs_ids[0])),
}
