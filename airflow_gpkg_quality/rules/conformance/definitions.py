"""The standard's own tables: are they there when needed, and defined as it says?

Defaults, column order, extra columns and constraints that changed between versions are not compared.
"""

from collections.abc import Iterator
from typing import NamedTuple

from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.schema import Table, folded
from airflow_gpkg_quality.geopackage.types import RASTER_DATA_TYPES
from airflow_gpkg_quality.rules.conformance.raw_file import RawFile
from airflow_gpkg_quality.rules.conformance.violation import Violation, error, warning


class Definition(NamedTuple):
    requirement: int
    columns: str
    """Each as `name TYPE`, with a closing `!` if it is NOT NULL."""
    key: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    """The columns that are foreign keys."""
    unique: tuple[str, ...] = ()


DEFINITIONS = {
    "gpkg_spatial_ref_sys": Definition(
        10,
        "srs_name TEXT!, srs_id INTEGER, organization TEXT!, organization_coordsys_id INTEGER!, "
        "definition TEXT!, description TEXT",
        key=("srs_id",),
    ),
    "gpkg_contents": Definition(
        13,
        "table_name TEXT!, data_type TEXT!, identifier TEXT, description TEXT, last_change DATETIME!, "
        "min_x DOUBLE, min_y DOUBLE, max_x DOUBLE, max_y DOUBLE, srs_id INTEGER",
        key=("table_name",),
        references=("srs_id",),
        unique=("identifier",),
    ),
    "gpkg_geometry_columns": Definition(
        21,
        "table_name TEXT!, column_name TEXT!, geometry_type_name TEXT!, srs_id INTEGER!, "
        "z TINYINT!, m TINYINT!",
        key=("table_name", "column_name"),
        references=("table_name", "srs_id"),
    ),
    "gpkg_tile_matrix_set": Definition(
        38,
        "table_name TEXT!, srs_id INTEGER!, min_x DOUBLE!, min_y DOUBLE!, max_x DOUBLE!, max_y DOUBLE!",
        key=("table_name",),
        references=("table_name", "srs_id"),
    ),
    "gpkg_tile_matrix": Definition(
        42,
        "table_name TEXT!, zoom_level INTEGER!, matrix_width INTEGER!, matrix_height INTEGER!, "
        "tile_width INTEGER!, tile_height INTEGER!, pixel_x_size DOUBLE!, pixel_y_size DOUBLE!",
        key=("table_name", "zoom_level"),
        references=("table_name",),
    ),
    "gpkg_extensions": Definition(
        58,
        "table_name TEXT, column_name TEXT, extension_name TEXT!, definition TEXT!, scope TEXT!",
        unique=("table_name", "column_name", "extension_name"),
    ),
    "gpkg_metadata": Definition(
        93, "id INTEGER, md_scope TEXT!, md_standard_uri TEXT!, mime_type TEXT!, metadata TEXT!", key=("id",)
    ),
    "gpkg_metadata_reference": Definition(
        95,
        "reference_scope TEXT!, table_name TEXT, column_name TEXT, row_id_value INTEGER, "
        "timestamp DATETIME!, md_file_id INTEGER!, md_parent_id INTEGER",
        references=("md_file_id", "md_parent_id"),
    ),
    "gpkg_data_columns": Definition(
        103,
        "table_name TEXT!, column_name TEXT!, name TEXT, title TEXT, description TEXT, mime_type TEXT, "
        "constraint_name TEXT",
        key=("table_name", "column_name"),
    ),
    "gpkg_data_column_constraints": Definition(
        107,
        "constraint_name TEXT!, constraint_type TEXT!, value TEXT, min NUMERIC, min_is_inclusive BOOLEAN, "
        "max NUMERIC, max_is_inclusive BOOLEAN, description TEXT",
        unique=("constraint_name", "constraint_type", "value"),
    ),
}
SPELLING_IN_1_0 = {"min_is_inclusive": "minIsInclusive", "max_is_inclusive": "maxIsInclusive"}
_READERS_DO_WITHOUT = {("gpkg_spatial_ref_sys", "description"), ("gpkg_contents", "last_change")}


def standard_tables(file: RawFile) -> Iterator[Violation]:
    needed = _needed_tables(file)
    for name, definition in DEFINITIONS.items():
        table = file.table(name)
        report = error if name in needed else warning
        if table is None:
            if name in needed:
                yield error(definition.requirement, f"the table {name} is missing")
        elif table.fault:
            yield report(definition.requirement, f"{name} cannot be read: {show(table.fault)}")
        else:
            yield from _columns(file, table, definition, needed=name in needed)
            if not table.is_view:
                yield from _constraints(file, table, definition)
    if file.has("gpkg_metadata") and not file.has("gpkg_metadata_reference"):
        yield warning(95, "gpkg_metadata is present without gpkg_metadata_reference")


def _needed_tables(file: RawFile) -> set[str]:
    data_types = {folded(row["data_type"]) for row in file.contents.values()}
    needed = {"gpkg_spatial_ref_sys", "gpkg_contents"}
    if "features" in data_types:
        needed.add("gpkg_geometry_columns")
    if data_types.intersection(RASTER_DATA_TYPES):
        needed |= {"gpkg_tile_matrix_set", "gpkg_tile_matrix"}
    return needed


def _columns(file: RawFile, table: Table, definition: Definition, *, needed: bool) -> Iterator[Violation]:
    number = definition.requirement
    for entry in definition.columns.split(", "):
        name, wanted = entry.rstrip("!").split()
        if file.version == 10000 and name not in table.columns:
            name = SPELLING_IN_1_0.get(name, name)
        column = table.columns.get(folded(name))
        if column is None:
            report = error if needed and (folded(table.name), name) not in _READERS_DO_WITHOUT else warning
            yield report(number, f"{table.name} has no column {name}")
            continue
        if column.name != name:
            yield warning(number, f"{table.name} spells its column {name} as {column.name}")
        if table.is_view:
            continue
        if column.declared.upper() != wanted:
            yield warning(number, f"{table.name}.{name} is declared {show(column.declared)}, not {wanted}")
        if entry.endswith("!") and not column.not_null:
            yield warning(number, f"{table.name}.{name} is not declared NOT NULL")


def _constraints(file: RawFile, table: Table, definition: Definition) -> Iterator[Violation]:
    number = definition.requirement
    if definition.key and {folded(column.name) for column in table.primary_key} != set(definition.key):
        yield warning(number, f"the primary key of {table.name} is not ({', '.join(definition.key)})")
    declared = {folded(key[3]) for key in file.pragma("foreign_key_list", table.name)}
    for name in definition.references:
        if name in table.columns and name not in declared:
            yield warning(number, f"{table.name}.{name} is not declared as a foreign key")
    if definition.unique and not _is_unique(file, table, set(definition.unique)):
        yield warning(number, f"({', '.join(definition.unique)}) is not declared UNIQUE in {table.name}")


def _is_unique(file: RawFile, table: Table, columns: set[str]) -> bool:
    return any(
        unique and {folded(part[2]) for part in file.pragma("index_info", index)} == columns
        for _, index, unique, *_ in file.pragma("index_list", table.name).fetchall()
    )
