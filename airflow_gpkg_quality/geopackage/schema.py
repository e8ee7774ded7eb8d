"""A file's tables and their rows as SQLite shows them, with nothing assumed about what the standard asks."""

from __future__ import annotations

import sqlite3
from functools import cached_property
from typing import Any, NamedTuple

from airflow_gpkg_quality.geopackage.catalogue import Column
from airflow_gpkg_quality.geopackage.housekeeping import is_housekeeping_name, nga_tables
from airflow_gpkg_quality.geopackage.identifiers import fold, quote

MAX_CATALOGUE_ROWS = 250_000

Row = dict[str, Any]


def folded(cell: object) -> str:
    """A cell's text as SQLite compares names. NULL, a number or a blob gives ''."""
    return fold(cell) if isinstance(cell, str) else ""


class Table(NamedTuple):
    """A table or view. If SQLite cannot describe it, `fault` says why and it has no columns."""

    name: str
    is_view: bool
    columns: dict[str, Column]
    fault: str | None = None

    @property
    def primary_key(self) -> list[Column]:
        return [column for column in self.columns.values() if column.primary_key]


class Schema:
    """Cached access to table definitions and catalogue rows. Dictionaries are keyed by `folded` names."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._tables: dict[str, Table] = {}
        self._rows: dict[str, list[Row]] = {}

    def pragma(self, name: str, subject: str | None = None) -> sqlite3.Cursor:
        return self.connection.execute(f"PRAGMA {name}" + ("" if subject is None else f"({quote(subject)})"))

    @cached_property
    def kinds(self) -> dict[str, tuple[str, str]]:
        """The stored name and the kind (table, view or virtual) of everything that has rows."""
        query = """SELECT CAST(name AS TEXT), iif(sql LIKE 'CREATE VIRTUAL%', 'virtual', type)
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
            folded(column): Column(column, declared, bool(not_null), bool(key), generated=bool(hidden))
            for _, column, declared, not_null, _, key, hidden in described
            if hidden != 1
        }
        return Table(name, kind == "view", columns)

    def rowid_alias(self, table: Table) -> Column | None:
        """The table's INTEGER PRIMARY KEY, which is another name for its rowid."""
        key = table.primary_key
        # Any other primary key (INT, DESC, composite, WITHOUT ROWID) needs an index of its own.
        if len(key) != 1 or any(index[3] == "pk" for index in self.pragma("index_list", table.name)):
            return None
        return key[0]

    def rowid_sql(self, table: Table) -> str | None:
        """A name for the table's rowid that no column has taken, or None if the table has none."""
        if self.pragma("index_info", table.name).fetchone():  # Answers for WITHOUT ROWID tables only.
            return None
        return next((name for name in ("_rowid_", "rowid", "oid") if name not in table.columns), None)

    def rows(self, name: str) -> list[Row]:
        """A catalogue table's rows, or none if it is missing. Too many raise `sqlite3.DataError`."""
        if self.has(name) and name not in self._rows:
            cursor = self.connection.execute(f"SELECT * FROM {quote(name)} LIMIT {MAX_CATALOGUE_ROWS + 1}")
            names = [fold(column[0]) for column in cursor.description]
            self._rows[name] = [dict(zip(names, row, strict=True)) for row in cursor]
        rows = self._rows.get(name, [])
        if len(rows) > MAX_CATALOGUE_ROWS:
            raise sqlite3.DataError(f"{name} has more than {MAX_CATALOGUE_ROWS:,} rows, which is the limit")
        return rows

    def optional_rows(self, name: str) -> list[Row]:
        """An extension table's rows, or none if it cannot be read, which `file.conformance` reports."""
        try:
            return self.rows(name)
        except sqlite3.DatabaseError:
            return []

    @cached_property
    def extension_tables(self) -> frozenset[str]:
        """The folded names of the tables that NGA's extensions keep for themselves."""
        return nga_tables(self.kinds, self.optional_rows("gpkg_extensions"))

    def is_housekeeping(self, name: object) -> bool:
        """Whether an application or an extension keeps the table for itself."""
        return is_housekeeping_name(folded(name)) or folded(name) in self.extension_tables
