"""The file as the conformance checks see it: raw, with nothing assumed about its tables."""

import sqlite3
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from airflow_gpkg_quality.geopackage.connection import fold, quote
from airflow_gpkg_quality.geopackage.housekeeping import is_housekeeping_name, nga_tables

MAX_CATALOGUE_ROWS = 250_000
OLD_APPLICATION_IDS = {0x47503130: 10000, 0x47503131: 10100}
TILE_DATA_TYPES = ("tiles", "2d-gridded-coverage")

Row = dict[str, Any]


def folded(cell: object) -> str:
    """A cell's text as SQLite compares names. NULL, a number or a blob gives ''."""
    return fold(cell) if isinstance(cell, str) else ""


class Column(NamedTuple):
    name: str
    type: str
    not_null: bool
    key_position: int


class Table(NamedTuple):
    """A table or view. If SQLite cannot describe it, `fault` says why and it has no columns."""

    name: str
    is_view: bool
    columns: dict[str, Column]
    fault: str | None = None

    @property
    def primary_key(self) -> list[Column]:
        return [column for column in self.columns.values() if column.key_position]


class RawFile:
    """Cached access to the schema and the catalogue tables. Dictionaries are keyed by `folded`."""

    def __init__(self, connection: sqlite3.Connection, unreadable: Iterable[str] = ()) -> None:
        self.connection = connection
        self._unreadable = set(map(fold, unreadable))
        self._tables: dict[str, Table] = {}
        self._rows: dict[str, list[Row]] = {}

    def pragma(self, name: str, subject: str | None = None) -> sqlite3.Cursor:
        return self.connection.execute(f"PRAGMA {name}" + ("" if subject is None else f"({quote(subject)})"))

    @cached_property
    def application_id(self) -> int:
        return int(self.pragma("application_id").fetchone()[0]) & 0xFFFFFFFF

    @cached_property
    def version(self) -> int:
        """The version that the header claims, such as 10201 for 1.2.1."""
        return OLD_APPLICATION_IDS.get(self.application_id) or int(self.pragma("user_version").fetchone()[0])

    @cached_property
    def kinds(self) -> dict[str, tuple[str, str]]:
        """The stored name and the kind (table, view or virtual) of everything that has rows."""
        query = """SELECT name, CASE WHEN sql LIKE 'CREATE VIRTUAL%' THEN 'virtual' ELSE type END
            FROM sqlite_master WHERE type IN ('table', 'view')"""
        return {folded(name): (name, kind) for name, kind in self.connection.execute(query)}

    def has(self, name: object) -> bool:
        return folded(name) in self.kinds

    def table(self, name: object) -> Table | None:
        key = folded(name)
        if key in self.kinds and key not in self._tables:
            self._tables[key] = self._describe(*self.kinds[key])
        return self._tables.get(key)

    def _describe(self, name: str, kind: str) -> Table:
        try:
            described = self.pragma("table_xinfo", name).fetchall()
        except sqlite3.OperationalError as fault:
            return Table(name, kind == "view", {}, str(fault))
        columns = {
            folded(column): Column(column, declared, bool(not_null), key)
            for _, column, declared, not_null, _, key, hidden in described
            if hidden != 1
        }
        return Table(name, kind == "view", columns)

    def has_columns(self, name: object, *columns: object) -> bool:
        table = self.table(name)
        return table is not None and all(folded(column) in table.columns for column in columns)

    def lacks_column(self, name: object, column: object) -> bool:
        """False for a table that is missing or unreadable, which is a different departure."""
        table = self.table(name)
        return table is not None and table.fault is None and folded(column) not in table.columns

    def can_scan(self, table: Table) -> bool:
        return bool(table.columns) and fold(table.name) not in self._unreadable

    def rowid_alias(self, table: Table) -> Column | None:
        key = table.primary_key
        # Any other primary key (INT, DESC, composite, WITHOUT ROWID) needs an index of its own.
        if len(key) != 1 or any(index[3] == "pk" for index in self.pragma("index_list", table.name)):
            return None
        return key[0]

    def fid_sql(self, table: Table) -> str:
        """SQL for the number by which a finding names a row of the table."""
        if table.is_view:
            return quote(next(iter(table.columns.values())).name)
        key = table.primary_key
        if len(key) == 1 and "INT" in key[0].type.upper():
            return quote(key[0].name)
        if self.pragma("index_info", table.name).fetchone():  # Answers for WITHOUT ROWID tables only.
            return "NULL"
        return next((name for name in ("rowid", "_rowid_", "oid") if name not in table.columns), "NULL")

    def rows(self, name: str, *needed: str) -> list[Row]:
        """A catalogue table's rows; none if the table, or one of the `needed` columns, is missing."""
        table = self.table(name)
        if table is None or not table.columns or not self.has_columns(name, *needed):
            return []
        if name not in self._rows:
            cursor = self.connection.execute(f"SELECT * FROM {quote(name)} LIMIT {MAX_CATALOGUE_ROWS + 1}")
            self._rows[name] = [dict(zip(table.columns, row, strict=True)) for row in cursor]
        if len(self._rows[name]) > MAX_CATALOGUE_ROWS:
            raise sqlite3.DataError(f"{name} has more than {MAX_CATALOGUE_ROWS:,} rows")
        return self._rows[name]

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
        """False if gpkg_contents itself is unusable, which is a different departure."""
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

    def is_housekeeping(self, name: object) -> bool:
        return is_housekeeping_name(folded(name)) or folded(name) in self._nga_tables

    @cached_property
    def _nga_tables(self) -> frozenset[str]:
        return nga_tables(self.kinds, self.extensions)

    @cached_property
    def _srs_ids(self) -> set[object]:
        return {row["srs_id"] for row in self.rows("gpkg_spatial_ref_sys", "srs_id")}

    def lacks_srs(self, srs_id: object) -> bool:
        """False if gpkg_spatial_ref_sys itself is unusable, which is a different departure."""
        if not self.has_columns("gpkg_spatial_ref_sys", "srs_id") or srs_id in self._srs_ids:
            return False
        # A catalogue column of the wrong type may hold the number as text, which SQLite still matches.
        query = "SELECT 1 FROM gpkg_spatial_ref_sys WHERE srs_id = ?"
        return self.connection.execute(query, (srs_id,)).fetchone() is None
