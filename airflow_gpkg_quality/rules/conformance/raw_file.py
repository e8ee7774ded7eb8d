"""The questions that conformance checks ask of a file's tables, any of which may be missing or malformed."""

import sqlite3
from collections.abc import Iterable, Iterator
from functools import cached_property

from airflow_gpkg_quality.geopackage.identifiers import fold, quote
from airflow_gpkg_quality.geopackage.schema import Row, Schema, Table, folded

OLD_APPLICATION_IDS = {0x47503130: 10000, 0x47503131: 10100}


class RawFile(Schema):
    """A file as the conformance checks see it. `unreadable` names the layers that must not be scanned."""

    def __init__(self, connection: sqlite3.Connection, unreadable: Iterable[str] = ()) -> None:
        super().__init__(connection)
        self._unreadable = set(map(fold, unreadable))

    @cached_property
    def application_id(self) -> int:
        return int(self.pragma("application_id").fetchone()[0]) & 0xFFFFFFFF

    @cached_property
    def version(self) -> int:
        """The version that the header claims, such as 10201 for 1.2.1."""
        return OLD_APPLICATION_IDS.get(self.application_id) or int(self.pragma("user_version").fetchone()[0])

    def has_columns(self, name: object, *columns: object) -> bool:
        table = self.table(name)
        return table is not None and all(folded(column) in table.columns for column in columns)

    def lacks_column(self, name: object, column: object) -> bool:
        """Whether a table lacks the column. A missing or unreadable table is a different violation."""
        table = self.table(name)
        return table is not None and table.fault is None and folded(column) not in table.columns

    def can_scan(self, table: Table) -> bool:
        return bool(table.columns) and fold(table.name) not in self._unreadable

    def fid_sql(self, table: Table) -> str:
        """SQL for the number by which a finding names a row of the table."""
        if table.is_view:
            return quote(next(iter(table.columns.values())).name)
        key = table.primary_key
        if len(key) == 1 and "INT" in key[0].declared.upper():
            return quote(key[0].name)
        return self.rowid_sql(table) or "NULL"

    def rows(self, name: str, *needed: str) -> list[Row]:
        """A catalogue table's rows; none if the table, or one of the `needed` columns, is missing."""
        table = self.table(name)
        return super().rows(name) if table and table.columns and self.has_columns(name, *needed) else []

    def by_table(self, name: str, *needed: str) -> dict[str, list[Row]]:
        grouped: dict[str, list[Row]] = {}
        for row in self.rows(name, "table_name", *needed):
            grouped.setdefault(folded(row["table_name"]), []).append(row)
        return grouped

    def count(self, name: str, condition: str) -> int:
        query = f"SELECT count(*) FROM {quote(name)} WHERE {condition}"
        return int(self.connection.execute(query).fetchone()[0])

    @cached_property
    def contents(self) -> dict[str, Row]:
        return {name: rows[0] for name, rows in self.by_table("gpkg_contents", "data_type").items()}

    def is_unlisted(self, name: object) -> bool:
        """Whether gpkg_contents lacks the table. An unusable gpkg_contents is a different violation."""
        return (
            self.has_columns("gpkg_contents", "table_name", "data_type") and folded(name) not in self.contents
        )

    def layers(self, *data_types: str) -> Iterator[Table]:
        """The readable tables and views that gpkg_contents lists under these data types."""
        for name, row in self.contents.items():
            if folded(row["data_type"]) in data_types and (table := self.table(name)) and table.columns:
                yield table

    @cached_property
    def extensions(self) -> list[Row]:
        return self.rows("gpkg_extensions", "table_name", "column_name", "extension_name")

    @cached_property
    def registered(self) -> set[tuple[str, str, str]]:
        """The extension, table and column of each registration, with '' for NULL."""
        return {
            (folded(row["extension_name"]), folded(row["table_name"]), folded(row["column_name"]))
            for row in self.extensions
        }

    @cached_property
    def _srs_ids(self) -> set[object]:
        return {row["srs_id"] for row in self.rows("gpkg_spatial_ref_sys", "srs_id")}

    def lacks_srs(self, srs_id: object) -> bool:
        """Whether gpkg_spatial_ref_sys lacks the id. If it is unusable, that is a different violation."""
        if not self.has_columns("gpkg_spatial_ref_sys", "srs_id") or srs_id in self._srs_ids:
            return False
        # A catalogue column of the wrong type may hold the number as text, which SQLite still matches.
        query = "SELECT 1 FROM gpkg_spatial_ref_sys WHERE srs_id = ?"
        return self.connection.execute(query, (srs_id,)).fetchone() is None
