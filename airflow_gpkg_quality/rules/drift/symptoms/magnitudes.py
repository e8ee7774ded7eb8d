"""Faults in numbers that were also revised, or are new, so that no exact formula leads to them."""

from __future__ import annotations

import numpy as np

from airflow_gpkg_quality.comparison.changes import ColumnChanges
from airflow_gpkg_quality.comparison.pairing import count_distinct
from airflow_gpkg_quality.comparison.traits import Traits, ValueKind, traits_of
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats
from airflow_gpkg_quality.rules.drift.bands import figure
from airflow_gpkg_quality.rules.drift.symptoms.base import (
    HALF,
    MANY,
    TRACE,
    Certainty,
    Pattern,
    Symptom,
    lone_change,
    mostly,
)
from airflow_gpkg_quality.rules.drift.symptoms.numbers import FAR, rank_correlation, relative_change

# Fewer numbers say nothing of a column's range or order.
_ENOUGH = 30
# The factors that make another order of magnitude: for one feature, and for features that are all new.
_LEAP, _LEAP_OF_STRANGERS = 8, 50
_SAME_ORDER = 0.9


def numbers_of(traits: Traits) -> Floats:
    """Return each value as a number, or NaN if it is none."""
    return np.where(traits["kind"] == ValueKind.INSTANT, np.nan, traits["number"])


def _sizes(traits: Traits) -> Floats:
    """Return how large each number is, or NaN for a placeholder such as 0."""
    return np.where(traits["placeholder"] | (traits["number"] == 0), np.nan, np.abs(numbers_of(traits)))


def _lie_outside(sizes: Floats, others: Floats) -> Bools:
    return (sizes < np.nanmin(others)) | (sizes > np.nanmax(others))


def leapt(column: ColumnChanges) -> Symptom | None:
    """Find numbers that left the column's range by an order of magnitude, while the rest held steady."""
    earlier = _sizes(column.old_traits)
    if np.isfinite(earlier).sum() < _ENOUGH:
        return None
    old, new = _sizes(column.edits.old), _sizes(column.edits.new)
    change = relative_change(old, new)
    has_leapt = change > 1 - 1 / _LEAP
    # Where many numbers change by a factor of two or three, a few will by ten.
    if np.count_nonzero((change > HALF) & ~has_leapt) > has_leapt.sum() / 2:
        return None
    words = "are of another order of magnitude, outside the column's range"
    shows = has_leapt & _lie_outside(new, earlier)
    return Pattern("leapt", shows, words, TRACE, Certainty.LIKELY).in_column(column)


def slipped(column: ColumnChanges) -> Symptom | None:
    """Find revised numbers that follow the old numbers of the next row far better than their own."""
    old, new = numbers_of(column.edits.old), numbers_of(column.edits.new)
    known = np.isfinite(old) & np.isfinite(new)
    if len(np.unique(old[known])) < _ENOUGH or len(column.overwritten) < HALF * column.held:
        return None
    if (own := rank_correlation(old[known], new[known])) > _SAME_ORDER:
        return None
    for step, side in ((1, "above"), (-1, "below")):
        beside = numbers_of(traits_of(column.values((column.edits.pairs + step) % column.layer.paired)))
        both = known & np.isfinite(beside)
        if rank_correlation(old[both], beside[both]) > max(_SAME_ORDER, 1 - (1 - own) / 4):
            words = f"now hold about what the feature 1 row {side} held"
            return Pattern("swapped", known, words, MANY).in_column(column)
    return None


def pooled(column: ColumnChanges) -> Symptom | None:
    """Find that features which had numbers of their own now share a few, such as a district's mean."""
    pairs = column.overwritten
    change = relative_change(_sizes(column.edits.old), _sizes(column.edits.new))
    if len(pairs) < HALF * column.held or not mostly(np.isfinite(change)):
        return None
    before, after = count_distinct(column.before[pairs]), count_distinct(column.after[pairs])
    if before < max(_ENOUGH, MANY * len(pairs), 2 * after) or np.nanmedian(change) < FAR / 5:
        return None
    clause = f"{len(pairs):,} had {before:,} different numbers, and now share {after:,}"
    certainty = lone_change(column.layer, column.part, len(pairs))
    return Symptom("pooled", clause, len(pairs), pairs, certainty=certainty)


def unlike_predecessors(column: ColumnChanges) -> Symptom | None:
    """Judge a column as a whole where most features are new, as in a daily feed, and have no old values."""
    layer = column.layer
    if len(layer.added) < max(_ENOUGH, HALF * layer.new.count) or layer.old.count < _ENOUGH:
        return None
    is_added = np.isin(layer.new.sample, layer.added)
    old, new = column.old_traits, column.new_traits[is_added]
    had_values = mostly((old["kind"] != ValueKind.MISSING) & ~old["placeholder"])
    before, after = _sizes(old), _sizes(new)
    if had_values and mostly(new["placeholder"], 1 - TRACE):
        kind, words = "collapsed", "hold only a placeholder, such as 0 or 'nan'"
    elif mostly(np.isfinite(before), HALF) and mostly(np.isfinite(after), HALF):
        factor = float(np.nanmedian(after) / np.nanmedian(before))
        is_alike = 1 / _LEAP_OF_STRANGERS < factor < _LEAP_OF_STRANGERS
        if is_alike or not mostly(_lie_outside(after, before), HALF):
            return None
        kind, words = "leapt", f"hold numbers that are typically {figure(factor)} times the published ones"
    else:
        return None
    clause = f"{len(layer.added):,} new features {words}"
    return Symptom(kind, clause, len(layer.added), added=layer.added, certainty=Certainty.LIKELY)
