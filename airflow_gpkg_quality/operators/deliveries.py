"""Tell the sensors upstream of a check which of their deliveries have been judged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context

from airflow_gpkg_quality.operators.base import gates_among, map_index_of
from airflow_gpkg_quality.operators.mapping import index_of, mapped_items

if TYPE_CHECKING:
    from airflow_gpkg_quality.operators.base import GpkgOperator

# The XCom in which a sensor leaves its `work_dir`, and the `signatures` of the files that it handed on.
DELIVERIES_KEY = "gpkg_deliveries"


def note_judged(
    task: GpkgOperator,
    context: Context,
    status: str,
    read: dict[str, str] | None = None,
    gate_names: Sequence[str] = (),
) -> None:
    """Note the verdict on the deliveries that sensors upstream handed on, so that they are not taken again.

    :param read: The signature of the file that the task judged, which may have been made from a delivery.
    """
    from airflow_gpkg_quality.gate.deliveries import JudgedDeliveries

    later = task.get_flat_relatives(upstream=False)
    if status in ("passed", "withheld") and any(map(_reads_a_file, later)):
        return  # If the check that follows breaks, the delivery must be taken again.
    ti, read = context["ti"], read or {}
    handed = _handed_on(task, context)
    direct = [one for one in handed if read.keys() & one["signatures"].keys()]
    for one in direct or handed:
        for path, signature in (read if direct else _sources(one["signatures"], task, context)).items():
            JudgedDeliveries(ti.dag_id, one["work_dir"]).add(
                path, signature, status=status, run_id=ti.run_id, gate_names=gate_names
            )


def _reads_a_file(task: Any) -> bool:
    kind = getattr(task, "operator_class", type(task))
    return getattr(kind, "judges_deliveries", False) and not getattr(task, "scan", None)


def _handed_on(task: GpkgOperator, context: Context) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    for sensor in task.get_flat_relatives(upstream=True):
        if getattr(getattr(sensor, "operator_class", type(sensor)), "hands_on_deliveries", False):
            index = index_of(task, sensor, context)
            which: Any = {} if index < 0 and sensor.get_needs_expansion() else {"map_indexes": index}
            pulled = context["ti"].xcom_pull(task_ids=sensor.task_id, key=DELIVERIES_KEY, **which) or []
            found += [pulled] if isinstance(pulled, dict) else filter(None, pulled)
    return found


def _sources(signatures: dict[str, str], task: GpkgOperator, context: Context) -> dict[str, str]:
    """The deliveries from which the task's file was made: those that have no task of their own."""
    index, paths = map_index_of(context), set(signatures)
    if index >= 0 and len(paths) > 1:
        paths &= mapped_items(task, context)[index]
    before = task.get_flat_relative_ids(upstream=True)
    paths -= {str(gate.path) for gate in gates_among(task.dag.tasks) if gate.task_id not in before}
    return {path: signatures[path] for path in paths}
