"""Run the rules of each phase, in this process or in workers, and keep their verdicts."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.comparison.files import FileChanges
from airflow_gpkg_quality.engine.judge import Judged, errored, evaluate, skipped
from airflow_gpkg_quality.engine.plan import Skip, reason_to_skip
from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.engine.scan import passes
from airflow_gpkg_quality.engine.summary import Summary
from airflow_gpkg_quality.engine.waivers.applying import waivers_by_record
from airflow_gpkg_quality.geopackage.batches import Selection
from airflow_gpkg_quality.manifest import LayerManifest
from airflow_gpkg_quality.results import Record, Status
from airflow_gpkg_quality.rules.base import Aggregator, Phase, Rule, Scan
from airflow_gpkg_quality.rules.drift.fingerprinter import save_fingerprints
from airflow_gpkg_quality.rules.file import Integrity
from airflow_gpkg_quality.workers import Job, in_parent, run_jobs

# Forking a large process costs more than a small file's jobs do, unless one of them proves slow.
_SMALL_FILE_BYTES, _ALONE_SECONDS = 1 << 20, 0.25
# Rules of these phases run an expectation that a user chose, or write to storage.
_NEVER_TOGETHER = (Phase.AFTER_LAYER, Phase.LAST)
# Rules that run in one job, each with the scan of its layer.
_Group = list[tuple[Rule, Scan]]


@dataclass
class Part:
    """The file, or one of its layers, with its rules."""

    scan: Scan
    rules: list[Rule]
    # The ranges of rows that workers read side by side.
    spans: tuple[Selection, ...] = ()
    # None if there are no rows to read.
    summary: Summary | None = None


class Schedule:
    """The rules of one check. Its methods run them a phase at a time, in the order of `Phase`."""

    def __init__(self, parts: list[Part], request: Request, seconds: float) -> None:
        self.parts, self.request, self.seconds = parts, request, seconds
        self.waivers = waivers_by_record(request.contract)
        self.judged: dict[Rule, Judged] = {}
        self.records: dict[str, Record] = {}
        self.fingerprinting_error: Exception | None = None
        self._is_small = parts[0].scan.target.package.snapshot.bytes <= _SMALL_FILE_BYTES
        self._progress = request.progress and in_parent(request.progress)

    @property
    def is_light(self) -> bool:
        """Whether one worker may try all the rules: the file is small, and none runs a user's code."""
        rules = (rule for part in self.parts for rule in part.rules)
        return self._is_small and not any(rule.seconds or rule.phase in _NEVER_TOGETHER for rule in rules)

    def run_here(self, phase: Phase) -> None:
        """Run the rules of a phase in this process."""
        for rule, scan in self._due(phase, self.parts):
            self._keep(rule, evaluate(rule, scan, self.waivers))

    def run_scan(self) -> None:
        """Read each layer once for all its aggregators, while the rules of `Phase.BESIDE_SCAN` run."""
        planned = []
        prefetches: dict[tuple[Aggregator[Any, Any], Scan], Callable[[], object]] = {}
        for part in self.parts:
            if part.summary:
                due = self._due(Phase.AFTER_SCAN, [part])
                aggregators = [one for rule, _ in due for one in rule.aggregators] + part.summary.aggregators
                planned += [(one, part.spans) for one in passes(part.scan, aggregators)]
                if len(part.spans) > 1:
                    prefetches |= {
                        (one, part.scan): partial(one.prefetch, part.scan)
                        for one in aggregators
                        if one.prefetch
                    }
        measuring = [partial(one.measure, span) for one, spans in planned for span in spans]
        in_turn: dict[Hashable, list[_Group]] = {}
        for rule, scan in self._due(Phase.BESIDE_SCAN, self.parts):
            in_turn.setdefault(rule.group and (rule.group, scan), []).append([(rule, scan)])
        beside = in_turn.pop(None, [])
        results = iter(self._run_in_workers("reading", beside, [*prefetches.values(), *measuring]))
        for (aggregator, scan), result in zip(prefetches, results, strict=False):
            if not isinstance(result, Exception):
                scan.prefetched[aggregator] = result
        for one, spans in planned:
            one.collect(list(islice(results, len(spans))))
        # Each is a job of its own, so that one which crashes or hangs does not take the others with it.
        for jobs in in_turn.values():
            self._run_in_workers("reading", jobs, workers=1)

    def run_after_scan(self) -> dict[str, LayerManifest | Exception]:
        """Run the rules of `Phase.AFTER_SCAN`. Return each layer's manifest, or why it could not be made."""
        groups: dict[object, _Group] = {}
        for part in self.parts:
            for rule, scan in self._due(Phase.AFTER_SCAN, [part]):
                # A job for each rule of a small layer would cost more than the rules do.
                shared = rule.aggregators[0] if rule.aggregators and len(part.spans) > 1 else scan
                groups.setdefault(rule if rule.seconds else shared, []).append((rule, scan))
        summaries = {
            part.scan.target.layer.name: part.summary.manifest for part in self.parts if part.summary
        }
        path = self.request.fingerprints
        saving = [partial(save_fingerprints, path, [part.scan for part in self.parts])] if path else []
        # The costly rules come last in the report, and should start first.
        results = self._run_in_workers(
            "judging", [*reversed(groups.values())], [*saving, *summaries.values()]
        )
        self.fingerprinting_error = results.pop(0) if saving else None
        return dict(zip(summaries, results, strict=True))

    def run_after_layer(self) -> None:
        groups: dict[object, _Group] = {}
        for rule, scan in self._due(Phase.AFTER_LAYER, self.parts):
            groups.setdefault(rule if rule.group is None else rule.group, []).append((rule, scan))
        self._run_in_workers("checking further", list(groups.values()))

    def run_drift(self, features: FileChanges | None) -> None:
        """Run the drift rules in one job, since each builds on what those before it matched and found."""
        rules = [rule for part in self.parts for rule in part.rules if rule.phase is Phase.DRIFT]
        if not rules:
            return

        def compare() -> tuple[list[Judged], Any]:
            self.run_here(Phase.DRIFT)
            return [self.judged[rule] for rule in rules], features and (features.shares, features.summaries)

        published = self.request.baseline.bytes if self.request.baseline else 0
        (result,) = run_jobs([Job(compare, max(self.seconds, limits.job_seconds(published)))], workers=1)
        if isinstance(result, Exception):
            for rule, _ in self._due(Phase.DRIFT, self.parts):
                self._keep(rule, errored(rule, result))
            return
        verdicts, learnt = result
        for rule, judged in zip(rules, verdicts, strict=True):
            self._keep(rule, judged)
        if features:
            features.shares, features.summaries = learnt

    def excuse_damage(self) -> bool:
        """If the file is damaged, record the rules that stopped at the damage as skipped, and return True."""
        integrity = self.records.get(Integrity.id)
        if not (integrity and integrity.status is Status.FAILED):
            return False
        for rule, judged in list(self.judged.items()):
            if judged.met_damage:
                self._keep(rule, skipped(rule, Skip("the file is damaged", integrity.key)))
        return True

    def _keep(self, rule: Rule, judged: Judged) -> None:
        self.judged[rule] = judged
        self.records[judged.record.key] = judged.record
        if judged.attachment is not None:
            rule.receive(judged.attachment)

    def _due(self, phase: Phase, parts: list[Part]) -> Iterable[tuple[Rule, Scan]]:
        """Give the rules of a phase that can run, and record the others as skipped."""
        for part in parts:
            for rule in part.rules:
                if rule.phase is phase and rule not in self.judged:
                    if skip := reason_to_skip(rule, part.scan.target.layer, self.records):
                        self._keep(rule, skipped(rule, skip))
                    else:
                        yield rule, part.scan

    def _run_in_workers(
        self,
        label: str,
        groups: list[_Group],
        others: Iterable[Callable[[], Any]] = (),
        workers: int | None = None,
    ) -> list[Any]:
        """Run each group of rules as a job, and then `others`, whose results are returned."""

        def evaluate_group(group: _Group) -> list[Judged]:
            return [evaluate(rule, scan, self.waivers) for rule, scan in group]

        jobs: list[Job[Any]] = [
            Job(partial(evaluate_group, g), (g[0][0].seconds or self.seconds) + 1) for g in groups
        ]
        jobs += (Job(other, self.seconds) for other in others)
        tell = self._progress
        results = run_jobs(
            jobs,
            workers or self.request.workers,
            tell and (lambda done: tell(label, done, len(jobs))),
            alone_for=_ALONE_SECONDS if self._is_small else 0,
        )
        for group, result in zip(groups, results, strict=False):
            for position, (rule, _) in enumerate(group):
                self._keep(rule, errored(rule, result) if isinstance(result, Exception) else result[position])
        return results[len(groups) :]
