"""Pair the rows of two versions of a layer, in SQLite, which keeps what does not fit in memory on disk.

1. Rows that both files hold value for value have been set aside by `sifting`.
2. The rest are grouped by id, unless hashes have done that. One old and one new row are a pair.
3. Where an id is repeated or NULL, rows with equal content pair off, and what is left goes through 2 again.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from airflow_gpkg_quality.diff.meaning import surely_other_instants, surely_other_shapes
from airflow_gpkg_quality.diff.schema import common_columns
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.connection import quote
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.geopackage.package import Package

_ROWS_AT_ONCE = 400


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
        if self.function is None:
            return f"({self.old} IS NOT {self.new})"
        surely = surely_other_shapes if self.function == "shape" else surely_other_instants
        return (
            f"CASE WHEN {self.old} IS {self.new} THEN 0 WHEN {surely(self.old, self.new)} THEN 1 "
            f"ELSE {self.meant(self.old)} IS NOT {self.meant(self.new)} END"
        )


@dataclass(frozen=True)
class Candidates:
    """The rows that may have changed. Each tuple holds the old ones and the new ones."""

    # Rows whose ids have one hash, and those whose id the other file lacks.
    pairs: Ints | None = None
    alone: tuple[Ints, ...] = ()
    undecided: tuple[Ints, ...] = ()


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
    among: Candidates | None,
) -> None:
    """Fill the table `changes` with the rows that were added (no `old`), removed (no `new`) or changed.

    Without `among`, it looks at all rows.
    """
    geometry = compared_geometry(old, new)
    values = [*columns, geometry]
    db.executescript("""
        CREATE TABLE rest (side INTEGER, row INTEGER, key);
        CREATE TABLE pairs (old, new);
        CREATE TABLE chosen (row INTEGER);
    """)
    if among and among.pairs is not None:
        _insert(db, "pairs", among.pairs)
        for age, rows in zip(("old", "new"), among.alone, strict=True):
            _insert(db, f"{changes} ({age})", rows[:, None])
    for number, side in enumerate((old, new)):
        insert = f"INSERT INTO rest SELECT {number}, {side.row}, {side.key} FROM"
        if among is None:
            db.execute(f"{insert} {side.source}")
        elif among.undecided:
            _insert(db, "chosen", among.undecided[number][:, None])
            db.execute(f"{insert} chosen CROSS JOIN {side.source} ON {side.row} = chosen.row")
            db.execute("DELETE FROM chosen")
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
            SELECT pairs.old, pairs.new, iif({old.key} IS {new.key}, {geometry.differs}, -1) AS moved,
                {positions} AS edited FROM pairs
            CROSS JOIN {old.source} ON {old.row} = pairs.old CROSS JOIN {new.source} ON {new.row} = pairs.new
            LIMIT -1  -- Keeps SQLite from working out each difference a second time for the WHERE.
        ) WHERE moved OR edited != '';
        -- A geometry of -1 marks two ids that only share a hash.
        INSERT INTO {changes} (new) SELECT new FROM {changes} WHERE geometry < 0;
        UPDATE {changes} SET new = NULL, geometry = 0, columns = '' WHERE geometry < 0;
        DROP TABLE rest;
        DROP TABLE pairs;
        DROP TABLE chosen;
    """)


def _insert(db: sqlite3.Connection, into: str, rows: Ints) -> None:
    marks = f"({', '.join('?' * rows.shape[1])})"
    db.execute("BEGIN")
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        db.execute(f"INSERT INTO {into} VALUES {', '.join([marks] * len(some))}", some.ravel().tolist())
    db.execute("COMMIT")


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
