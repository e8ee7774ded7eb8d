"""One check of one snapshot, from its catalogue to its report."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.comparison.files import FileChanges
from airflow_gpkg_quality.comparison.store import read_fingerprints
from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.engine.digests import content_of
from airflow_gpkg_quality.engine.plan import file_target, layer_targets, plan_rules
from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.engine.rows import ChosenRows, choose_rows
from airflow_gpkg_quality.engine.schedule import Part, Schedule
from airflow_gpkg_quality.engine.summary import FullSummary, checker_versions
from airflow_gpkg_quality.engine.waivers.applying import lapsed_between, waiver_notes
from airflow_gpkg_quality.errors import InputError
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.geopackage.batches import Selection
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.geopackage.spans import is_one_span
from airflow_gpkg_quality.geopackage.whole_file import hashing
from airflow_gpkg_quality.manifest import ContractStamp, LayerManifest, Manifest
from airflow_gpkg_quality.results import LEVELS, Record, Report, Status
from airflow_gpkg_quality.rules.base import Comparison, Phase, Scan, Target
from airflow_gpkg_quality.rules.drift.habits import with_shares
from airflow_gpkg_quality.rules.file import Layers
from airflow_gpkg_quality.storage import Address
from airflow_gpkg_quality.workers import Job, in_parent, run_jobs, run_together


def check_package(package: Package, source: Address, request: Request) -> Report:
    """Judge an open GeoPackage. `source` is where the delivery lies, which its snapshot may not."""
    seconds = limits.job_seconds(package.snapshot.bytes)
    # Planning keeps one core busy, for long if a rule fetches another layer. The hash can use a second.
    with (
        hashing(package.snapshot, request.workers) if request.hashes else nullcontext(lambda: None) as digest
    ):
        file = file_target(package, source, request)
        schedule = Schedule([*_parts(file, request, seconds)], request, seconds)
        schedule.run_here(Phase.CATALOGUE)
        judge = partial(_judge, file, source, schedule, in_parent(digest))
        # Whoever gives a summary of their own reads its scan afterwards, which must then be in this process.
        is_self_contained = request.summarise is FullSummary
        return run_together(judge) if schedule.is_light and is_self_contained else judge()


def _judge(
    file: Target, source: Address, schedule: Schedule, digest: Callable[[], str | Exception | None]
) -> Report:
    """Run all the rules that need more than the catalogue. `digest` waits for the file's hash."""
    request = schedule.request
    schedule.run_scan()
    if isinstance(sha256 := digest(), Exception):
        raise InputError(f"{file.package.snapshot.input} could not be read to its end: {sha256}")
    layers = schedule.run_after_scan()
    schedule.run_after_layer()
    unmeasured = [] if schedule.excuse_damage() else [*_unmeasured(layers)]
    manifest, features = _manifest(file, schedule, sha256, layers), _features(schedule)
    so_far = schedule.records.values()
    comparison = Comparison(
        manifest, request.baseline, request.earlier, so_far, request.baseline_fault, features
    )
    for part in schedule.parts:
        part.scan.comparison = comparison
    schedule.run_drift(features)
    schedule.run_here(Phase.LAST)
    report = _report(source, schedule, with_shares(manifest, features.shares if features else {}), unmeasured)
    # Nothing can publish a file that fails the first level, so it is read no further.
    if request.digests and not any(record.level == "file" for record in report.blocking):
        content = content_of(file.package, manifest, request.fingerprints)
        manifest = report.manifest.model_copy(update={"content": content})
        report = report.model_copy(update={"manifest": manifest})
    return report.model_copy(update={"changes": features.summaries}) if features else report


def _features(schedule: Schedule) -> FileChanges | None:
    """Return the two files' features to compare, if both have fingerprints."""
    published, path = schedule.request.published, schedule.request.fingerprints
    if not (published and path):
        return None
    return FileChanges(published, schedule.fingerprinting_error or read_fingerprints(path) or {})


