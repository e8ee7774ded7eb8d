"""Write the parts of a report that need the checked file: `findings.gpkg` and the page's data."""

from __future__ import annotations

import sqlite3
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.reports.changes import list_changes
from airflow_gpkg_quality.reports.findings_file import write_findings
from airflow_gpkg_quality.reports.listing import list_findings
from airflow_gpkg_quality.reports.map.gathering import gather_map
from airflow_gpkg_quality.reports.page_data import FINDINGS_FILE, PAGE_DATA_FILE, PageData
from airflow_gpkg_quality.results import Report
from airflow_gpkg_quality.storage import Address, locate
from airflow_gpkg_quality.workers import Job, run_jobs

# For the findings and the map together, which leaves the rest of the page 1 MB.
_MOST_DATA_BYTES = 8_800_000


def write_evidence(report: Report, package: Package, folder: Address, workers: int = 1) -> None:
    """Write `findings.gpkg`, and the data for `write_pages`. The report must have its `findings`."""
    data = write_findings_and_gather(report, package, folder, workers)
    (folder / PAGE_DATA_FILE).write_bytes(data.model_dump_json().encode())


def write_findings_and_gather(report: Report, package: Package, folder: Address, workers: int) -> PageData:
    """Write `findings.gpkg`, and at the same time gather the page's data."""
    _refuse_to_replace_data(report, folder / FINDINGS_FILE)
    # Both jobs read every finding, and must not each build the deferred ones.
    report = report.model_copy(
        update={"findings": {key: some.built() for key, some in report.findings.items()}}
    )
    findings = sum(map(len, report.findings.values()))
    seconds = limits.job_seconds(package.snapshot.bytes) + findings / 1000
    with TemporaryDirectory(prefix="gpkg-quality-") as scratch:
        path = Path(scratch, FINDINGS_FILE)

        def findings_file(read: bool) -> None:
            write_findings(report, package, package.connection if read else None, path)

        def page_data(read: bool) -> PageData:
            return _gather(report, package, package.connection if read else None)

        parts = (findings_file, page_data)
        results: list[Any] = run_jobs(
            [Job(partial(part, not package.damage), seconds) for part in parts], workers
        )
        # A file that stopped a rule can stop these too. Its findings are still worth having.
        try:
            _, data = (
                part(False) if isinstance(result, Exception) else result
                for part, result in zip(parts, results, strict=True)
            )
        except (OSError, sqlite3.Error) as error:
            raise StorageError(f"{FINDINGS_FILE} could not be written in {scratch}: {error}") from error
        (folder / FINDINGS_FILE).upload(path)
    assert data is not None
    return data


def _gather(report: Report, package: Package, connection: sqlite3.Connection | None) -> PageData:
    groups, findings = list_findings(report)
    changed, changes = list_changes(report)
    drawn = [
        *((one.record.layer, one.listed) for one in groups),
        *((one.layer, one.listed) for one in changed),
    ]
    layers, note = gather_map(
        report, package, connection, drawn, _MOST_DATA_BYTES - len(findings) - len(changes)
    )
    counts = [one.count for one in groups]
    return PageData(groups=counts, findings=findings, changes=changes, layers=layers, map_note=note)


def _refuse_to_replace_data(report: Report, target: Address) -> None:
    data = [report.path, *([report.publication.destination] if report.publication else [])]
    if any(target.is_same_file(locate(one)) for one in data):
        raise StorageError(f"the report would replace {target}, which it is about; give it another folder")
