"""What the nightly page says of one dataset."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import NamedTuple

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.history import History
from airflow_gpkg_quality.history.changes import Change, changes
from airflow_gpkg_quality.history.coverage import Coverage, coverage, quiet_since
from airflow_gpkg_quality.history.growth import growth
from airflow_gpkg_quality.history.log import Log
from airflow_gpkg_quality.history.rows import LoggedRun, Result
from airflow_gpkg_quality.history.standing import deciding_faults
from airflow_gpkg_quality.history.trend import Streak, failing_since
from airflow_gpkg_quality.reports.html.charts import Trend
from airflow_gpkg_quality.reports.html.past import StepCounts, draw_trends, step_counts, streak_in_words
from airflow_gpkg_quality.reports.summary import RunSummary
from airflow_gpkg_quality.reports.wording import Standing, failed_standing, headline
from airflow_gpkg_quality.results import Status
from airflow_gpkg_quality.text import log_safe, plural

_RUNS = 45
_RUNS_IN_STRIP = 20
_MOST_RATES = 3
_EXPIRY_NOTICE = timedelta(days=30)
_SOUND = (Standing.PASSED, Standing.SAMPLED)


class Failure(NamedTuple):
    key: str
    standing: Standing
    subject: str
    message: str
    streak: Streak | None

    @property
    def since(self) -> str:
        return streak_in_words(self.streak)


class Expiry(NamedTuple):
    key: str
    # None for waivers that have expired already.
    last_day: date | None
    findings: int


@dataclass(frozen=True)
class DatasetState:
    name: str
    # The run that decides the verdict. None if there is none, and `fault` then says why.
    run: LoggedRun | None = None
    fault: str = ""
    recent: list[LoggedRun] = field(default_factory=list)
    # The fingerprints of the runs that had warnings.
    warned: Collection[str] = ()
    last_published: LoggedRun | None = None
    failing: list[Failure] = field(default_factory=list)
    steps: list[StepCounts] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    stopped: list[Coverage] = field(default_factory=list)
    expiring: list[Expiry] = field(default_factory=list)
    trends: list[Trend] = field(default_factory=list)
    # The oldest run that was read, at the same step as `run`.
    first: LoggedRun | None = None
    # The time of the last delivery or run, if the next one is overdue.
    quiet_since: datetime | None = None
    vacuum: bool = False

    @property
    def overdue(self) -> bool:
        return self.quiet_since is not None

    @property
    def since(self) -> datetime | None:
        """When the dataset's worst trouble began, if it has any."""
        if self.run is None or (self.overdue and not self.has_failed):
            return self.quiet_since
        worst = [one for one in self.failing if one.standing is self.failing[0].standing]
        starts = [one.streak.since for one in worst if one.streak and one.standing is not Standing.NOTED]
        return min(starts, default=self.run.checked_at if self.has_failed else None)

    @property
    def steward(self) -> str:
        return next((run.steward for run in reversed(self.recent) if run.steward), "")

    @property
    def stewards(self) -> list[str]:
        return [name.casefold() for name in re.split(r"\s*[,;]\s*", self.steward.strip()) if name]

    @property
    def has_failed(self) -> bool:
        return self.run is None or self.run.has_failed

    @property
    def concerns(self) -> list[str]:
        """What needs attention besides the verdict, worst first."""
        warnings = sum(one.standing is Standing.WARNING for one in self.failing)
        found = {
            "overdue": self.overdue,
            plural(warnings, "warning"): warnings,
            f"{plural(len(self.stopped), 'rule')} stopped": self.stopped,
            "waivers expired": any(one.last_day is None for one in self.expiring),
            "waivers expiring": any(one.last_day for one in self.expiring),
            "vacuum due": self.vacuum,
        }
        return [words for words, holds in found.items() if holds]

    @property
    def standing(self) -> Standing:
        own = _summary(self.run).standing if self.run else Standing.ERRORED
        return Standing.WARNING if own in _SOUND and self.concerns else own

    @property
    def needs_attention(self) -> bool:
        return self.standing not in _SOUND

    @property
    def rank(self) -> tuple[bool, ...]:
        overridden = self.standing is Standing.OVERRIDDEN
        return not self.has_failed, not self.overdue, not overridden, not self.needs_attention

    @property
    def verdict(self) -> str:
        return _summary(self.run).verdict if self.run else "Unknown"

    @property
    def badge(self) -> str:
        """The verdict on the dataset, which for an overdue one is not that of its last run."""
        if self.run is None or self.has_failed:
            return self.verdict
        return "Overdue" if self.overdue else _summary(self.run, self.warned).verdict

    @property
    def cause(self) -> str:
        return self.fault or next((f"{one.key}: {one.message}" for one in self.failing), "")

    @property
    def line(self) -> str:
        concerns = f" ({', '.join(self.concerns)})" if self.concerns else ""
        return log_safe(
            f"{self.verdict}: {self.name}{concerns}{f': {self.cause}' if self.cause else ''}", 300
        )

    @property
    def strip(self) -> list[tuple[LoggedRun, RunSummary]]:
        return [(run, _summary(run, self.warned)) for run in self.recent[-_RUNS_IN_STRIP:]]


