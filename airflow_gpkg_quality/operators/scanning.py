"""The one read of a delivery, which leaves all that later tasks need in the run folder."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

from airflow.sdk import Context

from airflow_gpkg_quality import api
from airflow_gpkg_quality.errors import GpkgQualityError, StorageError
from airflow_gpkg_quality.gate.baseline import BaselineSource
from airflow_gpkg_quality.gate.deliveries import signature_of
from airflow_gpkg_quality.gate.recording import add_to_history
from airflow_gpkg_quality.gate.releases import Series
from airflow_gpkg_quality.gate.scan import examine
from airflow_gpkg_quality.gate.unchecked import unchecked_report
from airflow_gpkg_quality.gate.verdict import ScanResult
from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.operators.arguments import NOTHING, given, number
from airflow_gpkg_quality.operators.assets import last_manifest, published_asset
from airflow_gpkg_quality.operators.base import current_run, map_index_of
from airflow_gpkg_quality.operators.datasets import dataset_of, judges_several_releases
from airflow_gpkg_quality.operators.gate_run import GateRun
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.reports.text import log_progress
from airflow_gpkg_quality.results import LEVELS
from airflow_gpkg_quality.storage import Address, WorkFolder, locate
from airflow_gpkg_quality.storage.dates import dates_in
from airflow_gpkg_quality.text import log_safe

if TYPE_CHECKING:
    from airflow_gpkg_quality.operators.judging import GpkgJudgingOperator


def scan(operator: GpkgJudgingOperator, context: Context) -> GateRun:
    source = locate(given("path", operator.path))
    destination = None
    if "destination" in operator.supplied:
        destination = Destination(given("destination", operator.destination), operator.keep)
    dataset = dataset_of(operator, context)
    operator.remember(dataset=dataset)
    folder = operator.create_run_folder(context, dataset)
    run = current_run(context)
    is_named_by_date = not operator.dataset and bool(dates_in(str(destination or source)))
    is_shared = is_named_by_date and judges_several_releases(operator, context)
    if is_shared:  # The history holds one run of a dataset under each id.
        run = run.model_copy(update={"id": f"{run.id}[{map_index_of(context)}]"})
    has_contract = "contract" in operator.supplied
    request = api.make_request(
        operator.read_contract(operator.contract, operator.variables) if has_contract else None,
        run=run,
        now=_first_judged(folder, source),
        workers=operator.workers,
        levels=operator.levels or LEVELS,
        sample=None if operator.sample in NOTHING else number("sample", operator.sample, int),
        seed=0 if operator.seed in NOTHING else number("seed", operator.seed, int),
        incremental=operator.incremental,
        always_hash=bool(destination) and operator.publish_sampled,
        progress=log_progress(operator.log),
    )
    operator.remember(steward=request.contract.steward)
    series = Series(str(operator.dataset) if operator.dataset else None, operator.history_address())
    hint = None
    if destination:
        hint = last_manifest(context, operator.asset or published_asset(destination.address))
    verify = operator.verify
    if verify is None:
        verify = not destination and not operator.levels and Destination(source).has_manifest()

    operator.log.info("Checking %s", log_safe(source))
    with examine(
        source,
        request,
        destination=destination,
        baseline=_baseline(operator),
        series=series,
        hint=hint,
        dataset=dataset,
        verify=verify,
    ) as found:
        report = found.result.report
        with operator.optional_output("findings.gpkg"):
            from airflow_gpkg_quality.reports.evidence import write_evidence

            write_evidence(report, found.package, folder, workers=request.workers)
        found.result.save(folder)
    for note in report.notes:
        operator.log.info("%s", log_safe(note))
    return GateRun(
        folder=str(folder),
        work_dir=str(WorkFolder(operator.work_dir).address),
        names=operator.gate_names(context, dataset, found.result.destination, shared=is_shared),
        history=operator.history_address(),
        step=operator.history_step,
        quarantine=str(locate(operator.quarantine)) if operator.quarantine else None,
        keep=operator.keep,
        publish_sampled=operator.publish_sampled,
    )


def _baseline(operator: GpkgJudgingOperator) -> BaselineSource:
    if "baseline" not in operator.supplied:
        return None
    # A template gives False as text.
    return False if operator.baseline in (False, "False") else given("baseline", operator.baseline)


def record_unchecked(operator: GpkgJudgingOperator, context: Context, error: GpkgQualityError) -> None:
    """Record that the scan could not run, or the history would go on showing the last good run."""
    dataset, history = operator.result.dataset or operator.dataset, operator.history_address()
    summary = {"dataset": dataset, "passed": False, "status": "not checked", "cause": log_safe(error)}
    context["ti"].xcom_push("return_value", summary | {"history": history})
    # The check of a single level keeps no history.
    if dataset and history and not operator.levels:
        with suppress(GpkgQualityError):
            manifest = Manifest(sha256=None, bytes=0, run=current_run(context))
            path, steward = str(locate(operator.path)), operator.result.steward
            report = unchecked_report(error, path, manifest, dataset, steward, bool(operator.verify))
            add_to_history(history, report, operator.history_step)


def _first_judged(folder: Address, source: Address) -> datetime | None:
    """When this run first judged these bytes. A later try takes that for now, to get the same verdict."""
    with suppress(StorageError):
        earlier = ScanResult.load(folder)
        if earlier.signature == signature_of(source):
            return earlier.report.manifest.created_at
    return None