def _parts(file: Target, request: Request, seconds: float) -> Iterable[Part]:
    """Choose the rows of each layer, and plan the rules of the file and of each layer."""
    known = request.rules(request.contract)
    kinds = [kind for kind in known if kind.level in request.levels or kind.prerequisite]
    yield Part(Scan(file), plan_rules(file, kinds, about_file=True))
    checked = _already_checked(request)
    layers = [(target, named(checked, target.layer.name)) for target in layer_targets(file)]
    jobs = [Job(partial(choose_rows, one, request.sample, request.seed, old), seconds) for one, old in layers]
    chosen: Sequence[ChosenRows | Exception]
    if request.sample is None and not checked and is_one_span(file.package.snapshot.bytes):
        chosen = [ChosenRows(spans=() if one.layer.fault else (Selection(),)) for one, _ in layers]
    else:
        chosen = run_jobs(jobs, request.workers)
    for (target, old), rows in zip(layers, chosen, strict=True):
        # If even counting fails, a plain scan will meet the same fault and report it.
        rows = ChosenRows(spans=(Selection(),)) if isinstance(rows, Exception) else rows
        target = replace(target, scope=rows.scope)
        scan = Scan(target, rows.selection, rows.total or 0)
        summary = None if target.layer.fault else request.summarise(scan, old.watermark if old else None)
        if request.fingerprints and isinstance(summary, FullSummary):
            summary.take_fingerprints(request.fingerprints.parent)
        yield Part(scan, plan_rules(target, kinds, about_file=False), rows.spans, summary)


def _already_checked(request: Request) -> dict[str, LayerManifest]:
    """Give the published layers whose old rows need no check, because this same contract passed them."""
    baseline, contract = request.baseline, request.contract
    if not (request.incremental and baseline and baseline.contract):
        return {}
    if baseline.publication and baseline.publication.override:
        return {}
    if baseline.contract.sha256 != contract.sha256 or lapsed_between(
        contract, baseline.created_at, request.now
    ):
        return {}
    return baseline.layers


def _unmeasured(layers: dict[str, LayerManifest | Exception]) -> Iterable[Record]:
    for name, error in layers.items():
        if isinstance(error, Exception):
            message = f"could not be checked: the layer's rows could not be measured: {error}"
            yield Record(
                rule=Layers.id, layer=name, status=Status.ERRORED, severity=Severity.ERROR, message=message
            )


def _manifest(
    file: Target, schedule: Schedule, sha256: str | None, layers: dict[str, LayerManifest | Exception]
) -> Manifest:
    snapshot, contract = file.package.snapshot, file.contract
    stamp = contract.name and ContractStamp(
        name=contract.name, version=contract.version, sha256=contract.sha256
    )
    incremental = any(part.scan.target.scope == "incremental" for part in schedule.parts)
    return Manifest(
        sha256=sha256,
        bytes=snapshot.zip.stat().st_size if snapshot.zip else snapshot.bytes,
        unzipped_bytes=snapshot.bytes if snapshot.zip else None,
        free_bytes=file.package.catalogue.free_bytes,
        sidecar_bytes=sum(snapshot.sidecars.values()),
        created_at=file.now,
        scope="incremental" if incremental else file.scope,
        run=schedule.request.run,
        contract=stamp or None,
        checkers=checker_versions(),
        layers={name: layer for name, layer in layers.items() if isinstance(layer, LayerManifest)},
        violations={
            key: (record.count, record.checked)
            for key, record in schedule.records.items()
            if record.count is not None
            and record.checked
            and (record.count or record.mostly or record.max_count)
        },
    )


def _report(source: Address, schedule: Schedule, manifest: Manifest, unmeasured: list[Record]) -> Report:
    request, contract = schedule.request, schedule.request.contract
    # A prerequisite from a level that was not asked for is shown only if a rule was skipped for it.
    judged = {rule: schedule.judged[rule] for part in schedule.parts for rule in part.rules}
    causes = {one.record.cause for rule, one in judged.items() if rule.level in request.levels}
    shown = [one for rule, one in judged.items() if rule.level in request.levels or rule.key in causes]
    symptoms = {rule.name for rule in judged if rule.is_symptom}

    def worst_first(record: Record) -> tuple[int, int, bool]:
        failed = record.status in (Status.FAILED, Status.ERRORED)
        gravity = record.severity.rank if failed else len(Severity) + (record.status is Status.PASSED)
        return gravity, LEVELS.index(record.level), record.rule in symptoms

    records = sorted((*(one.record for one in shown), *unmeasured), key=worst_first)
    suffix = "" if manifest.scope == "full" else f"_{manifest.scope}"
    return Report(
        contract=f"{contract.title}{suffix}" if contract.name else None,
        path=str(source),
        steward=contract.steward,
        scope=manifest.scope,
        results=tuple(records),
        notes=tuple(waiver_notes(schedule.waivers, records, request.rules(contract), request.now)),
        manifest=manifest,
        baseline=request.baseline,
        findings={one.record.key: one.findings for one in shown if one.findings},
    )
