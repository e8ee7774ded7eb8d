"""The topology measures as the engine runs them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.findings import business_id
from airflow_gpkg_quality.geopackage.batches import Batch, Selection, read_batches
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.rules.base import Aggregator, Scan, Target
from airflow_gpkg_quality.rules.topology import measures
from airflow_gpkg_quality.rules.topology.fitness import KindsSurvey
from airflow_gpkg_quality.spatial.coverage.defects import Features
from airflow_gpkg_quality.spatial.coverage.neighbours import CoverageRules, Found
from airflow_gpkg_quality.spatial.coverage.tiles import FeatureBounds
from airflow_gpkg_quality.spatial.scale import MetricScale

# The number of rows, and what each rule found in them.
Total = tuple[int, Mapping[str, Found]]


class FeatureAggregator(Aggregator[tuple[int, Found], Total]):
    """For one rule that needs no other feature."""

    def __init__(self, rule: str, metres: float, scale: MetricScale, where: str | None) -> None:
        self.rule, self.metres, self.scale, self.where = rule, metres, scale, where

    def measure(self, batch: Batch) -> tuple[int, Found]:
        features = Features(batch.fids, batch.ids)
        return len(batch), Found(
            measures.judge_features(self.rule, batch.geometries, features, self.metres, self.scale)
        )

    def merge(self, partials: list[tuple[int, Found]], scan: Scan) -> Total:
        found = Found()
        for _, more in partials:
            found.add(more)
        return sum(rows for rows, _ in partials), {self.rule: found}


class CoverageAggregator(Aggregator[tuple[int, FeatureBounds], Total]):
    """For the rules that compare features. The scan notes where each lies; tiles are then read again."""

    def __init__(self, scale: MetricScale, where: str | None) -> None:
        self.tolerances: dict[str, float] = {}
        self.coverage_rules, self.where = CoverageRules(self.tolerances, scale), where

    def measure(self, batch: Batch) -> tuple[int, FeatureBounds]:
        return len(batch), measures.bounds_of(batch.geometries, batch.fids, self.coverage_rules)

    def merge(self, partials: list[tuple[int, FeatureBounds]], scan: Scan) -> Total:
        target = scan.target
        if target.scope != "full":
            # A changed row can harm a neighbour that has not changed, and a deleted one is not seen at all.
            partials = [self.measure(batch) for batch in self._read(target, None)]
        found = measures.judge_coverage(
            self.coverage_rules,
            [bounds for _, bounds in partials],
            lambda fids: self._load(target, fids),
            workers=target.workers,
            seconds=limits.job_seconds(target.package.snapshot.bytes),
        )
        return sum(rows for rows, _ in partials), found

    def _read(self, target: Target, fids: Any) -> Iterator[Batch]:
        chosen = Selection(fids=fids, where=(self.where,) if self.where else ())
        return read_batches(target.package.connection, target.layer, (), chosen, id_column=target.id_column)

    def _load(self, target: Target, wanted: Ints) -> tuple[Geometries, Features]:
        batches = list(self._read(target, wanted))
        fids = np.concatenate([batch.fids for batch in batches])
        order = fids.argsort(kind="stable")

        def column(name: str) -> Any:
            cells = chain.from_iterable(batch.stored(name) for batch in batches)
            return np.fromiter(cells, object, len(fids))[order]

        assert target.layer.geometry
        ids = column(target.id_column) if target.id_column else np.empty(len(fids), object)
        features = Features(fids[order], lambda rows: list(map(business_id, ids[rows].tolist())))
        return Geometries(column(target.layer.geometry.name).tolist()), features


_COVERAGES: WeakKeyDictionary[Target, dict[str | None, CoverageAggregator]] = WeakKeyDictionary()
_KINDS: WeakKeyDictionary[Target, dict[str | None, KindsSurvey]] = WeakKeyDictionary()


def shared_aggregator(
    target: Target, rule: str, metres: float, scale: MetricScale, where: str | None
) -> CoverageAggregator:
    """The one aggregator for all the rules that compare the same rows of a layer."""
    aggregator = _COVERAGES.setdefault(target, {}).setdefault(where, CoverageAggregator(scale, where))
    aggregator.tolerances[rule] = metres
    return aggregator


def kinds_survey(target: Target, needed: Collection[str], where: str | None) -> KindsSurvey:
    """Counts the kinds of geometry once, for all the rules that look at the same rows of a layer."""
    aggregator = _KINDS.setdefault(target, {}).setdefault(where, KindsSurvey(where))
    aggregator.needs.append(needed)
    return aggregator
