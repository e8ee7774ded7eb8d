"""Every use of a part of Airflow that has no public equivalent, and so may change in any release.

`tests/test_airflow_internals.py` holds each to the installed Airflow.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import structlog
from airflow.sdk.bases.skipmixin import XCOM_SKIPMIXIN_FOLLOWED, XCOM_SKIPMIXIN_KEY
from airflow.sdk.definitions.xcom_arg import _ConcatResult, _MapResult, _ZipResult
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.execution_time.context import InletEventsAccessor
from airflow.sdk.execution_time.lazy_sequence import LazyXComSequence

if TYPE_CHECKING:
    from airflow.sdk import Asset, BaseOperator, Context, TaskGroup

# The XCom in which a branch records its choice, and the key in it that lists the chosen tasks.
BRANCH_XCOM, BRANCH_CHOSEN = XCOM_SKIPMIXIN_KEY, XCOM_SKIPMIXIN_FOLLOWED


class VerdictFailure(AirflowFailException):
    """The data failed and the code did not, so Airflow logs the message and no traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        processors = structlog.get_config()["processors"]
        if _without_traceback not in processors:
            processors.insert(0, _without_traceback)


def _without_traceback(logger: Any, method: str, event: dict[str, Any]) -> dict[str, Any]:
    """Airflow fails a task only by an exception, and has no setting to leave its traceback out."""
    if event.get("event") == "Task failed with exception" and isinstance(sys.exception(), VerdictFailure):
        return event | {"event": str(sys.exception()), "exc_info": None}
    return event


def task_states(context: Context, task_id: str, map_index: int | None = None) -> dict[int, str | None]:
    """Return the state of each instance of a task in this run by its map index, or only of that instance."""
    ti = context["ti"]
    found = ti.get_task_states(ti.dag_id, map_index=map_index, task_ids=[task_id], run_ids=[ti.run_id])
    return {int(key[len(task_id) + 1 :] or -1): state for key, state in found.get(ti.run_id, {}).items()}


def task_state(context: Context, task_id: str, map_index: int) -> str | None:
    """Return the state of one instance of a task, at a cost that does not grow with the number of others."""
    return task_states(context, task_id, None if map_index < 0 else map_index).get(map_index)


def fetched(values: Any) -> Any:
    """Fetch a mapped task's outputs in one request. Airflow's lazy sequence makes a request for each."""
    if isinstance(values, LazyXComSequence):
        return values[:]
    if isinstance(values, _MapResult):
        values.value = fetched(values.value)
    if isinstance(values, _ZipResult | _ConcatResult):
        values.values = list(map(fetched, values.values))
    return values


def expanded_over(task: Any) -> Any:
    """The arguments, not yet rendered, over which a task or its group is mapped. None if it is not."""
    if group := task.get_closest_mapped_task_group():
        return group._expand_input.value
    written = task.dag.get_task(task.task_id)
    return written.expand_input.value if written.get_needs_expansion() else None


def is_built_by_expand(operator: BaseOperator) -> bool:
    """Whether the operator is one instance of a mapped task, which is built only when it runs."""
    return bool(vars(operator)["_BaseOperator__from_mapped"])


def move_into(group: TaskGroup, task: Any) -> None:
    """Move a task that exists from its present group into another."""
    del task.task_group.children[task.node_id]
    task.task_group = None
    group.add(task)


def events_of(asset: Asset) -> Any:
    """An Asset's events, newest first. `inlet_events` knows only the Assets declared at parse time."""
    return InletEventsAccessor(asset_name=asset.name, asset_uri=asset.uri).ascending(False)


def xcoms_of_run(dag_id: str, run_id: str, key: str) -> list[tuple[str, int, Any]]:
    """The task id, map index and value of a run's XComs, oldest first. Only the API server may call it."""
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session

    with create_session() as session:
        rows = session.scalars(XComModel.get_many(dag_ids=dag_id, run_id=run_id, key=key))
        return [
            (row.task_id, row.map_index, row.value) for row in sorted(rows, key=lambda row: row.timestamp)
        ]
