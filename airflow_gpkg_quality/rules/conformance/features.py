"""gpkg_geometry_columns, and how it agrees with the list of contents and the feature tables."""

from collections.abc import Iterator

from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage import types
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.schema import Row, Table, folded
from airflow_gpkg_quality.rules.conformance.core import srs_reference
from airflow_gpkg_quality.rules.conformance.raw_file import RawFile
from airflow_gpkg_quality.rules.conformance.violation import Violation, error, warning

CURVE_TYPES = {name.upper() for name in types.GEOMETRY_TYPES[types.GEOMETRY_TYPES.index("CircularString") :]}
# Early versions of the standard also use the short spelling.
GEOMETRY_TYPES = {*map(str.upper, types.GEOMETRY_TYPES), "GEOMCOLLECTION"}


def feature_layers(file: RawFile) -> Iterator[Violation]:
    if not file.has_columns("gpkg_geometry_columns", "table_name", "column_name"):
        return
    described = file.by_table("gpkg_geometry_columns")
    for table in file.layers("features"):
        name, rows = table.name, described.get(folded(table.name), [])
        if not rows:
            yield error(22, f"the feature layer {show(name)} has no row in gpkg_geometry_columns")
        geometries = {folded(row["column_name"]) for row in rows} & table.columns.keys()
        if not table.is_view:
            geometries |= {
                key for key, column in table.columns.items() if column.declared.upper() in GEOMETRY_TYPES
            }
        if len(geometries) > 1:
            yield warning(30, f"{show(name)} has {len(geometries)} geometry columns, not one")


def data_type_spellings(file: RawFile) -> Iterator[Violation]:
    requirements = {"features": 18, "tiles": 34, "attributes": 118}
    for row in file.contents.values():
        name, data_type = row["table_name"], folded(row["data_type"])
        if data_type in requirements and row["data_type"] != data_type:
            found = f"the data_type of {show(name)} is {show(row['data_type'])}"
            yield error(requirements[data_type], f"{found}, but readers look for {data_type!r}")


def geometry_columns(file: RawFile) -> Iterator[Violation]:
    for row in file.rows("gpkg_geometry_columns", "table_name", "column_name"):
        name = row["table_name"]
        table, listed = file.table(name), file.contents.get(folded(name))
        if listed is None:
            if file.is_unlisted(name):
                yield _unlisted(file, row)
        elif folded(listed["data_type"]) != "features":
            found = f"{show(name)} is in gpkg_geometry_columns"
            # Readers list no layer of an unknown type, which matters if it has rows.
            hidden = folded(listed["data_type"]) != "attributes" and _has_rows(file, table)
            report = error if hidden else warning
            yield report(23, f"{found}, but its data_type is {show(listed['data_type'])}")
        elif table is not None and table.columns:
            if listed["table_name"] != name:
                found = f"gpkg_geometry_columns spells {show(listed['table_name'])}"
                yield error(23, f"{found} as {show(name)}, so readers cannot match the two rows")
            yield from _geometry_column(file, table, row)


def _has_rows(file: RawFile, table: Table | None) -> bool:
    if table is None or not file.can_scan(table):
        return False
    return bool(file.connection.execute(f"SELECT 1 FROM {quote(table.name)} LIMIT 1").fetchone())


def _unlisted(file: RawFile, row: Row) -> Violation:
    name = row["table_name"]
    if file.has_columns(name, row["column_name"]):
        return error(18, f"the feature table {show(name)} has no row in gpkg_contents")
    return warning(23, f"{show(name)} is in gpkg_geometry_columns but not in gpkg_contents")


def _geometry_column(file: RawFile, table: Table, row: Row) -> Iterator[Violation]:
    name = table.name
    column = table.columns.get(folded(row["column_name"]))
    if column is None:
        yield error(24, f"{show(name)} lacks its geometry column, {show(row['column_name'])}")
    if "geometry_type_name" in row:
        type_name = row["geometry_type_name"]
        upper = folded(type_name).upper()
        found = f"the geometry_type_name of {show(name)} is {show(type_name)}"
        if type_name not in GEOMETRY_TYPES:
            problem = "not in upper case" if upper in GEOMETRY_TYPES else "no geometry type"
            yield warning(25, f"{found}, which is {problem}")
        if column is not None and not table.is_view and column.declared.upper() != upper:
            yield warning(31, f"{found}, but its column is declared {show(column.declared)}")
        extension = f"gpkg_geom_{upper}"
        if (
            upper in CURVE_TYPES
            and (folded(extension), folded(name), folded(row["column_name"])) not in file.registered
        ):
            yield warning(68, f"{found}, but gpkg_extensions has no {extension} row for it")
    if "srs_id" in row:
        yield from srs_reference(file, 26, "gpkg_geometry_columns", name, row["srs_id"], in_use=True)
    for requirement, flag in ((27, "z"), (28, "m")):
        if row.get(flag, 0) not in (0, 1, 2):
            yield warning(requirement, f"the {flag} flag of {show(name)} is {show(row[flag])}, not 0, 1 or 2")
