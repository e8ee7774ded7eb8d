"""What feature, attribute and tile tables share: column types and an integer key."""

import re
from collections.abc import Iterator

from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.schema import folded
from airflow_gpkg_quality.geopackage.types import RASTER_DATA_TYPES
from airflow_gpkg_quality.rules.conformance.features import GEOMETRY_TYPES
from airflow_gpkg_quality.rules.conformance.raw_file import RawFile
from airflow_gpkg_quality.rules.conformance.violation import Violation, warning

_COLUMN_TYPE = re.compile(
    r"BOOLEAN|(TINY|SMALL|MEDIUM)?INT|INTEGER|FLOAT|DOUBLE|REAL|(TEXT|BLOB)(\(\d+\))?|DATE|DATETIME"
)
# For each data type, the requirement on a table's key and the one on a view's.
_KEY_REQUIREMENTS = {"features": (29, 150), "attributes": (119, 151)}
_KEY_REQUIREMENTS |= dict.fromkeys(RASTER_DATA_TYPES, (54, 153))


def column_types(file: RawFile) -> Iterator[Violation]:
    geometry_columns = file.by_table("gpkg_geometry_columns", "column_name")
    for table in file.layers(*_KEY_REQUIREMENTS):
        if table.is_view:
            continue
        geometries = {folded(row["column_name"]) for row in geometry_columns.get(folded(table.name), [])}
        for key, column in table.columns.items():
            declared = column.declared.upper()
            if not (key in geometries or declared in GEOMETRY_TYPES or _COLUMN_TYPE.fullmatch(declared)):
                found = f"{show(column.name)} in {show(table.name)} is declared {show(column.declared)}"
                yield warning(5, f"{found}, which is not a GeoPackage data type")


def integer_keys(file: RawFile) -> Iterator[Violation]:
    for data_type, (for_tables, for_views) in _KEY_REQUIREMENTS.items():
        for table in file.layers(data_type):
            first = next(iter(table.columns.values()))
            if table.is_view and first.declared.upper() != "INTEGER":
                found = f"the view {show(table.name)} starts with {show(first.name)}"
                yield warning(for_views, f"{found}, which is not an INTEGER column")
            elif not table.is_view and file.rowid_alias(table) is None:
                yield warning(for_tables, f"{show(table.name)} has no INTEGER PRIMARY KEY")


def repeated_view_keys(file: RawFile) -> Iterator[Violation]:
    """Find repeats in a view's first column, which readers take for the fid."""
    for data_type, (_, requirement) in _KEY_REQUIREMENTS.items():
        for table in file.layers(data_type):
            first = next(iter(table.columns.values()))
            if not table.is_view or "INT" not in first.declared.upper() or not file.can_scan(table):
                continue
            key = quote(first.name)
            query = f"SELECT {key}, count(*) FROM {quote(table.name)} GROUP BY 1 HAVING count(*) > 1"
            for fid, rows in file.connection.execute(query):
                found = f"{rows:,} rows of the view {show(table.name)} share the key {show(fid)}"
                yield warning(requirement, f"{found} in its first column, {show(first.name)}", fid)
