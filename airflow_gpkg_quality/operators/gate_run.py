"""The Airflow side of a gate's run: what passes from task to task, its XComs and its log."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from airflow_gpkg_quality.airflow_internals import VerdictFailure
from airflow_gpkg_quality.errors import InputError, PublicationError, StorageError, UsageError
from airflow_gpkg_quality.gate.finish import GateOptions, conclude, finish, is_blocked, is_published
from airflow_gpkg_quality.gate.override import refusal
from airflow_gpkg_quality.gate.verdict import ScanResult
from airflow_gpkg_quality.manifest import Override
from airflow_gpkg_quality.operators.deliveries import note_judged
from airflow_gpkg_quality.operators.overrides import requested_override
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.reports.text import cause_line, render_text
from airflow_gpkg_quality.results import Report
from airflow_gpkg_quality.storage import Address, locate
from airflow_gpkg_quality.text import log_safe

if TYPE_CHECKING:
    from airflow_gpkg_quality.operators.base import GpkgOperator

_RULES_IN_XCOM = 20


@dataclass(frozen=True)
class GateRun:
    """The scan's rendered arguments, which later tasks get as an XCom. Its results stay in `folder`."""

    folder: str
    work_dir: str
    # What an override may call this gate.
    names: list[str]
    history: str | None
    step: str
    quarantine: str | None
    keep: int
    publish_sampled: bool

    @cached_property
    def address(self) -> Address:
        return locate(self.folder)

    @cached_property
    def scan(self) -> ScanResult:
        if not (self.address / "manifest.json").exists():
            raise StorageError(
                f"The scan's results are not in {self.folder}. Give the gate a work_dir that every worker "
                "reaches. If this run is older than the retention, clear its scan too."
            )
        return ScanResult.load(self.address)

    @property
    def destination(self) -> Destination:
        if self.scan.destination is None:
            raise UsageError("The scan was given no destination, so there is nowhere to publish")
        return Destination(self.scan.destination, self.keep)

    @property
    def options(self) -> GateOptions:
        destination, page = self.scan.destination, str(self.address / "report.html")
        return GateOptions(
            destination, self.keep, self.publish_sampled, self.quarantine, self.history, self.step, page
        )

    def override(self, context: Context) -> tuple[Override | None, str]:
        """Return the run's override if it opens this gate, or else a sentence on why it does not."""
        report = self.scan.report
        try:
            asked = requested_override(context, self.names)
        except UsageError as error:
            return None, f"The override was refused: {error}."
        if asked is None:
            return None, ""
        if reason := refusal(report, asked, rolled_back=self.scan.rolled_back):
            return None, f"The override was refused: {reason}."
        # Clearing the run after the next delivery has arrived must not wave that one through too.
        first, sha256 = self.address / "override.sha256", (report.manifest.sha256 or "").encode()
        if not first.create(sha256) and first.read_bytes() != sha256:
            return None, "The override was refused: this run has already used it on another file."
        return asked, ""

    def publish(self, operator: GpkgOperator, context: Context, approved: Override | None) -> Report:
        """Publish if the verdict, the run's override or the approval allows it. Raises if it is blocked."""
        override, refused = self.override(context)
        try:
            report = finish(
                self.scan,
                self.options,
                partial(self.show, operator, context),
                override=override or approved,
                note_if_blocked=refused,
                before_commit=partial(operator.require_running, context),
            )
        except InputError as error:
            # No retry of this task can help. The delivery stays unjudged, so that a new run takes it up.
            raise PublicationError(str(error)) from None
        for copy in (self.scan.snapshot if self.scan.is_copy else None, self.scan.fingerprints):
            if copy and not is_blocked(report):
                with suppress(StorageError):  # It goes with the run folder in any case.
                    locate(copy).delete()
        return self.end(operator, context, report, self.names)

    def conclude(self, operator: GpkgOperator, context: Context, report: Report) -> Report:
        """End a run that publishes nothing. Raises if the delivery is blocked."""
        report = conclude(report, self.scan, self.options, partial(self.show, operator, context))
        return self.end(operator, context, report, self.names)

    def end(
        self, operator: GpkgOperator, context: Context, report: Report, names: Sequence[str] = ()
    ) -> Report:
        """Tell the sensors upstream that the delivery is judged, and fail the task if it is blocked."""
        read = {report.path: self.scan.signature}
        # Once consumers have the file, a note that cannot be written must not fail the task.
        optional = operator.optional_output("The note of the judged delivery")
        with optional if is_published(report) else nullcontext():
            note_judged(operator, context, self.summary(report)["status"], read, names)
        if is_blocked(report):
            raise failure(report)
        return report

    def show(self, operator: GpkgOperator, context: Context, report: Report, **receipt: Any) -> None:
        """Put the report in the task's log and XComs, and in the run folder with its `receipt`."""
        operator.remember(report=report)
        for line in render_text(report).splitlines():
            operator.log.info("%s", line)
        context["ti"].xcom_push("return_value", self.summary(report))
        (self.address / "report.json").write_bytes(report.model_dump_json(indent=1).encode())
        with operator.optional_output("report.html"):
            from airflow_gpkg_quality.reports.pages import write_pages

            page = write_pages(report, self.address, history=self.history)
            operator.announce_report(context, page, **receipt)

    def summary(self, report: Report, level: str | None = None) -> dict[str, Any]:
        """Build the value that a task returns, whose size does not depend on the file."""
        blocking = [record for record in report.blocking if level in (None, record.level)]
        warnings = [record for record in report.warnings if level in (None, record.level)]
        passed = not blocking if level else report.passed
        outcome = report.publication
        return {
            "dataset": report.dataset,
            "path": report.path,
            "destination": self.scan.destination,
            "contract": report.contract,
            "scope": report.scope,
            "sha256": report.manifest.sha256,
            "passed": passed,
            "status": outcome.status if outcome else "passed" if passed else "failed",
            "cause": None if passed else cause_line(blocking),
            "errors": len(blocking),
            "warnings": len(warnings),
            "failed_rules": [log_safe(record.key, 200) for record in blocking[:_RULES_IN_XCOM]],
            "run_folder": self.folder,
            "work_dir": self.work_dir,
            "history": self.history,
        }


def failure(report: Report) -> AirflowFailException:
    """Build the exception for a blocked delivery. Bad data stays bad, so Airflow does not retry it."""
    cause = "" if report.passed else f" failed: {cause_line(report.blocking).rstrip('.')}"
    outcome = f" {log_safe(report.publication.message)}" if report.publication else ""
    return VerdictFailure(f"{log_safe(report.dataset)}{cause}.{outcome}")
