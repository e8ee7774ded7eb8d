"""Check and publish a GeoPackage from Python. The CLI and the operators use the same core."""

from __future__ import annotations

import json
import logging
import uuid
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from airflow_gpkg_quality.contract.files import contract_files
from airflow_gpkg_quality.contract.loading import ContractSource, load_contract
from airflow_gpkg_quality.contract.model import no_contract
from airflow_gpkg_quality.engine.run import Request
from airflow_gpkg_quality.errors import StorageError, UsageError
from airflow_gpkg_quality.gate.scan import examine, measure
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.manifest import Manifest, Override, Run, utc_now
from airflow_gpkg_quality.publication.outputs import require_apart
from airflow_gpkg_quality.results import LEVELS, Report
from airflow_gpkg_quality.rules.base import Progress
from airflow_gpkg_quality.storage import Address, Location, locate
from airflow_gpkg_quality.workers import worker_count

log = logging.getLogger(__name__)


def make_request(
    contract: ContractSource | None,
    *,
    variables: Mapping[str, Any] | None = None,
    run: Run | None = None,
    now: datetime | None = None,
    workers: int | None = None,
    **options: Any,
) -> Request:
    """Load the contract and fill in the defaults. `options` are the other fields of `Request`."""
    now = utc_now() if now is None else now if now.tzinfo else now.replace(tzinfo=UTC)
    return Request(
        no_contract() if contract is None else load_contract(contract, variables),
        run=run or Run(id=f"{now:%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}"),
        now=now,
        workers=worker_count(workers),
        **options,
    )


