"""Checks before and after a step, so that the run which broke the topology says which task did it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

from airflow.sdk import BaseOperator, TaskGroup, TriggerRule, XComArg

from airflow_gpkg_quality.airflow_internals import move_into
from airflow_gpkg_quality.operators.bracket import (
    GpkgAfterStepOperator,
    GpkgBeforeStepOperator,
    closes_bracket_of,
)
from airflow_gpkg_quality.operators.steps import STEP_KEY, GpkgStepOperator


class Bracket(TaskGroup):
    """The check before, the step, and the check after."""

    @property
    def output(self) -> XComArg:
        """The address of the file after the step. A task that takes it waits for the verdict."""
        (after,) = self.get_leaves()
        output: XComArg = after.output
        return output


def topology_bracket(
    step: BaseOperator | XComArg,
    *,
    before: Any = None,
    after: Any = None,
    contract: Any = None,
    layer: Any = None,
    layer_after: Any = None,
    layer_class: str | None = None,
    margin: int | Mapping[str, int] = 0,
    rise_margin: int | Mapping[str, int] | None = None,
    nudge_m: Any = None,
    keeps_ids: bool | str | Sequence[str] = False,
    **options: Any,
) -> Bracket:
    """Measure topology on both sides of `step`, and fail if it made defects of a rule that blocks.

    :param step: Any operator, or what calling a TaskFlow task returned. It keeps its task id.
    :param before: The file that it reads. Our step operators know theirs.
    :param after: The file that it writes. By default the target of a step operator, or what a TaskFlow
        task returns.
    :param contract: The contract whose layer classes and topology settings apply.
    :param layer: The layer to measure. By default a step operator's, or else each of the contract's.
    :param layer_after: The layer's name after the step, if the step renames it.
    :param layer_class: The layer's class, such as "partition", in place of the contract's.
    :param margin: How many new and grown findings pass: one number, or one for each rule.
    :param rise_margin: By how many the count may rise, if by fewer than `margin`.
    :param nudge_m: How far the step may move an edge. By default a simplify step's tolerance, or else 0.
    :param keeps_ids: Fail if an id is lost. True takes the contract's `id_column`; or name the column.
    :param options: `tolerance_m`, `variables`, `history`, `dataset`, `work_dir`, `notify`, `workers`, and any
        that Airflow's operators take.
    """
    task: Any = getattr(step, "operator", step) if isinstance(step, XComArg) else step
    if not isinstance(task, BaseOperator):
        raise TypeError(
            f"topology_bracket takes one task, not {type(task).__name__}. Call a TaskFlow function first; "
            "to map a step, put it and its bracket in a mapped task group"
        )
    if any(closes_bracket_of(other, task) for other in task.downstream_list):
        raise ValueError(f"{task.task_id} has a bracket already")
    step_result = None
    if isinstance(task, GpkgStepOperator):
        before, after = task.source if before is None else before, task.output if after is None else after
        layer, step_result = task.layer if layer is None else layer, cast(Any, task.output)[STEP_KEY]
        shared = {"dataset": task.dataset, "work_dir": task.work_dir, "notify": task.notify or None}
        options = {name: value for name, value in shared.items() if value is not None} | options
    elif after is None and isinstance(step, XComArg):
        after = step
    if before is None or after is None:
        raise ValueError(
            f"the bracket of {task.task_id} needs before= and after=: the files it reads and writes"
        )
    if contract is None and ((layer_class is None and not keeps_ids) or layer is None):
        raise ValueError(f"the bracket of {task.task_id} needs a contract=, or layer= and layer_class=")

    upstream, downstream = list(task.upstream_list), list(task.downstream_list)
    group = _group_around(task)
    options |= {"step": task.task_id, "contract": contract, "layer": layer, "layer_class": layer_class}
    options |= {"dag": task.dag, "task_group": group, "keeps_ids": keeps_ids}
    # The step's trigger rule says when the bracket may start. Within it, each task needs the one before.
    start = {"trigger_rule": options.pop("trigger_rule", task.trigger_rule)}
    first = GpkgBeforeStepOperator(task_id=f"{task.task_id}_before", path=before, **(options | start))
    last = GpkgAfterStepOperator(
        task_id=f"{task.task_id}_after",
        path=after,
        before=first.output,
        step_result=step_result,
        layer_after=layer_after,
        margin=margin,
        rise_margin=rise_margin,
        nudge_m=nudge_m,
        trigger_rule=TriggerRule.ALL_SUCCESS,
        **options,
    )
    first.set_upstream(upstream)
    # A step that reads a bracketed step's output waits for that bracket's verdict too.
    first.set_upstream(
        [end for one in upstream for end in one.downstream_list if closes_bracket_of(end, one)]
    )
    first.set_downstream(task)
    last.set_upstream(task)
    last.set_downstream(downstream)
    return group


def _group_around(task: BaseOperator) -> Bracket:
    parent: Any = task.task_group
    name = task.task_id.rpartition(".")[2] if parent.group_id and parent.prefix_group_id else task.task_id
    group = Bracket(f"{name}_bracket", prefix_group_id=False, dag=task.dag, parent_group=parent)
    move_into(group, task)
    return group
