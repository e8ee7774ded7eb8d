"""Each rule's rate over time, and since when a rule has been failing."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from airflow_gpkg_quality.history.log import Log
from airflow_gpkg_quality.history.rows import LoggedRun, Result

Measured = tuple[LoggedRun, Result]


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


def incomparable(first: Measured, second: Measured) -> str | None:
    """Say why two counts of one rule measure different things, or return None if they do not."""
    (run, result), (later_run, later) = first, second
    reasons = []
    if result.tolerance_m != later.tolerance_m and result.tolerance_m is not None is not later.tolerance_m:
        reasons.append(f"the tolerance went from {result.tolerance_m:g} m to {later.tolerance_m:g} m")
    elif result.settings != later.settings and result.expectation != later.expectation:
        reasons.append(f"the rule became: {later.expectation}")
    if run.checkers != later_run.checkers:
        new = [one for one in later_run.checkers.split(", ") if one not in run.checkers.split(", ")]
        reasons.append(f"the checker changed to {', '.join(new) or later_run.checkers}")
    if result.scope != later.scope:
        reasons.append(f"the check went from {result.scope} to {later.scope}")
    return "; ".join(reasons) or None


def trends(log: Log, rule: str | None = None) -> list[Series]:
    """List a series for each stage and each rule that matches `rule`, or by default that had offenders."""
    runs = [run for run in log.runs if not run.is_rollback]
    results = log.results(runs, log.rule_ids(rule or "*", with_offenders=rule is None))
    found: dict[tuple[str, str, str], Series] = {}
    last_counted: dict[tuple[str, str, str], Measured] = {}
    for run in runs:
        for key, result in results[run.attempt].items():
            name = (run.step, run.point, key)
            if name not in found:
                found[name] = Series(log.dataset, *name, result.rule, result.layer, result.column_name, [])
            reason = None
            if result.ran:
                reason = incomparable(last_counted[name], (run, result)) if name in last_counted else None
                last_counted[name] = run, result
            counts = result.severity, result.count, result.checked, result.rate, result.threshold
            found[name].points.append(Point(run.checked_at, run.run_id, result.status, *counts, reason))
    return [
        one
        for _, one in sorted(found.items())
        # A drift rule compares totals, so its count has no rate worth following.
        if rule or (any(point.count for point in one.points) and not one.rule.startswith("drift."))
    ]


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
