"""Explain a column's changes: first by what honest updates do, and then by what faults do.

An honest update edits a few features, fills in gaps, revises numbers a little, and moves times and counters
on. A change that is none of these is a symptom, even if nothing here has a name for it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from airflow_gpkg_quality.comparison.changes import ColumnChanges
from airflow_gpkg_quality.comparison.pairing import count_distinct, is_among
from airflow_gpkg_quality.comparison.traits import Traits, ValueKind
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats
from airflow_gpkg_quality.rules.drift.symptoms import blanks, magnitudes, swaps, text
from airflow_gpkg_quality.rules.drift.symptoms.base import (
    HALF,
    MANY,
    MOST,
    SOME,
    Certainty,
    Pattern,
    Symptom,
    lone_change,
    mostly,
    other_columns,
)
from airflow_gpkg_quality.rules.drift.symptoms.magnitudes import numbers_of
from airflow_gpkg_quality.rules.drift.symptoms.numbers import (
    DAY,
    FAR,
    LARGEST_STEP,
    number_patterns,
    rank_correlation,
    relative_change,
    time_patterns,
)

_DATE_IN_TEXT = re.compile(
    r"\d:\d\d|\d[-/.]\d\d?[-/.]20\d\d|20\d\d[-/.]?[01]\d[-/.]?[0-3]\d|[A-Za-z]{3},? (\d\d?, )?20\d\d"
)
# Seconds since 1970, and days written as 20270102, are larger than this.
_SMALLEST_TIME = 1.9e7


def column_symptoms(column: ColumnChanges) -> Iterator[Symptom]:
    """Yield the column's symptoms, the most telling first. Later ones are looked for only if asked for."""
    layer = column.layer
    renumbered = len(column.changed) and all(
        one.numbers_the_rows(column.name) for one in (layer.old, layer.new)
    )
    if renumbered and column.name not in layer.id_columns:
        return
    for symptom in filter(None, _candidates(column)):
        is_edit = symptom.certainty is not Certainty.CERTAIN and _is_dated(column)
        yield replace(symptom, certainty=Certainty.SLIGHT) if is_edit else symptom


def _is_dated(column: ColumnChanges) -> bool:
    """Return whether the features that changed, and they alone, got a later date, as on a survey round."""
    pairs = column.changed
    return 0 < len(pairs) <= MANY * column.layer.paired and any(
        len(other.changed) <= 2 * len(pairs)
        and mostly(np.isin(pairs, other.changed), 0.95)
        and _is_stamp(other)
        for other in other_columns(column.layer, column.part)
    )


def _is_reading_at_rest(column: ColumnChanges, collapse: Symptom) -> bool:
    """Return whether a collapse is to 0, in a column of a live feed that was often 0, such as rainfall."""
    if collapse.pairs is None or column.values(collapse.pairs[:1]) != [0]:
        return False
    return mostly(column.old_traits["number"] == 0, 2 * SOME) and any(
        count_beyond_revisions(other) >= collapse.count / 2 and blanks.collapsed(other) is None
        for other in other_columns(column.layer, column.part)
    )


def count_beyond_revisions(column: ColumnChanges) -> int:
    """Estimate in how many features a column changed by more than a revision of its number or time."""
    if len(column.changed) < 3 or not len(column.edits.pairs):
        return len(column.changed)
    revised = relative_change(column.edits.old["number"], column.edits.new["number"]) <= FAR
    return len(column.changed) - round(float(revised.mean()) * len(column.overwritten))


def _candidates(column: ColumnChanges) -> Iterator[Symptom | None]:
    yield text.garbled(column) if len(column.overwritten) else None
    yield text.garbled_arrivals(column)
    yield magnitudes.unlike_predecessors(column)
    if len(column.changed) < 3:
        return
    old, new = column.edits.old, column.edits.new
    is_stamp, counts_on = _is_stamp(column), _counts_on(column)
    is_revised = mostly(relative_change(numbers_of(old), numbers_of(new)) < FAR)
    # Today's `previous` may well be yesterday's `current`.
    yield swaps.from_another_column(column, only_mutual=is_stamp or is_revised)
    collapse = _stamped_over(column) if is_stamp else blanks.collapsed(column)
    is_at_rest = collapse is not None and _is_reading_at_rest(column, collapse)
    yield replace(collapse, certainty=Certainty.POSSIBLE) if collapse and is_at_rest else collapse
    if not (is_stamp or counts_on):
        # Revised numbers and places in a league land on each other's values, but they keep their order.
        keeps_order = (
            np.isfinite(numbers_of(new)).all() and rank_correlation(numbers_of(old), numbers_of(new)) > HALF
        )
        yield swaps.from_other_features(column, only_slips=bool(keeps_order))
    yield blanks.emptied(column)
    yield blanks.padded(column)
    yield blanks.filled_down(column)
    for pattern in (
        *number_patterns(numbers_of(old), numbers_of(new)),
        *time_patterns(_instants(old), _instants(new)),
    ):
        if not (is_stamp and pattern.kind == "offset"):
            yield pattern.in_column(column)
    if not len(old) or (old["kind"] >= ValueKind.TEXT).any():
        yield from text.mangled(column)
    if not (is_stamp or counts_on):
        yield from (find(column) for find in (magnitudes.leapt, magnitudes.slipped, magnitudes.pooled))
        yield None if is_revised or is_at_rest else swaps.relabelled(column)
        yield _in_another_form(column)
        yield _rewritten(column)


