"""The gate: scan once, report each level, and then publish or turn the run red."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from airflow.sdk import Asset, TaskGroup, TriggerRule

from airflow_gpkg_quality.operators import checks
from airflow_gpkg_quality.operators.assets import is_fixed
from airflow_gpkg_quality.operators.base import Notifier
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
# An argument that is left out takes its value from the DAG's default_args, or else from the operator.
_LEFT_OUT: Any = ...


def quality_gate(
    *,
    path: Any,
    contract: Any = None,
    destination: Any = None,
    variables: Any = _LEFT_OUT,
    baseline: Any = _LEFT_OUT,
    dataset: Any = _LEFT_OUT,
    sample: Any = _LEFT_OUT,
    seed: Any = _LEFT_OUT,
    publish_sampled: bool = _LEFT_OUT,
    incremental: bool = _LEFT_OUT,
    verify: bool | None = _LEFT_OUT,
    keep: int = _LEFT_OUT,
    quarantine: Any = _LEFT_OUT,
    work_dir: Any = _LEFT_OUT,
    retention: timedelta | None = _LEFT_OUT,
    history: Any = _LEFT_OUT,
    asset: Asset | None = _LEFT_OUT,
    workers: int | None = _LEFT_OUT,
    notify: Notifier | Sequence[Notifier] | None = _LEFT_OUT,
    group_id: str = DEFAULT_GROUP,
    level_tasks: bool = True,
    approval: bool | timedelta = False,
    approvers: Any = None,
    **options: Any,
) -> TaskGroup:
    """Judge the file at `path`, and publish it to `destination` if it passes. The run is red if it does not.

    :param path: The delivery. Like the other addresses, it may be a template or an XComArg.
    :param contract: A contract's address, or a mapping. A relative path is beside the DAG file.
    :param destination: The published file. Without one, the gate judges and records, and publishes nothing.
    :param variables: Values for the contract's `${name}`.
    :param baseline: A manifest or GeoPackage for the drift rules, in place of the published file or the
        nearest earlier release. False marks each new destination as an independent partition.
    :param dataset: The name in the history, in alerts and in an override. By default, the destination's.
    :param sample: Check only this many rows of each layer.
    :param seed: Chooses the sample's rows.
    :param publish_sampled: Let the verdict on a sample publish the file. Otherwise the file is withheld.
    :param incremental: Without a destination, check only the rows that have changed since the baseline.
    :param verify: The file must match the manifest beside it. By default, if it has one and no destination.
    :param keep: How many earlier versions are kept for a rollback. By default 3.
    :param quarantine: The folder that keeps each blocked delivery with its results.
    :param work_dir: Where runs keep their records and reports. Every worker must reach it.
    :param retention: How long a run's folder is kept there. By default 30 days; None keeps it for good.
    :param history: The history's folder. By default `history` in `work_dir`; False keeps none.
    :param asset: The Asset that gets the event, in place of the destination's own.
    :param workers: The number of processes that share the scan. By default, one for each core.
    :param notify: Airflow notifiers, called when a task fails for good or waits for approval.
    :param group_id: The id of the task group.
    :param level_tasks: Show each level as a task of its own. The verdict is the same without them.
    :param approval: Ask a person about a file that an override could pass. A `timedelta` limits the wait.
    :param approvers: The only users who may answer, as Airflow's `assigned_users`.
    :param options: Any that Airflow's operators take. `trigger_rule` and `inlets` go to the scan alone.
    """
    scanning = {
        "variables": variables,
        "baseline": baseline,
        "dataset": dataset,
        "sample": sample,
        "seed": seed,
        "publish_sampled": publish_sampled,
        "incremental": incremental,
        "verify": verify,
        "keep": keep,
        "quarantine": quarantine,
        "work_dir": work_dir,
        "retention": retention,
        "history": history,
        "asset": asset,
        "workers": workers,
        **{name: options.pop(name, _LEFT_OUT) for name in ("trigger_rule", "inlets")},
    }
    scanning = {name: value for name, value in scanning.items() if value is not _LEFT_OUT}
    if notify is not _LEFT_OUT:
        options["notify"] = notify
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
            options.setdefault("map_index_template", "{{ task.result.dataset or task.dataset }}")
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
        publish.set_upstream([*levels, *ways.values()])
        ways["if_passed"] = publish
        choices = {way: task.task_id for way, task in ways.items()}
        branch = GpkgGateBranchOperator(task_id="branch", **choices, **options)
        # It needs only the scan. After the levels, it would wait for one more round of the scheduler.
        branch.set_upstream(scan)
        branch.set_downstream(list(ways.values()))
    return group
