"""Recognise a delivery whose data is already published, or was withdrawn by a rollback, in other bytes."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import dataclass

from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.errors import InputError
from airflow_gpkg_quality.gate.measuring import EarlierFile
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.manifest import Content, Manifest, Publication
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.publication.log import PublicationLog
from airflow_gpkg_quality.publication.provenance import PastFile, past_files, rollback_of
from airflow_gpkg_quality.results import Record, Report, Status
from airflow_gpkg_quality.storage import locate


@dataclass(frozen=True)
class Recognition:
    # The delivery's digests. None if it cannot be read whole, or if a sample shows that it is new.
    content: Content | None
    # The destination that it was compared with holds the same data.
    is_published: bool = False
    # The hash of the file in which a rollback withdrew this data, and that rollback if it is still on record.
    withdrawn_sha256: str | None = None
    rollback: Publication | None = None


def recognise(
    package: Package, report: Report, request: Request, destination: Destination, ledger: PublicationLog
) -> Recognition:
    """Look for the delivery's digests in the `ledger` of the destination it was compared with.

    Files that were published without digests are read once, and the destination then keeps theirs.
    """
    manifest = report.manifest
    if any(record.level == "file" for record in report.blocking):
        return _held(destination, ledger, manifest, None)  # Nothing can publish it, so it is read no further.
    lacks_digests = any(entry.content is None for entry in ledger.comparable())
    past = past_files(destination.address) if lacks_digests or request.sample is not None else []
    if request.sample is None:
        content = manifest.content
    elif any(_may_be_same(one, manifest) for one in past):
        with ExitStack() as stack:
            content = _content(EarlierFile(locate(report.path), request, stack, package), manifest.sha256)
    else:
        return _held(destination, ledger, manifest, None)
    if learnt := _missing_digests(past, manifest, request):
        destination.record_contents(learnt)
        ledger = ledger.with_contents(learnt)
    return _held(destination, ledger, manifest, content)


def without_size_drift(report: Report) -> Report:
    """Skip a failed `drift.size`, for data that is published: only the way that it is packed has changed."""
    message = "not run: the data is the same as the published file's"
    skipped = {
        record.key: Record(rule=record.rule, status=Status.SKIPPED, severity=record.severity, message=message)
        for record in report.results
        if record.rule == "drift.size" and record.status is Status.FAILED
    }
    results = tuple(skipped.get(record.key, record) for record in report.results)
    findings = {key: found for key, found in report.findings.items() if key not in skipped}
    return report.model_copy(update={"results": results, "findings": findings})


def _held(
    destination: Destination, ledger: PublicationLog, manifest: Manifest, content: Content | None
) -> Recognition:
    if (withdrawn := ledger.withdrawal(manifest.sha256, content)) is None:
        return Recognition(content, any(one.holds(manifest.sha256, content) for one in ledger.entries[:1]))
    return Recognition(content, False, withdrawn.sha256, rollback_of(destination.address, withdrawn.sha256))


def _missing_digests(past: list[PastFile], delivered: Manifest, request: Request) -> dict[str, Content]:
    """Measure the files without digests: each withdrawn one, and the published one if it may be the same."""
    found = {}
    for one in (one for one in past if one.content is None):
        if request.baseline and request.baseline.content and request.baseline.sha256 == one.sha256:
            found[one.sha256] = request.baseline.content
        elif one.file and (one.is_withdrawn or _may_be_same(one, delivered)):
            with ExitStack() as stack:
                if content := _content(EarlierFile(one.file, request, stack), one.sha256):
                    found[one.sha256] = content
    return found


def _content(file: EarlierFile, sha256: str | None) -> Content | None:
    """Read all of a file for its digests. There are none if it is damaged, or no longer has that hash."""
    with suppress(InputError):
        measured, _ = file.measure()
        return measured.content if measured and measured.sha256 == sha256 else None
    return None


def _may_be_same(past: PastFile, delivered: Manifest) -> bool:
    """Return whether the layers, columns and counts agree, which even a sampled check knows."""

    def outline(manifest: Manifest) -> dict[str, object]:
        return {name: (layer.count, layer.columns) for name, layer in manifest.layers.items()}

    return past.manifest is None or outline(past.manifest) == outline(delivered)
