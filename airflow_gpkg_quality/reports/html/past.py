"""What the history adds to a report: since when, which step, and trends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.reports.html.charts import Reading, Trend
from airflow_gpkg_quality.reports.html.rendering import moment, size
from airflow_gpkg_quality.results import Report, Status
from airflow_gpkg_quality.storage import Location

if TYPE_CHECKING:
    from airflow_gpkg_quality.history.log import Log
    from airflow_gpkg_quality.history.rows import LoggedRun
    from airflow_gpkg_quality.history.trend import Streak

_RUNS = 60
_MOST_PAGES = 3
_MOST_RATES = 10
_MOST_STEP_ROWS = 200


@dataclass(frozen=True)
class StepCounts:
    step: str
    key: str
    before: int | None
    after: int | None
    delta: int | None
    is_blamed: bool
    note: str

    @property
    def is_clean(self) -> bool:
        return self.before == self.after == 0

    @property
    def counts(self) -> str:
        return f"{self.before or 0:,} before and {self.after or 0:,} after"


@dataclass(frozen=True)
class Past:
    # Since when each failing rule has failed, in words, by `Record.key`.
    since: dict[str, str] = field(default_factory=dict)
    steps: list[StepCounts] = field(default_factory=list)
    trends: list[Trend] = field(default_factory=list)
    # The addresses of the last few full runs' pages, newest first.
    pages: list[str] = field(default_factory=list)
    note: str = ""


def read_past(report: Report, history: Location | None) -> Past:
    """Read what the history knows of a report's dataset. If it is unreadable, the page only notes that."""
    if history is None or not report.dataset:
        return Past()
    from airflow_gpkg_quality.history import History

    try:
        until = report.manifest.created_at + timedelta(microseconds=1)
        return _past(report, History(history).read(report.dataset, until=until, last=_RUNS))
    except StorageError as error:
        return Past(note=f"The history could not be read: {error}")


def _past(report: Report, log: Log) -> Past:
    from airflow_gpkg_quality.history.trend import failing_since

    run = report.manifest.run
    own = [one for one in log.runs if run and one.dag_run == (run.dag_id, run.id)]
    logged = next((one for one in reversed(own) if one.checked_at == report.manifest.created_at), None)
    deliveries = [one for one in log.runs if one.point == "delivery"]
    # While a run waits for approval, it is not in the history yet.
    latest = logged or (deliveries[-1] if deliveries else None)
    since = {}
    if latest:
        streaks = failing_since(log, latest.stage)
        is_first = logged is not None and len(log.by_stage()[latest.stage]) == 1
        for record in report.results:
            if record.status in (Status.FAILED, Status.ERRORED):
                words = streak_in_words(streaks.get(record.key), 0 if logged else 1)
                since[record.key] = "This is the first run on record" if is_first else words
    others = (one for one in reversed(deliveries) if one not in own and one.run_scope == "full")
    earlier = [one for one in others if one.checked_at < report.manifest.created_at]
    # The pages of this run's own step come first, as another step may check another file.
    earlier.sort(key=lambda one: latest is not None and one.stage != latest.stage)
    pages = list(dict.fromkeys(one.page for one in earlier if one.page))
    trends = draw_trends(log, latest, _MOST_RATES) if latest else []
    return Past(since, step_counts(log, own), trends, pages[:_MOST_PAGES])


def streak_in_words(streak: Streak | None, unlogged_runs: int = 0) -> str:
    if streak is None or (streak.runs + unlogged_runs == 1 and not streak.from_the_start):
        return "New in this run"
    runs = streak.runs + unlogged_runs
    earlier = " or earlier" if streak.from_the_start else ""
    return f"Since {moment(streak.since)}{earlier}" + (f", {runs:,} runs in a row" if runs > 1 else "")


def step_counts(log: Log, measurements: Sequence[LoggedRun]) -> list[StepCounts]:
    """List the counts before and after each bracketed step of one run."""
    from airflow_gpkg_quality.history.deltas import step_deltas

    afters = {one.step: log.results_of(one) for one in measurements if one.point == "after"}
    rows = []
    for delta in step_deltas(log) if afters else ():
        if delta.run_id != measurements[0].run_id or not (after := afters.get(delta.step, {}).get(delta.key)):
            continue
        # After a step, a rule fails only if the step is to blame.
        blamed = after.status == Status.FAILED
        if delta.before or delta.after or delta.rule.startswith(("topology.", "geometry.valid")):
            note = delta.note or (_blame_in_words(after.facts) if blamed else "")
            rows.append(
                StepCounts(delta.step, delta.key, delta.before, delta.after, delta.delta, blamed, note)
            )
    return rows[:_MOST_STEP_ROWS]


def _blame_in_words(facts: dict[str, Any]) -> str:
    if "new" not in facts:
        return ""
    too_many = facts["new"] + facts["grown"] > facts["margin"]
    limit = "the margin is {margin:,}" if too_many else "a rise of {rise:,}, whose margin is {rise_margin:,}"
    return ("{new:,} new, {grown:,} grown, {gone:,} gone; " + limit).format_map(facts)


def draw_trends(log: Log, latest: LoggedRun, most_rates: int) -> list[Trend]:
    """Chart the rules' rates, failing ones first, and then the file's size, at the stage of `latest`."""
    from airflow_gpkg_quality.history.trend import trends

    runs = log.by_stage()[latest.stage]
    if len(runs) < 2:
        return []
    rates = []
    for series in trends(log):
        readings = [
            Reading(
                one.checked_at,
                one.rate,
                f"{one.count:,} of {one.checked:,}",
                one.threshold,
                one.status == Status.FAILED,
                one.break_before,
            )
            for one in series.points
            if one.rate is not None
        ]
        # A rule that only says yes or no has no rate, and a rule that has stopped has no present.
        is_rate = any((one.checked or 0) > 1 for one in series.points)
        is_current = series.points[-1].run_id == latest.run_id
        if (series.step, series.point) == latest.stage and len(readings) > 1 and is_rate and is_current:
            rates.append(Trend(series.key, "rate", readings))
    rates.sort(key=lambda trend: (not trend.readings[-1].is_bad, not trend.readings[-1].value))
    return [
        *rates[:most_rates],
        Trend(
            "Rows",
            "count",
            [Reading(one.checked_at, one.features, f"{one.features:,}, {one.outcome}") for one in runs],
        ),
        Trend(
            "File size",
            "bytes",
            [Reading(one.checked_at, one.bytes, f"{size(one.bytes)}, {one.outcome}") for one in runs],
        ),
    ]
