"""Where each dataset stands: its latest run, and what that changed."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from airflow_gpkg_quality.history.changes import Change, changes
from airflow_gpkg_quality.history.coverage import Coverage, coverage, is_overdue
from airflow_gpkg_quality.history.log import Log
from airflow_gpkg_quality.history.rows import LoggedRun, Result
from airflow_gpkg_quality.history.trend import Streak, failing_since
from airflow_gpkg_quality.manifest import utc_now


@dataclass(frozen=True)
class Standing:
    dataset: str
    # The last measurement of the latest run: its gate, if it reached one.
    run: LoggedRun
    last_published: LoggedRun | None
    # Errors and warnings, worst first, and since when each has failed, by key.
    failing: list[Result]
    streaks: dict[str, Streak]
    # What differs from the run before, at any step.
    changes: list[Change]
    stopped: list[Coverage]
    overdue: bool


def standing(log: Log, now: datetime | None = None) -> Standing | None:
    """None for a log without runs."""
    if not log.runs:
        return None
    run = log.runs[-1]
    return Standing(
        log.dataset,
        run,
        last_published=next((one for one in reversed(log.runs) if one.outcome == "published"), None),
        failing=[result for result in log.results_of(run).values() if result.is_failing],
        streaks=failing_since(log),
        changes=[change for change in changes(log) if change.run_id == run.run_id],
        stopped=[one for one in coverage(log) if one.stopped],
        overdue=is_overdue(log, now or utc_now()),
    )
