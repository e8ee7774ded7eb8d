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
    "started failing",
    "started warning",
    "recovered",
    "added",
    "removed",
    "stricter",
    "looser",
    "changed",
    "overridden",
    "not checked",
    "rolled back",
]
Event = tuple[str | None, Kind, Cause, str]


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
    """List the changes, oldest first. A rule that was skipped is compared with its last real result."""
    found = []
    for runs in log.by_stage().values():
        events = [*_events(log, [run for run in runs if run.was_checked]), *_unchecked_runs(log, runs)]
        for run, (key, kind, cause, detail) in events:
            when = log.dataset, run.checked_at, run.run_id, run.step, run.point
            found.append(Change(*when, key, kind, cause, run.contract_version, detail))
    return sorted(found, key=lambda change: change.checked_at)


def _unchecked_runs(log: Log, runs: list[LoggedRun]) -> Iterator[tuple[LoggedRun, Event]]:
    starts = [
        run
        for at, run in enumerate(runs)
        if run.is_rollback or (not run.was_checked and (not at or runs[at - 1].was_checked))
    ]
    results = log.results(starts)
    for run in starts:
        for result in results[run.attempt].values():
            if run.is_rollback:
                yield run, (result.key, "rolled back", "person", result.message)
            else:
                yield run, (None, "not checked", "data", result.message)


def _events(log: Log, runs: list[LoggedRun]) -> Iterator[tuple[LoggedRun, Event]]:
    # Paired with itself, the first run shows its override and nothing else.
    pairs = [
        (earlier, run)
        for earlier, run in pairwise(runs[:1] + runs)
        if _state(earlier) != _state(run) or run.override
    ]
    results = log.results(run for pair in pairs for run in pair)
    known: dict[str, tuple[LoggedRun, Result]] = {}
    for earlier, run in pairs:
        before, now = results[earlier.attempt], results[run.attempt]
        known |= {key: (earlier, one) for key, one in before.items() if one.ran or one.is_failing}
        if earlier.contract_sha256 != run.contract_sha256:
            # A rule that is written back into the contract starts afresh.
            known = {key: was for key, was in known.items() if key in now or not was[1].settings}
        events = [*_contract_changes(earlier, before, run, now), *_verdict_changes(known, earlier, run, now)]
        if earlier.checkers != run.checkers:
            events.append((None, "changed", "checker", f"from {earlier.checkers} to {run.checkers}"))
        reason = f"{run.override} ({run.override_by})" if run.override_by else str(run.override)
        events += [(key, "overridden", "person", reason) for key, one in now.items() if one.overridden]
        yield from ((run, event) for event in events)


def _state(run: LoggedRun) -> tuple[str | None, ...]:
    return run.fingerprint, run.contract_sha256, run.checkers


def _contract_changes(earlier: LoggedRun, before: Results, run: LoggedRun, now: Results) -> Iterator[Event]:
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


def _direction(old: Result, new: Result) -> tuple[Kind, str]:
    """Say whether a rule's new settings are stricter or looser, and what changed in them."""
    if old.is_switched_off != new.is_switched_off:
        return ("removed", "it is switched off") if new.is_switched_off else ("added", "it is switched on")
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
    run: LoggedRun,
    now: Results,
) -> Iterator[Event]:
    for key, new in now.items():
        old_run, old = known.get(key, (earlier, None))
        # Once a drift is published it is the baseline, so its end is no news.
        settled = new.rule.startswith("drift.") and old_run.outcome == "published"
        if (new.is_failing or (new.ran and not settled)) and new.is_failing != bool(old and old.is_failing):
            yield key, _kind(new), _cause(old_run, old, run, new), new.message


def _kind(result: Result) -> Kind:
    if not result.is_failing:
        return "recovered"
    return "started warning" if result.severity == Severity.WARNING else "started failing"


def _more_waived(old: Result, new: Result, rewritten: bool) -> int:
    """Count the findings that new waivers cover, less those whose waivers were removed or expired."""
    before, now = old.facts, new.facts

    def rise(kind: str) -> int:
        return max(0, int(now.get(f"waivers_{kind}", 0)) - int(before.get(f"waivers_{kind}", 0)))

    more = new.waived - old.waived
    if not rewritten:
        return max(min(more, 0), -rise("expired"))
    # A waiver that is still there, and whose finding has grown or gone, is the data's doing.
    return more if more > 0 else min(0, more + rise("outgrown") + rise("unused"))


def _cause(earlier: LoggedRun, old: Result | None, run: LoggedRun, new: Result) -> Cause:
    rewritten = earlier.contract_sha256 != run.contract_sha256
    same_file = run.sha256 is not None and run.sha256 == earlier.sha256
    if old is None:
        return "contract" if rewritten and new.settings else "data"
    if new.count is not None and (more := _more_waived(old, new, rewritten)):
        by_old_waivers = new.count + more > _allowed(old, new.checked or 0)
        return "data and contract" if by_old_waivers == new.is_failing else "contract"
    asked, asks = ((one.expectation, one.mostly, one.max_count) for one in (old, new))
    # A severity says what a failure does, and not whether there is one.
    only_severity = asked == asks and old.severity != new.severity and not same_file
    if rewritten and old.settings != new.settings and not only_severity:
        if same_file or old.expectation != new.expectation or new.count is None or not new.checked:
            return "contract"
        # Only the threshold moved, so today's count can be judged by yesterday's.
        by_old_threshold = new.count > _allowed(old, new.checked)
        return "data and contract" if by_old_threshold == new.is_failing else "contract"
    if old.scope != new.scope:
        return "sampling"
    return "checker" if same_file and earlier.checkers != run.checkers else "data"
