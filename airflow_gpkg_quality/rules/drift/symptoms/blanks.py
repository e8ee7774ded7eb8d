"""Values that lost their information: emptied, or collapsed to one value or a placeholder."""

from __future__ import annotations

import numpy as np

from airflow_gpkg_quality.comparison.changes import ColumnChanges
from airflow_gpkg_quality.comparison.hashing import is_filled
from airflow_gpkg_quality.comparison.pairing import count_distinct
from airflow_gpkg_quality.comparison.traits import traits_of
from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.rules.drift.symptoms.base import (
    FEW,
    MOST,
    SOME,
    TRACE,
    Certainty,
    Symptom,
    is_many,
    mostly,
)


def emptied(column: ColumnChanges) -> Symptom | None:
    """Find values that turned NULL or blank, beyond those that were filled in."""
    pairs, features = column.emptied, column.layer.paired
    lost = len(pairs) - len(column.filled)
    if not is_many(lost, column.held, 3 * TRACE):
        return None
    if mostly(column.old_traits[column.in_sample(pairs)[1]]["placeholder"]):
        return None  # They said "no value" before, too.
    # Where a value was optional, a steward may well clear out a part of them.
    share = 5 * TRACE if column.held >= 0.98 * features else 2 * SOME
    if lost < share * column.held or (lost < TRACE * features and len(pairs) < column.held):
        certainty = Certainty.SLIGHT
    elif lost < 5 * TRACE * features:
        # In a column that is mostly empty, such as the remarks on road works, values come and go.
        certainty = Certainty.LIKELY if len(pairs) == column.held > TRACE * features else Certainty.POSSIBLE
    else:
        certainty = Certainty.CERTAIN
    nulls = np.count_nonzero(column.after[pairs] == 0)
    words = "NULL" if nulls == len(pairs) else "NULL or blank" if nulls else "blank"
    clause = f"{len(pairs):,} had a value and are now {words}"
    return Symptom("emptied", clause, len(pairs), pairs, certainty=certainty)


def commonest(column: ColumnChanges, pairs: Ints) -> Ints:
    """Return those of the pairs that now have the commonest value among them."""
    values, counts = np.unique(column.after[pairs], return_counts=True)
    return pairs[column.after[pairs] == values[counts.argmax()]] if len(pairs) else pairs


def collapsed(column: ColumnChanges) -> Symptom | None:
    """Find one value that took the place of many: a constant, a default, a limit or a placeholder."""
    pairs = commonest(column, column.overwritten)
    if not is_many(len(pairs), column.held, TRACE):
        return None
    (value,) = column.values(pairs[:1])
    had, has = (np.count_nonzero(codes == column.after[pairs[0]]) for codes in (column.before, column.after))
    # In a flag, 0 means "no".
    is_flag = value == 0 and had and count_distinct(column.before[is_filled(column.before)]) == 2
    is_placeholder = traits_of([value])["placeholder"][0] and not is_flag
    # How many features each of the values that it replaced had.
    replaced = np.unique(column.before[pairs], return_counts=True)[1]
    is_main_change = len(pairs) >= MOST * len(column.overwritten)
    others = np.count_nonzero(is_filled(column.after)) - has
    is_in_use = bool((column.before[column.overwritten] == column.after[pairs[0]]).any())
    # One value that all had, such as a version, may give way to another.
    is_renamed = not (had or is_placeholder) and replaced.max() >= 0.9 * len(pairs)
    if others <= 2 * TRACE * has and not is_renamed:
        # The last few features of one status may well join the rest.
        is_tidying = not is_placeholder and len(pairs) <= (4 * FEW if len(replaced) == 1 else FEW)
        # A status that some features have just taken on is still in use.
        if is_in_use and not is_placeholder and len(replaced) == 1 and len(pairs) <= SOME * column.held:
            is_tidying = True
        share, certainty = TRACE, Certainty.POSSIBLE if is_tidying else Certainty.CERTAIN
    elif is_placeholder and has >= 3 * had and value != 0:
        share, certainty = 2 * TRACE, Certainty.CERTAIN
    elif is_placeholder and has >= 3 * had:
        # Zero is also a reading like any other.
        share, certainty = 2 * TRACE, Certainty.LIKELY if is_main_change or not had else Certainty.POSSIBLE
    elif is_main_change and (is_placeholder or len(replaced) > FEW):
        share, certainty = 5 * TRACE, Certainty.LIKELY
    elif is_main_change and len(replaced) > 1:
        share, certainty = SOME, Certainty.POSSIBLE
    else:
        return None
    clause = f"{len(pairs):,} now hold {show(value)}{'' if others else ', and the column has no other value'}"
    found = Symptom("collapsed", clause, len(pairs), pairs, certainty=certainty)
    return found if is_many(len(pairs), column.held, share) else None


def filled_down(column: ColumnChanges) -> Symptom | None:
    """Find that the NULLs all took the value of the row above, as `ffill` and merged cells do."""
    pairs = column.filled
    if len(pairs) < max(4 * FEW, MOST * (column.layer.paired - column.held)):
        return None
    rows = column.layer.new_rows[pairs]
    above, below = (
        column.new_codes.take(rows + step, mode="clip") == column.after[pairs] for step in (-1, 1)
    )
    # In sorted rows, the right value is that of the row below as often.
    if not above.all() or np.count_nonzero(~below) < 4 * FEW:
        return None
    return Symptom(
        "filled_down", f"{len(pairs):,} had no value and now hold that of the row above", len(pairs), pairs
    )


def padded(column: ColumnChanges) -> Symptom | None:
    """Find NULLs that were all filled with a word for NULL, as `astype(str)` and `fillna` do."""
    pairs = commonest(column, column.filled)
    features = column.layer.paired
    if not is_many(len(pairs), features, TRACE) or len(pairs) < MOST * (features - column.held):
        return None
    (value,) = column.values(pairs[:1])
    had = np.count_nonzero(column.before == column.after[pairs[0]])
    # A flag that was true or NULL may be completed with false.
    is_flag = value == 0 and count_distinct(column.after) <= 2
    if is_flag or not traits_of([value])["placeholder"][0]:
        return None
    certainty = Certainty.LIKELY if had else Certainty.CERTAIN
    clause = f"{len(pairs):,} had no value and now hold {show(value)}"
    return Symptom("padded", clause, len(pairs), pairs, certainty=certainty)
