"""What each step did to the counts, from the measurements before and after it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from airflow_gpkg_quality.history.log import Log, Results
from airflow_gpkg_quality.history.rows import Result
from airflow_gpkg_quality.history.trend import Conditions, incomparable


@dataclass(frozen=True, slots=True)
class Delta:
    dataset: str
    checked_at: datetime
    run_id: str
    step: str
    key: str
    rule: str
    layer: str | None
    before: int | None
    after: int | None
    # None if a side was not counted, or the two cannot be compared. `note` then says why.
    delta: int | None
    checked_before: int | None
    checked_after: int | None
    note: str | None


def step_deltas(log: Log) -> list[Delta]:
    """List a delta for each rule of each step that was measured both before and after, oldest first."""
    sides = {run.identity: run for run in log.runs if run.point in ("before", "after")}
    results = log.results(sides.values())
    deltas = []
    for run in sides.values():
        earlier = sides.get((*run.dag_run, run.step, "before"))
        if run.point != "after" or earlier is None:
            continue
        for before, after in _paired(results[earlier.attempt], results[run.attempt]):
            note: str | None
            if before.count is None or after.count is None:
                delta, note = None, (after if before.ran else before).message
            else:
                note = incomparable(Conditions.of(earlier, before), Conditions.of(run, after))
                delta = None if note else after.count - before.count
            name = run.step, after.key, after.rule, after.layer
            counts = before.count, after.count, delta, before.checked, after.checked
            deltas.append(Delta(log.dataset, run.checked_at, run.run_id, *name, *counts, note))
    return deltas


def _paired(before: Results, after: Results) -> list[tuple[Result, Result]]:
    """Pair each rule's results. A layer that the step wrote under a new name is still the same layer."""
    old, new = ({one.layer for one in side.values() if one.layer} for side in (before, after))
    renamed = dict(zip(new - old, old - new, strict=True)) if len(new - old) == len(old - new) == 1 else {}
    by_name = {(one.rule, one.layer, one.column_name): one for one in before.values()}
    names = (
        (one, (one.rule, renamed.get(one.layer or "", one.layer), one.column_name)) for one in after.values()
    )
    return [(by_name[name], one) for one, name in names if name in by_name]
