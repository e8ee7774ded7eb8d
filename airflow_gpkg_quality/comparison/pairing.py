"""Pair the rows of two versions by hashes, in passes that each take what the earlier ones left."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints
from airflow_gpkg_quality.geopackage.geometry.mixing import sorted_with_positions

Keys = NDArray[np.integer[Any]]


def _sorted(keys: Keys) -> tuple[Keys, Ints]:
    """Return the keys in order, and where each was. Equal keys keep their order."""
    if keys.itemsize <= 4:
        return sorted_with_positions(keys.astype(np.uint64) << np.uint64(32))
    order = np.argsort(keys, kind="stable")
    return keys[order], order


def _singles(keys: Keys) -> tuple[Keys, Ints]:
    ranked, order = _sorted(keys)
    differs = np.ones(len(keys) + 1, np.bool_)
    differs[1:-1] = ranked[1:] != ranked[:-1]
    alone = differs[:-1] & differs[1:]
    return ranked[alone], order[alone]


def pair_unique(old: Keys, new: Keys) -> tuple[Ints, Ints]:
    """Return the positions in `old` and in `new` of the keys that each holds exactly once."""
    (before, old_rows), (after, new_rows) = _singles(old), _singles(new)
    at = np.searchsorted(before, after)
    found = np.flatnonzero(before.take(at, mode="clip") == after) if len(before) else at[:0]
    return old_rows[at[found]], new_rows[found]


def pair_equal(old: Keys, new: Keys) -> tuple[Ints, Ints]:
    """Return the positions of equal keys. Where a key repeats, its rows pair in their order."""
    (before, old_rows), (after, new_rows) = _sorted(old), _sorted(new)
    at = np.searchsorted(before, after) + np.arange(len(after)) - np.searchsorted(after, after)
    found = (
        np.flatnonzero((at < len(before)) & (before.take(at, mode="clip") == after)) if len(old) else at[:0]
    )
    return old_rows[at[found]], new_rows[found]


def count_distinct(keys: Keys) -> int:
    ranked = np.sort(keys)
    return int(np.count_nonzero(ranked[1:] != ranked[:-1])) + bool(len(keys))


def is_among(keys: Keys, others: Keys) -> Bools:
    """Return which of `keys` are in `others`. On hashes it takes a fraction of the time of `np.isin`."""
    if not len(others):
        return np.zeros(len(keys), np.bool_)
    ranked = np.sort(others)
    found: Bools = ranked.take(np.searchsorted(ranked, keys), mode="clip") == keys
    return found


class Pairing:
    """Which old and new rows are one feature, whether or not it has changed."""

    def __init__(self, old_count: int, new_count: int) -> None:
        # The rows that have no partner, in order.
        self.removed, self.added = np.arange(old_count), np.arange(new_count)
        self._partners = np.full(new_count, -1)

    @property
    def is_settled(self) -> bool:
        return not (len(self.removed) and len(self.added))

    def take(self, old: Ints, new: Ints) -> None:
        """Pair those positions of `removed` with those of `added`."""
        self._partners[self.added[new]] = self.removed[old]
        self.removed, self.added = np.delete(self.removed, old), np.delete(self.added, new)

    def pairs(self) -> tuple[Ints, Ints]:
        """Return the old and the new row of each pair, in the order of the new ones."""
        new = np.flatnonzero(self._partners >= 0)
        return self._partners[new], new
