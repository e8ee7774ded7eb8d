"""Numbers and times that follow from the old ones by a formula: converted, rounded or shifted."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats
from airflow_gpkg_quality.rules.drift.bands import figure
from airflow_gpkg_quality.rules.drift.symptoms.base import HALF, MANY, SOME, TRACE, Certainty, Pattern, mostly

# A number that changes by less was revised, even if all change alike, as prices do with an index.
_REVISION = 0.12
# A number that changes by more is quite another.
FAR = 0.25
# Ages, versions and other counters move together by as much as this.
LARGEST_STEP = 31
_HOUR, DAY = 3600, 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def relative_change(old: Floats, new: Floats) -> Floats:
    """Return each difference as a share of the larger number, or NaN where one is no number."""
    with np.errstate(all="ignore"):
        return np.where(old == new, 0, np.abs(new - old) / np.maximum(np.abs(old), np.abs(new)))


def number_patterns(old: Floats, new: Floats) -> list[Pattern]:
    """Return what explains the change from each old number to the new one. NaN stands for no number."""
    known = np.isfinite(old) & np.isfinite(new)
    if known.sum() < 3:
        return []
    old, new = np.where(known, old, 0), np.where(known, new, 0)
    with np.errstate(all="ignore"):
        found = [find(old, new, known) for find in (_rounded, _scaled, _multiplied, _offset, _transformed)]
    return [pattern for pattern in found if pattern]


def _distinct(values: Floats) -> int:
    return len(np.unique(values))


def _step(values: Floats) -> float:
    """Return the coarsest power of ten of which nearly all values are multiples, or 0."""
    for power in range(6, -7, -1):
        units = values[values != 0] / 10.0**power
        if mostly((np.abs(units - np.round(units)) < 1e-6) & (np.abs(units) > 0.5), 0.98):
            return 10.0**power
    return 0


def _rounded(old: Floats, new: Floats, known: Bools) -> Pattern | None:
    # Integers that differ, and yet are equal as floats.
    if mostly((same := known & (old == new) & (np.abs(old) >= 2**53))[known]):
        return Pattern("rounded", same, "lost their last digits, as in floating point", TRACE)
    step = _step(new[known])
    fits = known & (np.abs(new - old) < step)
    if not mostly(fits[known], 0.95) or _step(old[known]) >= step:
        return None
    if (loss := np.median(relative_change(old, new)[fits])) < 1e-9:
        return None
    certainty = Certainty.CERTAIN if step >= 1 or loss > 0.005 else Certainty.SLIGHT
    words = "lost their decimals" if step == 1 else f"were rounded to multiples of {step:g}"
    return Pattern("rounded", fits, words, SOME, certainty)


def _scaled(old: Floats, new: Floats, known: Bools) -> Pattern | None:
    """Find one factor behind the large changes, as when metres become feet."""
    large = known & (old != 0) & (new != 0) & (relative_change(old, new) > _REVISION)
    if not large.any():
        return None
    # The larger numbers lose least to rounding.
    clear = large & (np.abs(new) >= np.median(np.abs(new[large])))
    factor = float(np.quantile(new[clear] / old[clear], 0.5, method="lower"))
    fits = large & (np.abs(new - factor * old) <= min(_step(new[known]), 1) / 2 + 0.002 * np.abs(new))
    if not mostly(fits[large]):
        return None
    words = "changed sign" if factor == -1 else f"are {figure(factor)} times what they were"
    if _distinct(old[fits]) >= 3 and _distinct(new[fits] - old[fits]) >= 3:
        return Pattern("scaled", fits, words, TRACE)
    # Any change of a single value is some factor, and a version may well go from 1 to 2.
    is_counter = _distinct(old[known]) == 1 and _step(new[fits]) >= 1 and 0.02 < factor < 50
    return None if is_counter else Pattern("scaled", fits, words, HALF, Certainty.LIKELY)


def _multiplied(old: Floats, new: Floats, known: Bools) -> Pattern | None:
    """Find whole multiples of the old numbers, as when a join repeats rows before they are summed."""
    # A small count doubles by chance.
    telling = known & (old != 0) & ((np.abs(old) > LARGEST_STEP) | (old % 1 != 0))
    fits = telling & (new / old > 1.5) & np.isclose(new / old, np.round(new / old), 1e-9, 0)
    if not mostly(fits[known]) or _distinct(old[fits]) <= 10:
        return None
    return Pattern("scaled", fits, "are whole multiples of what they were", TRACE)


def _offset(old: Floats, new: Floats, known: Bools) -> Pattern | None:
    offset = float(np.median((new - old)[known]))
    fits = known & np.isclose(new - old, offset, 1e-6, 0)
    counts_on = abs(offset) <= LARGEST_STEP and offset % 1 == 0
    is_slight = np.median(relative_change(old, new)[known]) < _REVISION
    if counts_on or is_slight or not mostly(fits[known], 0.95) or _distinct(old[fits]) < 3:
        return None
    words = f"are the old number {'plus' if offset > 0 else 'minus'} {figure(abs(offset))}"
    return Pattern("offset", fits, words, SOME)


def _transformed(old: Floats, new: Floats, known: Bools) -> Pattern | None:
    """Find large changes that keep the numbers in order, or that nearly all go one way."""
    far = known & (relative_change(old, new) > FAR)
    order = rank_correlation(old[known], new[known])
    if _distinct(new[far]) > 10 and abs(order) > 0.9999:
        return Pattern("formula", far, "follow from the old number by some formula", MANY)
    both = known & (old != 0) & (new != 0)
    if _distinct(old[both]) < 3:
        return None
    ratios = np.abs(new[both] / old[both])
    typical = float(np.median(ratios))
    if 1 / 2 < typical < 2 or not mostly((ratios > 1) == (typical > 1)):
        return None
    both[both] = (ratios > 1) == (typical > 1)
    # Readings, such as rainfall, rise and fall together too, but their order does not last.
    is_reading = 0.1 < typical < 10 and order < 0.7
    certainty = (
        Certainty.POSSIBLE if is_reading else Certainty.LIKELY if 0.02 < typical < 50 else Certainty.CERTAIN
    )
    return Pattern("rescaled", both, f"are typically {figure(typical)} times what they were", HALF, certainty)


def rank_correlation(old: Floats, new: Floats) -> float:
    """Return Spearman's correlation: 1 if the numbers keep their order, and -1 if they reverse it."""
    if len(old) < 3:
        return 0
    first, second = (
        np.searchsorted(np.sort(one), one) + np.searchsorted(np.sort(one), one, "right") for one in (old, new)
    )
    return float(np.nan_to_num(np.corrcoef(first, second)[0, 1]))


