"""Whether the data got worse or the contract got stricter: what changed from each run to the next."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Literal

from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.history.log import Log, Results
from airflow_gpkg_quality.history.rows import LoggedRun, Result
from airflow_gpkg_quality.results import Status

Cause = Literal["data", "contract", "data and contract", "checker", "sampling", "person"]
Kind = Literal[
    "started failing", "recovered", "added", "removed", "stricter", "looser", "changed", "overridden"
]


@dataclass(frozen=True, slots=True)
class Change:
    dataset: str
    checked_at: datetime
    run_id: str
    step: str
    point: str
    # The rule's key. None for a change to the whole run, such as a new checker.
    key: str | None
    kind: Kind
    cause: Cause
    contract_version: str | None
    detail: str


def changes(log: Log) -> list[Change]:
    """Oldest first. A rule that was skipped for some runs is compared with the last in which it ran."""
    found = []
    for runs in log.by_place().values():
        pairs = [pair for pair in pairwise(runs) if _state(pair[0]) != _state(pair[1]) or pair[1].override]
        results = log.results([runs[0], *(run for pair in pairs for run in pair)])
        known: dict[str, tuple[LoggedRun, Result]] = {}
        for earlier, run in [(None, runs[0]), *pairs]:
            now = results[run.attempt]
            events: list[tuple[str | None, Kind, Cause, str]] = []
            if earlier:
                known |= {key: (earlier, one) for key, one in results[earlier.attempt].items() if one.ran}
                events += _contract_changes(earlier, results[earlier.attempt], run, now)
                events += _verdict_changes(known, earlier, results[earlier.attempt], run, now)
                if earlier.checkers != run.checkers:
                    events.append((None, "changed", "checker", f"from {earlier.checkers} to {run.checkers}"))
            by = f" ({run.override_by})" if run.override_by else ""
            events += [(k, "overridden", "person", f"{run.override}{by}") for k in now if now[k].overridden]
            when = log.dataset, run.checked_at, run.run_id, run.step, run.point
            found += [
                Change(*when, key, kind, cause, run.contract_version, why) for key, kind, cause, why in events
            ]
    return sorted(found, key=lambda change: change.checked_at)


def _state(run: LoggedRun) -> tuple[str | None, ...]:
    return run.fingerprint, run.contract_sha256, run.checkers


def _contract_changes(
    earlier: LoggedRun, before: Results, run: LoggedRun, now: Results
) -> Iterator[tuple[str, Kind, Cause, str]]:
    if earlier.contract_sha256 == run.contract_sha256:
        return
    for key in {**before, **now}:
        old, new = before.get(key), now.get(key)
        # A rule without settings runs by default, and comes and goes with its layer.
        if old and new and old.settings != new.settings:
            kind, detail = _direction(old, new)
            yield key, kind, "contract", detail
        elif old and not new and old.settings:
            yield key, "removed", "contract", f"it asked: {old.expectation}"
        elif new and not old and new.settings:
            yield key, "added", "contract", f"it asks: {new.expectation}"


def _is_off(result: Result) -> bool:
    return result.status == Status.SKIPPED and "switches it off" in result.message


def _direction(old: Result, new: Result) -> tuple[Kind, str]:
    if _is_off(old) != _is_off(new):
        return ("removed", "it is switched off") if _is_off(new) else ("added", "it is switched on")
    stricter: list[bool | None] = []
    details = []
    if (old.mostly, old.max_count) != (new.mostly, new.max_count):
        checked = new.checked or old.checked or 1
        stricter.append(_allowed(new, checked) < _allowed(old, checked))
        details.append(f"{_allowance(old)} became {_allowance(new)}")
    if old.severity != new.severity and Status.ERRORED not in (old.status, new.status):
        stricter.append(Severity(new.severity).rank < Severity(old.severity).rank)
        details.append(f"severity {old.severity} became {new.severity}")
    if old.expectation != new.expectation or not details:
        stricter.append(None)
        same = old.expectation == new.expectation
        details.append("its settings changed" if same else f'"{old.expectation}" became "{new.expectation}"')
    if None in stricter and old.is_failing != new.is_failing:
        stricter = [new.is_failing]
    kind: Kind = (
        "changed" if len(set(stricter)) > 1 or None in stricter else "stricter" if stricter[0] else "looser"
    )
    return kind, "; ".join(details)


def _allowed(result: Result, checked: int) -> float:
    return round((1 - result.mostly) * checked, 6) if result.mostly is not None else result.max_count or 0


def _allowance(result: Result) -> str:
    if result.mostly is not None:
        return f"mostly {result.mostly:g}"
    return f"max_count {result.max_count:,}" if result.max_count else "no offenders"


def _verdict_changes(
    known: dict[str, tuple[LoggedRun, Result]],
    earlier: LoggedRun,
    before: Results,
    run: LoggedRun,
    now: Results,
) -> Iterator[tuple[str, Kind, Cause, str]]:
    for key, new in now.items():
        old_run, old = known.get(key, (earlier, None))
        if key in before and before[key].status == Status.ERRORED:
            old_run, old = earlier, before[key]
        if (new.ran or new.is_failing) and new.is_failing != bool(old and old.is_failing):
            kind: Kind = "started failing" if new.is_failing else "recovered"
            yield key, kind, _cause(old_run, old, run, new), new.message


def _cause(earlier: LoggedRun, old: Result | None, run: LoggedRun, new: Result) -> Cause:
    rewritten = earlier.contract_sha256 != run.contract_sha256
    same_file = run.sha256 is not None and run.sha256 == earlier.sha256
    if old is None:
        return "contract" if rewritten and new.settings else "data"
    if rewritten and old.settings != new.settings:
        if same_file or old.expectation != new.expectation or new.count is None or not new.checked:
            return "contract"
        # Only the threshold moved, so today's count can be judged by yesterday's.
        by_old_threshold = new.count > _allowed(old, new.checked)
        return "data and contract" if by_old_threshold == new.is_failing else "contract"
    if old.scope != new.scope:
        return "sampling"
    return "checker" if same_file and earlier.checkers != run.checkers else "data"
