"""End a run of the gate: publish or quarantine the delivery, record the run and report it."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass

from airflow_gpkg_quality.errors import (
    GpkgQualityError,
    InputError,
    PublicationError,
    StorageError,
    UsageError,
)
from airflow_gpkg_quality.gate.recording import PendingRow, add_to_history
from airflow_gpkg_quality.gate.release import hold, keep_in_quarantine, release, with_note, with_warnings
from airflow_gpkg_quality.gate.verdict import ScanResult
from airflow_gpkg_quality.manifest import Override
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.results import Report
from airflow_gpkg_quality.storage import Location
from airflow_gpkg_quality.text import log_safe

log = logging.getLogger(__name__)

ReportWriter = Callable[[Report], object]


@dataclass(frozen=True)
class GateOptions:
    """What to do with a scanned delivery. `api.publish` describes the fields that it shares."""

    destination: Location | None = None
    keep: int = 3
    publish_sampled: bool = False
    quarantine: Location | None = None
    history: Location | None = None
    # The run's step in the history, and the address of its HTML report there.
    step: str = "gate"
    page: str | None = None


def finish(
    scan: ScanResult,
    options: GateOptions,
    write_report: ReportWriter,
    *,
    override: Override | None = None,
    note_if_blocked: str = "",
    before_commit: Callable[[], None] = lambda: None,
) -> Report:
    """Publish the delivery if it may be, then `conclude`. Return the report, with its `publication`.

    If the delivery or the destination has changed since the scan, the run is recorded as blocked, and the
    `InputError` or `PublicationError` is raised. `before_commit` may raise, to call the publication off.
    """
    if options.destination is None:
        raise UsageError("The scan was given no destination, so there is nowhere to publish")

    def prepare_commit() -> None:
        if options.history:
            PendingRow(options.history, scan.report, scan.earlier_release).recover()
            pending = PendingRow(options.history, scan.report, scan.destination)
            pending.recover()
            pending.write(options.step)
        before_commit()

    destination = Destination(options.destination, options.keep, before_commit=prepare_commit)
    try:
        report = release(scan, destination, override=override, publish_sampled=options.publish_sampled)
    except (PublicationError, InputError) as error:
        try:
            _record(hold(scan, destination, str(error)), options, write_report)
        except GpkgQualityError as later:
            log.error("%s", log_safe(later))
        raise
    return conclude(
        with_note(report, note_if_blocked) if is_blocked(report) else report, scan, options, write_report
    )


def conclude(report: Report, scan: ScanResult, options: GateOptions, write_report: ReportWriter) -> Report:
    """Quarantine a blocked delivery, add the run to the history and write its report."""
    if options.quarantine and is_blocked(report):
        try:
            report = keep_in_quarantine(report, options.quarantine, scan)
        except (InputError, StorageError) as error:
            note = f"The delivery could not be kept in quarantine: {error}."
            log.error("%s", log_safe(note))
            report = with_note(report, note)
    return _record(report, options, write_report)


def is_blocked(report: Report) -> bool:
    return report.publication.status == "blocked" if report.publication else not report.passed


def is_published(report: Report) -> bool:
    return report.outcome in ("published", "unchanged")


def _record(report: Report, options: GateOptions, write_report: ReportWriter) -> Report:
    """Write the history, then the report. Once consumers have the file, a failure is only a warning."""

    def write_history(report: Report) -> None:
        if options.history:
            add_to_history(options.history, report, options.step, options.page)

    errors = []
    for name, write in (("history", write_history), ("report", write_report)):
        try:
            write(report)
        except Exception as error:
            errors.append(error)
            if is_published(report):
                warning = f"The {name} could not be written: {error}."
                log.warning("%s", log_safe(f"{options.destination} is published. {warning}"))
                report = with_warnings(report, {f"publication.{name}": warning})
    if not errors or is_published(report):
        return report
    if report.publication and isinstance(errors[0], StorageError):
        raise StorageError(f"{report.publication.message} But then: {errors[0]}") from errors[0]
    raise errors[0]
