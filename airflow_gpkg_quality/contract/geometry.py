"""What a contract can say about a layer's CRS and geometries."""

from __future__ import annotations

from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat

from airflow_gpkg_quality.contract.ranges import SizeRange
from airflow_gpkg_quality.contract.setting import (
    OneOrMore,
    Repeatable,
    Section,
    Setting,
    Switch,
    WholeSwitch,
    as_list,
    each_of,
    one_of,
)
from airflow_gpkg_quality.errors import suggest
from airflow_gpkg_quality.geopackage.crs import Crs, crs_from_text
from airflow_gpkg_quality.geopackage.types import GEOMETRY_TYPES, geometry_type

UNDEFINED_CRS = "undefined"


def _crs(text: str) -> str:
    if text.strip().lower() in (UNDEFINED_CRS, "none"):
        return UNDEFINED_CRS
    crs = crs_from_text(text)
    # PROJ would also guess a CRS from any word that resembles a name.
    if crs.proj is None or not (crs.code or any(mark in text for mark in ":[=")):
        raise ValueError(f"{text[:80]!r} is not a CRS that PROJ knows; write it like EPSG:27700, or as WKT")
    return crs.code or text


def stated_crss(value: str | tuple[str, ...] | None) -> list[Crs]:
    """The CRSs that the value of a `crs` key allows."""
    return [Crs() if text == UNDEFINED_CRS else crs_from_text(text) for text in each_of(value)]


def _geometry_type(written: object) -> str:
    text = str(written)
    if name := geometry_type(text):
        return name
    if geometry_type(text.upper().rstrip("ZM")):
        raise ValueError(f"leave Z and M out of {text!r}, and set geometry.dimensions instead")
    raise ValueError(f"{text!r} is not a geometry type; {suggest(text, GEOMETRY_TYPES)}")


def _four_sides(written: object) -> object:
    written = written.tolist() if hasattr(written, "tolist") else written  # Such as `total_bounds`.
    if not isinstance(written, list | tuple) or len(written) != 4:
        raise ValueError("write it as four numbers: [min_x, min_y, max_x, max_y]")
    return written


def _south_to_north(box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    crosses_antimeridian = all(abs(side) <= 180 for side in box) and box[2] < 0 < box[0]
    if box[1] > box[3] or (box[0] > box[2] and not crosses_antimeridian):
        raise ValueError("a minimum is above its maximum; the order is [min_x, min_y, max_x, max_y]")
    return box


def _direction(written: object) -> object:
    plain = str(written).lower().replace("-", "").replace("_", "").replace(" ", "")
    return {"ccw": "counterclockwise", "anticlockwise": "counterclockwise", "cw": "clockwise"}.get(
        plain, plain
    )


Direction = Annotated[str, one_of("counterclockwise", "clockwise"), BeforeValidator(_direction)]
CrsText = Annotated[str, AfterValidator(_crs)]
# In degrees, a min_x above the max_x is a box across the antimeridian.
Box = Annotated[
    tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat],
    BeforeValidator(_four_sides),
    AfterValidator(_south_to_north),
]
GeometryTypes = Annotated[
    tuple[Annotated[str, BeforeValidator(_geometry_type)], ...], BeforeValidator(as_list), Field(min_length=1)
]


class CrsSetting(Setting[OneOrMore[CrsText]]):
    about_rows: ClassVar[bool] = False


class GeometryTypeSetting(Setting[GeometryTypes]):
    about_rows: ClassVar[bool] = False


class GeometryContract(Section):
    readable: Switch | None = None
    present: Switch | None = None
    valid: Switch | None = None
    type: Switch | None = None
    dimensions: Setting[Annotated[str, one_of("XY", "XYZ", "XYM", "XYZM")]] | None = None
    header: Switch | None = None
    parts: Switch | None = None
    extent: Setting[Box] | None = None
    declared_extent: WholeSwitch | None = None
    precision: Setting[Annotated[int, Field(ge=0, le=15)]] | None = None
    unique: Switch | None = None
    spatial_index: WholeSwitch | None = None
    orientation: Repeatable[Setting[Direction]] | None = None
    simple: Repeatable[Switch] | None = None
    single_part: Repeatable[Switch] | None = None
    max_vertices: Repeatable[Setting[Annotated[int, Field(ge=1)]]] | None = None
    area: Repeatable[SizeRange] | None = None
    length: Repeatable[SizeRange] | None = None
    z: Repeatable[SizeRange] | None = None
