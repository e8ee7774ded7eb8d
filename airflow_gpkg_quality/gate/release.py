"""Act on a scan: publish the bytes that were judged, or leave the destination alone."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airflow_gpkg_quality.errors import InputBusyError, UsageError
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.gate.decision import decide, find_published
from airflow_gpkg_quality.gate.deliveries import signature_of
from airflow_gpkg_quality.gate.override import require_sound
from airflow_gpkg_quality.gate.verdict import ScanResult
from airflow_gpkg_quality.geopackage.snapshot import inspect_input, require_unchanged
from airflow_gpkg_quality.manifest import Override
from airflow_gpkg_quality.publication import Destination, quarantine
from airflow_gpkg_quality.publication.versions import short
from airflow_gpkg_quality.results import Outcome, Record, Report, Status
from airflow_gpkg_quality.storage import Location, locate


def release(
    scan: ScanResult,
    destination: Destination,
    *,
    override: Override | None = None,
    publish_sampled: bool = False,
) -> Report:
    """Publish the delivery if the verdict or an override allows it, and return the report with its outcome.

    Raises `PublicationError` or `InputBusyError` if the verdict no longer holds.
    """
    require_sound(override)
    if scan.destination != str(destination):
        raise UsageError(f"the delivery was not compared with {destination}, so it cannot be published there")
    report, decision = scan.report, decide(scan, destination, override)
    if decision.action != "publish":
        return with_note(block(scan, destination), decision.refusal)
    if report.scope == "sampled" and not publish_sampled:
        message = f"Not published, because only a sample was checked: {_untouched(scan)}."
        return _with_outcome(report, "withheld", destination, message)

    used = decision.override
    _require_same_delivery(scan)
    remote = not scan.is_copy and locate(report.path).local_path is None
    published = destination.publish(
        scan.snapshot,
        report.manifest,
        baseline_sha256=scan.baseline_sha256,
        override=used,
        source_version=scan.signature if remote else None,
        fingerprints=scan.fingerprints,
    )
    passed = f"override of {', '.join(used.rules)}: {used.reason}" if used else ""
    if published.outcome == "unchanged":
        is_export = published.manifest.sha256 != report.manifest.sha256
        message = f"Unchanged: the delivery {'holds the same data as' if is_export else 'is identical to'} "
        message += f"{destination}, and has an {passed}" if used else f"{destination}."
        report = _with_outcome(
            report, "unchanged", destination, message, override=used, already_published=True
        )
    else:
        message = f"Published to {destination}" + (f", by an {passed}" if used else ".")
        report = report.model_copy(update={"manifest": published.manifest})
        report = _with_outcome(
            report, "published", destination, message, override=used, repeated=published.repeated
        )
    return with_warnings(report, published.warnings)


def _with_outcome(
    report: Report, status: Any, destination: Destination, message: str, **facts: Any
) -> Report:
    outcome = Outcome(status=status, destination=str(destination), message=message, **facts)
    return report.model_copy(update={"publication": outcome})


def with_note(report: Report, note: str, **facts: Any) -> Report:
    """Add a sentence, and any other `facts`, to the report's outcome if it has one."""
    if report.publication is None:
        return report
    facts["message"] = f"{report.publication.message} {note}".strip()
    return report.model_copy(update={"publication": report.publication.model_copy(update=facts)})


def with_warnings(report: Report, warnings: Mapping[str, str]) -> Report:
    """Add a warning to the report for each rule id and message."""
    records = (
        Record(
            rule=rule,
            status=Status.FAILED,
            severity=Severity.WARNING,
            count=1,
            checked=1,
            message=message,
            expectation="The publication leaves nothing to see to",
        )
        for rule, message in warnings.items()
    )
    return report.model_copy(update={"results": (*report.results, *records)})


def block(scan: ScanResult, destination: Destination) -> Report:
    """Return the report of a delivery that its verdict or a rollback keeps out."""
    destination.repair()
    found, _ = find_published(scan.report, destination)
    if found:
        message = f"Already published: {destination} holds the same data, so consumers have its faults."
    else:
        message = f"Not published: {_untouched(scan)}."
        if scan.rolled_back:
            is_export = scan.withdrawn_sha256 not in (None, scan.report.manifest.sha256)
            what = (
                f"The same data, in file {short(scan.withdrawn_sha256)}," if is_export else "This very file"
            )
            message += f" {what} was rolled back, so only a correction or an override publishes it."
        if scan.earlier_release and any(record.level == "drift" for record in scan.report.blocking):
            message += (
                f" The drift rules compared it with the earlier release {scan.earlier_release}. If these"
                " files are independent partitions, say so with baseline=False (--no-baseline)."
            )
    return _with_outcome(scan.report, "blocked", destination, message, already_published=found)


def hold(scan: ScanResult, destination: Destination, message: str) -> Report:
    """Return the report of a delivery that is not published for another reason, which `message` gives."""
    found, _ = find_published(scan.report, destination)
    if found:
        message = f"Already published: {destination} holds the same data. {message}"
    elif not message.startswith("Nothing was published"):
        message = f"Not published. {message}"
    return _with_outcome(scan.report, "blocked", destination, message, already_published=found)


def _untouched(scan: ScanResult) -> str:
    where = scan.destination
    return f"{where} is as it was" if scan.baseline_sha256 else f"nothing is at {where}"


def _require_same_delivery(scan: ScanResult) -> None:
    """Raise if the delivery has changed in a way that the hash of its snapshot cannot show."""
    source = locate(scan.report.path)
    try:
        if source.local_path is None:
            if scan.is_copy and signature_of(source) != scan.signature:
                raise InputBusyError(f"{source} was changed, replaced or removed after it was checked")
        elif scan.is_copy:
            require_unchanged(Path(source.local_path).resolve(), scan.signature)
        elif source.exists() and inspect_input(source.local_path).sidecars:
            raise InputBusyError(
                f"{source} has gained a journal since it was checked, so it is being written"
            )
    except InputBusyError as error:
        raise InputBusyError(f"Nothing was published: {error}") from error


def keep_in_quarantine(report: Report, into: Location, scan: ScanResult) -> Report:
    """Copy a blocked delivery and its results to `into`, and say so in the report."""
    run = report.manifest.run
    folder = quarantine(
        report.path,
        into,
        dataset=report.dataset or "",
        run_id=run.id if run else report.manifest.created_at.isoformat(),
        results={"report.json": report.model_dump_json(indent=1).encode()},
        # The hash of a copy with its journal folded in is not the delivery's own.
        sha256=None if scan.is_copy else report.manifest.sha256,
        signature=scan.signature,
        signature_of=signature_of,
    )
    return with_note(report, f"The delivery is kept in {folder}.", quarantine=str(folder))
