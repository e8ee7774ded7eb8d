"""Which tables an application or an extension keeps for itself, as opposed to those that hold the data."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from airflow_gpkg_quality.geopackage.identifiers import fold

_BY_NAME = re.compile(
    r"gpkg(ext)?_.*|ogr_empty_table"
    r"|layer_styles|qgis_projects(_metadata)?"  # QGIS
    r"|t_ili2db_.*|t_key_object"  # ili2gpkg
    r"|hm_styles|android_metadata"  # HortonMachine, and SQLite on Android
    r"|gdb_(items|itemtypes|itemrelationships|itemrelationshiptypes)|st_aux_spatial_reference_systems"  # Esri
    r"|(views_|virts_)?geometry_columns(_auth|_field_infos|_statistics|_time)?"  # SpatiaLite, from here on
    r"|spatial_ref_sys(_all|_aux)?|geom_cols_ref_sys|vector_layers(_auth|_field_infos|_statistics)?"
    r"|spatialite_history|sql_statements_log|data_licenses",
    re.DOTALL,
)
# The tables of NGA's published extensions. Other names with this prefix are as likely to be Nigeria's.
_NGA_TABLES = {
    "nga_geometry_index": re.compile(r"nga_(geometry|table)_index"),
    "nga_feature_style": re.compile(r"nga_(style|icon)(_.+)?", re.DOTALL),
    **{
        name: re.compile(name)
        for name in ("nga_contents_id", "nga_feature_tile_link", "nga_properties", "nga_tile_scaling")
    },
}


def is_housekeeping_name(table: str) -> bool:
    """Whether the name alone shows that an application keeps the table, as QGIS does with its styles."""
    return bool(_BY_NAME.fullmatch(fold(table)))


def is_nga_name(table: str) -> bool:
    """Whether one of NGA's published extensions gives a table this name."""
    return any(names.fullmatch(fold(table)) for names in _NGA_TABLES.values())


def nga_tables(tables: Iterable[str], registry: Iterable[Mapping[str, object]]) -> frozenset[str]:
    """Those of the folded names in `tables` that belong to an `nga_` extension in `gpkg_extensions`."""
    rows = {(fold(str(row.get("extension_name"))), fold(str(row.get("table_name")))) for row in registry}
    extensions = {extension for extension, _ in rows if extension.startswith("nga_")}
    # A published extension is registered for the layer that it serves, and not for its own tables.
    own = extensions | {table for extension, table in rows if extension in extensions - _NGA_TABLES.keys()}
    published = [names for extension, names in _NGA_TABLES.items() if extension in extensions]
    return frozenset(
        table
        for table in tables
        if table.startswith("nga_") and (table in own or any(names.fullmatch(table) for names in published))
    )
