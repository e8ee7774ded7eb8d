"""The tasks of a gate that scan, choose the way, and end a run that publishes nothing."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from airflow.sdk import AssetAlias, Context
from airflow.sdk.bases.branch import BranchMixIn

from airflow_gpkg_quality.operators.assets import announce
from airflow_gpkg_quality.operators.judging import GATE_RUN_KEY, GpkgJudgingOperator
from airflow_gpkg_quality.text import log_safe


class GpkgScanOperator(GpkgJudgingOperator):
    """Read the file once, for all levels. Bad data does not fail this task."""

    def perform(self, context: Context) -> dict[str, Any]:
        run = self.open_run(context)
        summary = run.summary(run.scan.report)
        self.log.info("Verdict: %s", log_safe(summary["cause"] or "passed"))
        context["ti"].xcom_push(GATE_RUN_KEY, asdict(run))
        return summary


class GpkgGateBranchOperator(GpkgJudgingOperator, BranchMixIn):
    """Follow one of the tasks directly downstream, by the verdict and the run's override.

    :param if_passed: The task for a file that passed, or that the override passes.
    :param if_blocked: The task for any other.
    :param if_approvable: If given, the task for a blocked file that an override could pass.
    """

    inherits_from_skipmixin = True

    def __init__(
        self, *, if_passed: str, if_blocked: str, if_approvable: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.if_passed = if_passed
        self.if_blocked = if_blocked
        self.if_approvable = if_approvable
        # Only a task that succeeds emits events, and in a blocked run this is the last that does.
        self.outlet = AssetAlias(f"{self.dag_id}.{self.task_id}")
        self.outlets = [*self.outlets, self.outlet]

    def perform(self, context: Context) -> Any:
        from airflow_gpkg_quality.gate.decision import decide

        run = self.open_run(context)
        scan, (override, refused) = run.scan, run.override(context)
        action = decide(scan, run.destination if scan.destination else None, override).action
        if refused and (scan.rolled_back or not scan.report.passed):
            self.log.warning("%s", log_safe(refused))
        if action == "publish":
            return self.do_branch(context, self.if_passed)
        if scan.destination:
            announce(self, context, self.outlet, scan.destination)
        if self.if_approvable and action == "approvable":
            return self.do_branch(context, self.if_approvable)
        # The publisher itself refuses a file that was rolled back.
        return self.do_branch(context, self.if_passed if scan.report.passed else self.if_blocked)

    def get_openlineage_facets_on_start(self, *, succeeded: bool = False) -> Any:
        from airflow_gpkg_quality.operators.lineage.tasks import check_lineage

        return check_lineage(self.path)


class GpkgVerdictOperator(GpkgJudgingOperator):
    """Record the verdict, publish nothing, and fail unless the file passed."""

    ui_color = "#ffe0b2"

    def perform(self, context: Context) -> dict[str, Any]:
        from airflow_gpkg_quality.gate.release import block, with_note

        run = self.open_run(context)
        report = run.scan.report
        if run.scan.destination and not report.passed:
            report = with_note(block(run.scan, run.destination), run.override(context)[1])
        return run.summary(run.conclude(self, context, report))