def _instants(traits: Traits) -> Floats:
    return np.where(traits["kind"] == ValueKind.INSTANT, traits["number"], np.nan)


def _is_stamp(column: ColumnChanges) -> bool:
    """Return whether the edits are times that moved on: instants, large numbers, or dates in other words."""
    edits = column.edits
    old, new = edits.old, edits.new
    later = (new["number"] >= old["number"]) & ~new["placeholder"]
    numbers = (
        later & (old["number"] > _SMALLEST_TIME) & (relative_change(old["number"], new["number"]) < 0.03)
    )
    in_words = (old["kind"] == ValueKind.TEXT) & (new["kind"] == ValueKind.TEXT)
    in_words &= np.array([bool(_DATE_IN_TEXT.search(str(one)[:200])) for one in edits.values], np.bool_)
    if (undecided := numbers | in_words).any():
        undecided &= ~is_among(column.after[edits.pairs], column.old_codes)
    return mostly(undecided | (later & (new["kind"] == ValueKind.INSTANT)))


def _stamped_over(column: ColumnChanges) -> Symptom | None:
    """Find dates of many days, such as those of surveys, that all gave way to one later time."""
    days = np.unique(_instants(column.edits.old) // DAY)
    if len(days) <= 10 or len(column.overwritten) < 0.9 * column.held:
        return None
    shows = column.edits.new["number"] == np.median(column.edits.new["number"])
    return Pattern("collapsed", shows, "now hold one and the same time", MOST, Certainty.POSSIBLE).in_column(
        column
    )


def _counts_on(column: ColumnChanges) -> bool:
    """Return whether the numbers took one small step together, to a value that the column did not have.

    Without that new value, the same steps are a column of counted numbers that slipped by a row.
    """
    steps = numbers_of(column.edits.new) - numbers_of(column.edits.old)
    if not (len(steps) and abs(step := np.median(steps)) <= LARGEST_STEP and mostly(steps == step, 0.98)):
        return False
    return bool(step % 1 == 0) and not is_among(column.after[column.overwritten], column.old_codes).all()


def _in_another_form(column: ColumnChanges) -> Symptom | None:
    """Find numbers or dates that no longer read as such, as after a change of locale."""
    old, new = column.edits.old, column.edits.new
    shows = (np.isfinite(numbers_of(old)) & np.isnan(numbers_of(new))) | (
        np.isfinite(_instants(old)) & np.isnan(_instants(new))
    )
    return Pattern("reformatted", shows, "no longer read as a number or a date", MANY).in_column(column)


def _rewritten(column: ColumnChanges) -> Symptom | None:
    """Find many values that are simply others, as opposed to revised, completed or put right."""
    old, new = column.edits.old, column.edits.new
    distinct = count_distinct(column.before[column.overwritten])
    if distinct < 2:
        return None  # A version or a source, which is the same for all.
    shows = ~(relative_change(old["number"], new["number"]) <= FAR) & ~old["garbled"]
    shows &= (old["kind"] == ValueKind.NUMBER) | ~old["placeholder"]
    shows &= (old["kind"] != ValueKind.TEXT) | (new["folded"] != old["folded"])
    names_features = distinct >= HALF * column.held and mostly(np.isnan(old["number"]))
    if mostly((new["start"] == old["start"]) & (new["length"] > old["length"])):
        # Something was added, and nothing lost.
        certainty = Certainty.POSSIBLE if names_features else Certainty.SLIGHT
    elif names_features and len(column.overwritten) >= HALF * column.held:
        certainty = lone_change(column.layer, column.part, len(column.overwritten))
    else:
        certainty = Certainty.POSSIBLE
    return Pattern("rewritten", shows, "have quite another value", HALF, certainty).in_column(column)
