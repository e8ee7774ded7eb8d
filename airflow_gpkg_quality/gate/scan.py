"""Scan a delivery, and judge it against its contract and against what is published."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from airflow_gpkg_quality.contract.model import no_contract
from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.engine.run import check_package
from airflow_gpkg_quality.errors import InputBusyError, InputError, StorageError, UsageError
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.gate.deliveries import signature_of
from airflow_gpkg_quality.gate.verdict import ScanResult, dataset_name
from airflow_gpkg_quality.geopackage.package import Package, load_package
from airflow_gpkg_quality.geopackage.snapshot import require_unchanged, take_snapshot
from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.results import LEVELS, Record, Report, Status
from airflow_gpkg_quality.storage import Address, Location, NotFoundError, locate

if TYPE_CHECKING:
    from airflow_gpkg_quality.publication import Destination
    from airflow_gpkg_quality.publication.baseline import Baseline


@dataclass(frozen=True)
class OpenScan:
    """The result of a scan whose snapshot is still open, for reports that show features."""

    result: ScanResult
    package: Package


@contextmanager
def examine(
    source: Address,
    request: Request,
    *,
    destination: Destination | None = None,
    hint: Manifest | None = None,
    dataset: str | None = None,
    verify: bool = False,
) -> Iterator[OpenScan]:
    """Check `source`, comparing it with what `destination` holds.

    `hint` is a manifest from an earlier run, used only if it describes the published bytes. With `verify`,
    `source` is itself a published file, and must still match its manifest.
    """
    started = time.monotonic()
    _refuse_bad_request(request)
    notes, found = [], None
    if destination:
        destination.refuse_as_input(source)
    with _opened(source, request) as (package, signature):
        if destination:
            found = destination.baseline(hint, request.run)
            request, note = _with_published(request, found)
            notes.append(note)
        report = check_package(package, source, request)
        snapshot = package.snapshot
        require_unchanged(snapshot.input, snapshot.signature)
        results = list(report.results)
        if verify:
            record = _verification(source, report)
            results.insert(0 if record.blocks else len(results), record)
        facts = {
            "results": tuple(results),
            "notes": (*notes, *report.notes),
            "dataset": dataset or dataset_name(destination.address if destination else source),
            "seconds": round(time.monotonic() - started, 3),
        }
        result = ScanResult(
            report=report.model_copy(update=facts),
            snapshot=str(snapshot.path if snapshot.is_copy else source),
            is_copy=snapshot.is_copy,
            signature=signature,
            destination=str(destination) if destination else None,
            baseline_sha256=found.sha256 if found else None,
            rolled_back=bool(found and report.manifest.sha256 in found.rolled_back),
        )
        yield OpenScan(result, package)


def _refuse_bad_request(request: Request) -> None:
    if unknown := [level for level in request.levels if level not in LEVELS]:
        raise UsageError(f"{unknown[0]!r} is not a level; the levels are {', '.join(LEVELS)}")
    if request.sample is not None and request.sample < 1:
        raise UsageError(f"a sample needs at least 1 row, not {request.sample}")
    if request.sample is not None and request.incremental:
        raise UsageError("choose a sample or the incremental mode, not both")
    if request.incremental and not any(
        layer.change_column for layer in (*request.contract.layers.values(), *request.contract.every_layer)
    ):
        raise UsageError("the incremental mode needs a layer with a change_column in the contract")


@contextmanager
def _opened(source: Address, request: Request) -> Iterator[tuple[Package, str]]:
    signature = None if source.local_path else signature_of(source)
    if signature == "":
        raise InputError(f"{source} does not exist")
    whole = request.sample is None or request.always_hash
    with source.local_file() as path, take_snapshot(path, self_contained=whole) as snapshot:
        if signature and signature != signature_of(source):
            raise InputBusyError(f"{source} was replaced while it was being downloaded")
        with closing(load_package(snapshot, request.workers)) as package:
            yield package, signature or snapshot.signature


def with_baseline(request: Request, baseline: Location | Manifest) -> Request:
    """Give the request a baseline: a manifest, a report that holds one, or a GeoPackage to measure."""
    manifest = baseline if isinstance(baseline, Manifest) else _read_baseline(locate(baseline), request)
    return replace(request, baseline=manifest, earlier=(manifest,))


def _read_baseline(address: Address, request: Request) -> Manifest:
    if address.name.lower().endswith(".gpkg"):
        manifest, fault = _measure(address, request)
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


def _with_published(request: Request, found: Baseline) -> tuple[Request, str]:
    manifest, fault, note = found.manifest, None, f"Baseline: {found.source}."
    if found.first_run:
        note = f"First run: {found.source}, so there is nothing to compare with."
    # A manifest made from some of the rows has no extent or profile for a full run to compare with.
    thin = (
        manifest is not None
        and manifest.scope != "full"
        and request.sample is None
        and not request.incremental
    )
    if found.file and (manifest is None or thin):
        # What can still be counted in a damaged file is no measure of what was published.
        fault = find_damage(found.file, request.workers) if found.earlier and not manifest else None
        measured, fault = (None, fault) if fault else _measure(found.file, request)
        if measured:
            measured = found.without_additions(measured)
            manifest = manifest.model_copy(update={"layers": measured.layers}) if manifest else measured
        elif found.earlier and not manifest:
            manifest = found.earlier[0]
            note = f"Baseline: the last published manifest, since {found.file} is unsound: {fault}."
    elif manifest is None and not found.first_run:
        fault, note = found.source, f"No baseline: {found.source}."
    earlier = found.earlier or ((manifest,) if manifest else ())
    fault = None if manifest else fault
    request = replace(
        request, baseline=manifest, earlier=earlier, baseline_fault=fault, first_run=found.first_run
    )
    return request, note


def _measure(file: Address, request: Request) -> tuple[Manifest | None, str | None]:
    """The manifest of a file that has none, or else why it cannot be made."""
    plain = Request(
        request.contract, levels=(), now=request.now, workers=request.workers, progress=request.progress
    )
    try:
        with _opened(file, plain) as (package, _):
            report = check_package(package, file, plain)
    except NotFoundError as error:
        return None, str(error)
    faults = [
        package.damage,
        *(record.message for record in report.blocking),
        *(
            f"the rows of layer {layer.name!r} cannot be read"
            for layer in package.catalogue.layers
            if not layer.fault and layer.name not in report.manifest.layers
        ),
    ]
    if fault := next(filter(None, faults), None):
        return None, f"{file} has no manifest and cannot be measured: {fault}"
    return report.manifest.model_copy(update={"contract": None}), None


def find_damage(file: Address, workers: int = 1) -> str | None:
    """Why the file fails `file.readable` or `file.integrity`, if it does."""
    request = Request(no_contract(), levels=("file",), workers=workers)
    with _opened(file, request) as (package, _):
        report = check_package(package, file, request)
    records = (report.record(rule) for rule in ("file.readable", "file.integrity"))
    return next((record.message for record in records if record.status is not Status.PASSED), None)


def _verification(source: Address, report: Report) -> Record:
    from airflow_gpkg_quality.publication import Destination

    found = Destination(source).verify(rehash=False, is_input=True)
    published = found.manifest.sha256 if found.manifest else None
    # The check has just hashed the file, which also shows damage that leaves its timestamps alone.
    rotten = found.ok and report.manifest.sha256 not in (None, published)
    intact = found.ok and not rotten
    return Record(
        rule="file.manifest",
        status=Status.PASSED if intact else Status.FAILED,
        severity=Severity.ERROR,
        count=int(not intact),
        checked=1,
        message=f"{source} no longer matches its manifest" if rotten else found.message,
        expectation="The published file matches its manifest",
    )
