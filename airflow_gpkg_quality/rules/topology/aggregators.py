"""The topology measures as the engine runs them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.findings import business_id
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.rules.base import Aggregator, Scan, Target
from airflow_gpkg_quality.rules.topology import judging
from airflow_gpkg_quality.spatial.coverage.defects import Features, Measure
from airflow_gpkg_quality.spatial.coverage.neighbours import CoverageRules, Found
from airflow_gpkg_quality.spatial.coverage.tiles import FeatureBounds
from airflow_gpkg_quality.spatial.scale import MetricScale

# The number of rows, and what each rule found in them.
Total = tuple[int, Mapping[str, Found]]
Shared = TypeVar("Shared", bound=Aggregator[Any, Any])


class FeatureAggregator(Aggregator[tuple[int, Found], Total]):
    """Runs one measure that needs no other feature, batch by batch."""

    def __init__(self, asked: Measure, scale: MetricScale, where: str | None) -> None:
        self.asked, self.scale, self.where = asked, scale, where

    def measure(self, batch: Batch) -> tuple[int, Found]:
        features = Features(batch.fids, batch.ids)
        return len(batch), judging.judge_features(self.asked, batch.geometries, features, self.scale)

    def merge(self, partials: list[tuple[int, Found]], scan: Scan) -> Total:
        found = Found()
        for _, more in partials:
            found.add(more)
        return sum(rows for rows, _ in partials), {self.asked.name: found}


class CoverageAggregator(Aggregator[tuple[int, FeatureBounds], Total]):
    """Runs the measures that compare features. The scan notes their bounds, and tiles are read again."""

    def __init__(self, scale: MetricScale, where: str | None) -> None:
        self.measures: dict[str, Measure] = {}
        self.coverage_rules, self.where = CoverageRules(self.measures, scale), where

    def measure(self, batch: Batch) -> tuple[int, FeatureBounds]:
        return len(batch), judging.bounds_of(batch.geometries, batch.fids, self.coverage_rules)

    def merge(self, partials: list[tuple[int, FeatureBounds]], scan: Scan) -> Total:
        target = scan.target
        if target.scope != "full":
            # A changed row can harm a neighbour that has not changed, and a deleted one is not seen at all.
            partials = [self.measure(batch) for batch in target.batches(where=[self.where])]
        found = judging.judge_coverage(
            self.coverage_rules,
            [bounds for _, bounds in partials],
            lambda fids: self._load(target, fids),
            workers=target.workers,
            seconds=limits.job_seconds(target.package.snapshot.bytes),
        )
        return sum(rows for rows, _ in partials), found

    def _load(self, target: Target, wanted: Ints) -> tuple[Geometries, Features]:
        batches = list(target.batches(fids=wanted, where=[self.where]))
        fids = np.concatenate([batch.fids for batch in batches])
        order = fids.argsort(kind="stable")

        def in_order(cells: Iterable[Sequence[Any]]) -> Any:
            return np.fromiter(chain.from_iterable(cells), object, len(fids))[order]

        assert target.layer.geometry
        ids = in_order(one.id_values.stored if target.id_columns else [None] * len(one) for one in batches)
        features = Features(fids[order], lambda rows: list(map(business_id, ids[rows].tolist())))
        blobs = in_order(batch.stored(target.layer.geometry.name) for batch in batches)
        return Geometries(blobs.tolist()), features


_SHARED: WeakKeyDictionary[Target, dict[Hashable, Any]] = WeakKeyDictionary()


def shared(target: Target, fresh: Shared, *settings: Hashable) -> Shared:
    """The aggregator like `fresh` that serves all rules with the same rows and the same settings."""
    first: Shared = _SHARED.setdefault(target, {}).setdefault((type(fresh), fresh.where, *settings), fresh)
    return first
