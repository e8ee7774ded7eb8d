"""Act on a judgement: publish the bytes that were judged, or leave the destination alone."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airflow_gpkg_quality.errors import InputBusyError, UsageError
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.gate.deliveries import signature_of
from airflow_gpkg_quality.gate.in_place import find_in_place
from airflow_gpkg_quality.gate.override import ROLLBACK, refusal, require_sound
from airflow_gpkg_quality.gate.verdict import ScanResult
from airflow_gpkg_quality.geopackage.snapshot import inspect_input, require_unchanged
from airflow_gpkg_quality.manifest import Override
from airflow_gpkg_quality.publication import Destination, quarantine
from airflow_gpkg_quality.results import Outcome, Record, Report, Status
from airflow_gpkg_quality.storage import Location, locate


def release(
    judgement: ScanResult,
    destination: Destination,
    *,
    override: Override | None = None,
    publish_sampled: bool = False,
) -> Report:
    """The report with its `publication`. It checks the verdict itself, whoever calls it.

    Raises `PublicationError` or `InputBusyError` if the verdict no longer holds.
    """
    require_sound(override)
    if judgement.destination != str(destination):
        raise UsageError(f"the delivery was not compared with {destination}, so it cannot be published there")
    report = judgement.report

    def concluded(status: Any, message: str, **facts: Any) -> Report:
        outcome = Outcome(status=status, destination=str(destination), message=message, **facts)
        return report.model_copy(update={"publication": outcome})

    used = None
    # Or the next scheduled run would undo a rollback, with the file that still lies in the inbox.
    withdrawn = judgement.rolled_back
    if withdrawn or not report.passed:
        refused = refusal(report, override, rolled_back=withdrawn) if override else None
        if override and not refused:
            rules = tuple(dict.fromkeys(record.rule for record in report.blocking))
            used = override.model_copy(update={"rules": (*rules, ROLLBACK) if withdrawn else rules})
        elif not (used := find_in_place(report, destination).override):
            return block(judgement, destination, f"The override was refused: {refused}." if refused else "")
    if report.scope == "sampled" and not publish_sampled:
        untouched = _untouched(judgement)
        return concluded("withheld", f"Not published, because only a sample was checked: {untouched}.")

    _require_same_delivery(judgement)
    remote = not judgement.is_copy and locate(report.path).local_path is None
    published = destination.publish(
        judgement.snapshot,
        report.manifest,
        baseline_sha256=judgement.baseline_sha256,
        override=used,
        source_version=judgement.signature if remote else None,
    )
    if published.outcome == "unchanged":
        how = f", and has an override of {', '.join(used.rules)}: {used.reason}" if used else "."
        message = f"Unchanged: the delivery is identical to {destination}{how}"
        same = concluded("unchanged", message, override=used, already_published=True)
        return with_warnings(same, published.warnings)
    report = report.model_copy(update={"manifest": published.manifest})
    how = f", by an override of {', '.join(used.rules)}: {used.reason}" if used else "."
    done = concluded(
        "published", f"Published to {destination}{how}", override=used, repeated=published.repeated
    )
    return with_warnings(done, published.warnings)


def with_warnings(report: Report, warnings: Mapping[str, str]) -> Report:
    """The report of a file that is published, with a warning for each rule and message."""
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


def block(judgement: ScanResult, destination: Destination, why: str = "") -> Report:
    """The report of a delivery that its verdict or a rollback keeps out, with the sentence `why` added."""
    destination.repair()
    found = find_in_place(judgement.report, destination).found
    if found:
        message = f"Already published: {destination} holds this very file, so consumers have its faults."
    else:
        message = f"Not published: {_untouched(judgement)}."
        if judgement.rolled_back:
            message += " This very file was rolled back, so only an override publishes it."
    outcome = Outcome(
        status="blocked",
        destination=str(destination),
        message=f"{message} {why}".strip(),
        already_published=found,
    )
    return judgement.report.model_copy(update={"publication": outcome})


def _untouched(judgement: ScanResult) -> str:
    where = judgement.destination
    return f"{where} is as it was" if judgement.baseline_sha256 else f"nothing is at {where}"


def _require_same_delivery(judgement: ScanResult) -> None:
    """The publisher hashes the snapshot. This finds the changes which that hash cannot show."""
    source = locate(judgement.report.path)
    try:
        if source.local_path is None:
            if judgement.is_copy and signature_of(source) != judgement.signature:
                raise InputBusyError(f"{source} was changed, replaced or removed after it was checked")
        elif judgement.is_copy:
            require_unchanged(Path(source.local_path).resolve(), judgement.signature)
        elif source.exists() and inspect_input(source.local_path).sidecars:
            raise InputBusyError(
                f"{source} has gained a journal since it was checked, so it is being written"
            )
    except InputBusyError as error:
        raise InputBusyError(f"Nothing was published: {error}") from error


def keep_in_quarantine(report: Report, into: Location, judgement: ScanResult) -> Report:
    """Copy a blocked delivery and its results to `into`, and say so in the report."""
    run, outcome = report.manifest.run, report.publication
    folder = quarantine(
        report.path,
        into,
        dataset=report.dataset or "",
        run_id=run.id if run else report.manifest.created_at.isoformat(),
        results={"report.json": report.model_dump_json(indent=1).encode()},
        # The hash of a copy with its journal folded in is not the delivery's own.
        sha256=None if judgement.is_copy else report.manifest.sha256,
        signature=judgement.signature,
        signature_of=signature_of,
    )
    if outcome is None:
        return report
    kept = {"quarantine": str(folder), "message": f"{outcome.message} The delivery is kept in {folder}."}
    return report.model_copy(update={"publication": outcome.model_copy(update=kept)})
