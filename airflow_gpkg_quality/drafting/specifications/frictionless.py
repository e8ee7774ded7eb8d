"""Read a Frictionless Table Schema, alone or in the resources of a Data Package."""

from __future__ import annotations

from airflow_gpkg_quality.drafting.specifications.translation import (
    Keys,
    Table,
    Translation,
    as_names,
    as_values,
)

_TYPES = {
    "string": "text",
    "integer": "integer",
    "year": "integer",
    "number": "real",
    "boolean": "boolean",
    "date": "date",
    "datetime": "datetime",
}
_GEOMETRY_TYPES = {"geopoint": "Point", "geojson": "Geometry"}


def read_frictionless(document: Keys, into: Translation, default_name: str) -> None:
    """`default_name` is the layer's, if the document is one table that has no name."""
    for resource in document.pop("resources", None) or [document]:
        name = resource.pop("name", None) or default_name
        schema = resource if "fields" in resource else resource.pop("schema", None)
        if isinstance(schema, dict):
            _read_schema(schema, into.table(name))
        elif schema:
            into.leave_out(name, f"its schema is in another file, {schema}; give that one to --from")
        into.note_unused(resource)
    into.note_unused(document)


def _read_schema(schema: Keys, table: Table) -> None:
    match = schema.pop("fieldsMatch", None)
    for field in schema.pop("fields"):
        markers = as_values(field.get("missingValues", schema.get("missingValues", [""])))
        constraints = field.get("constraints") or {}
        if field.get("type") == "string" and constraints.get("required") and "" in markers:
            constraints["minLength"] = constraints.get("minLength") or 1  # An empty text is a missing value.
        _read_field(field, table, is_optional=match in ("superset", "partial"))
    if match not in ("subset", "partial"):
        table.set("other_columns", value=False)
    if match in ("exact", "partial"):
        table.leave_out("the order of the fields" if match == "exact" else "that at least one field is there")
    table.add_primary_key(as_names(schema.pop("primaryKey", None) or []))
    for key in schema.pop("uniqueKeys", None) or []:
        table.add_unique(as_names(key))
    for key in schema.pop("foreignKeys", None) or []:
        ours, reference = as_names(key["fields"]), key["reference"]
        layer, theirs = reference.get("resource") or "self", as_names(reference["fields"])
        if reference.get("package") or reference.get("datapackage"):
            table.leave_out(f"the foreign key on {', '.join(ours)}, which leads to another package")
        else:
            table.add_reference(table.name if layer == "self" else layer, zip(ours, theirs, strict=True))
    _leave_out_missing_values(schema, table)
    table.translation.note_unused(schema)


def _read_field(field: Keys, table: Table, *, is_optional: bool) -> None:
    name, kind = str(field.pop("name")), field.pop("type", "any")
    constraints = field.pop("constraints", None) or {}
    if kind in _GEOMETRY_TYPES and table.geometry_column is None:
        table.geometry_column = name
        table.set("geometry_type", value=_GEOMETRY_TYPES[kind])
        table.leave_out("its name and CRS; it is taken to be the layer's geometry", name)
    else:
        table.column(name)
        table.set("columns", name, "description", value=field.pop("description", None) or None)
        table.set("columns", name, "present", value=False if is_optional else None)
        table.set("columns", name, "type", value=_TYPES.get(kind))
        if kind not in (*_TYPES, "any"):
            table.leave_out(f"the type {kind!r}", name)
    for key in ("required", "unique"):
        if constraints.pop(key, False):
            table.add_rule(name, key, True)
    if (pattern := constraints.pop("pattern", None)) is not None:
        table.add_rule(name, "pattern", rf"^(?:{pattern})\Z")  # It must match the whole value.
    for codes in (constraints.pop("enum", None), field.pop("categories", None)):
        if codes:
            table.add_rule(name, "allowed", as_values(codes))
    if kind in _TYPES or kind == "any":  # The length of a list is not that of its text.
        table.add_limits(name, constraints)
    if (form := field.pop("format", "default")) not in ("default", "any"):
        constraints["format"] = form
    table.leave_out_each(constraints, name)
    _leave_out_missing_values(field, table, name)
    table.translation.note_unused(field)


def _leave_out_missing_values(keys: Keys, table: Table, column: str | None = None) -> None:
    if markers := [one for one in as_values(keys.pop("missingValues", None) or []) if one != ""]:
        table.leave_out(f"missingValues {markers}; in a GeoPackage only NULL is missing", column)
