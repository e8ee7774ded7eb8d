"""Pair the rows of two versions of a layer, in SQLite, which keeps what does not fit in memory on disk.

1. Rows that both files hold value for value have been set aside by `sifting`.
2. The rest are grouped by id. One old and one new row with an id are a pair.
3. Where an id is repeated or NULL, rows with equal content pair off, and what is left goes through 2 again.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from airflow_gpkg_quality.diff.schema import common_columns
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.connection import quote
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.geopackage.package import Package

_ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Side:
    """One version of a layer. In SQL, the old one is `o` and the new one `n`."""

    package: Package
    layer: Layer
    alias: str
    table: str
    # SQL for the number by which a row is found again, for its fid, and for what it is matched by.
    row: str
    fid: str
    key: str = "NULL"

    @property
    def is_copy(self) -> bool:
        return self.layer.is_view or self.layer.fid_sql is None

    @property
    def source(self) -> str:
        return f"{self.table} AS {self.alias}"

    def column(self, name: str) -> str:
        # The plus sign drops the column's affinity, by which the text '1' would equal the number 1.
        return f"+{self.alias}.{quote(name)} COLLATE BINARY"

    @property
    def geometry(self) -> str:
        return self.column(self.layer.geometry.name) if self.layer.geometry else "NULL"


@dataclass(frozen=True)
class Compared:
    """A value that both versions have, as SQL."""

    old: str
    new: str
    # The function of `meaning` that says whether two stored forms are the same value.
    function: str | None = None

    def meant(self, stored: str) -> str:
        return f"{self.function}(CAST({stored} AS BLOB))" if self.function else stored

    @property
    def differs(self) -> str:
        by_meaning = f" AND {self.meant(self.old)} IS NOT {self.meant(self.new)}" if self.function else ""
        return f"({self.old} IS NOT {self.new}{by_meaning})"


def compared_columns(old: Side, new: Side, id_column: str | None) -> dict[str, Compared]:
    return {
        after.name: Compared(
            old.column(before.name),
            new.column(after.name),
            "instant" if {before.type, after.type} <= {"date", "datetime"} else None,
        )
        for before, after in common_columns(old.layer, new.layer)
        if after.name != id_column
    }


def _joined(terms: Sequence[str]) -> str:
    """Concatenation as a balanced tree, because SQLite limits an expression's depth."""
    if len(terms) < 2:
        return terms[0] if terms else "''"
    half = len(terms) // 2
    return f"({_joined(terms[:half])} || {_joined(terms[half:])})"


def create_changes(db: sqlite3.Connection, changes: str) -> None:
    """`columns` holds the positions of the changed columns, each followed by a space."""
    db.execute(f"CREATE TABLE {changes} (old INTEGER, new INTEGER, geometry DEFAULT 0, columns DEFAULT '')")


def compared_geometry(old: Side, new: Side) -> Compared:
    return Compared(old.geometry, new.geometry, "shape")


def find_changes(
    db: sqlite3.Connection,
    changes: str,
    old: Side,
    new: Side,
    columns: Sequence[Compared],
    among: Sequence[Ints] | None,
) -> None:
    """Fill the table `changes` with the rows that were added (no `old`), removed (no `new`) or changed.

    `among` holds the old and the new rows to look at; None is all.
    """
    geometry = compared_geometry(old, new)
    values = [*columns, geometry]
    db.executescript("CREATE TABLE rest (side INTEGER, row INTEGER, key); CREATE TABLE pairs (old, new)")
    for number, side in enumerate((old, new)):
        insert = f"INSERT INTO rest SELECT {number}, {side.row}, {side.key} FROM"
        if among is None:
            db.execute(f"{insert} {side.source}")
            continue
        for rows in np.array_split(among[number], len(among[number]) // _ROWS_AT_ONCE + 1):
            chosen = f"json_each(?) AS chosen CROSS JOIN {side.source} ON {side.row} = chosen.value"
            db.execute(f"{insert} {chosen}", (str(rows.tolist()),))
    if _settle_by_id(db, changes):
        _pair_by_content(db, old, new, values)
        _settle_by_id(db, changes)
        db.execute(
            f"INSERT INTO {changes} (old, new) SELECT iif(side, NULL, row), iif(side, row, NULL) FROM rest"
        )

    positions = _joined(
        [f"iif({value.differs}, '{position} ', '')" for position, value in enumerate(columns)]
    )
    db.executescript(f"""
        INSERT INTO {changes} SELECT * FROM (
            SELECT pairs.old, pairs.new, {geometry.differs} AS moved, {positions} AS edited FROM pairs
            CROSS JOIN {old.source} ON {old.row} = pairs.old CROSS JOIN {new.source} ON {new.row} = pairs.new
            LIMIT -1  -- Keeps SQLite from working out each difference a second time for the WHERE.
        ) WHERE moved OR edited != '';
        DROP TABLE rest;
        DROP TABLE pairs;
    """)


def _settle_by_id(db: sqlite3.Connection, changes: str) -> bool:
    """Take out of `rest` the rows that their id alone decides. Returns whether any are left."""
    db.executescript(f"""
        CREATE TABLE groups AS SELECT key,
            count(*) > 1 AND (count(*) > 2 OR sum(side) != 1 OR key IS NULL) AS unclear,
            max(iif(side, NULL, row)) AS old, max(iif(side, row, NULL)) AS new FROM rest GROUP BY key;
        INSERT INTO pairs SELECT old, new FROM groups WHERE NOT unclear AND old NOT NULL AND new NOT NULL;
        INSERT INTO {changes} (old, new) SELECT old, new FROM groups
            WHERE NOT unclear AND (old IS NULL OR new IS NULL);
        CREATE TABLE unclear (key UNIQUE);
        INSERT INTO unclear SELECT key FROM groups WHERE unclear;
    """)
    any_left = db.execute("SELECT count(*) FROM unclear").fetchall()[0][0] > 0
    decided = " WHERE NOT EXISTS (SELECT 1 FROM unclear WHERE unclear.key IS rest.key)" if any_left else ""
    db.executescript(f"DELETE FROM rest{decided}; DROP TABLE groups; DROP TABLE unclear")
    return bool(any_left)


def _pair_by_content(db: sqlite3.Connection, old: Side, new: Side, values: Sequence[Compared]) -> None:
    def rows(number: int, side: Side, stored: Callable[[Compared], str]) -> str:
        content = _joined([f"quote({value.meant(stored(value))}) || ','" for value in values])
        return (
            f"SELECT rest.side AS side, rest.row AS row, rest.key AS key, "
            f"digest(CAST({content} AS BLOB)) AS content "
            f"FROM rest CROSS JOIN {side.source} ON {side.row} = rest.row WHERE rest.side = {number}"
        )

    db.executescript(f"""
        CREATE TABLE digests AS {rows(0, old, lambda value: value.old)}
            UNION ALL {rows(1, new, lambda value: value.new)};
        CREATE TABLE twins AS SELECT key,
            max(iif(side, NULL, row)) AS old, max(iif(side, row, NULL)) AS new
            FROM (SELECT *, row_number() OVER (PARTITION BY key, content, side ORDER BY row) AS nth
                FROM digests)
            GROUP BY key, content, nth;
        INSERT INTO pairs SELECT old, new FROM twins WHERE old NOT NULL AND new NOT NULL ORDER BY old;
        DELETE FROM rest;
        INSERT INTO rest SELECT old IS NULL, coalesce(old, new), key FROM twins
            WHERE old IS NULL OR new IS NULL;
        DROP TABLE digests;
        DROP TABLE twins;
    """)
