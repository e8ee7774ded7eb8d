"""One judged delivery, as it passes from task to task, and how its run ends."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowFailException

from airflow_gpkg_quality.airflow_internals import VerdictFailure
from airflow_gpkg_quality.errors import InputError, PublicationError, StorageError, UsageError
from airflow_gpkg_quality.gate.in_place import InPlace, find_in_place
from airflow_gpkg_quality.gate.override import refusal
from airflow_gpkg_quality.gate.release import block, keep_in_quarantine, release, with_warnings
from airflow_gpkg_quality.gate.verdict import ScanResult
from airflow_gpkg_quality.manifest import Override
from airflow_gpkg_quality.operators.base import LONGEST_ERROR
from airflow_gpkg_quality.operators.deliveries import note_judged
from airflow_gpkg_quality.operators.overrides import requested_override
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.reports.text import cause_line, log_safe, render_text
from airflow_gpkg_quality.results import Outcome, Report
from airflow_gpkg_quality.storage import Address, locate

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_gpkg_quality.operators.base import GpkgOperator

_RULES_IN_XCOM = 20


@dataclass(frozen=True)
class GateRun:
    """Small enough for an XCom: the judgement itself stays in `folder`."""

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
    def judgement(self) -> ScanResult:
        if not (self.address / "manifest.json").exists():
            raise StorageError(
                f"The scan's results are not in {self.folder}. Give the gate a work_dir that every worker "
                "reaches. If this run is older than the retention, clear its scan too."
            )
        return ScanResult.load(self.address)

    @cached_property
    def in_place(self) -> InPlace:
        """Whether the destination holds these very bytes now."""
        if self.judgement.destination is None:
            return InPlace()
        return find_in_place(self.judgement.report, self._destination())

    def override(self, context: Context) -> tuple[Override | None, str]:
        """The run's override if it opens this gate. If not, a sentence on why it does not."""
        report = self.judgement.report
        try:
            asked = requested_override(context, self.names)
        except UsageError as error:
            return None, f"The override was refused: {error}."
        if asked is None:
            return None, ""
        if reason := refusal(report, asked, rolled_back=self.judgement.rolled_back):
            return None, f"The override was refused: {reason}."
        # Clearing the run after the next delivery has arrived must not wave that one through too.
        first, sha256 = self.address / "override.sha256", (report.manifest.sha256 or "").encode()
        if not first.create(sha256) and first.read_bytes() != sha256:
            return None, "The override was refused: this run has already used it on another file."
        return asked, ""

    def publish(
        self, operator: GpkgOperator, context: Context, override: Override | None, why: str
    ) -> Report:
        """Publish if the verdict allows it, and record the outcome. Raises if nothing was published."""
        destination = self._destination(before_commit=lambda: operator.require_running(context))
        try:
            report = release(
                self.judgement, destination, override=override, publish_sampled=self.publish_sampled
            )
        except (PublicationError, InputError) as error:
            # No retry of this task can help. The delivery stays unjudged, so that a new run takes it up.
            self._record(operator, context, self.held(str(error)))
            raise AirflowFailException(log_safe(error, LONGEST_ERROR)) from None
        if report.publication and report.publication.status == "blocked":
            report = _with_message(report, f"{report.publication.message} {why}")
        elif self.judgement.is_copy:
            with suppress(StorageError):  # It goes with the run folder in any case.
                locate(self.judgement.snapshot).delete()
        return self.conclude(operator, context, report)

    def blocked(self, why: str) -> Report:
        """The report of a delivery that its verdict or a rollback keeps out, with `why` added."""
        return block(self.judgement, self._destination(), why)

    def held(self, message: str) -> Report:
        """The report of a delivery that this run did not publish, for the reason in `message`."""
        found, destination = self.in_place.found, str(self.judgement.destination)
        if found:
            message = f"Already published: {destination} holds this very file. {message}"
        elif not message.startswith("Nothing was published"):
            message = f"Not published. {message}"
        outcome = Outcome(status="blocked", destination=destination, message=message, already_published=found)
        return self.judgement.report.model_copy(update={"publication": outcome})

    def conclude(self, operator: GpkgOperator, context: Context, report: Report) -> Report:
        """Record the run everywhere, and raise if it is red."""
        outcome = report.publication
        blocked = outcome.status == "blocked" if outcome else not report.passed
        if blocked and self.quarantine:
            report = self._quarantined(report, self.quarantine, operator)
        report = self._record(operator, context, report)
        read = {report.path: self.judgement.signature}
        with _harmless_once_published(operator.log, report, "The note of the judged delivery"):
            note_judged(operator, context, self.summary(report)["status"], read, self.names)
        if blocked:
            raise failure(report)
        return report

    def show(self, operator: GpkgOperator, context: Context, report: Report) -> None:
        """Put the report in the task's log and XComs, and in the run folder as files."""
        operator.report = report
        for line in render_text(report).splitlines():
            operator.log.info("%s", line)
        context["ti"].xcom_push("return_value", self.summary(report))
        (self.address / "report.json").write_bytes(report.model_dump_json(indent=1).encode())
        with optional_output(operator.log, "report.html"):
            from airflow_gpkg_quality.reports.pages import write_pages

            operator.announce_report(context, write_pages(report, self.address, history=self.history))

    def summary(self, report: Report, level: str | None = None) -> dict[str, Any]:
        """What tasks return. Its size does not depend on the file."""
        blocking = [record for record in report.blocking if level in (None, record.level)]
        warnings = [record for record in report.warnings if level in (None, record.level)]
        passed = not blocking if level else report.passed
        outcome = report.publication
        return {
            "dataset": report.dataset,
            "path": report.path,
            "destination": self.judgement.destination,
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

    def _destination(self, **options: Any) -> Destination:
        if self.judgement.destination is None:
            raise UsageError("The scan was given no destination, so there is nowhere to publish")
        return Destination(self.judgement.destination, self.keep, **options)

    def _record(self, operator: GpkgOperator, context: Context, report: Report) -> Report:
        try:
            if self.history:
                from airflow_gpkg_quality.reports.pages import PAGE_FILE

                add_to_history(self.history, report, self.step, str(self.address / PAGE_FILE))
        except Exception as error:
            if not _is_published(report):
                raise
            report = with_warnings(
                report, {"publication.history": f"The history could not be written: {error}."}
            )
        finally:
            with _harmless_once_published(operator.log, report, "The report"):
                self.show(operator, context, report)
        return report

    def _quarantined(self, report: Report, into: str, operator: GpkgOperator) -> Report:
        try:
            return keep_in_quarantine(report, into, self.judgement)
        except (InputError, StorageError) as error:
            operator.log.error("The delivery could not be kept in quarantine: %s", log_safe(error))
            return report


def add_to_history(history: str, report: Report, step: str, page: str | None = None) -> None:
    """A try replaces the run's earlier one, unless that would erase the record of a publication."""
    from airflow_gpkg_quality.history import History

    store, run = History(history), report.manifest.run
    assert run and report.dataset
    now_published = report.manifest.sha256 if report.publication and report.publication.repeated else None
    if any(
        one.identity[:3] == (run.dag_id, run.id, step)
        and one.outcome == "published"
        and one.sha256 != now_published
        for one in store.read(report.dataset, since=run.at).runs
    ):
        again = run.model_copy(update={"id": f"{run.id} (cleared)"})
        report = report.model_copy(update={"manifest": report.manifest.model_copy(update={"run": again})})
    store.append(report, step=step, page=page)


def failure(report: Report) -> AirflowFailException:
    """Bad data stays bad, so Airflow is told not to retry."""
    cause = "" if report.passed else f" failed: {cause_line(report.blocking).rstrip('.')}"
    outcome = f" {log_safe(report.publication.message)}" if report.publication else ""
    return VerdictFailure(f"{log_safe(report.dataset)}{cause}.{outcome}")


@contextmanager
def optional_output(log: Any, name: str) -> Iterator[None]:
    """A page that cannot be written changes no verdict."""
    try:
        yield
    except Exception:
        log.exception("%s could not be written", name)


def _harmless_once_published(log: Any, report: Report, name: str) -> AbstractContextManager[None]:
    """Once consumers have the file, a record that cannot be written must not fail the task."""
    return optional_output(log, name) if _is_published(report) else nullcontext()


def _is_published(report: Report) -> bool:
    return bool(report.publication and report.publication.status in ("published", "unchanged"))


def _with_message(report: Report, message: str) -> Report:
    assert report.publication
    outcome = report.publication.model_copy(update={"message": message.strip()})
    return report.model_copy(update={"publication": outcome})
