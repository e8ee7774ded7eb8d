"""Build a layer's network for the network rules, and read what else those ask of its rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.findings import SHOWN, Finding, Findings
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.rules.base import Aggregator, Scan, Target
from airflow_gpkg_quality.rules.relations.base import spelt_as_in
from airflow_gpkg_quality.rules.topology.judging import require_units
from airflow_gpkg_quality.spatial.boxes import measurable
from airflow_gpkg_quality.spatial.coverage.defects import Defects, Features
from airflow_gpkg_quality.spatial.coverage.tiles import FeatureBounds
from airflow_gpkg_quality.spatial.network.building import Network, Search, bounds_of, build_network
from airflow_gpkg_quality.spatial.network.faults import Load
from airflow_gpkg_quality.spatial.network.lines import Tolerances
from airflow_gpkg_quality.spatial.network.point_defects import PointDefects
from airflow_gpkg_quality.spatial.network.reading import Rows, rows_of
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.workers import in_order


@dataclass(frozen=True)
class Links:
    """A network, with the means to read its features again."""

    network: Network
    load: Load
    # The business id of each feature.
    ids: NDArray[Any]

    def findings(self, defects: Defects | PointDefects, message: str) -> Findings:
        build = partial(_findings, message, self.network.fids, self.ids, self.network.tolerances.scale)
        if isinstance(defects, Defects):
            return build(defects)
        first = build(defects.expanded(np.lexsort(defects.rows.T[::-1])[:SHOWN]))
        if len(defects.x) <= SHOWN:
            return first
        return Findings.deferred(len(defects.x), list(first), partial(_in_portions, build, defects))


def _findings(message: str, fids: Ints, ids: NDArray[Any], scale: MetricScale, defects: Defects) -> Findings:
    return defects.findings(message, Features(fids, lambda features: ids[features].tolist()), scale)


def _in_portions(build: Callable[[Defects], Findings], defects: PointDefects) -> Iterator[Finding]:
    return chain.from_iterable(map(build, defects.portions()))


def column_of(target: Target, fids: Ints, column: str) -> list[Any]:
    """A column's value for each of the fids. Raises `CannotJudge` if the layer has no such column."""
    name, cells = spelt_as_in(target.layer, column), dict[int, Any]()
    for batch in target.batches([name], fids=np.sort(fids), geometry=False):
        cells.update(zip(batch.fids.tolist(), batch.stored(name), strict=True))
    return list(map(cells.get, fids.tolist()))


class _Noted(NamedTuple):
    """What the scan keeps of a batch. The ids are those of the rows in `bounds`."""

    rows: int
    bounds: FeatureBounds
    ids: NDArray[Any]


class NetworkAggregator(Aggregator[_Noted, tuple[int, Links]]):
    """Builds the network. The scan notes their bounds, and tiles are read again."""

    def __init__(self, tolerances: Tolerances, where: str | None) -> None:
        self.tolerances, self.where, self.search = tolerances, where, Search.ENDS

    def include(self, search: Search, miss_m: float) -> None:
        """Widen the search to what one more rule needs."""
        self.search = max(self.search, search)
        self.tolerances = replace(self.tolerances, miss_m=max(self.tolerances.miss_m, miss_m))

    def measure(self, batch: Batch) -> _Noted:
        require_units(
            self.tolerances.touch_m or self.tolerances.miss_m, self.tolerances.scale, batch.geometries
        )
        ids = batch.ids(np.flatnonzero(measurable(batch.geometries)))
        # Whole numbers take a fifth of the memory in an array of their own.
        packed = np.array(ids, np.int64 if set(map(type, ids)) <= {int} else object)
        return _Noted(len(batch), bounds_of(batch.geometries, batch.fids, self.tolerances), packed)

    def merge(self, partials: list[_Noted], scan: Scan) -> tuple[int, Links]:
        target = scan.target
        if target.scope != "full":
            # A changed row can harm a neighbour that has not changed, and a deleted one is not seen at all.
            partials = [self.measure(batch) for batch in target.batches(where=[self.where])]
        level = target.layer_contract.level_column and spelt_as_in(
            target.layer, target.layer_contract.level_column
        )

        def load(fids: Ints) -> Rows:
            return rows_of(target.batches([level] if level else [], fids=fids, where=[self.where]), level)

        seconds = limits.job_seconds(target.package.snapshot.bytes)
        run = partial(in_order, seconds=seconds, workers=target.workers) if target.workers > 1 else None
        network = build_network([one.bounds for one in partials], load, self.tolerances, self.search, run)
        fids = np.concatenate([network.fids[:0], *(one.bounds.fids for one in partials)])
        ids = np.concatenate([fids[:0], *(one.ids for one in partials)])[
            np.unique(fids, return_index=True)[1]
        ]
        return sum(one.rows for one in partials), Links(network, load, ids)
