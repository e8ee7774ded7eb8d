"""The references of the metadata extension, which are streamed because each feature may have one."""

from collections.abc import Iterator

from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.rules.conformance.core import is_timestamp
from airflow_gpkg_quality.rules.conformance.raw_file import RawFile
from airflow_gpkg_quality.rules.conformance.violation import Violation, warning

_REFERENCES = "gpkg_metadata_reference"
_TARGET = ("reference_scope", "table_name", "column_name", "row_id_value")
_SCOPES = ("geopackage", "table", "column", "row", "row/col")
_DOCUMENT_IDS = "(SELECT id FROM gpkg_metadata WHERE id NOT NULL)"


def reference_targets(file: RawFile) -> Iterator[Violation]:
    if not file.has_columns(_REFERENCES, *_TARGET):
        return
    query = f"""SELECT DISTINCT reference_scope, table_name, column_name, row_id_value NOT NULL
        FROM {_REFERENCES}"""
    for scope, name, column, has_row in file.connection.execute(query):
        subject = f"a metadata reference of scope {show(scope)}"
        if scope not in _SCOPES:
            yield warning(96, f"{subject} is none of {', '.join(_SCOPES)}")
            continue
        if scope == "geopackage" and name is not None:
            yield warning(97, f"{subject} must name no table, but names {show(name)}")
        if scope != "geopackage" and file.is_unlisted(name):
            yield warning(97, f"{subject} names {show(name)}, which gpkg_contents does not list")
        if scope not in ("column", "row/col"):
            if column is not None:
                yield warning(98, f"{subject} must name no column, but names {show(column)}")
        elif file.lacks_column(name, column):
            yield warning(98, f"{subject} names {show(column)}, which is no column of {show(name)}")
        if bool(has_row) != (scope in ("row", "row/col")):
            yield warning(99, f"{subject} {'must not have' if has_row else 'lacks'} a row_id_value")


def reference_timestamps(file: RawFile) -> Iterator[Violation]:
    if not file.has_columns(_REFERENCES, "timestamp"):
        return
    cells = file.connection.execute(f"SELECT timestamp FROM {_REFERENCES}")
    if count := sum(not is_timestamp(cell) for (cell,) in cells):
        yield warning(
            100, f"the timestamp is not like 2024-01-31T12:00:00.000Z in {count:,} of the metadata references"
        )


def reference_documents(file: RawFile) -> Iterator[Violation]:
    if not file.has_columns(_REFERENCES, "md_file_id", "md_parent_id"):
        return
    ids = _DOCUMENT_IDS if file.has_columns("gpkg_metadata", "id") else "()"
    if count := file.count(_REFERENCES, f"md_file_id IS NULL OR md_file_id NOT IN {ids}"):
        yield warning(101, f"md_file_id is no id of gpkg_metadata in {count:,} of the metadata references")
    bad_parent = f"md_parent_id NOT NULL AND (md_parent_id = md_file_id OR md_parent_id NOT IN {ids})"
    if count := file.count(_REFERENCES, bad_parent):
        yield warning(
            102, f"md_parent_id is no other id of gpkg_metadata in {count:,} of the metadata references"
        )


def referenced_rows(file: RawFile) -> Iterator[Violation]:
    if not file.has_columns(_REFERENCES, *_TARGET):
        return
    of_rows = f"FROM {_REFERENCES} WHERE reference_scope IN ('row', 'row/col') AND row_id_value NOT NULL"
    for (name,) in file.connection.execute(f"SELECT DISTINCT table_name {of_rows}"):
        table = file.table(name)
        if table is None or not file.can_scan(table) or (fid := file.fid_sql(table)) == "NULL":
            continue
        query = f"""SELECT row_id_value {of_rows} AND table_name = ?
            AND row_id_value NOT IN (SELECT {fid} FROM {quote(table.name)})"""
        for (row,) in file.connection.execute(query, (name,)):
            yield warning(99, f"metadata refers to row {show(row)}, which {show(name)} does not have")
