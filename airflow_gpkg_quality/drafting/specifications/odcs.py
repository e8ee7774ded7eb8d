"""Read the schema of an Open Data Contract Standard (ODCS) contract, version 3."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from airflow_gpkg_quality.drafting.specifications.odcs_quality import read_quality
from airflow_gpkg_quality.drafting.specifications.translation import (
    Keys,
    Table,
    Translation,
    as_names,
    as_values,
)
from airflow_gpkg_quality.geopackage.types import column_type, geometry_type

# For each logical type, the column types that its physical type may choose from. The first is the default.
_TYPES = {
    "string": ("text",),
    "integer": ("integer",),
    "number": ("real", "integer"),
    "boolean": ("boolean",),
    "date": ("date", "datetime"),
    "timestamp": ("datetime",),
}
_DIMENSIONS = {2: "XY", 3: "XYZ", 4: "XYZM"}
_TEXT_LENGTH = re.compile(r"(?:n?(?:var)?char2?|character(?: varying)?|text) ?[(\[](\d+)[)\]]", re.IGNORECASE)
_POSTGIS_TYPE = re.compile(r"geo(?:metry|graphy)(?: ?\((\w+?)(?:ZM?|M)?(?:, ?(\d+))?\))?", re.IGNORECASE)
_DAYS = {"y": 365, "yr": 365, "year": 365, "years": 365}


class _Column(NamedTuple):
    table: Table
    name: str


def read_odcs(document: Keys, into: Translation) -> None:
    objects = document.pop("schema", None) or []
    # By each way in which a relationship or a service level may name a property.
    columns: dict[str, _Column] = {}
    tables = [_declare(one, into, columns) for one in objects]
    relationships: list[tuple[Table, Any, Keys]] = []
    quality: list[tuple[Table, str | None, Keys]] = []
    for one, table in zip(objects, tables, strict=True):
        key = []
        for keys in one.pop("properties", None) or []:
            name = _take_name(keys)
            position = keys.pop("primaryKeyPosition", None) or 0
            key += [(position, name)] if keys.pop("primaryKey", False) else []
            relationships += ((table, name, found) for found in keys.pop("relationships", None) or [])
            quality += ((table, name, found) for found in keys.pop("quality", None) or [])
            _read_property(keys, table, name)
        table.add_primary_key([name for _, name in sorted(key, key=lambda pair: pair[0])])
        relationships += ((table, None, found) for found in one.pop("relationships", None) or [])
        quality += ((table, None, found) for found in one.pop("quality", None) or [])
        into.note_unused(one)
    for table, column, relationship in relationships:
        _read_relationship(relationship, table, column, columns)
    for table, column, check in quality:
        read_quality(check, table, column)
    default_element = document.pop("slaDefaultElement", None)
    for level in document.pop("slaProperties", None) or []:
        _read_service_level(level, columns.get(level.get("element", default_element)), into)
    for read in ("apiVersion", "kind"):
        document.pop(read, None)
    into.note_unused(document)


def _take_name(keys: Keys) -> str:
    logical = keys.pop("name")
    return str(keys.pop("physicalName", None) or logical)


def _declare(keys: Keys, into: Translation, columns: dict[str, _Column]) -> Table:
    """Make an object's layer, and add the names of its properties to `columns`."""
    logical = keys["name"]
    table = into.table(_take_name(keys))
    table.set("description", value=keys.pop("description", None) or None)
    for one in keys.get("properties") or []:
        column = _Column(table, str(one.get("physicalName") or one["name"]))
        columns[f"{table.name}.{column.name}"] = columns[f"{logical}.{one['name']}"] = column
        columns[f"schema/{keys.get('id', logical)}/properties/{one.get('id', one['name'])}"] = column
    return table