def time_patterns(old: Floats, new: Floats) -> Iterator[Pattern]:
    """Yield what explains the change of instants, given in seconds. To move forward is what they do."""
    known = np.isfinite(old) & np.isfinite(new) & (old != new)
    if known.sum() < 3:
        return
    turned = known & [known[at] and _swaps_day_and_month(old[at], new[at]) for at in range(len(old))]
    if mostly(turned[known]) and _distinct(old[turned]) >= 3:
        yield Pattern("day_month", turned, "have day and month swapped", TRACE)
    shift = np.where(known, new - old, 0)
    typical = float(np.quantile(shift[known], 0.5, method="lower"))
    # With summer time, one zone has two offsets.
    zoned = known & (np.abs(shift - typical) <= _HOUR) & (shift % 900 == 0) & (np.abs(shift) <= 14 * _HOUR)
    # The readings of an hourly feed also move on by an hour, but they are all recent.
    if mostly(zoned[known]) and _distinct(old[zoned] // DAY) >= 3:
        way = "later" if typical > 0 else "earlier"
        yield Pattern("zone", zoned, f"are {abs(typical) / _HOUR:g} h {way}, as in another time zone", SOME)
    if mostly((midnight := known & (new == old // DAY * DAY))[known]):
        yield Pattern("cut", midnight, "lost their time of day", SOME)
    yield Pattern("earlier", known & (shift <= -1), "went back in time", MANY)
    alike = known & (shift == typical)
    if mostly(alike[known], 0.95) and np.ptp(old[alike]) > 365 * DAY and abs(typical) >= 365 * DAY:
        yield Pattern("later", alike, f"are all {figure(typical / DAY)} days later", HALF, Certainty.LIKELY)


def _swaps_day_and_month(old: float, new: float) -> bool:
    try:
        before, after = (_EPOCH + timedelta(seconds=float(seconds)) for seconds in (old, new))
    except OverflowError:
        return False
    return (before.year, before.month, before.day) == (after.year, after.day, after.month)
