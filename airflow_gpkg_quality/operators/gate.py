"""The tasks of a gate that scan, choose the way, and end a run that publishes nothing."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from airflow.sdk.bases.branch import BranchMixIn

from airflow_gpkg_quality.operators.judging import CASE_KEY, GpkgJudgingOperator

if TYPE_CHECKING:
    from airflow.sdk import Context


class GpkgScanOperator(GpkgJudgingOperator):
    """Read the file once, for all levels. Bad data does not fail this task."""

    def perform(self, context: Context) -> dict[str, Any]:
        case = self.open_case(context)
        summary = case.summary(case.judgement.report)
        self.log.info("Verdict: %s", summary["cause"] or "passed")
        context["ti"].xcom_push(CASE_KEY, asdict(case))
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

    def perform(self, context: Context) -> Any:
        from airflow_gpkg_quality.gate.override import beyond_override

        case = self.open_case(context)
        report = case.judgement.report
        override, why_not = case.override(context)
        if why_not:
            self.log.warning("%s", why_not)
        if report.passed or override:
            chosen = self.if_passed
        elif self.if_approvable and not beyond_override(report):
            chosen = self.if_approvable
        else:
            chosen = self.if_blocked
        return self.do_branch(context, chosen)


class GpkgVerdictOperator(GpkgJudgingOperator):
    """Record the verdict, publish nothing, and fail unless the file passed."""

    ui_color = "#ffe0b2"

    def perform(self, context: Context) -> dict[str, Any]:
        case = self.open_case(context)
        report = case.judgement.report
        if case.judgement.destination and not report.passed:
            return case.summary(case.publish(self, context, None, case.override(context)[1]))
        return case.summary(case.conclude(self, context, report))