def check(
    path: Location,
    contract: ContractSource | None = None,
    *,
    baseline: Location | Manifest | None = None,
    sample: int | None = None,
    seed: int = 0,
    incremental: bool = False,
    levels: Collection[str] = LEVELS,
    verify: bool = False,
    variables: Mapping[str, Any] | None = None,
    dataset: str | None = None,
    report_dir: Location | None = None,
    history: Location | None = None,
    run: Run | None = None,
    now: datetime | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Judge a file and return the report. Bad data is a report that has not `passed`, never an exception.

    Raises a `GpkgQualityError` if the check cannot run. The manual's page on Python describes each argument.
    """
    request = make_request(
        contract,
        variables=variables,
        run=run,
        now=now,
        workers=workers,
        sample=sample,
        seed=seed,
        incremental=incremental,
        levels=[levels] if isinstance(levels, str) else levels,
        progress=progress,
    )
    if report_dir:
        earlier = None if isinstance(baseline, Manifest) else baseline
        inputs = {"input": path, "baseline": earlier, **contract_files(request.contract)}
        require_apart(inputs, report_files(report_dir))
    if baseline is not None:
        manifest = baseline if isinstance(baseline, Manifest) else read_baseline(baseline, request)
        request = replace(request, baseline=manifest, earlier=(manifest,))
    dataset = _dataset(dataset, history, locate(path), is_destination=False)
    with examine(locate(path), request, dataset=dataset, verify=verify) as examination:
        return _recorded(examination.judgement.report, examination.package, request, report_dir, history)


def publish(
    path: Location,
    destination: Location,
    contract: ContractSource | None = None,
    *,
    override: str | Override | None = None,
    keep: int = 3,
    quarantine: Location | None = None,
    sample: int | None = None,
    seed: int = 0,
    publish_sampled: bool = False,
    incremental: bool = False,
    variables: Mapping[str, Any] | None = None,
    dataset: str | None = None,
    report_dir: Location | None = None,
    history: Location | None = None,
    run: Run | None = None,
    now: datetime | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Judge a file against its contract and the published one, and publish it if it passes.

    The report's `publication.status` is "published", "unchanged" or "blocked".
    """
    from airflow_gpkg_quality.gate.override import require_sound
    from airflow_gpkg_quality.gate.release import keep_in_quarantine, release
    from airflow_gpkg_quality.publication import Destination

    override = Override(reason=override) if isinstance(override, str) else override
    require_sound(override)
    if sample is not None and not publish_sampled:
        raise UsageError(
            "a sample can miss a fault, so it publishes only with publish_sampled (--publish-sampled)"
        )
    target = Destination(destination, keep)
    request = make_request(
        contract,
        variables=variables,
        run=run,
        now=now,
        workers=workers,
        sample=sample,
        seed=seed,
        incremental=incremental,
        always_hash=True,
        progress=progress,
    )
    # A contract may well refer to the published file, to compare the delivery with it.
    require_apart(contract_files(request.contract, references=False), {"destination": target.address})
    inputs = {"input": path, "destination": target.address, **contract_files(request.contract)}
    require_apart(inputs, report_files(report_dir))
    dataset = _dataset(dataset, history, target.address, is_destination=True)
    with examine(locate(path), request, destination=target, dataset=dataset) as examination:
        report = release(examination.judgement, target, override=override, publish_sampled=publish_sampled)
        if quarantine and report.publication and report.publication.status == "blocked":
            report = keep_in_quarantine(report, quarantine, examination.judgement)
        return _recorded(report, examination.package, request, report_dir, history)


def report_files(report_dir: Location | None) -> dict[str, Address]:
    """The files that a report folder gets."""
    names = {"report page": "report.html", "findings file": "findings.gpkg", "JUnit file": "junit.xml"}
    return {role: locate(report_dir) / name for role, name in names.items()} if report_dir else {}


def read_baseline(location: Location, request: Request) -> Manifest:
    """From a manifest, from a report that holds one, or by measuring a GeoPackage."""
    address = locate(location)
    if address.name.lower().endswith(".gpkg"):
        manifest, fault = measure(address, request)
        if manifest is None:
            raise StorageError(str(fault))
        return manifest
    text = address.read_bytes()
    try:
        document = json.loads(text)
    except ValueError as error:
        raise StorageError(f"the baseline {address} is not a manifest: {error}") from error
    inner = document.get("manifest", document) if isinstance(document, dict) else document
    return Manifest.from_json(json.dumps(inner), str(address))


def _dataset(
    given: str | None, history: Location | None, file: Address, *, is_destination: bool
) -> str | None:
    """Two published files with one name must not share a history."""
    if not history:
        return given
    from airflow_gpkg_quality.gate.naming import DatasetNames
    from airflow_gpkg_quality.publication.names import sidecar_of
    from airflow_gpkg_quality.publication.sidecars import has_manifest

    names = DatasetNames(history)
    # A history that cannot be written stops no publication, and is reported after it.
    with suppress(StorageError):
        if given and is_destination:
            names.record(file, given)
        elif not given and (is_destination or has_manifest(sidecar_of(file))):
            return names.assign(file)
    return given


def _recorded(
    report: Report, package: Package, request: Request, report_dir: Location | None, history: Location | None
) -> Report:
    """Add the run to the history, and write its reports. Both load libraries that a plain check does not."""

    def add_to_history(folder: Location) -> None:
        from airflow_gpkg_quality.history import History

        History(folder).append(report, page=str(locate(report_dir) / "report.html") if report_dir else None)

    def write_reports(folder: Location) -> None:
        from airflow_gpkg_quality.reports.directory import write_report_directory

        write_report_directory(report, package, folder, history, workers=request.workers)

    for name, folder, write in (("history", history, add_to_history), ("report", report_dir, write_reports)):
        if not folder:
            continue
        try:
            write(folder)
        except Exception as error:
            outcome = report.publication
            if outcome and outcome.status in ("published", "unchanged"):
                from airflow_gpkg_quality.gate.release import with_warnings

                warning = f"The {name} could not be written: {error}."
                log.warning("%s is published. %s", outcome.destination, warning)
                report = with_warnings(report, {f"publication.{name}": warning})
            elif outcome and isinstance(error, StorageError):
                raise StorageError(f"{outcome.message} But then: {error}") from error
            else:
                raise
    return report
