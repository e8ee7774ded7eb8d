"""Pair the rows of two versions of a layer, in SQLite, which keeps what does not fit in memory on disk.

1. `hash_join` has paired the rows that hashes can decide, which is usually all of them.
2. The rest are grouped by id. One old and one new row are a pair.
3. Where an id is repeated or NULL, rows with equal content pair off, and what is left goes through 2 again.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import apsw
import numpy as np

from airflow_gpkg_quality.diff.normalising import SQL_FUNCTIONS, surely_other_instants, surely_other_shapes
from airflow_gpkg_quality.diff.schema import common_columns
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.connection import APSW_FLAGS, decode_text, read_only_uri
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.package import Package

Database = sqlite3.Connection | apsw.Connection


def connect_to(packages: Mapping[str, Package]) -> sqlite3.Connection:
    """A temporary database, which SQLite deletes, with the files attached as `old_file` and `new_file`."""
    db = sqlite3.connect("file:", uri=True, isolation_level=None)
    db.text_factory = decode_text
    db.executescript("PRAGMA journal_mode = OFF; PRAGMA secure_delete = OFF; PRAGMA cache_size = -32000")
    db.execute("PRAGMA threads = 2")
    for name, function in SQL_FUNCTIONS.items():
        db.create_function(name, 1, function, deterministic=True)
    _attach(db, packages)
    return db


def connect_with_apsw(packages: Mapping[str, Package]) -> apsw.Connection:
    """Attach the files through APSW, which is a third quicker but cannot read text that is not UTF-8."""
    db = apsw.Connection(":memory:", flags=APSW_FLAGS)
    for name, function in SQL_FUNCTIONS.items():
        db.create_scalar_function(name, function, 1, deterministic=True)
    _attach(db, packages)
    return db


def _attach(db: Database, packages: Mapping[str, Package]) -> None:
    for version, package in packages.items():
        if can_attach(package):
            db.execute(f"ATTACH ? AS {version}_file", (read_only_uri(package.snapshot.path),))


def can_attach(package: Package) -> bool:
    """Whether the file is UTF-8. SQLite attaches only one encoding, so other files have to be copied."""
    return bool(package.connection.execute("PRAGMA encoding").fetchone()[0] == "UTF-8")


@dataclass(frozen=True)
class Side:
    """One version of a layer. In SQL, the old one is `o` and the new one `n`."""

    package: Package
    layer: Layer
    version: str
    table: str
    # SQL for the number by which a row is found again, for its fid, and for what it is matched by.
    row: str
    fid: str
    key: str = "NULL"
    # Whether `table` is a copy in the temporary database, and not the layer in its attached file.
    is_copy: bool = False

    @property
    def alias(self) -> str:
        return self.version[0]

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
    """A column or geometry that both versions have, as SQL for its old and its new value."""

    old: str
    new: str
    # The function of `normalising` that gives equal values one stored form.
    function: str | None = None

    def normalised(self, stored: str) -> str:
        return f"{self.function}(CAST({stored} AS BLOB))" if self.function else stored

    @property
    def differs(self) -> str:
        if self.function is None:
            return f"({self.old} IS NOT {self.new})"
        surely = surely_other_shapes if self.function == "shape" else surely_other_instants
        return (
            f"CASE WHEN {self.old} IS {self.new} THEN 0 WHEN {surely(self.old, self.new)} THEN 1 "
            f"ELSE {self.normalised(self.old)} IS NOT {self.normalised(self.new)} END"
        )


@dataclass(frozen=True)
class Pairing:
    """Which old and new rows are one feature, and which rows only one version has."""

    pairs: Ints
    removed: Ints
    added: Ints

    def __add__(self, other: Pairing) -> Pairing:
        return Pairing(
            np.concatenate([self.pairs, other.pairs]),
            np.append(self.removed, other.removed),
            np.append(self.added, other.added),
        )


def compared_columns(old: Side, new: Side, id_columns: Sequence[str]) -> dict[str, Compared]:
    return {
        after.name: Compared(
            old.column(before.name),
            new.column(after.name),
            "instant" if {before.type, after.type} <= {"date", "datetime"} else None,
        )
        for before, after in common_columns(old.layer, new.layer)
        if after.name not in id_columns
    }


def _joined(terms: Sequence[str]) -> str:
    """Concatenation as a balanced tree, because SQLite limits an expression's depth."""
    if len(terms) < 2:
        return terms[0] if terms else "''"
    half = len(terms) // 2
    return f"({_joined(terms[:half])} || {_joined(terms[half:])})"


