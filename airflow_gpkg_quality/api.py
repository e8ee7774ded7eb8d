"""Check and publish a GeoPackage from Python. The CLI and the operators use the same core."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from airflow_gpkg_quality.contract.files import contract_files
from airflow_gpkg_quality.contract.loading import ContractSource, load_contract
from airflow_gpkg_quality.contract.model import no_contract
from airflow_gpkg_quality.engine.request import Progress, Request
from airflow_gpkg_quality.errors import StorageError, UsageError
from airflow_gpkg_quality.gate.baseline import BaselineSource
from airflow_gpkg_quality.gate.scan import examine
from airflow_gpkg_quality.gate.unchecked import RunOutputs, new_run
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.manifest import Manifest, Override, Run, utc_now
from airflow_gpkg_quality.publication.outputs import require_apart
from airflow_gpkg_quality.results import LEVELS, Report
from airflow_gpkg_quality.storage import Address, Location, locate
from airflow_gpkg_quality.workers import worker_count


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
    now = _aware(now) or utc_now()
    return Request(
        no_contract() if contract is None else load_contract(contract, variables),
        run=run or new_run(now),
        now=now,
        workers=worker_count(workers),
        **options,
    )


def check(
    path: Location,
    contract: ContractSource | None = None,
    *,
    baseline: BaselineSource = None,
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
    """Check a GeoPackage and return the report. Bad data gives a report that has not `passed`.

    :param path: The file, as a path or a URL.
    :param contract: A contract's address, or its content as a mapping. Without one, the default rules run.
    :param baseline: What the drift rules compare with: a GeoPackage, a manifest, or a report as JSON.
    :param sample: Check only this many rows of each layer.
    :param seed: Chooses the sample's rows.
    :param incremental: Check only the rows whose change column is above the baseline's highest value.
    :param levels: The levels of rules to run.
    :param verify: The file is a published one, and must still match the manifest beside it.
    :param variables: Values for the contract's `${name}`.
    :param dataset: The name in the report and the history. By default, the file's.
    :param report_dir: The folder that gets `report.html`, `findings.gpkg` and `junit.xml`.
    :param history: The folder of the history that records this run.
    :param run: Identifies the run, so that its retries count once.
    :param now: The moment from which ages are measured and at which waivers expire.
    :param workers: The number of processes. By default, one for each core.
    :param progress: Called with a stage's name, the work done and its total.
    :raises GpkgQualityError: If the check cannot run.
    """
    outputs = RunOutputs(path, report_dir, history, dataset, verify=verify, run=run, now=_aware(now))
    outputs.inputs["baseline"] = _file_of(baseline)
    with outputs.recording_errors():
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
        outputs.note_contract(request.contract)
        outputs.require_apart()
        dataset = _dataset(dataset, history, locate(path), is_destination=False)
        with examine(locate(path), request, baseline=baseline, dataset=dataset, verify=verify) as scan:
            if not (history or report_dir):
                return scan.result.report
            # A plain check starts without it.
            from airflow_gpkg_quality.gate.finish import GateOptions, conclude

            options = GateOptions(history=history, step=outputs.step, page=outputs.page)
            write = partial(_write_report, scan.package, request, outputs)
            return conclude(scan.result.report, scan.result, options, write)


def publish(
    path: Location,
    destination: Location,
    contract: ContractSource | None = None,
    *,
    baseline: BaselineSource = None,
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
    """Check a GeoPackage against its contract and the published file, and publish it if it passes.

    The report's `publication.status` is "published", "unchanged" or "blocked".

    :param path: The delivery, as a path or a URL.
    :param destination: The published file, which the drift rules compare with.
    :param contract: A contract's address, or its content as a mapping. Without one, the default rules run.
    :param baseline: What the drift rules compare with instead, as for `check`. By default a new destination
        is compared with the dataset's nearest earlier release. False marks it as an independent partition.
    :param override: The reason to publish in spite of failed rules, or an `Override` that also names them.
    :param keep: How many earlier versions are kept for a rollback.
    :param quarantine: The folder that keeps a blocked delivery with its results.
    :param sample: Check only this many rows of each layer. It needs `publish_sampled`.
    :param seed: Chooses the sample's rows.
    :param publish_sampled: Let the verdict on a sample publish the file.
    :param incremental: Accepted as for `check`, but every row is checked, since the verdict publishes.
    :param variables: Values for the contract's `${name}`.
    :param dataset: The name in the report and the history. By default, the destination's without its date.
        Destinations that are given one name are releases of one dataset.
    :param report_dir: The folder that gets `report.html`, `findings.gpkg` and `junit.xml`.
    :param history: The folder of the history that records this run.
    :param run: Identifies the run, so that its retries count once and it never replaces a later run's file.
    :param now: The moment from which ages are measured and at which waivers expire.
    :param workers: The number of processes. By default, one for each core.
    :param progress: Called with a stage's name, the work done and its total.
    :raises GpkgQualityError: If the check cannot run, or the file cannot be published.
    """
    from airflow_gpkg_quality.gate.finish import GateOptions, finish
    from airflow_gpkg_quality.gate.override import require_sound
    from airflow_gpkg_quality.gate.releases import Series
    from airflow_gpkg_quality.publication import Destination

    outputs = RunOutputs(path, report_dir, history, dataset, destination, run=run, now=_aware(now))
    outputs.inputs["baseline"] = _file_of(baseline)
    with outputs.recording_errors():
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
        outputs.note_contract(request.contract)
        # A contract may well refer to the published file, to compare the delivery with it.
        require_apart(contract_files(request.contract, references=False), {"destination": target.address})
        outputs.require_apart()
        series = Series(dataset, history)
        dataset = _dataset(dataset, history, target.address, is_destination=True)
        options = GateOptions(destination, keep, publish_sampled, quarantine, history, page=outputs.page)
        with examine(
            locate(path), request, destination=target, baseline=baseline, series=series, dataset=dataset
        ) as scan:
            write = partial(_write_report, scan.package, request, outputs)
            return finish(scan.result, options, write, override=override)


def _aware(now: datetime | None) -> datetime | None:
    return now.replace(tzinfo=UTC) if now and not now.tzinfo else now


def _file_of(baseline: BaselineSource) -> Location | None:
    return None if baseline is False or isinstance(baseline, Manifest) else baseline


def _dataset(
    given: str | None, history: Location | None, file: Address, *, is_destination: bool
) -> str | None:
    """Return the dataset's name in the history, which two published files with one name must not share."""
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


def _write_report(package: Package, request: Request, outputs: RunOutputs, report: Report) -> None:
    outputs.has_history = True  # The gate writes it just before the report.
    if outputs.report_dir:
        from airflow_gpkg_quality.reports.directory import write_report_directory  # Slow to load.

        write_report_directory(report, package, outputs.report_dir, outputs.history, workers=request.workers)
        outputs.has_report = True
