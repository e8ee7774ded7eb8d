"""Measures of one blob, cheap enough to back SQL functions that are called once a row."""

import math
from collections.abc import Callable
from functools import lru_cache
from struct import unpack_from
from typing import Any

from airflow_gpkg_quality.geopackage.geometry.geometries import Geometries
from airflow_gpkg_quality.geopackage.geometry.lookahead import ahead_or_now
from airflow_gpkg_quality.geopackage.geometry.wkb import (
    COLLECTION,
    LITTLE_ENDIAN_FLAG,
    TYPE_NAMES,
    BlobError,
    Walk,
    wkb_start,
)

# A query often asks several things of a row in turn, or compares one row with many.
_RECENT = 4


@lru_cache(maxsize=_RECENT)
def blob_walk(blob: object) -> Walk | None:
    """The structure of a blob. None if it is NULL or unreadable."""
    try:
        return Walk(blob)
    except BlobError:
        return None


@lru_cache(maxsize=_RECENT)
def blob_shape(blob: object) -> Any:
    """A blob as a shapely geometry, with curves linearised. None if it is NULL or unreadable."""
    import shapely

    if (walk := blob_walk(blob)) is None:
        return None
    if walk.type > COLLECTION or walk.curved or walk.faceted:
        return Geometries([blob]).shapes[0]
    return shapely.from_wkb(walk.blob[wkb_start(blob) :], on_invalid="ignore")


def blob_srs_id(blob: bytes) -> int:
    return int.from_bytes(blob[4:8], "little" if blob[3] & LITTLE_ENDIAN_FLAG else "big", signed=True)


def blob_is_empty(blob: object) -> bool | None:
    """Whether the geometry has no vertices, whatever its header says. None if NULL or unreadable."""
    return not walk.runs if (walk := blob_walk(blob)) else None


@lru_cache(maxsize=2)  # a query usually asks for all four sides of a row in turn
def blob_bounds(blob: object) -> tuple[float, float, float, float] | None:
    """Min x, min y, max x, max y from the coordinates. None if NULL, empty or unreadable."""
    walk = blob_walk(blob)
    if walk is None or not walk.runs:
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
    # SQLite turns NaN into NULL.
    return ahead_or_now(
        lambda geometries: geometries.bounds[:, position].tolist(),
        lambda blob: bounds[position] if (bounds := blob_bounds(blob)) else None,
    )


def _measure(name: str) -> Callable[[object], float | None]:
    def measure(shapes: Any) -> Any:
        import shapely

        return getattr(shapely, name)(shapes).tolist()

    return ahead_or_now(lambda geometries: measure(geometries.shapes), lambda blob: measure(blob_shape(blob)))


# Each gives NULL for a geometry that is NULL or unreadable.
SQL_FUNCTIONS: dict[str, Callable[[object], int | float | str | None]] = {
    **{name: _side(position) for position, name in enumerate(("MinX", "MinY", "MaxX", "MaxY"))},
    "IsEmpty": blob_is_empty,
    "Area": _measure("area"),
    "Length": _measure("length"),
    "GeometryType": lambda blob: TYPE_NAMES[walk.type].upper() if (walk := blob_walk(blob)) else None,
    "SRID": lambda blob: blob_srs_id(walk.blob) if (walk := blob_walk(blob)) else None,
}