def _summary(run: LoggedRun, warned: Collection[str] = ()) -> RunSummary:
    return RunSummary(
        run.outcome, run.run_scope, bool(run.override), run.levels, run.was_checked, run.fingerprint in warned
    )


def read_state(history: History, name: str, now: datetime) -> DatasetState:
    try:
        # All of it, since neither a failure nor a supplier's silence ends by being old.
        log = history.read(name, until=now + timedelta(microseconds=1))
        return _state(log, now) if log.runs else DatasetState(name, fault="it has no run on record")
    except StorageError as error:
        return DatasetState(name, fault=f"its history cannot be read: {error}")


def _state(whole: Log, now: datetime) -> DatasetState:
    run, faults = deciding_faults(whole)
    log, until_run = whole.last(_RUNS), whole.last(_RUNS, ending_with=run)
    streaks = failing_since(until_run, run.stage)
    failing = [
        Failure(
            one.key, _standing(one), _subject(one, log.dataset), headline(one.message), streaks.get(one.key)
        )
        for one in faults
    ]
    own = [one for one in until_run.runs if one.dag_run == run.dag_run]
    # A pipeline's run is shown by its last measurement, unless an earlier one failed.
    recent: dict[object, LoggedRun] = {}
    for one in log.runs:
        if one.has_failed or not recent.get(one.dag_run, one).has_failed:
            recent[one.dag_run] = one
    results = until_run.results_of(run).values()
    return DatasetState(
        log.dataset,
        run,
        recent=list(recent.values()),
        warned={
            fingerprint
            for fingerprint, found in log.verdicts(log.runs).items()
            if any(one.is_failing and _standing(one) is Standing.WARNING for one in found.values())
        },
        last_published=next((one for one in reversed(whole.runs) if one.outcome == "published"), None),
        failing=sorted(failing, key=lambda one: list(Standing).index(one.standing)),
        steps=[row for row in step_counts(until_run, own) if row.is_blamed],
        changes=[change for change in changes(log) if change.run_id == log.runs[-1].run_id],
        stopped=[one for one in coverage(log) if one.stopped],
        expiring=[expiry for one in results for expiry in _expiries(one, now.date())],
        trends=draw_trends(until_run, run, _MOST_RATES),
        first=until_run.by_stage()[run.stage][0],
        quiet_since=quiet_since(whole, now),
        vacuum=any(one.vacuum for one in growth(log)[-1:]),
    )


def _subject(result: Result, dataset: str) -> str:
    """Name a result's layer and column, but not a layer that only repeats the dataset's name."""
    return ".".join(filter(None, (None if result.layer == dataset else result.layer, result.column_name)))


def _standing(result: Result) -> Standing:
    if result.status == Status.ERRORED:
        return Standing.ERRORED
    return failed_standing(Severity(result.severity), result.overridden)


def _expiries(result: Result, today: date) -> Iterator[Expiry]:
    details = result.facts
    if expired := details.get("waivers_expired"):
        yield Expiry(result.key, None, expired)
    if (written := details.get("waivers_expire")) and (
        last := date.fromisoformat(written)
    ) <= today + _EXPIRY_NOTICE:
        yield Expiry(result.key, last, details.get("waivers_expiring", 0))
