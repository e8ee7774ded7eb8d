"""The standard's geometry type hierarchy, and what a declared column type means."""

from __future__ import annotations

import re
from typing import Literal

# In the order of their WKB codes.
GEOMETRY_TYPES = (
    *("Geometry", "Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon"),
    *("GeometryCollection", "CircularString", "CompoundCurve", "CurvePolygon", "MultiCurve", "MultiSurface"),
    *("Curve", "Surface"),
)
_SPELLINGS = {name.upper(): name for name in GEOMETRY_TYPES} | {"GEOMCOLLECTION": "GeometryCollection"}
_PARENTS = {
    **dict.fromkeys(("Point", "Curve", "Surface", "GeometryCollection"), "Geometry"),
    **dict.fromkeys(("LineString", "CircularString", "CompoundCurve"), "Curve"),
    **dict.fromkeys(("MultiPoint", "MultiCurve", "MultiSurface"), "GeometryCollection"),
    "CurvePolygon": "Surface",
    "Polygon": "CurvePolygon",
    "MultiLineString": "MultiCurve",
    "MultiPolygon": "MultiSurface",
}

ColumnType = Literal["integer", "real", "text", "boolean", "date", "datetime", "blob"]
_COLUMN_TYPES: dict[ColumnType, str] = {
    "integer": "INTEGER INT TINYINT SMALLINT MEDIUMINT BIGINT INT2 INT4 INT8 INT16 INT32 INT64 INTEGER64",
    "real": "REAL FLOAT DOUBLE DOUBLEPRECISION FLOAT4 FLOAT8 FLOAT32 FLOAT64 NUMERIC DECIMAL",
    "text": "TEXT VARCHAR CHAR CHARACTER CHARACTERVARYING NCHAR NVARCHAR CLOB STRING",
    "boolean": "BOOLEAN BOOL",
    "date": "DATE",
    "datetime": "DATETIME TIMESTAMP",
    "blob": "BLOB BINARY",
}
_COLUMN_SPELLINGS = {name: kind for kind, names in _COLUMN_TYPES.items() for name in names.split()}
# The values of `gpkg_contents.data_type` that make a table one of GDAL's vector layers.
GDAL_DATA_TYPES = ("features", "attributes", "aspatial")
RASTER_DATA_TYPES = ("tiles", "2d-gridded-coverage")
TILE_DATA_TYPES = (*RASTER_DATA_TYPES, "vector-tiles")
# The columns that identify a tile.
TILE_KEY = ("zoom_level", "tile_column", "tile_row")
# GDAL knows the standard's types, NUMERIC, and whatever starts like an integer, a text or a blob.
_KNOWN_TO_GDAL = re.compile(
    r"(INT|TEXT|BLOB).*|(TINY|SMALL|MEDIUM)INT|BOOLEAN|FLOAT|DOUBLE|REAL|NUMERIC|DATE|DATETIME",
    re.IGNORECASE | re.DOTALL,
)


def geometry_type(name: str) -> str | None:
    """The name as `GEOMETRY_TYPES` spells it, or None if the standard has no such type."""
    return _SPELLINGS.get("".join(name.upper().split()))


def is_kind_of(name: str | None, ancestor: str) -> bool:
    """Whether a geometry of type `name` may stand where `ancestor` is asked for."""
    while name is not None and name != ancestor:
        name = _PARENTS.get(name)
    return name is not None


def column_type(declared: str) -> ColumnType | None:
    """The type that a declaration means, so that `VARCHAR(32)` is text. None if it promises nothing."""
    return _COLUMN_SPELLINGS.get("".join(declared.partition("(")[0].upper().split()))


def is_unknown_to_gdal(declared: str) -> bool:
    """Whether a column has a type that GDAL does not know. Without geometry, a layer shows it as text."""
    return bool(declared) and not _KNOWN_TO_GDAL.fullmatch(declared)


def is_integer_to_gdal(declared: str) -> bool:
    """Whether GDAL reads a column as integers. It goes by the first letters, so `INTERVAL` counts."""
    return declared.upper().startswith("INT") and declared.upper() != "INTEGER_OR_TEXT"


def is_hidden_by_gdal(name: str, declared: str, *, has_geometry: bool) -> bool:
    """Whether GDAL drops a column, as it does one of an unknown type in a layer with geometry."""
    return has_geometry and is_unknown_to_gdal(declared) and name.upper() != "OGC_FID"