def compared_geometry(old: Side, new: Side) -> Compared:
    return Compared(old.geometry, new.geometry, "shape")


def integers(db: sqlite3.Connection, query: str) -> Ints:
    return np.fromiter(chain.from_iterable(db.execute(query)), np.int64)


def pair_rows(
    db: sqlite3.Connection, old: Side, new: Side, values: Sequence[Compared], among: Sequence[Ints] | None
) -> Pairing:
    """Pair rows by id, and then by content. `among` holds the old and new rows to pair, or None for all."""
    db.executescript("CREATE TABLE rest (side INTEGER, row INTEGER, key); CREATE TABLE pairs (old, new)")
    for number, side in enumerate((old, new)):
        insert = f"INSERT INTO rest SELECT {number}, {side.row}, {side.key} FROM {side.source}"
        if among is None:
            db.execute(insert)
        else:
            chosen = str(among[number].tolist())
            db.execute(f"{insert} WHERE {side.row} IN (SELECT value FROM json_each(?))", (chosen,))
    if _pair_by_id(db):
        _pair_by_content(db, old, new, values)
        _pair_by_id(db)
        db.execute("INSERT INTO pairs SELECT iif(side, NULL, row), iif(side, row, NULL) FROM rest")
    pairing = Pairing(
        integers(db, "SELECT old, new FROM pairs WHERE old NOT NULL AND new NOT NULL").reshape(-1, 2),
        integers(db, "SELECT old FROM pairs WHERE new IS NULL"),
        integers(db, "SELECT new FROM pairs WHERE old IS NULL"),
    )
    db.executescript("DROP TABLE rest; DROP TABLE pairs")
    return pairing


def _pair_by_id(db: sqlite3.Connection) -> bool:
    """Take out of `rest` the rows that their id alone decides. Returns whether any are left."""
    db.executescript("""
        CREATE TABLE groups AS SELECT key,
            count(*) > 1 AND (count(*) > 2 OR sum(side) != 1 OR key IS NULL) AS unclear,
            max(iif(side, NULL, row)) AS old, max(iif(side, row, NULL)) AS new FROM rest GROUP BY key;
        INSERT INTO pairs SELECT old, new FROM groups WHERE NOT unclear;
        CREATE TABLE unclear (key UNIQUE);
        INSERT INTO unclear SELECT key FROM groups WHERE unclear;
    """)
    any_left = db.execute("SELECT count(*) FROM unclear").fetchall()[0][0] > 0
    decided = " WHERE NOT EXISTS (SELECT 1 FROM unclear WHERE unclear.key IS rest.key)" if any_left else ""
    db.executescript(f"DELETE FROM rest{decided}; DROP TABLE groups; DROP TABLE unclear")
    return bool(any_left)


def _pair_by_content(db: sqlite3.Connection, old: Side, new: Side, values: Sequence[Compared]) -> None:
    """Take out of `rest` the old and new rows that have the same id and the same content."""

    def rows(number: int, side: Side, stored: Callable[[Compared], str]) -> str:
        content = _joined([f"quote({value.normalised(stored(value))}) || ','" for value in values])
        return (
            f"SELECT rest.side AS side, rest.row AS row, rest.key AS key, "
            f"digest(CAST({content} AS BLOB)) AS content "
            f"FROM rest CROSS JOIN {side.source} ON {side.row} = rest.row WHERE rest.side = {number}"
        )

    db.executescript(f"""
        CREATE TABLE digests AS {rows(0, old, lambda value: value.old)}
            UNION ALL {rows(1, new, lambda value: value.new)};
        CREATE TABLE matches AS SELECT key,
            max(iif(side, NULL, row)) AS old, max(iif(side, row, NULL)) AS new
            FROM (SELECT *, row_number() OVER (PARTITION BY key, content, side ORDER BY row) AS nth
                FROM digests)
            GROUP BY key, content, nth;
        INSERT INTO pairs SELECT old, new FROM matches WHERE old NOT NULL AND new NOT NULL ORDER BY old;
        DELETE FROM rest;
        INSERT INTO rest SELECT old IS NULL, coalesce(old, new), key FROM matches
            WHERE old IS NULL OR new IS NULL;
        DROP TABLE digests;
        DROP TABLE matches;
    """)
