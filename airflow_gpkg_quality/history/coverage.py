"""What ran on a dataset, and what has stopped running."""

from __future__ import annotations

import statistics
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from airflow_gpkg_quality.history.log import Log
from airflow_gpkg_quality.history.rows import LoggedRun, Result
from airflow_gpkg_quality.results import VERIFICATION

_FEWEST_RUNS = 4
_RECENT_RUNS = 200
# A few runs by hand, seconds apart, are no schedule.
_SHORTEST_SILENCE_S = 600


@dataclass(frozen=True, slots=True)
class Coverage:
    dataset: str
    step: str
    point: str
    key: str
    rule: str
    # The runs in which it counted, those of them in which it failed, and all the runs of the step.
    ran: int
    failed: int
    runs: int
    first_ran: datetime | None
    last_ran: datetime | None
    # Why a rule that used to run did not in the latest run. None if it did, or never has.
    stopped: str | None


def coverage(log: Log) -> list[Coverage]:
    """List how often each rule ran at each step and point. Rules that have stopped come first."""
    found = []
    for (step, point), runs in log.by_stage().items():
        if runs[0].is_rollback:
            continue
        verdicts, weights = log.verdicts(runs), Counter(run.fingerprint for run in runs)
        first = {run.fingerprint: run for run in reversed(runs)}
        last = {run.fingerprint: run for run in runs}
        checked = [run for run in runs if run.was_checked] or runs
        seen: dict[str, dict[str, Result]] = {}
        for fingerprint, results in verdicts.items():
            for key, result in results.items():
                # These are logged only when they warn, so their absence says nothing.
                if not result.rule.startswith("publication."):
                    seen.setdefault(key, {})[fingerprint] = result
        for key, results in seen.items():
            ran = [fingerprint for fingerprint, result in results.items() if result.ran]
            last_run = max((last[one] for one in ran), key=lambda run: run.checked_at, default=None)
            latest = results.get(checked[-1].fingerprint)
            stopped = last_run and not (latest and latest.ran)
            found.append(
                Coverage(
                    log.dataset,
                    step,
                    point,
                    key,
                    rule=next(iter(results.values())).rule,
                    ran=sum(weights[one] for one in ran),
                    failed=sum(weights[one] for one in ran if results[one].is_failing),
                    runs=len(runs),
                    first_ran=min((first[one].checked_at for one in ran), default=None),
                    last_ran=last_run.checked_at if last_run else None,
                    stopped=_why_stopped(latest, last_run, checked) if last_run and stopped else None,
                )
            )
    return sorted(found, key=lambda one: (one.stopped is None, one.step, one.point, one.key))


def _why_stopped(latest: Result | None, last_run: LoggedRun, runs: list[LoggedRun]) -> str:
    if latest:
        return latest.message
    following = next((run for run in runs if run.checked_at > last_run.checked_at), runs[-1])
    if following.contract_sha256 == last_run.contract_sha256:
        return "its layer or its level is no longer checked"
    if following.contract is None:
        return "the check no longer has a contract"
    return f"it is not in version {following.contract_version} of the contract"


def is_overdue(log: Log, now: datetime) -> bool:
    """Whether the dataset, or only its deliveries, have gone quiet."""
    return quiet_since(log, now) is not None


def quiet_since(log: Log, now: datetime) -> datetime | None:
    """Return the time of the last delivery, or else of the last run, if the next one is overdue.

    Checks of the published file go on while a supplier is silent, so deliveries are timed apart from them.
    """
    runs = [run for run in log.runs if not run.is_rollback]
    gates = {run.stage for run in runs if run.outcome not in ("passed", "failed")}
    deliveries = [run for run in runs if run.stage in gates]
    if len(deliveries) < _FEWEST_RUNS:
        verdicts = log.verdicts(runs)
        deliveries = [run for run in runs if VERIFICATION not in verdicts[run.fingerprint]]
    return _last_if_late(deliveries, now) or _last_if_late(runs, now)


def _last_if_late(runs: list[LoggedRun], now: datetime) -> datetime | None:
    """Return the time of the last run, if twice their longer usual pauses have gone by since."""
    times = sorted({run.dag_run: run.checked_at for run in runs}.values())[-_RECENT_RUNS:]
    if len(times) < _FEWEST_RUNS:
        return None
    pauses = [(later - earlier).total_seconds() for earlier, later in pairwise(times)]
    usual = statistics.quantiles(pauses, n=100, method="inclusive")[-1]
    return times[-1] if (now - times[-1]).total_seconds() > max(2 * usual, _SHORTEST_SILENCE_S) else None
