"""The tasks that `topology_bracket` puts before and after a step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import Context

from airflow_gpkg_quality.errors import StorageError, UsageError
from airflow_gpkg_quality.operators.alerts import send_alerts
from airflow_gpkg_quality.operators.arguments import given, number, templatable
from airflow_gpkg_quality.operators.base import (
    GpkgOperator,
    current_run,
    gates_among,
    history_folder,
    map_index_of,
)
from airflow_gpkg_quality.operators.deliveries import note_judged
from airflow_gpkg_quality.operators.judging import GpkgJudgingOperator
from airflow_gpkg_quality.operators.mapping import index_of
from airflow_gpkg_quality.storage import Address, WorkFolder, locate
from airflow_gpkg_quality.text import log_safe

if TYPE_CHECKING:
    from airflow_gpkg_quality.engine.request import Request
    from airflow_gpkg_quality.results import Report

# The XCom that holds the counts on both sides of the step.
BRACKET_KEY = "gpkg_bracket"
_RULES_IN_XCOM = 50


class GpkgBracketOperator(GpkgOperator):
    """One side of a bracket. The manual's page on brackets describes the arguments."""

    template_fields: Sequence[str] = (
        "path",
        "contract",
        "variables",
        "layer",
        "tolerance_m",
        "history",
        *GpkgOperator.template_fields,
    )
    vetoes_publication = True
    point: ClassVar[str]

    def __init__(
        self,
        *,
        step: str,
        path: Any,
        contract: Any = None,
        variables: Any = None,
        layer: Any = None,
        layer_class: str | None = None,
        tolerance_m: Any = None,
        keeps_ids: bool | str | Sequence[str] = False,
        history: Any = None,
        workers: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.step = step
        self.path = templatable(path)
        self.contract = templatable(contract)
        self.has_contract = contract is not None
        self.has_own_dataset = not isinstance(self.dataset, str | None)
        self.variables = variables
        self.layer = layer
        self.layer_class = layer_class
        self.tolerance_m = tolerance_m
        self.keeps_ids = keeps_ids
        self.history = templatable(history)
        self.workers = workers

    def prepare(self, context: Context, called: str | None = None) -> tuple[Address, Request, Address]:
        """The file, how to measure it, and where this run keeps that measurement."""
        from airflow_gpkg_quality.api import make_request
        from airflow_gpkg_quality.brackets.measurement import for_file, measurement_name, topology_contract
        from airflow_gpkg_quality.operators.datasets import dataset_downstream
        from airflow_gpkg_quality.reports.text import log_progress

        request = make_request(
            self.read_contract(self.contract, self.variables) if self.has_contract else None,
            run=current_run(context),
            workers=self.workers,
            levels=("topology",),
            progress=log_progress(self.log),
        )
        self.remember(steward=request.contract.steward)
        of_gate = None if self.dataset else dataset_downstream(self, context)
        dataset = str(self.dataset or of_gate or request.contract.name or self.dag_id)
        self.remember(dataset=dataset)
        source = locate(given(f"the file {self.point} {self.step}", self.path))
        contract = topology_contract(
            for_file(request.contract, source),
            self.layer,
            called=called,
            layer_class=self.layer_class,
            tolerance_m=self.tolerance_m,
            keeps_ids=self.keeps_ids or False,
        )
        # One folder for all the brackets of a run, so that each finds what the others have measured.
        run = f"{self.dag_id} {context['ti'].run_id} brackets"
        folder = WorkFolder(self.work_dir).create_run_folder(dataset, run, self.retention)
        name = measurement_name(source, contract, bool(self.keeps_ids))
        return source, replace(request, contract=contract), folder / name

    def _history_step(self, context: Context) -> str:
        """Name the step. A map index varies between runs, so it is added only in a shared dataset."""
        from airflow_gpkg_quality.operators.datasets import dataset_downstream, judges_several_releases

        index = map_index_of(context)
        if index < 0 or self.has_own_dataset:
            return self.step
        mapped_with_gate = any(index_of(self, gate, context) >= 0 for gate in gates_among(self.dag.tasks))
        if mapped_with_gate and not self.dataset and dataset_downstream(self, context):
            return f"{self.step}[{index}]" if judges_several_releases(self, context) else self.step
        return f"{self.step}[{index}]"

    def record(self, context: Context, report: Report) -> None:
        """Store the counts against the step, and raise if they shut the gate."""
        from airflow_gpkg_quality.history import History
        from airflow_gpkg_quality.operators.gate_run import failure

        self.remember(report=report)
        context["ti"].xcom_push(BRACKET_KEY, self._summary(report))
        for record in report.results:
            if record.count is not None:
                self.log.info("%s", log_safe(f"{record.key}: {record.message}"))
        if self.history is not False:
            history = History(history_folder(self.history, self.work_dir))
            history.append(report, step=self._history_step(context), point=self.point, page=self.result.page)
        if not report.passed:
            note_judged(self, context, "failed")
            raise failure(report)

    def _summary(self, report: Report) -> dict[str, Any]:
        from airflow_gpkg_quality.reports.text import cause_line

        judged = [
            record
            for record in (*report.blocking, *report.warnings, *report.results)
            if "new" in record.details
        ]
        rules: dict[str, Any] = {
            record.key: {
                "after": record.count,
                "status": record.status.value,
                "severity": record.severity.value,
            }
            | {key: record.details[key] for key in ("before", "new", "grown", "gone")}
            for record in judged[:_RULES_IN_XCOM]
        }
        verdict = {"passed": report.passed, "cause": None if report.passed else cause_line(report.blocking)}
        return {"dataset": self.result.dataset, "step": self.step, "rules": rules} | verdict


class GpkgBeforeStepOperator(GpkgBracketOperator):
    """Measure the file that a step is about to read, unless this run has measured it already."""

    point = "before"

    def perform(self, context: Context) -> str:
        from airflow_gpkg_quality.brackets.measurement import Measurement, measuring

        self._refuse_bypasses()
        source, request, stored = self.prepare(context)
        if stored.exists():
            self.log.info("Reusing the measurement that this run has made of the same file by the same rules")
            measurement = Measurement.load(stored)
        else:
            with measuring(source, request, str(self.result.dataset), bool(self.keeps_ids)) as (
                measurement,
                _,
            ):
                if measurement.report.passed:
                    measurement.save(stored)
        report = measurement.report
        if not (report.passed or report.blocking):
            raise UsageError(
                f"{source} has none of the layers to measure: {', '.join(request.contract.layers)}"
            )
        self.record(context, report)
        return str(stored)

    def _refuse_bypasses(self) -> None:
        """Dependencies that were set on the step itself, after it was bracketed, go round the bracket."""
        step = self.dag.get_task(self.step)
        if early := step.upstream_task_ids - {self.task_id} - self.get_flat_relative_ids(upstream=True):
            raise UsageError(
                f"{min(early)} runs before {self.step}, but not before its bracket; "
                "write `task >> bracket` in place of `task >> step`"
            )
        (after,) = (task for task in step.downstream_list if closes_bracket_of(task, step))
        waiting = after.get_flat_relative_ids(upstream=False)
        for task in step.get_flat_relatives(upstream=False):
            judges = issubclass(getattr(task, "operator_class", type(task)), GpkgJudgingOperator)
            if judges and task.task_id not in waiting:
                raise UsageError(
                    f"{task.task_id} follows {self.step} without waiting for its bracket; "
                    "write `bracket >> gate`, or give the gate path=bracket.output"
                )


class GpkgAfterStepOperator(GpkgBracketOperator):
    """Measure the file that a step wrote, blame the step for what is new, and return the file's address."""

    template_fields: Sequence[str] = (
        "before",
        "step_result",
        "layer_after",
        "nudge_m",
        *GpkgBracketOperator.template_fields,
    )
    point = "after"

    def __init__(
        self,
        *,
        before: Any,
        step_result: Any = None,
        layer_after: Any = None,
        margin: Any = 0,
        rise_margin: Any = None,
        nudge_m: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.before = before
        self.step_result = step_result
        self.layer_after = layer_after
        self.margin = margin
        self.rise_margin = rise_margin
        self.nudge_m = nudge_m

    def perform(self, context: Context) -> str:
        from airflow_gpkg_quality.brackets.blame import Allowance, blame
        from airflow_gpkg_quality.brackets.measurement import Measurement, measuring
        from airflow_gpkg_quality.reports.directory import write_report_directory
        from airflow_gpkg_quality.reports.pages import PAGE_FILE

        source, request, stored = self.prepare(context, self.layer_after)
        done = self.step_result or {}
        nudge_m = done.get("settings", {}).get("tolerance_m", 0) if self.nudge_m is None else self.nudge_m
        allowance = Allowance(self.margin, self.rise_margin, number("nudge_m", nudge_m, float))
        if not (self.before and locate(self.before).exists()):
            raise StorageError(
                f"The measurement from before {self.step} is not there. Give the bracket a work_dir that "
                "every worker reaches, or clear the whole bracket."
            )
        before = Measurement.load(locate(self.before))
        if done and done["source"] != before.report.path:
            raise UsageError(
                f"{self.step} read {done['source']}, but {before.report.path} was measured before it"
            )
        folder = self.create_run_folder(context, str(self.result.dataset))
        with measuring(source, request, str(self.result.dataset), bool(self.keeps_ids)) as (after, package):
            if after.report.passed:
                after.save(stored)
            report = blame(self.step, before, after, allowance)
            self.remember(report=report)
            if report.findings:
                with self.optional_output(PAGE_FILE):
                    write_report_directory(report, package, folder, workers=request.workers)
                    self.announce_report(context, folder / PAGE_FILE)
        (folder / "report.json").write_bytes(report.model_dump_json(indent=1).encode())
        self.record(context, report)
        if report.warnings:
            rules = ", ".join(one.rule for one in report.warnings)
            self.log.warning("%s", log_safe(f"Step {self.step} is blamed for {rules}"))
            send_alerts(context, "has new topology warnings")
        return str(source)


def closes_bracket_of(task: Any, step: Any) -> bool:
    return isinstance(task, GpkgAfterStepOperator) and task.step == step.task_id
