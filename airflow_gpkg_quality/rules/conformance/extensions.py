"""The extension registry, and the rows that the R-tree, CRS WKT, metadata and schema extensions need."""

import re
from collections.abc import Iterator

from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.schema import Row, folded
from airflow_gpkg_quality.rules.conformance.features import CURVE_TYPES
from airflow_gpkg_quality.rules.conformance.raw_file import RawFile
from airflow_gpkg_quality.rules.conformance.violation import Violation, error, warning

_NAME = re.compile(r"[a-zA-Z0-9]+_[a-zA-Z0-9_]+")
_WKT_2 = re.compile(
    r"\s*((GEOD|GEODETIC|GEOG|GEOGRAPHIC|PROJ|PROJECTED|DERIVEDPROJ|VERT|VERTICAL|ENG|ENGINEERING|IMAGE"
    r"|PARAMETRIC|TIME|COMPOUND|BOUND)CRS|COORDINATEMETADATA)\s*[\[(].*[\])]\s*",
    re.IGNORECASE | re.DOTALL,
)
_CRS_WKT_NAMES = ("gpkg_crs_wkt", "gpkg_crs_wkt_1_1")
_OGC_NAMES = {
    *_CRS_WKT_NAMES,
    *(f"gpkg_geom_{name}" for name in CURVE_TYPES),
    "gpkg_2d_gridded_coverage",
    "gpkg_elevation_tiles",
    "gpkg_geometry_type_trigger",
    "gpkg_metadata",
    "gpkg_related_tables",
    "gpkg_rtree_index",
    "gpkg_schema",
    "gpkg_srs_id_trigger",
    "gpkg_webp",
    "gpkg_zoom_other",
}
_SCOPES = {
    "gpkg_rtree_index": (76, "write-only"),
    "gpkg_metadata": (140, "read-write"),
    "gpkg_schema": (141, "read-write"),
} | dict.fromkeys(_CRS_WKT_NAMES, (145, "read-write"))
_OWN_TABLES = {
    "gpkg_metadata": (140, ("gpkg_metadata", "gpkg_metadata_reference")),
    "gpkg_schema": (141, ("gpkg_data_columns", "gpkg_data_column_constraints")),
}
# Earlier versions did not say which rows register the metadata, schema and CRS WKT extensions.
_ROWS_SPECIFIED_FROM = 10201


def registry(file: RawFile) -> Iterator[Violation]:
    found = (violation for row in file.extensions for violation in (*_target(file, row), *_description(row)))
    # One fault in a name or scope is usually repeated on every layer's row.
    yield from dict.fromkeys(found)


def _target(file: RawFile, row: Row) -> Iterator[Violation]:
    name, column = row["table_name"], row["column_name"]
    found = f"{show(row['extension_name'])} is registered for"
    if name is not None and not file.has(name):
        yield warning(60, f"{found} {show(name)}, which is no table or view")
    elif column is not None and (name is None or file.lacks_column(name, column)):
        yield warning(61, f"{found} {show(column)}, which is no column of {show(name)}")


def _description(row: Row) -> Iterator[Violation]:
    extension = row["extension_name"]
    subject = f"the extension {show(extension)}"
    if not isinstance(extension, str) or not _NAME.fullmatch(extension):
        yield warning(62, f"{subject} is not named author_name in letters, digits and underscores")
    elif extension.startswith("gpkg_") and extension not in _OGC_NAMES:
        requirement = 67 if extension.startswith("gpkg_geom_") else 62
        yield warning(requirement, f"{subject} uses the author gpkg but is not one of OGC's")
    if "definition" in row and not folded(row["definition"]).strip():
        yield warning(63, f"{subject} does not say where it is defined")
    if "scope" not in row:
        return
    if row["scope"] not in ("read-write", "write-only"):
        yield warning(64, f"{subject} has the scope {show(row['scope'])}, not read-write or write-only")
    elif extension in _SCOPES and row["scope"] != _SCOPES[extension][1]:
        requirement, scope = _SCOPES[extension]
        yield warning(requirement, f"{subject} has the scope {row['scope']}, not {scope}")


def spatial_index_registration(file: RawFile) -> Iterator[Violation]:
    if not file.has_columns("gpkg_geometry_columns", "table_name", "column_name"):
        return
    geometry_columns = {
        (folded(row["table_name"]), folded(row["column_name"])): row["table_name"]
        for row in file.rows("gpkg_geometry_columns")
    }
    for (table, column), name in geometry_columns.items():
        exists = file.has(f"rtree_{table}_{column}")
        registered = ("gpkg_rtree_index", table, column) in file.registered
        if exists and not registered:
            yield warning(76, f"the R-tree of {show(name)} is not registered in gpkg_extensions")
        if registered and not exists:
            yield warning(77, f"an R-tree is registered for {show(name)}, but its table is missing")
    for row in file.extensions:
        name, column = row["table_name"], row["column_name"]
        if (
            row["extension_name"] == "gpkg_rtree_index"
            and (folded(name), folded(column)) not in geometry_columns
        ):
            found = f"gpkg_rtree_index is registered for {show(column)} in {show(name)}"
            # With the column and its index still there, it is the layer's registration that was lost.
            lost = file.has_columns(name, column) and file.has(f"rtree_{name}_{column}")
            listed = folded(file.contents.get(folded(name), {}).get("data_type")) == "features"
            yield (error if lost and not listed else warning)(
                75, f"{found}, which gpkg_geometry_columns does not list"
            )


def own_table_registration(file: RawFile) -> Iterator[Violation]:
    in_registry = {extension for extension, _, _ in file.registered}
    for extension, (requirement, tables) in _OWN_TABLES.items():
        present = [name for name in tables if file.has(name)]
        if extension in in_registry and not present:
            yield warning(requirement, f"{extension} is registered, but the file has none of its tables")
        if file.version >= _ROWS_SPECIFIED_FROM:
            for name in present:
                if (extension, name, "") not in file.registered:
                    yield warning(requirement, f"the table {name} has no {extension} row in gpkg_extensions")


def crs_wkt(file: RawFile) -> Iterator[Violation]:
    registered = {entry[1:] for entry in file.registered if entry[0] in _CRS_WKT_NAMES}
    target = ("gpkg_spatial_ref_sys", "definition_12_063")
    if not file.has_columns(*target):
        if registered:
            yield warning(115, "gpkg_crs_wkt is registered, but gpkg_spatial_ref_sys lacks definition_12_063")
        return
    if not registered or (target not in registered and file.version >= _ROWS_SPECIFIED_FROM):
        yield warning(145, "the column definition_12_063 has no gpkg_crs_wkt row in gpkg_extensions")
    for row in file.rows("gpkg_spatial_ref_sys", "srs_id", "definition"):
        old, new = row["definition"], row["definition_12_063"]
        subject = f"srs_id {show(row['srs_id'])}"
        if new != "undefined" and not _WKT_2.fullmatch(folded(new)):
            yield warning(116, f"definition_12_063 of {subject} is {show(new)}, not WKT 2 or 'undefined'")
        if row["srs_id"] not in (0, -1) and {folded(old), folded(new)} <= {"", "undefined"}:
            yield warning(117, f"{subject} has a definition in neither of its two columns")
