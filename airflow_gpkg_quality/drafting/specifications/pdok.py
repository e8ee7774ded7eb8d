"""Read the table definitions that PDOK's geopackage-validator generates and checks."""

from __future__ import annotations

from airflow_gpkg_quality.drafting.specifications.translation import (
    Keys,
    Table,
    Translation,
    as_names,
    sql_literals,
)
from airflow_gpkg_quality.geopackage.types import column_type, geometry_type


def read_pdok(document: Keys, into: Translation) -> None:
    document.pop("geopackage_validator_version", None)
    crs, tables = document.pop("projection", None), document.pop("tables")
    if all("data_type" in one for one in tables):
        into.top["other_layers"] = False
    else:  # Older definitions list only the tables that have a geometry, and allow any others.
        listed = sql_literals(one["name"] for one in tables)
        into.top["sql"] = {
            "other_feature_layers": {
                "value": f"SELECT table_name FROM gpkg_geometry_columns WHERE table_name NOT IN ({listed})",
                "message": "{table_name} is not among the table definitions",
            }
        }
    for definition in tables:
        table = into.table(definition.pop("name"))
        _read_geometry(definition, table, crs)
        _read_columns(definition.pop("columns", None) or [], table)
        for index in definition.pop("indexes", None) or []:
            columns = as_names(index["columns"])
            if index.get("unique"):
                table.add_unique(columns)
            checked = "; that its values are unique is checked" if index.get("unique") else ""
            table.leave_out(f"the index on {', '.join(columns)}{checked}")
        for key in definition.pop("foreign_keys", None) or []:
            table.add_reference(str(key["table"]), ((one["src"], one["dst"]) for one in key["columns"]))
            table.leave_out(f"that it declares its foreign key to {key['table']}; its rows are checked")
        definition.pop("data_type", None)
        table.leave_out_each(definition)
    into.note_unused(document)


def _read_geometry(definition: Keys, table: Table, crs: object) -> None:
    if name := definition.pop("geometry_column", None):
        table.geometry_column = name
        table.set("crs", value=f"EPSG:{crs}" if isinstance(crs, int) else crs)
        query = (
            "SELECT column_name FROM gpkg_geometry_columns "
            f"WHERE table_name = {{layer_name}} AND column_name != {sql_literals([name])}"
        )
        message = "the geometry column is called {column_name}"
        table.add_named("sql", "geometry_column_name", {"value": query, "message": message})


def _read_columns(columns: list[Keys], table: Table) -> None:
    integers = []
    for column in columns:
        name, declared = str(column["name"]), str(column.get("type") or column.get("data_type") or "")
        if name == table.geometry_column:
            table.set("geometry_type", value=geometry_type(declared) or declared)
            continue
        table.column(name)
        if declared.upper() == "INTEGER":
            integers.append(name)
        elif kind := column_type(declared):
            table.set("columns", name, "type", value=kind)
        else:
            table.leave_out(f"the type {declared!r}", name)
    if columns:
        table.set("other_columns", value=False)
    if integers:
        # The definitions have GDAL's types, and GDAL calls a BOOLEAN column INTEGER too.
        query = (
            "SELECT name, type FROM pragma_table_info({layer_name}) "
            f"WHERE name IN ({sql_literals(integers)}) "
            "AND type NOT LIKE '%INT%' AND type NOT LIKE 'BOOL%'"
        )
        message = "{name} is declared {type}, and must be an integer or a boolean"
        table.add_named("sql", "integer_columns", {"value": query, "message": message})
