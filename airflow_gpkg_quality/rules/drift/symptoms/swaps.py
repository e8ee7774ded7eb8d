"""Values that changed places, between features or between columns."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from airflow_gpkg_quality.comparison.changes import ColumnChanges, spread_over
from airflow_gpkg_quality.comparison.hashing import is_filled
from airflow_gpkg_quality.comparison.pairing import count_distinct, is_among
from airflow_gpkg_quality.rules.drift.symptoms.base import (
    MOST,
    TRACE,
    Certainty,
    Symptom,
    is_many,
    lone_change,
    mostly,
)
from airflow_gpkg_quality.text import plural

_ROWS_OFF = (1, -1, 2, -2, 3, -3)
_PROBED_PAIRS = 2000
# The natural logarithm of the odds against chance that make a pattern certain: about 1,000 to 1.
_SURPRISE = 7
_MOST_CATEGORIES, _SMALLEST_CATEGORY = 100, 10


def from_other_features(column: ColumnChanges, *, only_slips: bool = False) -> Symptom | None:
    """Find a wrong join or sort: the values are the old ones, on other features. A slip is one by rows."""
    pairs = column.changed[is_filled(column.after[column.changed])]
    if not is_many(len(pairs), column.held, TRACE):
        return None
    pairs = pairs[is_among(column.after[pairs], column.old_codes)]
    if not is_many(len(pairs), column.held, TRACE):
        return None
    offset = _rows_off(column)
    if only_slips and not offset:
        return None
    certainty = Certainty.CERTAIN if offset or _is_borrowed(column) else _reshuffling(column)
    if certainty is None:
        return None
    clause = f"{len(pairs):,} now hold another feature's {'value' if column.part else 'geometry'}"
    if offset:
        clause += f", from {plural(abs(offset), 'row')} {'below' if offset > 0 else 'above'}"
    return Symptom("swapped", clause, len(pairs), pairs, certainty=certainty)


def _rows_off(column: ColumnChanges) -> int:
    """Return by how many rows the values slipped, or 0. This shows even in a column of two values."""
    layer, pairs = column.layer, spread_over(column.changed, _PROBED_PAIRS)
    after = column.after[pairs]
    for offset in _ROWS_OFF:
        # The rows may have been in the old order or in the new one when they slipped.
        for neighbours in (
            column.old_codes.take(layer.old_rows[pairs] + offset, mode="wrap"),
            column.before.take(pairs + offset, mode="wrap"),
        ):
            found = np.mean(neighbours == after)
            if found < MOST:
                continue
            # A feature that changed cannot take its own value, which narrows the choice.
            others = np.roll(neighbours, len(pairs) // 2)
            chance = max(np.mean(others == after), 0.01)
            if found > chance and len(pairs) * (found - chance) ** 2 >= _SURPRISE * min(
                0.5, 2 * chance + 0.2
            ):
                return offset
            # In long runs of one value few rows change, but then the slip fits the unchanged ones too.
            slipped = column.old_codes.take(layer.old_rows + offset, mode="wrap")
            if np.count_nonzero(slipped != column.after) <= len(column.changed) / 5:
                return offset
    return 0


def _is_borrowed(column: ColumnChanges) -> bool:
    """Return whether the new values are old ones, in a column where a new value seldom was there before."""
    counts = np.unique(column.old_codes[is_filled(column.old_codes)], return_counts=True)[1]
    # As often as an old value is also on another feature, a fresh one will be.
    chance = 1 - np.count_nonzero(counts == 1) / max(1, counts.sum())
    after = column.after[column.overwritten]
    found = is_among(after, column.old_codes)
    is_varied = count_distinct(after[found]) >= max(3, found.sum() / 20)
    return bool(is_varied and chance < 0.5 and mostly(found, 0.9) and found.sum() * (1 - chance) >= _SURPRISE)


def _reshuffling(column: ColumnChanges) -> Certainty | None:
    """Return how sure it is that each value was gained as often as lost, more exactly than edits would do."""
    before, after = column.before[column.changed], column.after[column.changed]
    values, which = np.unique(np.append(before, after), return_inverse=True)
    lost, gained = (np.bincount(half, None, len(values)) for half in np.split(which, 2))
    freedom = len(values) - 1
    # Chi-squared, over what it is expected to be. The small addition allows for counts being whole.
    imbalance = float((((gained - lost) ** 2 + 0.1) / (gained + lost)).sum()) / freedom
    surprise = freedom / 2 * (imbalance - 1 - math.log(imbalance))
    is_exact = np.array_equal(lost, gained)
    if (is_exact and len(values) >= max(3, 0.9 * len(before))) or (
        imbalance < 0.35 and surprise >= _SURPRISE
    ):
        return Certainty.CERTAIN
    # With a few categories the counts can balance by chance, so they must also be mixed through.
    shares = np.unique(column.before, return_counts=True)[1] / len(column.before)
    if is_exact and len(before) >= max(20, MOST * (1 - (shares**2).sum()) * len(column.before)):
        return Certainty.LIKELY if freedom > 2 else lone_change(column.layer, column.part, len(before))
    return None


def from_another_column(column: ColumnChanges, *, only_mutual: bool) -> Symptom | None:
    """Find columns that were swapped or, unless `only_mutual`, one that was written over another."""
    if not is_many(len(column.overwritten), column.held, TRACE):
        return None
    for other in _sources(column):
        pairs = column.overwritten[other.before[column.overwritten] == column.after[column.overwritten]]
        is_mutual = mostly(other.after[pairs] == column.before[pairs])
        # People copy a few names across, such as an official name to a display name.
        share = TRACE if is_mutual or np.array_equal(column.after, other.before) else 5 * TRACE
        if is_many(len(pairs), column.held, share) and (is_mutual or not only_mutual):
            # `previous` takes over from `current`, which gets a fresh value.
            is_handed_down = mostly(np.isin(pairs, other.overwritten)) and not any(_sources(other))
            certainty = Certainty.POSSIBLE if is_handed_down and not is_mutual else Certainty.CERTAIN
            clause = f"{len(pairs):,} now hold the value that {other.name} had"
            return Symptom("crossed", clause, len(pairs), pairs, certainty=certainty)
    return None


def _sources(column: ColumnChanges) -> Iterator[ColumnChanges]:
    """Yield the other columns whose old values this column now holds."""
    sampled, positions = column.in_sample(column.overwritten)
    after = column.after[sampled]
    for name, codes in column.layer.sampled_codes.items() if count_distinct(after) > 1 else ():
        if name != column.name and mostly(codes[positions] == after):
            yield column.layer.column(name)


def relabelled(column: ColumnChanges) -> Symptom | None:
    """Find whole categories that now have another category's value, as when a lookup table slips."""
    if not is_many(len(column.overwritten), column.held, TRACE):
        return None
    values, counts = np.unique(column.before[is_filled(column.before)], return_counts=True)
    if len(values) > _MOST_CATEGORIES:
        return None
    moved = []
    before, after = column.before[column.overwritten], column.after[column.overwritten]
    for value, count in zip(values, counts, strict=True):
        labels, sizes = np.unique(after[before == value], return_counts=True)
        if sizes.max(initial=0) >= max(_SMALLEST_CATEGORY, 0.98 * count) and labels[sizes.argmax()] in values:
            moved.append(column.overwritten[before == value])
    pairs = np.concatenate([np.arange(0), *moved])
    if len(pairs) < 2 * max(_SMALLEST_CATEGORY, TRACE * column.held):
        return None
    # A status that some features leave while others take it on is still in use.
    if len(moved) == 1 and column.before[pairs[0]] in after:
        return None
    whole = "a whole category" if len(moved) == 1 else f"{len(moved)} whole categories"
    clause = f"{len(pairs):,}, {whole}, now have another category's value"
    return Symptom("relabelled", clause, len(pairs), pairs, certainty=Certainty.LIKELY)
