"""Scan a delivery, and judge it against its contract and against what is published."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.engine.run import check_package
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.gate.baseline import BaselineSource, with_baseline
from airflow_gpkg_quality.gate.opening import opened
from airflow_gpkg_quality.gate.verdict import ScanResult, dataset_name
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.geopackage.snapshot import require_unchanged
from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.results import LEVELS, Record, Report, Status
from airflow_gpkg_quality.storage import Address

if TYPE_CHECKING:
    from airflow_gpkg_quality.gate.releases import Series
    from airflow_gpkg_quality.publication import Destination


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
    baseline: BaselineSource = None,
    series: Series | None = None,
    hint: Manifest | None = None,
    dataset: str | None = None,
    verify: bool = False,
) -> Iterator[OpenScan]:
    """Check `source`, comparing it with `baseline`, or else with what `destination` holds.

    A new destination is compared with the nearest earlier release of `series`, unless `baseline` is False.
    `hint` is a manifest from an earlier run, used only if it describes the published bytes. With `verify`,
    `source` is itself a published file, and must still match its manifest.
    """
    started = time.monotonic()
    _refuse_bad_request(request)
    notes: list[str] = []
    target = None
    if destination:
        destination.refuse_as_input(source)
    with ExitStack() as stack:
        if baseline is not None and baseline is not False:
            request = with_baseline(request, baseline, stack)
        package, signature = stack.enter_context(opened(source, request))
        if destination:
            from airflow_gpkg_quality.gate.target import PublicationTarget  # A plain check starts without it.

            target = PublicationTarget(destination, baseline, series, hint, request.run)
            request, notes = target.prepare(request, stack)
            package.snapshot = replace(package.snapshot, zip=None)  # A delivered zip is never published.
        report = check_package(package, source, request)
        dataset = dataset or dataset_name(destination.address if destination else source)
        found: dict[str, Any] = {}
        if target:
            report, found = target.recognise(package, report, request, dataset, stack)
        snapshot = package.snapshot
        package.close()  # While this process has the file open, each look at it costs a fork.
        require_unchanged(snapshot.input, snapshot.signature)
        results = list(report.results)
        if verify:
            record = _verification(source, report)
            results.insert(0 if record.blocks else len(results), record)
        levels = tuple(level for level in LEVELS if level in request.levels)
        facts = {
            "results": tuple(results),
            "notes": (*notes, *report.notes),
            "dataset": dataset,
            "sample": None if request.sample is None else (request.sample, request.seed),
            "levels": None if levels == LEVELS else levels,
            "seconds": round(time.monotonic() - started, 3),
        }
        is_copy = snapshot.described != snapshot.input
        result = ScanResult(
            report=report.model_copy(update=facts),
            snapshot=str(snapshot.described if is_copy else source),
            is_copy=is_copy,
            signature=signature,
            **found,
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
