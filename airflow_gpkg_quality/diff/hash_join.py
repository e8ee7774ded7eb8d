"""Pair rows by 64-bit hashes of their ids, which worker processes take.

Comparing the pairs is quick if both files hold them in one order. If not, it means jumping about in a file,
so the content is hashed too, and rows that both files hold value for value are set aside. They are usually
nearly all, and a change then goes unseen once in 2**64.
"""

from __future__ import annotations

import marshal
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import apsw
import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.comparison.pairing import is_among, pair_equal, pair_unique
from airflow_gpkg_quality.diff.matching import Compared, Pairing, Side
from airflow_gpkg_quality.geopackage.batches import Selection
from airflow_gpkg_quality.geopackage.connection import Connection
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.spans import split
from airflow_gpkg_quality.workers import in_order

_HASHES = np.dtype([("row", np.int64), ("key", np.int64), ("content", np.int64)])
# The last version in which equal values always give equal bytes. Unlike `hash` of a tuple, the bytes tell
# -1 from -2.
_MARSHAL_VERSION = 2
_PROBED_ROWS = 1000
_MOST_AMBIGUOUS = 0.04


@dataclass(frozen=True)
class HashedRows:
    """One side's rows, with the hashes of their ids."""

    # The rows that have no identical row in the other file.
    rest: Ints
    key_hashes: Ints
    count: int
    # At most this many have a NULL id or repeat one. Two ids with one hash count too.
    ambiguous_rows: int


def hash_sides(old: Side, new: Side, values: Sequence[Compared]) -> tuple[HashedRows, HashedRows]:
    """Hash the old and the new rows. Both sides must be tables in their files, not copies."""
    if _in_same_order(old, new):
        before, after = (_without_identical(one, np.arange(0)) for one in _hash_files(old, new, ()))
        # Rows without an id of their own are slow to pair, unless their content has set them aside.
        if all(one.ambiguous_rows <= _MOST_AMBIGUOUS * one.count for one in (before, after)):
            return before, after
    was, now = _hash_files(old, new, values)
    first, second = pair_equal(was["content"], now["content"])
    identical = was["key"][first] == now["key"][second]
    return _without_identical(was, first[identical]), _without_identical(now, second[identical])


def _hash_files(old: Side, new: Side, values: Sequence[Compared]) -> list[NDArray[np.void]]:
    before, after = (
        [
            partial(_hash_rows, side, terms, span)
            for span in split(side.package.connection, side.layer, side.package.snapshot.bytes)
        ]
        for side, terms in ((old, [value.old for value in values]), (new, [value.new for value in values]))
    )
    seconds = limits.job_seconds(max(old.package.snapshot.bytes, new.package.snapshot.bytes))
    hashed = list(in_order([*before, *after], seconds))
    return [np.concatenate(hashed[: len(before)]), np.concatenate(hashed[len(before) :])]


def _in_same_order(old: Side, new: Side) -> bool:
    """Guess from the first ids whether both files hold their rows in one order. A wrong guess costs time."""
    before, after = (
        set(side.package.connection.execute(f"{_select(side, [side.key])} LIMIT {_PROBED_ROWS}"))
        for side in (old, new)
    )
    return len(before & after) > 0.9 * _PROBED_ROWS


def _select(side: Side, terms: Sequence[str]) -> str:
    return f"SELECT {', '.join(terms)} FROM {quote(side.layer.name)} AS {side.alias} NOT INDEXED"


def _without_identical(hashes: NDArray[np.void], identical: Ints) -> HashedRows:
    keys = np.sort(np.append(hashes["key"], hash(None)))
    rest = np.delete(hashes["row"], identical), np.delete(hashes["key"], identical)
    return HashedRows(*rest, len(hashes), int((keys[1:] == keys[:-1]).sum()))


def pair_by_hash(old: HashedRows, new: HashedRows) -> tuple[Pairing, list[Ints]]:
    """Pair the rows whose id's hash is unique. Also returns the old and new rows that hashes cannot pair."""
    unclear = [np.array([hash(None)])]
    for side in (old, new):
        if side.ambiguous_rows:
            keys = np.sort(side.key_hashes)
            unclear.append(keys[1:][keys[1:] == keys[:-1]])
    in_old, in_new = (is_among(side.key_hashes, np.concatenate(unclear)) for side in (old, new))
    first, second = pair_unique(old.key_hashes[~in_old], new.key_hashes[~in_new])
    before, after = old.rest[~in_old], new.rest[~in_new]
    pairs = np.column_stack([before[first], after[second]])
    pairing = Pairing(pairs, np.delete(before, first), np.delete(after, second))
    return pairing, [old.rest[in_old], new.rest[in_new]]


def _hash_rows(side: Side, terms: Sequence[str], selection: Selection) -> NDArray[np.void]:
    connection = side.package.connection
    where = " WHERE {} BETWEEN {:d} AND {:d}".format(side.row, *selection.span) if selection.span else ""
    query = _select(side, [side.row, side.key, *terms]) + where

    def hashes(rows: Iterable[tuple[Any, ...]]) -> NDArray[np.void]:
        if not terms:
            return np.fromiter(((row, hash(key), 0) for row, key in rows), _HASHES)
        dumps = marshal.dumps
        return np.fromiter(
            ((row[0], hash(row[1]), hash(dumps(row[1:], _MARSHAL_VERSION))) for row in rows), _HASHES
        )

    try:
        return hashes(cast(Connection, connection).quick.execute(query))
    except (apsw.Error, UnicodeDecodeError):  # As when some text is not UTF-8.
        connection.text_factory = lambda stored: stored.decode(errors="surrogateescape")
        return hashes(connection.execute(query))
