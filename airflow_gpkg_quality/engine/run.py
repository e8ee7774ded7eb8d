"""One check of one snapshot, from its catalogue to its report."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.model import Contract, LayerContract, named
from airflow_gpkg_quality.engine.judge import Judged, errored, evaluate, skipped
from airflow_gpkg_quality.engine.plan import Skip, layer_targets, plan_rules, reason_to_skip
from airflow_gpkg_quality.engine.rows import Choice, Mark, choose_rows
from airflow_gpkg_quality.engine.scan import passes
from airflow_gpkg_quality.engine.summary import FullSummary, Summary, checker_versions
from airflow_gpkg_quality.engine.waivers.applying import lapsed_between, waiver_notes
from airflow_gpkg_quality.errors import InputError
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.manifest import ContractStamp, LayerManifest, Manifest, Run, Scope, utc_now
from airflow_gpkg_quality.results import LEVELS, Record, Report, Status
from airflow_gpkg_quality.rules.base import Aggregator, Comparison, Phase, Progress, Rule, Scan, Target
from airflow_gpkg_quality.rules.registry import rules_for
from airflow_gpkg_quality.storage import Address
from airflow_gpkg_quality.workers import Job, head_start, run_jobs


@dataclass(frozen=True)
class Request:
    """How to check, as opposed to what."""

    contract: Contract
    # Gives the rule classes to plan for a contract.
    rules: Callable[[Contract], Sequence[type[Rule]]] = rules_for
    levels: Collection[str] = LEVELS
    sample: int | None = None
    seed: int = 0
    incremental: bool = False
    # A sampled check does not read the whole file to hash it, unless it is to be published.
    always_hash: bool = False
    baseline: Manifest | None = None
    earlier: tuple[Manifest, ...] = ()
    baseline_fault: str | None = None
    first_run: bool = False
    run: Run | None = None
    now: datetime = field(default_factory=utc_now)
    workers: int = 1
    progress: Progress | None = None
    # False if the manifest will not be kept, and so needs no hash.
    hashed: bool = True
    # Makes what the scan measures of each layer apart from its rules, given the last watermark.
    summarise: Callable[[Scan, Mark], Summary] = FullSummary
    # Gives an aggregator for a layer's scan, to be run in place of what only the manifest needs.
    onlooker: Callable[[Scan], Aggregator[Any, Any]] | None = None

    def __post_init__(self) -> None:
        # Now, so that a bad contract or extension is refused before the file is touched.
        object.__setattr__(self, "contract", self.contract.prepared())
        self.rules(self.contract)

    @property
    def hashes(self) -> bool:
        return (self.sample is None or self.always_hash) and self.hashed and not self.onlooker

    @property
    def compares(self) -> bool:
        return bool(self.baseline or self.baseline_fault or self.first_run or set(self.levels) == {"drift"})


@dataclass
class _Part:
    """The file, or one of its layers, with its rules."""

    scan: Scan
    rules: list[Rule]
    choice: Choice = field(default_factory=Choice)
    summary: Summary | None = None


def check_package(package: Package, source: Address, request: Request) -> Report:
    # Planning keeps one core busy, for long if a rule fetches another layer. The hash can use a second.
    hashing = Job(package.snapshot.sha256, limits.job_seconds(package.snapshot.bytes))
    with head_start(hashing, request.workers) if request.hashes else nullcontext(lambda: None) as digest:
        return _Check(package, source, request).report(digest)


def _file_target(package: Package, source: Address, request: Request) -> Target:
    scope: Scope = "full" if request.sample is None else "sampled"
    nothing = Layer(""), LayerContract.model_construct()
    file = Target(package, request.contract, source, request.now, scope, request.workers, *nothing)
    return replace(file, baseline=request.baseline, compares=request.compares)


def rule_behind(record: Record, package: Package, source: Address, request: Request) -> Rule:
    """Plan again the rule that gave `record`, in a check of this package with this request."""
    file, family = _file_target(package, source, request), record.rule.partition(".")[0]
    known = request.rules(request.contract)
    named_so = [kind for kind in known if kind.id == record.rule]
    kinds = named_so or [kind for kind in known if kind.id.partition(".")[0] == family]
    target = next((one for one in layer_targets(file) if one.layer.name == record.layer), file)
    return next(
        rule for rule in plan_rules(target, kinds, about_file=target is file) if rule.key == record.key
    )


class _Check:
    def __init__(self, package: Package, source: Address, request: Request) -> None:
        self.package, self.request = package, request
        self.seconds = limits.job_seconds(package.snapshot.bytes)
        self.known = request.rules(request.contract)
        self.kinds = [kind for kind in self.known if kind.level in request.levels or kind.prerequisite]
        self.judged: dict[Rule, Judged] = {}
        self.records: dict[str, Record] = {}
        self.layers: dict[str, LayerManifest] = {}
        self.unmeasured: list[Record] = []
        self.sha256: str | None = None
        file = _file_target(package, source, request)
        self.parts = [_Part(Scan(file), plan_rules(file, self.kinds, about_file=True))]
        self.parts += self._layer_parts(list(layer_targets(file)))
        incremental = any(part.choice.scope == "incremental" for part in self.parts)
        self.scope: Scope = "incremental" if incremental else file.scope

    def report(self, digest: Callable[[], str | Exception | None]) -> Report:
        self._evaluate_here(Phase.CATALOGUE)
        self._scan()
        if isinstance(sha256 := digest(), Exception):
            raise InputError(f"{self.package.snapshot.input} could not be read to its end: {sha256}")
        self.sha256 = sha256
        self._conclude()
        groups: dict[object, list[tuple[Rule, Scan]]] = {}
        for rule, scan in self._due(Phase.AFTER_LAYER):
            groups.setdefault(rule if rule.group is None else rule.group, []).append((rule, scan))
        self._evaluate_apart("checking further", list(groups.values()))
        self._excuse_damage()
        manifest = self._manifest()
        request, so_far = self.request, tuple(self.records.values())
        comparison = Comparison(manifest, request.baseline, request.earlier, so_far, request.baseline_fault)
        for part in self.parts:
            part.scan.comparison = comparison
        self._evaluate_here(Phase.DRIFT)
        judged = [self.judged[rule] for part in self.parts for rule in part.rules]
        causes = {one.record.cause for one in judged if one.record.level in self.request.levels}
        judged = [
            one for one in judged if one.record.level in self.request.levels or one.record.key in causes
        ]
        records = sorted((*(one.record for one in judged), *self.unmeasured), key=_worst_first)
        contract = self.request.contract
        suffix = "" if self.scope == "full" else f"_{self.scope}"
        return Report(
            contract=f"{contract.title}{suffix}" if contract.name else None,
            path=str(self.parts[0].scan.target.source),
            steward=contract.steward,
            scope=self.scope,
            results=tuple(records),
            notes=tuple(waiver_notes(contract, records, self.known, self.request.now)),
            manifest=manifest,
            baseline=self.request.baseline,
            findings={one.record.key: one.findings for one in judged if one.findings},
        )

    def _already_checked(self, layer: Layer) -> LayerManifest | None:
        """Rows below a watermark are known to be good only if this same contract passed them."""
        baseline = self.request.baseline
        if not (self.request.incremental and baseline and baseline.contract):
            return None
        if baseline.contract.sha256 != self.request.contract.sha256:
            return None
        if lapsed_between(self.request.contract, baseline.created_at, self.request.now):
            return None
        return named(baseline.layers, layer.name)

    def _layer_parts(self, targets: list[Target]) -> Iterable[_Part]:
        request = self.request

        def choose(target: Target) -> Choice:
            if target.layer.fault:
                return Choice()
            return choose_rows(target, request.sample, request.seed, self._already_checked(target.layer))

        choices = run_jobs(
            [Job(partial(choose, target), self.seconds) for target in targets], request.workers
        )
        for target, choice in zip(targets, choices, strict=True):
            # If even counting fails, a plain scan will meet the same fault and report it.
            choice = Choice(spans=(Choice().selection,)) if isinstance(choice, Exception) else choice
            target = replace(target, scope=choice.scope)
            scan = Scan(target, choice.selection, choice.rows or 0)
            before = self._already_checked(target.layer)
            summary = (
                None if target.layer.fault else request.summarise(scan, before.watermark if before else None)
            )
            yield _Part(scan, plan_rules(target, self.kinds, about_file=False), choice, summary)

    def _keep(self, rule: Rule, judged: Judged) -> None:
        self.judged[rule] = judged
        self.records[judged.record.key] = judged.record

    def _due_in(self, part: _Part, phase: Phase) -> Iterable[Rule]:
        """The rules of that phase which can run. The others are recorded as skipped."""
        for rule in part.rules:
            if rule.phase is phase and rule not in self.judged:
                if skip := reason_to_skip(rule, part.scan.target.layer, self.records):
                    self._keep(rule, skipped(rule, skip))
                else:
                    yield rule

    def _due(self, phase: Phase) -> Iterable[tuple[Rule, Scan]]:
        return ((rule, part.scan) for part in self.parts for rule in self._due_in(part, phase))

    def _evaluate_here(self, phase: Phase) -> None:
        for rule, scan in self._due(phase):
            self._keep(rule, evaluate(rule, scan))

    def _evaluate_apart(
        self, label: str, groups: list[list[tuple[Rule, Scan]]], others: Iterable[Callable[[], Any]] = ()
    ) -> list[Any]:
        """Run each group of rules as a job, and then `others`, whose results are returned."""

        def evaluate_group(group: list[tuple[Rule, Scan]]) -> list[Judged]:
            return [evaluate(rule, scan) for rule, scan in group]

        jobs: list[Job[Any]] = [
            Job(partial(evaluate_group, g), (g[0][0].seconds or self.seconds) + 1) for g in groups
        ]
        jobs += (Job(other, self.seconds) for other in others)
        tell = self.request.progress
        results = run_jobs(jobs, self.request.workers, tell and (lambda done: tell(label, done, len(jobs))))
        for group, result in zip(groups, results, strict=False):
            for position, (rule, _) in enumerate(group):
                self._keep(rule, errored(rule, result) if isinstance(result, Exception) else result[position])
        return results[len(groups) :]

    def _scan(self) -> None:
        planned = []
        for part in self.parts:
            if part.summary:
                aggregators = [
                    aggregator
                    for rule in self._due_in(part, Phase.AFTER_SCAN)
                    for aggregator in rule.aggregators
                ]
                onlooker = self.request.onlooker
                aggregators += [onlooker(part.scan)] if onlooker else part.summary.aggregators
                planned += [(one, part.choice.spans) for one in passes(part.scan, aggregators)]
        measuring = [partial(one.measure, span) for one, spans in planned for span in spans]
        beside = [[due] for due in self._due(Phase.BESIDE_SCAN)]
        results = iter(self._evaluate_apart("reading", beside, measuring))
        for one, spans in planned:
            one.collect(list(islice(results, len(spans))))

    def _conclude(self) -> None:
        groups: dict[object, list[tuple[Rule, Scan]]] = {}
        for part in self.parts:
            for rule in self._due_in(part, Phase.AFTER_SCAN):
                # A job for each rule of a small layer would cost more than the rules do.
                shared = rule.aggregators[0] if rule.aggregators and len(part.choice.spans) > 1 else part.scan
                groups.setdefault(rule if rule.seconds else shared, []).append((rule, part.scan))
        summaries = [part.summary for part in self.parts if part.summary and not self.request.onlooker]
        # The costly rules come last in the report, and should start first.
        results = self._evaluate_apart(
            "judging", [*reversed(groups.values())], (s.manifest for s in summaries)
        )
        for summary, result in zip(summaries, results, strict=True):
            name = summary.scan.target.layer.name
            if isinstance(result, LayerManifest):
                self.layers[name] = result
            else:
                message = f"could not be checked: the layer's rows could not be measured: {result}"
                self.unmeasured.append(
                    Record(
                        rule="file.layers",
                        layer=name,
                        status=Status.ERRORED,
                        severity=Severity.ERROR,
                        message=message,
                    )
                )

    def _excuse_damage(self) -> None:
        """Rules that stopped at damaged pages did not crash: the damage is their one cause."""
        integrity = self.records.get("file.integrity")
        if integrity and integrity.status is Status.FAILED:
            self.unmeasured.clear()
            for rule, judged in list(self.judged.items()):
                if judged.met_damage:
                    self._keep(rule, skipped(rule, Skip("the file is damaged", integrity.key)))

    def _manifest(self) -> Manifest:
        snapshot, contract = self.package.snapshot, self.request.contract
        stamp = contract.name and ContractStamp(
            name=contract.name, version=contract.version, sha256=contract.sha256
        )
        return Manifest(
            sha256=self.sha256,
            bytes=snapshot.bytes,
            free_bytes=self.package.catalogue.free_bytes,
            sidecar_bytes=sum(snapshot.sidecars.values()),
            created_at=self.request.now,
            scope=self.scope,
            run=self.request.run,
            contract=stamp or None,
            checkers=checker_versions(),
            layers=self.layers,
            violations={
                key: (record.count, record.checked)
                for key, record in self.records.items()
                if record.count is not None
                and record.checked
                and (record.count or record.mostly or record.max_count)
            },
        )


def _worst_first(record: Record) -> tuple[int, int, bool]:
    failed = record.status in (Status.FAILED, Status.ERRORED)
    gravity = record.severity.rank if failed else len(Severity) + (record.status is Status.PASSED)
    # A change of size is a symptom, so whatever explains it comes first.
    return gravity, LEVELS.index(record.level), record.rule == "drift.size"
