"""Which dataset a gate judges, for the gate and for the brackets before it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context, XComArg
from jinja2 import TemplateError

from airflow_gpkg_quality.gate.naming import DatasetNames, Kind, words
from airflow_gpkg_quality.gate.verdict import dataset_name
from airflow_gpkg_quality.operators.arguments import given
from airflow_gpkg_quality.operators.assets import is_fixed
from airflow_gpkg_quality.operators.base import gates_among, history_folder, map_index_of
from airflow_gpkg_quality.operators.mapping import index_of, mapped_items
from airflow_gpkg_quality.publication.names import sidecar_of
from airflow_gpkg_quality.storage import locate
from airflow_gpkg_quality.storage.dates import mask_dates

if TYPE_CHECKING:
    from airflow_gpkg_quality.operators.bracket import GpkgBracketOperator
    from airflow_gpkg_quality.operators.judging import GpkgJudgingOperator


def dataset_of(gate: GpkgJudgingOperator, context: Context, rendered: Mapping[str, Any] | None = None) -> str:
    """Name a gate's dataset, so that `north/parcels.gpkg` and `south/parcels.gpkg` share no history.

    :param rendered: The gate's arguments, for a gate that has not started and so has not rendered its own.
    """
    arguments, field = rendered or vars(gate), _named_after(gate)
    file = locate(given(field, arguments[field]))
    names = DatasetNames(history_folder(arguments["history"], arguments["work_dir"]))
    if gate.dataset:
        if field == "destination" and not gate.levels:
            names.record(file, str(gate.dataset))
        return str(gate.dataset)
    if name := names.recorded(file):
        return name
    kind: Kind = "published" if field == "destination" or sidecar_of(file).exists() else "delivered"
    written: Any = gate.dag.get_task(gate.task_id)
    mapped = written.get_needs_expansion()
    varies = not mapped and not is_fixed(getattr(written, field))
    # One gate whose delivery moves, as from one day's folder to the next, judges one dataset.
    if gate.levels or (varies and kind == "delivered"):
        return dataset_name(file)
    peers = mapped_items(gate, context)
    if not (mapped or varies):
        files = (getattr(one, field) for one in gates_among(gate.dag.tasks) if _named_after(one) == field)
        peers = [{text} for text in set(filter(is_fixed, files))]
    return names.assign(file, kind, [set[str]().union(*map(words, texts)) for texts in peers])


def judges_several_releases(task: Any, context: Context) -> bool:
    """Return whether another item of this mapped task has one of this item's texts with another date."""
    if (index := map_index_of(context)) < 0:
        return False
    items = mapped_items(task, context)
    own = items[index] if index < len(items) else set()
    shapes = set(map(mask_dates, own)) - own
    return any(mask_dates(text) in shapes for texts in items for text in texts - own)


def dataset_downstream(task: GpkgBracketOperator, context: Context) -> str | None:
    """Name the one dataset that the gates after a bracket judge, if it can be known before they run."""
    found = {
        _name_ahead(gate, task, context) for gate in gates_among(task.get_flat_relatives(upstream=False))
    }
    return found.pop() if len(found) == 1 else None


def _name_ahead(gate: GpkgJudgingOperator, task: GpkgBracketOperator, context: Context) -> str | None:
    if gate.get_closest_mapped_task_group() and index_of(task, gate, context) < 0:
        return None
    fields = ("dataset",) if gate.dataset is not None else (_named_after(gate), "history", "work_dir")
    arguments: dict[str, Any] = {name: getattr(gate, name) for name in fields}
    needed = {other.task_id for other, _ in XComArg.iter_xcom_references(arguments)}
    pulls = any(isinstance(value, str) and "xcom_pull" in value for value in arguments.values())
    # Both sides of a bracket must come to the same answer, so only what runs before its step counts.
    if pulls or not needed <= task.dag.get_task(task.step).get_flat_relative_ids(upstream=True):
        return None
    with suppress(TemplateError):
        rendered = task.render_template(arguments, context)
        return (
            dataset_of(gate, context, rendered)
            if gate.dataset is None
            else str(rendered["dataset"] or "") or None
        )
    return None


def _named_after(gate: GpkgJudgingOperator) -> str:
    return "destination" if "destination" in gate.supplied else "path"
