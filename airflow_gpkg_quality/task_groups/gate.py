"""The gate: scan once, report each level, and then publish or turn the run red."""

from __future__ import annotations

import inspect
from datetime import timedelta
from typing import Any

from airflow.sdk import TaskGroup, TriggerRule

from airflow_gpkg_quality.operators import checks
from airflow_gpkg_quality.operators.assets import is_fixed
from airflow_gpkg_quality.operators.gate import GpkgGateBranchOperator, GpkgScanOperator, GpkgVerdictOperator
from airflow_gpkg_quality.operators.judging import DEFAULT_GROUP, GpkgJudgingOperator
from airflow_gpkg_quality.operators.publish import GpkgPublishOperator

_LEVELS = (
    checks.GpkgFileCheckOperator,
    checks.GpkgLayerCheckOperator,
    checks.GpkgColumnCheckOperator,
    checks.GpkgGeometryCheckOperator,
    checks.GpkgTopologyCheckOperator,
    checks.GpkgDriftCheckOperator,
)
_FOR_THE_SCAN = {
    *inspect.signature(GpkgJudgingOperator.__init__).parameters,
    *("dataset", "work_dir", "retention", "trigger_rule", "inlets"),
} - {"self", "kwargs"}


def quality_gate(
    *,
    path: Any,
    contract: Any = None,
    destination: Any = None,
    group_id: str = DEFAULT_GROUP,
    level_tasks: bool = True,
    approval: bool | timedelta = False,
    approvers: Any = None,
    **options: Any,
) -> TaskGroup:
    """Judge the file at `path`, and publish it to `destination` if it passes. The run is red if it does not.

    Without a destination the gate judges and records, and publishes nothing.

    :param level_tasks: Show each level as a task of its own. The verdict is the same without them.
    :param approval: Ask a person about a file that an override could pass. A `timedelta` limits the wait.
    :param approvers: The only users who may answer, as Airflow's `assigned_users`.
    :param options: The arguments of `GpkgScanOperator`, and any that Airflow's operators take.
    """
    scanning = {name: options.pop(name) for name in _FOR_THE_SCAN & set(options)}
    # An argument that is passed as None would hide the one in the DAG's default_args.
    named = {"contract": contract, "destination": destination}
    scanning |= {name: value for name, value in named.items() if value is not None}
    placing = {"dag": options.get("dag"), "parent_group": options.pop("task_group", None)}
    outlets = options.pop("outlets", None)
    # A trigger rule in the DAG's default_args must not carry the gate past a failure.
    options["trigger_rule"] = TriggerRule.ALL_SUCCESS
    placing = {name: value for name, value in placing.items() if value}
    with TaskGroup(group_id, add_suffix_on_collision=True, **placing) as group:
        if mapped := any(group.iter_mapped_task_groups()):
            options.setdefault("map_index_template", "{{ task.dataset }}")
        scan = GpkgScanOperator(task_id="scan", path=path, **(options | scanning))
        if approval and scan.destination is None:
            raise ValueError("approval= needs a destination= to publish to")
        if mapped and is_fixed(scan.dataset) and not is_fixed(scan.destination or scan.path):
            raise ValueError("Mapped gates would share one dataset=; map it too, or leave it out")
        options["scan"] = scan.task_id
        levels = [kind(task_id=kind.levels[0], **options) for kind in _LEVELS if level_tasks]
        scan.set_downstream(levels)
        if scan.destination is None:
            GpkgVerdictOperator(task_id="verdict", outlets=outlets, **options).set_upstream(levels or scan)
            return group

        ways: dict[str, GpkgJudgingOperator] = {
            "if_blocked": GpkgVerdictOperator(task_id="blocked", **options)
        }
        if approval:
            from airflow_gpkg_quality.operators.approval import GpkgApprovalOperator

            timeout = approval if isinstance(approval, timedelta) else None
            ways["if_approvable"] = GpkgApprovalOperator(
                task_id="approval", response_timeout=timeout, assigned_users=approvers, **options
            )
        # Airflow 3.3 skips a task that needs one success before a mapped group has been expanded.
        rule = TriggerRule.NONE_FAILED if mapped else TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS
        # The group's only leaf, so that `gate >> next` runs after a publication and never after a block.
        publish = GpkgPublishOperator(
            task_id="publish",
            approval=ways["if_approvable"].task_id if approval else None,
            outlets=outlets,
            **(options | {"trigger_rule": rule}),
        )
        publish.set_upstream(list(ways.values()))
        ways["if_passed"] = publish
        choices = {way: task.task_id for way, task in ways.items()}
        branch = GpkgGateBranchOperator(task_id="branch", **choices, **options)
        branch.set_upstream(levels or scan)
        branch.set_downstream(list(ways.values()))
    return group
