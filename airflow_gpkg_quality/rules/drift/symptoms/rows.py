"""Rows that were doubled or replaced, and categories whose rows are gone."""

from __future__ import annotations

import math

import numpy as np

from airflow_gpkg_quality.comparison.changes import ColumnChanges, LayerChanges
from airflow_gpkg_quality.comparison.fingerprints import GEOMETRY, Part
from airflow_gpkg_quality.comparison.hashing import combine, is_filled
from airflow_gpkg_quality.comparison.pairing import count_distinct, is_among
from airflow_gpkg_quality.comparison.traits import ValueKind
from airflow_gpkg_quality.rules.drift.symptoms.base import (
    FEW,
    HALF,
    MANY,
    SOME,
    TRACE,
    Certainty,
    Symptom,
    is_many,
)

_MOST_CATEGORIES, _LARGE_CATEGORY = 300, 200


def doubled(layer: LayerChanges) -> Symptom | None:
    """Find new rows that repeat others: wholly, or but for their id, or in their id as after a join."""
    if len(layer.added) < TRACE * layer.old.count:
        return None
    content = [part for part in layer.parts if not (part and layer.new.numbers_the_rows(part))]
    found = _repeats(layer, content, "are copies of other features", is_whole=True)
    if layer.key and layer.key[0] in content:
        if layer.has_places:
            others = [part for part in content if part not in layer.key]
            found = found or _repeats(
                layer, others, f"are copies of other features, but for their {layer.key_name}"
            )
        return found or _repeats(layer, [*layer.key], f"repeat another feature's {layer.key_name}")
    return found or _repeats(
        layer, [GEOMETRY] if layer.has_places else [], "repeat another feature's geometry"
    )


def _repeats(layer: LayerChanges, parts: list[Part], words: str, *, is_whole: bool = False) -> Symptom | None:
    if not parts:
        return None
    old, new = (combine(map(one.codes, parts), one.count) for one in (layer.old, layer.new))
    rows = layer.added
    if len(parts) == 1:
        old, rows = (
            old[is_filled(layer.old.codes(parts[0]))],
            rows[is_filled(layer.new.codes(parts[0]))[rows]],
        )
    is_first = np.zeros(len(rows), np.bool_)
    is_first[np.unique(new[rows], return_index=True)[1]] = True
    rows = rows[~is_first | is_among(new[rows], new[layer.new_rows])]
    # Where rows were alike before, new ones will be as often.
    usual = 1 - count_distinct(old) / len(old) if len(old) else 0
    is_distinct = not usual and len(old) > 2 * FEW
    fewest = max(1 if is_whole and is_distinct else FEW + 1, TRACE * layer.old.count)
    if len(rows) < max(fewest, min(0.95, MANY + 3 * usual) * len(layer.added)):
        return None
    if usual >= MANY and len(rows) < layer.old.count:
        return None
    certainty = Certainty.CERTAIN if is_whole or usual < TRACE else Certainty.POSSIBLE
    return Symptom(
        "doubled", f"{len(rows):,} new features {words}", len(rows), added=rows, certainty=certainty
    )


def replaced(layer: LayerChanges) -> Symptom | None:
    """Find that many features went while as many came, which the feature count does not show."""
    count = min(len(layer.removed), len(layer.added))
    if not is_many(count, layer.old.count, HALF if layer.old.count < 100 else MANY):
        return None
    clause = (
        f"{len(layer.removed):,} of {layer.old.count:,} features went, and {len(layer.added):,} others came"
    )
    return Symptom("replaced", clause, count, added=layer.added, certainty=Certainty.POSSIBLE)


def vanished(column: ColumnChanges) -> Symptom | None:
    """Find a category all of whose features are gone, while the other categories stayed."""
    layer = column.layer
    fewest = max(FEW + 1, TRACE / 2 * layer.old.count)
    # The oldest day leaves a rolling window.
    if len(layer.removed) < fewest or (column.old_traits["kind"] == ValueKind.INSTANT).any():
        return None
    if count_distinct(column.old_codes[layer.old.sample]) > _MOST_CATEGORIES:
        return None
    values, counts = np.unique(column.old_codes, return_counts=True)
    if len(values) > min(_MOST_CATEGORIES, layer.old.count / 4):
        return None
    gone = (counts >= fewest) & is_filled(values)
    gone &= ~is_among(values, column.new_codes) & ~is_among(values, column.before)
    # If so many rows went that chance could take a whole category, the count is the matter.
    gone &= counts * -math.log(len(layer.removed) / layer.old.count) > math.log(1000 * len(values))
    rows = layer.removed[is_among(column.old_codes[layer.removed], values[gone])]
    # Features that came back under other ids and another name are not gone.
    if not len(rows) or len(layer.added) >= len(layer.removed) - len(rows) / 2:
        return None
    words = "one of its values" if gone.sum() == 1 else f"{gone.sum()} of its values"
    largest = counts[gone].max()
    is_large = largest >= min(_LARGE_CATEGORY, (1.5 if largest >= 10 else 3) * TRACE * layer.old.count)
    certainty = Certainty.CERTAIN if is_large else Certainty.SLIGHT
    # A batch that leaves while a new one comes is a rolling window, whatever its batches are called.
    came = column.new_codes[layer.added]
    came = came[is_filled(came) & ~is_among(came, values)]
    if is_large and len(came) > max(FEW, SOME * len(rows)) and count_distinct(came) >= gone.sum():
        certainty = Certainty.POSSIBLE
    clause = f"all {len(rows):,} features with {words} are gone"
    return Symptom("vanished", clause, len(rows), removed=rows, certainty=certainty)
