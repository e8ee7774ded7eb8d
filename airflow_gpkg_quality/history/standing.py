"""Find the faults that still stand: a fault stands until a check that could see it passes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.history.log import Log, Results
from airflow_gpkg_quality.history.rows import LoggedRun, Result
from airflow_gpkg_quality.results import VERIFICATION, level_of

# A step that is missing from this many runs in a row is taken to be renamed or removed.
_RUNS_UNTIL_RETIRED = 45


class Faults(NamedTuple):
    """A run, and those of its failing rules that no later run has passed."""

    run: LoggedRun
    results: list[Result]


class _Check(NamedTuple):
    run: LoggedRun
    results: Results

    @property
    def kind(self) -> tuple[str, bool]:
        """What was checked: a delivery, the published file, or one side of a bracketed step."""
        return self.run.point, VERIFICATION in self.results

    @property
    def series(self) -> tuple[object, ...]:
        return self.run.step, self.kind, self.run.contract

    def ran_level(self, level: str) -> bool:
        if level == "drift":  # It runs only where there is a baseline.
            return any(one.ran and level_of(one.rule) == level for one in self.results.values())
        return self.run.levels is None or level in self.run.levels.split(", ")


def deciding_faults(log: Log) -> Faults:
    """Return the newest run whose failure still stands, or else the latest run.

    If the latest run saw only part of the file, the warnings that it could not see are added to its own.
    """
    checks = _distinct_checks(log)
    recent = {run.dag_run for run in log.last(_RUNS_UNTIL_RETIRED).runs}
    active = {one.series for one in checks if one.run.dag_run in recent}
    latest = checks[-1]
    warnings = {key: one for key, one in latest.results.items() if one.is_failing}
    for at, check in reversed(list(enumerate(checks))):
        may_be_hidden = latest.run.is_partial and latest.run.stage == check.run.stage
        if not (check.run.has_failed or may_be_hidden):
            continue
        later = [one for one in checks[at + 1 :] if not one.run.is_beside(check.run)]
        faults = _still_failing(check, later, is_retired=check.series not in active)
        if faults is not None and check.run.has_failed:
            return Faults(check.run, faults)
        for one in faults or ():
            if one.severity == Severity.WARNING and not one.rule.startswith(("drift.", "publication.")):
                warnings.setdefault(one.key, one)
    return Faults(latest.run, list(warnings.values()))


def _distinct_checks(log: Log) -> list[_Check]:
    """Keep the last of the runs that checked alike and found alike, since years of runs have few kinds."""
    published = [run for run in log.runs if run.outcome == "published" or run.is_rollback]
    start = 0
    # Nothing stands from before the last but one file was published.
    for run in reversed(published):
        if run.sha256 != published[-1].sha256 and not run.is_beside(published[-1]):
            start = next(at for at, one in enumerate(log.runs) if one.is_beside(run))
            break
    alike: dict[object, LoggedRun] = {}
    for run in log.runs[start:]:
        how = run.stage, run.run_scope, run.sample, run.levels, run.contract_sha256
        key = how, run.outcome, run.fingerprint
        alike.pop(key, None)
        alike[key] = run
    results = log.results(alike.values())
    return [_Check(run, results[run.attempt]) for run in alike.values()]


def _still_failing(check: _Check, later: Sequence[_Check], *, is_retired: bool) -> list[Result] | None:
    """Return the check's failing rules that no later check has passed, or None if its verdict is undone."""
    if any(_supersedes(one.run, check.run) for one in later):
        return None
    retries = [one for one in later if one.run.was_checked and _does_same_job(one, check, is_retired)]
    if retries and not check.run.was_checked:
        return None
    failing = [one for one in check.results.values() if one.is_failing]
    left = [fault for fault in failing if not any(_passes(one, fault, check, is_retired) for one in retries)]
    if check.run.has_failed and not any(one.blocks for one in left):
        # A run can fail with no rule to blame, as when the destination changed under it.
        is_blameless = not any(one.blocks for one in failing)
        return left if is_blameless and not retries else None
    return left


def _does_same_job(later: _Check, earlier: _Check, is_retired: bool) -> bool:
    """Whether both check the same file, or its successor. A published file says nothing of a delivery."""
    new, old = later.run, earlier.run
    if new.stage != old.stage:
        return is_retired and later.kind == earlier.kind
    is_same_task = old.dag_id is not None and new.dag_id == old.dag_id
    return later.kind == earlier.kind or is_same_task or _same_bytes(new, old)


def _supersedes(later: LoggedRun, failed: LoggedRun) -> bool:
    """Whether a later run undoes a failure whichever rules it had."""
    if (later.outcome == "published" or later.is_rollback) and later.sha256 != failed.sha256:
        return True
    if failed.point != "delivery":
        # A later run of the pipeline got past the bracket.
        is_other_run = later.dag_id == failed.dag_id and later.run_id.partition("[")[0] != failed.run_id
        return is_other_run and later.point == "delivery"
    is_accepted = later.outcome in ("published", "unchanged") and not later.is_partial
    return is_accepted and later.stage == failed.stage


def _passes(later: _Check, fault: Result, earlier: _Check, is_retired: bool) -> bool:
    """Whether a later check could see a rule's fault, and did not find it."""
    new, old = later.run, earlier.run
    same_terms = new.contract == old.contract or not old.contract or (is_retired and bool(new.contract))
    if (found := later.results.get(fault.key)) is None:
        # The rule is gone for good only if the contract or the file has changed, and its level was run.
        has_changed = new.contract_sha256 != old.contract_sha256 or not (
            _same_bytes(new, old) or None in (new.sha256, old.sha256)
        )
        return same_terms and has_changed and later.ran_level(level_of(fault.rule, ""))
    if not (same_terms or found.settings == fault.settings):
        return False
    if found.is_switched_off or found.overridden:
        return True
    same_rows = (found.scope, new.sample) == (fault.scope, old.sample)
    saw_as_much = found.scope == "full" or (same_rows and (found.checked or 0) >= (fault.checked or 0))
    return saw_as_much and found.ran and not (found.blocks if fault.blocks else found.is_failing)


def _same_bytes(one: LoggedRun, other: LoggedRun) -> bool:
    return one.sha256 is not None and one.sha256 == other.sha256