def _read_property(keys: Keys, table: Table, name: str) -> None:
    logical, physical = keys.pop("logicalType", None), str(keys.pop("physicalType", None) or "")
    options = keys.pop("logicalTypeOptions", None) or {}
    if logical in ("geometry", "geography") or _POSTGIS_TYPE.fullmatch(physical) or geometry_type(physical):
        if table.geometry_column is not None:
            table.leave_out("all of it, since a layer has only one geometry", name)
            return
        _read_geometry(options, table, name, physical)
    else:
        table.column(name)
        table.set("columns", name, "description", value=keys.pop("description", None) or None)
        _read_type(logical, physical, table, name)
        if (length := _TEXT_LENGTH.fullmatch(physical)) and logical in ("string", None):
            options.setdefault("maxLength", int(length[1]))
        table.add_limits(name, options)
        if (pattern := options.pop("pattern", None)) is not None:
            table.add_rule(name, "pattern", str(pattern))
    for key in ("required", "unique"):
        if keys.pop(key, False):
            table.add_rule(name, key, True)
    if codes := keys.pop("enum", None):
        table.add_rule(name, "allowed", as_values(codes))
    table.leave_out_each(options, name)
    table.translation.note_unused(keys)


def _read_type(logical: str | None, physical: str, table: Table, name: str) -> None:
    plain = re.sub(r"^(small|big)?serial\d?$", "integer", physical.lower())
    stored = column_type(re.sub(r"^(timestamp|datetime).*", "datetime", plain))
    if logical == "date" and re.match(r"time(tz)?\b", plain):  # Version 3.0 calls a time of day a date.
        table.leave_out(f"the type {physical!r}", name)
    elif logical in _TYPES:
        table.set("columns", name, "type", value=stored if stored in _TYPES[logical] else _TYPES[logical][0])
    elif stored and logical is None:
        table.set("columns", name, "type", value=stored)
    elif logical or physical:
        table.leave_out(f"the type {logical or physical!r}", name)


def _read_geometry(options: Keys, table: Table, name: str, physical: str) -> None:
    postgis = _POSTGIS_TYPE.fullmatch(physical)
    declared, code = postgis.groups() if postgis else (physical, None)
    table.geometry_column = name
    table.set("geometry_type", value=options.pop("subType", geometry_type(declared or "") or "Geometry"))
    table.set("crs", value=options.pop("crs", code and f"EPSG:{code}"))
    table.set("geometry", "dimensions", value=_DIMENSIONS.get(options.pop("dimensions", None)))
    table.leave_out("its name; it is taken to be the layer's geometry", name)


def _read_relationship(keys: Keys, table: Table, column: str | None, columns: dict[str, _Column]) -> None:
    def resolve(written: Any) -> list[_Column | None]:
        return [columns.get(name.lstrip("#/")) for name in as_names(written)]

    sources = [_Column(table, column)] if column else resolve(keys.get("from"))
    targets = resolve(keys.get("to"))
    ours, theirs = [*filter(None, sources)], [*filter(None, targets)]
    if keys.get("type", "foreignKey") != "foreignKey":
        table.leave_out(f"the relationship of type {keys['type']!r}", column)
    elif None in (*sources, *targets) or not theirs:
        table.leave_out(f"the relationship to {keys.get('to')}, which is not in this contract", column)
    elif column:
        for target in theirs:
            table.add_reference(target.table.name, [(column, target.name)])
    elif len(ours) != len(theirs) or any(len({one.table.name for one in end}) > 1 for end in (ours, theirs)):
        table.leave_out(f"the relationship to {keys.get('to')}, whose two ends do not pair up")
    else:
        pairs = ((one.name, other.name) for one, other in zip(ours, theirs, strict=True))
        ours[0].table.add_reference(theirs[0].table.name, pairs)


def _read_service_level(keys: Keys, column: _Column | None, into: Translation) -> None:
    name, value, unit = keys.get("property"), keys.get("value"), keys.get("unit")
    if name in ("latency", "ly", "freshness") and column and isinstance(value, int | float):
        age = f"{value * _DAYS[unit]} days" if unit in _DAYS else f"{value} {unit}"
        column.table.add_rule(column.name, "fresh", age)
    else:
        into.leave_out("slaProperties", f"{name} {value} {unit or ''}".strip())
