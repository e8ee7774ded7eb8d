"""Set aside the rows that both files hold value for value, which is usually nearly all of them.

Worker processes reduce each row to 64-bit hashes of its id and of its content. Two rows are set aside only
if both hashes agree, so a change goes unseen once in 2**64.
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
from airflow_gpkg_quality.diff.matching import Candidates, Compared, Side
from airflow_gpkg_quality.geopackage.batches import Selection
from airflow_gpkg_quality.geopackage.connection import Connection, quote
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.geopackage.spans import split
from airflow_gpkg_quality.workers import Job, run_jobs, worker_count

_HASHES = np.dtype([("row", np.int64), ("key", np.int64), ("content", np.int64)])
# The last version in which equal values always give equal bytes. Unlike `hash` of a tuple, the bytes tell
# -1 from -2.
_MARSHAL_VERSION = 2


@dataclass(frozen=True)
class Sifted:
    # The rows that have no twin in the other file.
    rest: Ints
    key_hashes: Ints
    count: int
    # True is certain. False may be two ids with one hash.
    keys_are_sound: bool


def sift(old: Side, new: Side, values: Sequence[Compared]) -> tuple[Sifted, Sifted]:
    """For two sides that are tables in their files."""
    jobs = [
        [
            Job(partial(_hash_rows, side, terms, span), limits.job_seconds(size))
            for size in [side.package.snapshot.bytes]
            for span in split(side.package.connection, side.layer, size)
        ]
        for side, terms in ((old, [value.old for value in values]), (new, [value.new for value in values]))
    ]
    hashed = []
    for result in run_jobs([*jobs[0], *jobs[1]], worker_count()):
        if isinstance(result, Exception):
            raise result
        hashed.append(result)
    before, after = np.concatenate(hashed[: len(jobs[0])]), np.concatenate(hashed[len(jobs[0]) :])
    hashed.clear()
    _, first, second = np.intersect1d(before["content"], after["content"], return_indices=True)
    twins = before["key"][first] == after["key"][second]
    return _sifted(before, first[twins]), _sifted(after, second[twins])


def _sifted(hashes: NDArray[np.void], twinned: Ints) -> Sifted:
    keys = np.sort(np.append(hashes["key"], hash(None)))
    rest = np.delete(hashes["row"], twinned), np.delete(hashes["key"], twinned)
    return Sifted(*rest, len(hashes), bool((keys[1:] != keys[:-1]).all()))


def sort_out(old: Sifted, new: Sifted) -> Candidates:
    """Where no id is repeated or NULL, hashes pair the rows far more quickly than SQLite can."""
    if not (old.keys_are_sound and new.keys_are_sound):
        return Candidates(undecided=(old.rest, new.rest))
    _, first, second = np.intersect1d(old.key_hashes, new.key_hashes, assume_unique=True, return_indices=True)
    order = np.argsort(first)
    return Candidates(
        pairs=np.column_stack([old.rest[first[order]], new.rest[second[order]]]),
        alone=(np.delete(old.rest, first), np.delete(new.rest, second)),
    )


def _hash_rows(side: Side, terms: Sequence[str], selection: Selection) -> NDArray[np.void]:
    connection = side.package.connection
    where = " WHERE {} BETWEEN {:d} AND {:d}".format(side.row, *selection.span) if selection.span else ""
    columns = ", ".join([side.row, side.key, *terms])
    query = f"SELECT {columns} FROM {quote(side.layer.name)} AS {side.alias}{where}"

    def hashes(rows: Iterable[tuple[Any, ...]]) -> NDArray[np.void]:
        dumps = marshal.dumps
        return np.fromiter(
            ((row[0], hash(row[1]), hash(dumps(row[1:], _MARSHAL_VERSION))) for row in rows), _HASHES
        )

    try:
        return hashes(cast(Connection, connection).quick.execute(query))
    except (apsw.Error, UnicodeDecodeError):  # As when some text is not UTF-8.
        connection.text_factory = lambda stored: stored.decode(errors="surrogateescape")
        return hashes(connection.execute(query))
