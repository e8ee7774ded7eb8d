"""Rows that were added, removed or changed, held as numbers and looked up in the files a batch at a time."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import Any, TypeVar

import apsw
import numpy as np
from pydantic_core import to_json

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.diff.matching import (
    Compared,
    Database,
    Pairing,
    Side,
    compared_geometry,
    connect_to,
    connect_with_apsw,
)
from airflow_gpkg_quality.diff.model import Change
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.workers import in_order

T = TypeVar("T")
_CELLS_AT_ONCE = 100_000
# A pair's differences are bits: its id, its geometry, and then its columns.
_ID, GEOMETRY, FIRST_COLUMN = range(3)
_WORD_BITS = 63


@dataclass(frozen=True)
class Changes:
    """The rows with one kind of change. `differences` has a bit for each value in which a pair differs."""

    change: Change
    # One side, or the old and the new. `rows` has a column for each.
    sides: tuple[Side, ...]
    rows: Ints
    differences: Ints

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | Ints) -> Changes:
        return replace(self, rows=self.rows[which], differences=self.differences[which])

    def differ_in(self, bit: int) -> Ints:
        return self.differences[:, bit // _WORD_BITS] >> bit % _WORD_BITS & 1

    def _row(self, side: Side) -> str:
        return "c.value" if side is self.sides[-1] else "CAST(c.key AS INTEGER)"

    @property
    def fids(self) -> list[str]:
        """SQL for the old and the new fid. SQLite does not read a side of which nothing else is asked."""
        known = {side.version: side.fid if side.is_copy else self._row(side) for side in self.sides}
        return [known.get(version, "NULL") for version in ("old", "new")]

    def select(self, db: Database, head: str, *parameters: str | int | None) -> Iterable[tuple[Any, ...]]:
        """Run `head`, a statement up to its FROM, on these rows in their order."""
        joins = " ".join(f"LEFT JOIN {side.source} ON {side.row} = {self._row(side)}" for side in self.sides)
        rows = to_json(dict(zip(self.rows[:, 0].tolist(), self.rows[:, -1].tolist(), strict=True)))
        return db.execute(f"{head} FROM json_each(?) AS c {joins}", (*parameters, rows.decode()))

    def batches(self) -> list[Changes]:
        size = _CELLS_AT_ONCE // (len(self.sides[0].layer.columns) + 2)
        return [self[start : start + size] for start in range(0, len(self), size)]

    def by_difference(self) -> Iterator[tuple[list[int], Changes]]:
        """Group the rows by the values in which they differ, and yield the bits and the rows of each."""
        order = np.lexsort(self.differences.T)
        starts = np.flatnonzero(np.diff(self.differences[order], axis=0).any(axis=1)) + 1
        for alike in np.split(order, starts):
            yield set_bits(self.differences[alike[0]].tolist()), self[alike]

    def map(self, db: sqlite3.Connection, work: Callable[[Database, Changes], T]) -> Iterator[T]:
        """Apply `work` to each batch, in worker processes where possible, and yield the results in order."""
        batches = self.batches()
        # Only `db` has the copies.
        if len(batches) < 2 or any(side.is_copy for side in self.sides):
            yield from (work(db, batch) for batch in batches)
            return
        packages = {side.version: side.package for side in self.sides}
        apsw_db = cache(partial(connect_with_apsw, packages))  # Once in each worker.

        def run(batch: Changes) -> T:
            try:
                return work(apsw_db(), batch)
            except (apsw.Error, UnicodeDecodeError):
                with closing(connect_to(packages)) as own:
                    return work(own, batch)

        seconds = limits.job_seconds(sum(package.snapshot.bytes for package in packages.values()))
        yield from in_order([partial(run, batch) for batch in batches], seconds)


def set_bits(words: Sequence[int]) -> list[int]:
    """The bits that are set in one row of `differences`."""
    return [at for at in range(len(words) * _WORD_BITS) if words[at // _WORD_BITS] >> at % _WORD_BITS & 1]


def one_sided(side: Side, rows: Ints) -> Changes:
    """The rows as removed if `side` is the old version, or else as added."""
    change: Change = "removed" if side.version == "old" else "added"
    return Changes(change, (side,), np.sort(rows)[:, None], np.zeros((len(rows), 1), np.int64))


def find_changes(
    db: sqlite3.Connection, old: Side, new: Side, columns: Sequence[Compared], pairing: Pairing
) -> tuple[Changes, Changes, Changes]:
    """Compare the pairs value by value. Returns the added, the removed and the changed rows."""
    tests = [one.differs for one in (Compared(old.key, new.key), compared_geometry(old, new), *columns)]
    words = [
        " | ".join(f"({test} << {bit})" for bit, test in enumerate(tests[start : start + _WORD_BITS]))
        for start in range(0, len(tests), _WORD_BITS)
    ]

    def compare(db: Database, batch: Changes) -> Ints:
        found = chain.from_iterable(batch.select(db, f"SELECT {', '.join(words)}"))
        return np.fromiter(found, np.int64).reshape(len(batch), len(words))

    rows = pairing.pairs[np.argsort(pairing.pairs[:, 1])]
    pairs = Changes("changed", (old, new), rows, np.zeros((len(rows), len(words)), np.int64))
    if len(pairs):
        np.concatenate(list(pairs.map(db, compare)), out=pairs.differences)
    collisions = pairs.differ_in(_ID) == 1  # Their ids only share a hash.
    return (
        one_sided(new, np.append(pairing.added, rows[collisions, 1])),
        one_sided(old, np.append(pairing.removed, rows[collisions, 0])),
        pairs[np.flatnonzero(pairs.differences.any(axis=1) & ~collisions)],
    )
