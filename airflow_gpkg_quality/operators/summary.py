"""One verdict over all the gates of a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from airflow.sdk import Context, TriggerRule
from airflow.sdk.exceptions import AirflowFailException

from airflow_gpkg_quality.airflow_internals import task_state, task_states
from airflow_gpkg_quality.operators.arguments import templatable
from airflow_gpkg_quality.operators.base import GpkgOperator
from airflow_gpkg_quality.operators.bracket import BRACKET_KEY, GpkgBracketOperator
from airflow_gpkg_quality.operators.gate import GpkgScanOperator
from airflow_gpkg_quality.plugins.link import route_of
from airflow_gpkg_quality.text import log_safe

_MOST_NAMED = 20
_GOOD = ("passed", "published", "unchanged", "withheld")
# Tasks of a gate, by the order in which their word on the outcome counts.
_CONCLUDING = ("publish", "approval", "blocked", "verdict")


class GpkgSummaryOperator(GpkgOperator):
    """Wait for every gate upstream, list the datasets worst first, and fail if any task upstream did.

    It also writes the integrity page of those datasets, from the gates' history.

    :param page: Where to write the page. By default, in this task's run folder.
    """

    template_fields: Sequence[str] = ("page", *GpkgOperator.template_fields)

    def __init__(self, *, page: Any = None, **kwargs: Any) -> None:
        kwargs["trigger_rule"] = TriggerRule.ALL_DONE
        super().__init__(**kwargs)
        self.page = templatable(page)

    def perform(self, context: Context) -> dict[str, Any]:

        outcomes = sorted(self._outcomes(context), key=lambda one: (one["status"] in _GOOD, one["dataset"]))
        for one in outcomes:
            cause = f": {one['cause']}" if one.get("cause") else ""
            self.log.info("%-11s  %s", one["status"], log_safe(one["dataset"] + cause))
        self._write_page(context, outcomes)
        failed = [one["dataset"] for one in outcomes if one["status"] not in _GOOD]
        summary = {
            "datasets": len(outcomes),
            "statuses": dict(Counter(one["status"] for one in outcomes)),
            "failed": failed[:_MOST_NAMED],
        }
        context["ti"].xcom_push("return_value", summary)
        if failed:
            names = log_safe(", ".join(failed[:_MOST_NAMED]))
            raise AirflowFailException(f"{len(failed)} of {len(outcomes)} datasets failed: {names}")
        # As the run's last task, this one would otherwise turn any other failure green.
        for task_id in sorted(self.get_flat_relative_ids(upstream=True)):
            if "failed" in task_states(context, task_id).values():
                raise AirflowFailException(f"No dataset failed, but the task {task_id} did")
        return summary

    def _write_page(self, context: Context, outcomes: list[dict[str, Any]]) -> None:
        from airflow_gpkg_quality.reports.nightly import write_nightly_page
        from airflow_gpkg_quality.reports.pages import PAGE_FILE

        def of_the_gates(key: str) -> Any:
            return next((one[key] for one in outcomes if one.get(key)), None)

        if history := of_the_gates("history"):
            work_dir = of_the_gates("work_dir")
            with self.optional_output("The integrity page"):
                page = self.page or self.create_run_folder(context, self.dag_id, work_dir) / PAGE_FILE
                names = [one["dataset"] for one in outcomes if one.get("history", history) == history]
                # A page with an address of its own is also read outside Airflow.
                links: dict[str, Any] = {"router": route_of, "prefer_routes": not self.page}
                self.announce_report(context, write_nightly_page(history, page, datasets=names, **links).page)

    def _outcomes(self, context: Context) -> Iterator[dict[str, Any]]:
        for scan in self.get_flat_relatives(upstream=True):
            if not isinstance(scan, GpkgScanOperator):
                continue
            group = scan.task_id.removesuffix("scan")
            ends = [group + name for name in _CONCLUDING if self.dag.has_task(group + name)]
            states = {task_id: task_states(context, task_id) for task_id in (*ends, scan.task_id)}
            for index, state in states[scan.task_id].items():
                if state not in ("skipped", "removed"):
                    blamed = state == "upstream_failed" and _failed_bracket(context, scan, index)
                    yield blamed or _outcome(context, states, scan.task_id, index)


def _failed_bracket(context: Context, scan: GpkgScanOperator, index: int) -> dict[str, Any] | None:
    """The bracket that kept this gate from running knows the dataset and the cause."""
    for task in scan.get_flat_relatives(upstream=True):
        at = index if task.get_closest_mapped_task_group() else -1
        if isinstance(task, GpkgBracketOperator) and task_state(context, task.task_id, at) == "failed":
            found = context["ti"].xcom_pull(task_ids=task.task_id, key=BRACKET_KEY, map_indexes=at)
            return {**found, "status": "failed"} if found else None
    return None


def _outcome(
    context: Context, states: dict[str, dict[int, str | None]], scan: str, index: int
) -> dict[str, Any]:
    unknown = {"dataset": scan if index < 0 else f"{scan}[{index}]", "status": "not checked"}
    for task_id, by_index in states.items():
        if by_index.get(index) not in ("success", "failed"):
            continue
        found = context["ti"].xcom_pull(task_ids=task_id, map_indexes=index) or {}
        if found.get("dataset"):
            # A scan's own "passed" is no outcome: the task that should have acted on it broke.
            unfinished = found["status"] in _GOOD and (task_id == scan or by_index[index] == "failed")
            return found | {"status": "unfinished"} if unfinished else found
    return unknown
