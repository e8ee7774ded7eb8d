"""Decide which rows of two versions are the same feature: by a key, or else by content and place."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.comparison.fingerprints import GEOMETRY, Fingerprints, Part
from airflow_gpkg_quality.comparison.hashing import combine, is_filled
from airflow_gpkg_quality.comparison.pairing import Keys, Pairing, count_distinct, pair_equal, pair_unique
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints

_PROBED_VALUES = 4000
_MOST_KEYS = 6
_CLEARLY = 0.3
# A key may be missing or repeated in a few rows, which are then matched by content.
_NEARLY_ALL = 0.9
# Cells of grids, as shares of the usual distance between features, and whether the attributes must agree too.
_NEIGHBOURHOODS = ((1e-4, False), (0.03, True), (0.01, False), (0.3, True), (0.1, False))


def match_features(
    old: Fingerprints, new: Fingerprints, parts: Sequence[Part], id_columns: tuple[str, ...]
) -> tuple[Pairing, tuple[str, ...]]:
    """Pair the rows of two versions, and return the columns that served as the key, if any did.

    `parts` are what both versions have. Rows that the key leaves over still pair if they are otherwise
    alike, and such a feature has a new id.
    """
    fid = new.fid_column if new.fid_column and old.is_fid(new.fid_column) else None
    counters = [
        name
        for name in (*parts, fid)
        if name and name not in id_columns and old.numbers_the_rows(name) and new.numbers_the_rows(name)
    ]
    content = [part for part in parts if part not in counters]
    found = [] if id_columns else _find_keys(old, new, content, counters)
    passes = _Passes(old, new)
    if not (id_columns or found or GEOMETRY in content) and counters and old.count == new.count:
        # Nothing but its place in the list tells which row of such a table is which.
        found = [counters[0]]
    key: Sequence[Part] = id_columns or found[:1]
    if key and key[0] in counters:
        passes.by_content(pair_equal, [*key, *content])
    elif key:
        passes.by_key(key)
    passes.by_content(pair_equal, content)
    for other in filter(None, [key, *([part] for part in found[1:])]):
        passes.by_key(other)
    attributes = [part for part in content if part and part not in key]
    if GEOMETRY in content:
        passes.by_content(pair_equal, [*attributes, GEOMETRY])
        passes.by_key([GEOMETRY])
        if not id_columns:
            passes.by_place(attributes)
    # Beside a key, one or two attributes are too little to tell a feature by.
    if not any(key) or len(attributes) > 2:
        passes.by_content(pair_unique, attributes)
    return passes.pairing, tuple(filter(None, key))


class _Passes:
    """The ways to pair the rows that are still without a partner."""

    def __init__(self, old: Fingerprints, new: Fingerprints) -> None:
        self.old, self.new, self.pairing = old, new, Pairing(old.count, new.count)

    @property
    def _sides(self) -> tuple[tuple[Fingerprints, Ints], ...]:
        return (self.old, self.pairing.removed), (self.new, self.pairing.added)

    def by_key(self, key: Sequence[Part]) -> None:
        if not self.pairing.is_settled:
            before, after = (one.key_codes(key)[rows] for one, rows in self._sides)
            first, second = pair_unique(before, after)
            filled = is_filled(after[second])
            self.pairing.take(first[filled], second[filled])

    def by_content(self, pair: Callable[[Keys, Keys], tuple[Ints, Ints]], parts: Sequence[Part]) -> None:
        if parts and not self.pairing.is_settled:
            hashes = [
                combine((one.codes(part)[rows] for part in parts), len(rows)) for one, rows in self._sides
            ]
            self.pairing.take(*pair(*hashes))

    def by_place(self, attributes: Sequence[str]) -> None:
        """Pair rows that are alone together in a cell of a grid that is far finer than their spacing."""
        if self.pairing.is_settled:
            return
        x, y = self.old.centres(self.old.sample)
        if not (placed := np.isfinite(x) & np.isfinite(y)).any():
            return
        span = max(np.diff(np.quantile(axis[placed], [0.1, 0.9]))[0] for axis in (x, y))
        spacing = span / math.sqrt(self.old.count) or 1e-6
        for share, must_agree in _NEIGHBOURHOODS:
            if self.pairing.is_settled:
                return
            hashes = []
            for one, rows in self._sides:
                with np.errstate(all="ignore"):
                    # The offset keeps round coordinates off the lines of the grid.
                    cells = [np.floor(axis / (share * spacing) + 0.382) for axis in one.centres(rows)]
                    parts: list[Keys] = [cell.astype(np.int64) for cell in cells]
                parts += (one.codes(name)[rows] for name in attributes if must_agree)
                hashes.append(combine(parts, len(rows)))
            self.pairing.take(*pair_unique(*hashes))


class _Trial(NamedTuple):
    """The pairs that a key gives among some of the rows, and the share of those rows that it pairs."""

    old_rows: Ints
    new_rows: Ints
    share: float


def _find_keys(
    old: Fingerprints, new: Fingerprints, content: Sequence[Part], counters: Sequence[str]
) -> list[Part]:
    """Return the parts that are unique in both versions, first the one under which most else stays the same.

    So a column whose values changed places is not taken for the key, and nor is a row number that slipped.
    """
    trials: dict[Part, _Trial] = {}
    for part in content:
        if (part is GEOMETRY or len(trials) < _MOST_KEYS) and (trial := _try_key(old, new, part)):
            trials[part] = trial
    trials |= {name: trial for name in counters[:2] if (trial := _try_key(old, new, name))}
    # How many parts agree under each key, beyond those that would in any pairing.
    agreement = dict.fromkeys(trials, 0.0)
    for part in content if trials else ():
        before, after = old.codes(part), new.codes(part)
        for key, (first, second, share) in trials.items():
            others = np.roll(first, len(first) // 2)
            agreeing = np.mean(before[first] == after[second]) - np.mean(before[others] == after[second])
            agreement[key] += share * agreeing
    best = max(agreement.values(), default=0)
    # Of keys that do about equally well, the first column is the likeliest business id.
    keys = sorted(trials, key=lambda key: max(0.95 * best - agreement[key], 0))
    # Any two lists have a row 1 and a row 2, so a row number is a key only if it clearly does best.
    return [key for key in keys if key not in counters or (key == keys[0] and agreement[key] > _CLEARLY)]


def _try_key(old: Fingerprints, new: Fingerprints, part: Part) -> _Trial | None:
    """Try a part as the key on the rows with the lowest codes, which are alike in both versions."""
    bound = min(2**32 - 1, 2**32 * _PROBED_VALUES // max(old.count, new.count, 1))
    probed = []
    for one in (old, new):
        codes = one.codes(part)
        filled = is_filled(codes)
        rows = np.flatnonzero(filled & (codes <= bound))
        needed = max(1, _NEARLY_ALL * len(rows), one.count * bound / 2**33)
        if np.count_nonzero(filled) < _NEARLY_ALL * one.count or count_distinct(codes[rows]) < needed:
            return None
        probed.append((rows, codes[rows]))
    (old_rows, before), (new_rows, after) = probed
    first, second = pair_unique(before, after)
    share = len(first) / min(len(before), len(after))
    return _Trial(old_rows[first], new_rows[second], share) if share >= 0.5 else None
