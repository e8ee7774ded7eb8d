"""The tasks of a gate that scan, choose the way, and end a run that publishes nothing."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from airflow.sdk import AssetAlias
from airflow.sdk.bases.branch import BranchMixIn

from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.operators.assets import announce_if_owed
from airflow_gpkg_quality.operators.base import current_run
from airflow_gpkg_quality.operators.judging import CASE_KEY, GpkgJudgingOperator
from airflow_gpkg_quality.storage import locate

if TYPE_CHECKING:
    from airflow.sdk import Context


class GpkgScanOperator(GpkgJudgingOperator):
    """Read the file once, for all levels. Bad data does not fail this task."""

    def perform(self, context: Context) -> dict[str, Any]:
        from airflow_gpkg_quality.reports.text import log_safe

        try:
            case = self.open_case(context)
        except GpkgQualityError as error:
            self._record_failure(context, error)
            raise
        summary = case.summary(case.judgement.report)
        self.log.info("Verdict: %s", log_safe(summary["cause"] or "passed"))
        context["ti"].xcom_push(CASE_KEY, asdict(case))
        return summary

    def _record_failure(self, context: Context, error: GpkgQualityError) -> None:
        """Or the history and the nightly summary would go on showing this dataset's last good run."""
        from airflow_gpkg_quality.findings import Severity
        from airflow_gpkg_quality.manifest import Manifest
        from airflow_gpkg_quality.operators.gate_run import add_to_history
        from airflow_gpkg_quality.reports.text import log_safe
        from airflow_gpkg_quality.results import Record, Report, Status

        summary = {
            "dataset": self.dataset,
            "passed": False,
            "status": "not checked",
            "cause": log_safe(error),
        }
        history = self.history_address()
        context["ti"].xcom_push("return_value", summary | {"history": history})
        message = f"could not be checked: {error}"
        with suppress(GpkgQualityError):
            report = Report(
                path=str(locate(self.path)),
                dataset=self.dataset,
                steward=self.steward,
                results=(
                    Record(
                        rule="file.readable", status=Status.ERRORED, severity=Severity.ERROR, message=message
                    ),
                ),
                manifest=Manifest(sha256=None, bytes=0, run=current_run(context)),
            )
            if self.dataset and history:
                add_to_history(history, report, self.history_step)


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
        from airflow_gpkg_quality.gate.override import beyond_override
        from airflow_gpkg_quality.reports.text import log_safe

        case = self.open_case(context)
        judgement, report = case.judgement, case.judgement.report
        override, why_not = case.override(context)
        needs_override = judgement.rolled_back or not report.passed
        if why_not and needs_override:
            self.log.warning("%s", log_safe(why_not))
        if override or not needs_override or case.in_place.override:
            return self.do_branch(context, self.if_passed)
        if judgement.destination:
            scan: Any = self.dag.get_task(self.scan) if self.scan else self
            announce_if_owed(self, context, self.outlet, judgement.destination, self.dataset, scan.asset)
        if self.if_approvable and not (beyond_override(report) or case.in_place.found):
            return self.do_branch(context, self.if_approvable)
        # The publisher itself refuses a file that was rolled back.
        return self.do_branch(context, self.if_passed if report.passed else self.if_blocked)


class GpkgVerdictOperator(GpkgJudgingOperator):
    """Record the verdict, publish nothing, and fail unless the file passed."""

    ui_color = "#ffe0b2"

    def perform(self, context: Context) -> dict[str, Any]:
        case = self.open_case(context)
        report = case.judgement.report
        if case.judgement.destination and not report.passed:
            report = case.blocked(case.override(context)[1])
        return case.summary(case.conclude(self, context, report))
