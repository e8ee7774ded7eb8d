"""The links between tables that a file declares: foreign keys, and those of the Related Tables extension."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from airflow_gpkg_quality.geopackage.catalogue import Catalogue, Layer
from airflow_gpkg_quality.geopackage.identifiers import fold, quote
from airflow_gpkg_quality.geopackage.schema import Schema

_RELATIONS = "gpkgext_relations"
_PARENT = quote("gpkg-quality parent")


class Link(NamedTuple):
    """Columns of one table whose values are keys of another."""

    table: Layer
    columns: tuple[str, ...]
    parent: str
    # Empty if the parent, or its key, does not exist.
    keys: tuple[str, ...]

    @property
    def orphans(self) -> str:
        """An SQL condition for the rows that lead nowhere. As in SQLite, one with a NULL is no orphan."""
        ours = [f"{quote(self.table.name)}.{quote(column)}" for column in self.columns]
        filled = " AND ".join(f"{column} IS NOT NULL" for column in ours)
        if not self.keys:
            return filled
        # With the plus, and the key on the left, the parent's affinity and collation decide.
        pairs = zip(self.keys, ours, strict=True)
        same = " AND ".join(f"{_PARENT}.{quote(key)} = +{column}" for key, column in pairs)
        parent = f"{quote(self.parent)} AS {_PARENT}"
        # The outer join lets SQLite build an index for a key that has none.
        match = f"SELECT {_PARENT}.{quote(self.keys[0])} FROM (SELECT 1) LEFT JOIN {parent} ON {same}"
        return f"{filled} AND ({match}) IS NULL"


def may_have_links(catalogue: Catalogue) -> bool:
    """Return False if the catalogue alone shows that `read_links` would find nothing."""
    return _RELATIONS in catalogue.tables or not all(map(catalogue.is_housekeeping, catalogue.referencing))


def read_links(connection: sqlite3.Connection, catalogue: Catalogue) -> list[Link]:
    """The links between users' tables, be they layers or not. The rest are left to `file.conformance`."""
    schema = Schema(connection)

    def table(name: str) -> Layer:
        return catalogue.layer(name) or _unlisted(schema, name)

    links = []
    declared = (*_foreign_keys(schema, catalogue), *_mappings(schema))
    for child, columns, parent, keys in declared:
        ours, theirs = table(child), table(parent)
        found = tuple(column.name for name in columns if (column := ours.column(name)))
        # A row that lacks its INTERLIS basket is an orphan, although the baskets' table is housekeeping.
        is_catalogue = catalogue.is_housekeeping(parent) and fold(parent).startswith(("gpkg", "nga_"))
        if len(found) < len(columns) or ours.fault or catalogue.is_housekeeping(child) or is_catalogue:
            continue
        if not (theirs.fault and theirs.is_view):
            links.append(Link(ours, found, parent, keys if all(map(theirs.column, keys)) else ()))
    return list(dict.fromkeys(links))


_Declared = tuple[str, tuple[str, ...], str, tuple[str, ...]]


def _foreign_keys(schema: Schema, catalogue: Catalogue) -> Iterator[_Declared]:
    for name in catalogue.referencing:
        try:
            schema.connection.execute(f"EXPLAIN PRAGMA foreign_key_check({quote(name)})").fetchall()
        except sqlite3.OperationalError:
            continue  # A key that SQLite itself could not enforce, of which `file.conformance` warns.
        parts: dict[tuple[int, str], list[tuple[str, str | None]]] = {}
        for number, _, parent, column, key, *_ in schema.pragma("foreign_key_list", name):
            parts.setdefault((number, parent), []).append((column, key))
        for (_, parent), pairs in parts.items():
            keys = tuple(key for _, key in pairs if key) or _primary_key(schema, parent)
            yield name, tuple(column for column, _ in pairs), parent, keys


def _primary_key(schema: Schema, table: str) -> tuple[str, ...]:
    columns = schema.pragma("table_info", table)
    return tuple(name for _, name in sorted((place, name) for _, name, *_, place in columns if place))


def _mappings(schema: Schema) -> Iterator[_Declared]:
    """The links from each mapping table's `base_id` and `related_id` to the two tables that it relates."""
    for cells in schema.rows(_RELATIONS):
        row = {name: cell for name, cell in cells.items() if isinstance(cell, str)}
        for end in ("base", "related"):
            if (mapping := row.get("mapping_table_name")) and (parent := row.get(f"{end}_table_name")):
                yield mapping, (f"{end}_id",), parent, (row.get(f"{end}_primary_column", "id"),)


def _unlisted(schema: Schema, name: str) -> Layer:
    """A table that is no layer, with enough of a layer's description to read its rows."""
    if (table := schema.table(name)) is None:
        return Layer(name, "attributes")
    columns, fid_sql = tuple(table.columns.values()), None if table.is_view else schema.rowid_sql(table)
    return Layer(name, "attributes", table.is_view, columns, fid_sql=fid_sql, fault=table.fault)
