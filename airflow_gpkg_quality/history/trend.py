"""Each rule's rate over time, and since when a rule has been failing."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.history.columns import Array
from airflow_gpkg_quality.history.log import Log
from airflow_gpkg_quality.history.rows import ROLLBACK, LoggedRun, Result, rate_of, threshold_of
from airflow_gpkg_quality.results import record_key

_NAMING_COLUMNS = ("step", "point", "rule", "layer", "column_name")
_RUN_COLUMNS = ("step", "point", "checked_at", "run_id", "checkers")
_RESULT_COLUMNS = (
    *("rule", "layer", "column_name", "status", "severity", "count", "checked", "mostly", "max_count"),
    *("tolerance_m", "settings", "expectation", "scope"),
)


@dataclass(slots=True)
class Point:
    checked_at: datetime
    run_id: str
    status: str
    severity: str
    # None when the rule was skipped or errored.
    count: int | None
    checked: int | None
    rate: float | None
    # The highest rate that passed at the time.
    threshold: float
    # Why this point cannot be compared with those before it. Draw no line across it.
    break_before: str | None


@dataclass(frozen=True)
class Series:
    dataset: str
    step: str
    point: str
    key: str
    rule: str
    layer: str | None
    column: str | None
    # Oldest first.
    points: list[Point]


@dataclass(frozen=True)
class Streak:
    since: datetime
    run_id: str
    runs: int
    # The log starts with the rule failing, so it may have failed for longer.
    from_the_start: bool


class Conditions(NamedTuple):
    """What must be the same for two counts of one rule to measure the same thing."""

    checkers: str
    tolerance_m: float | None
    settings: str | None
    expectation: str
    scope: str

    @classmethod
    def of(cls, run: LoggedRun, result: Result) -> Conditions:
        return cls(run.checkers, result.tolerance_m, result.settings, result.expectation, result.scope)


def incomparable(earlier: Conditions, later: Conditions) -> str | None:
    """Say why two counts of one rule measure different things, or return None if they do not."""
    reasons = []
    if earlier.tolerance_m != later.tolerance_m and earlier.tolerance_m is not None is not later.tolerance_m:
        reasons.append(f"the tolerance went from {earlier.tolerance_m:g} m to {later.tolerance_m:g} m")
    elif earlier.settings != later.settings and earlier.expectation != later.expectation:
        reasons.append(f"the rule became: {later.expectation}")
    if earlier.checkers != later.checkers:
        new = [one for one in later.checkers.split(", ") if one not in earlier.checkers.split(", ")]
        reasons.append(f"the checker changed to {', '.join(new) or later.checkers}")
    if earlier.scope != later.scope:
        reasons.append(f"the check went from {earlier.scope} to {later.scope}")
    return "; ".join(reasons) or None


def trends(log: Log, rule: str | None = None) -> list[Series]:
    """List a series for each stage and each rule that matches `rule`, or by default that had offenders."""
    # A drift rule compares totals, so its count has no rate worth following.
    usual = (
        set() if rule else {one for one in log.rule_ids(with_offenders=True) if not one.startswith("drift.")}
    )

    def is_wanted(rule_id: str) -> bool:
        return rule_id == rule or fnmatchcase(rule_id, rule) if rule else rule_id in usual

    of_runs = dict(zip(_RUN_COLUMNS, log.run_columns(*_RUN_COLUMNS), strict=True))
    runs, rows = log.result_rows(np.flatnonzero(of_runs["point"] != ROLLBACK), is_wanted)
    columns = {name: values[runs] for name, values in of_runs.items()}
    columns |= zip(_RESULT_COLUMNS, rows.columns(*_RESULT_COLUMNS), strict=True)
    members = defaultdict(list)
    for row, name in enumerate(zip(*(columns[name] for name in _NAMING_COLUMNS), strict=True)):
        members[name].append(row)
    found = []
    for (step, point, rule_id, layer, column), own_rows in members.items():
        own = np.array(own_rows)
        if rule or columns["count"][own].any():
            points = _points({name: values[own] for name, values in columns.items()})
            key = record_key(rule_id, layer, column)
            found.append(Series(log.dataset, step, point, key, rule_id, layer, column, points))
    return sorted(found, key=lambda series: (series.step, series.point, series.key))


def _points(columns: dict[str, Array]) -> list[Point]:
    """Turn the columns of one series into its points."""
    count, checked = columns["count"], columns["checked"]
    rates = map(rate_of, count, checked)
    thresholds = map(threshold_of, columns["mostly"], columns["max_count"], checked)
    stated = (columns[name] for name in ("checked_at", "run_id", "status", "severity"))
    return list(map(Point, *stated, count, checked, rates, thresholds, _breaks(columns)))


def _breaks(columns: dict[str, Array]) -> Array:
    """Say for each point why it cannot be compared with the last one that has a count, if it cannot."""
    counted = np.flatnonzero([count is not None for count in columns["count"]])
    conditions = np.stack([columns[name][counted] for name in Conditions._fields], axis=1)
    reasons = np.full(len(columns["count"]), None, object)
    for at in np.flatnonzero((conditions[:-1] != conditions[1:]).any(axis=1)):
        reasons[counted[at + 1]] = incomparable(Conditions(*conditions[at]), Conditions(*conditions[at + 1]))
    return reasons


def failing_since(log: Log, stage: tuple[str, str] | None = None) -> dict[str, Streak]:
    """For each rule that fails in the latest run of that step and point, when its unbroken failure began.

    A run that skipped the rule, or saw less than the failing ones, neither ends a streak nor adds to it.
    """
    if not log.runs:
        return {}
    runs = log.by_stage().get(stage or log.runs[-1].stage, [])
    verdicts = log.verdicts(runs)
    streaks = {}
    for key, latest in verdicts[runs[-1].fingerprint].items() if runs else ():
        if not latest.is_failing:
            continue
        failed, from_the_start = [], True
        for run in reversed(runs):
            result = verdicts[run.fingerprint].get(key)
            if result and result.is_failing:
                failed.append(run)
            elif run.is_partial and not failed[-1].is_partial:
                continue
            elif result.ran if result else run.was_checked:
                from_the_start = False
                break
        streaks[key] = Streak(failed[-1].checked_at, failed[-1].run_id, len(failed), from_the_start)
    return streaks
