"""What the standard leaves open, but GDAL cannot read or does not list."""

from collections.abc import Iterator

from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.schema import folded
from airflow_gpkg_quality.geopackage.types import GDAL_DATA_TYPES, TILE_DATA_TYPES
from airflow_gpkg_quality.rules.conformance.definitions import DEFINITIONS
from airflow_gpkg_quality.rules.conformance.raw_file import RawFile
from airflow_gpkg_quality.rules.conformance.violation import FOR_GDAL, Violation, error, warning

# The columns without which a read raises, found by taking each one away. The tests repeat that experiment.
_QUERIED = {
    "gpkg_extensions": "table_name extension_name definition scope",
    "gpkg_metadata": "id md_standard_uri mime_type metadata",
    "gpkg_metadata_reference": "reference_scope table_name column_name md_file_id",
    "gpkg_data_columns": "table_name column_name name description mime_type constraint_name",
    "gpkg_ogr_contents": "table_name feature_count",
    "gpkgext_relations": "mapping_table_name",
}
_METADATA = {"gpkg_metadata", "gpkg_metadata_reference"}


def queried_tables(file: RawFile) -> Iterator[Violation]:
    if not any(file.layers("features", "attributes")):
        return
    # GDAL finds these tables by their exact names, and reads metadata only if it finds both of its tables.
    present = {name: table for name in _QUERIED if (table := file.table(name)) and table.name == name}
    for name, table in present.items():
        if name in _METADATA and not present.keys() >= _METADATA:
            continue
        if name == "gpkg_ogr_contents" and table.is_view:
            continue
        if missing := [column for column in _QUERIED[name].split() if column not in table.columns]:
            fault = f"cannot be read: {show(table.fault)}" if table.fault else f"lacks {', '.join(missing)}"
            requirement = DEFINITIONS[name].requirement if name in DEFINITIONS else FOR_GDAL
            yield error(requirement, f"reads through GDAL fail, because {name} {fault}")


def hidden_layers(file: RawFile) -> Iterator[Violation]:
    for key, row in file.contents.items():
        name, data_type = row["table_name"], row["data_type"]
        is_known = folded(data_type) in (*GDAL_DATA_TYPES, *TILE_DATA_TYPES)
        if not (is_known or file.is_housekeeping(key)):
            yield warning(FOR_GDAL, f"{show(name)} is no layer, as its data_type is {show(data_type)}")
    if not file.has("gpkg_geometry_columns") and any(file.layers("attributes")):
        yield warning(FOR_GDAL, "no attribute table is listed in a file without gpkg_geometry_columns")
