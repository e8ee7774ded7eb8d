"""Survey a layer's lines for the network rules, and read what else those ask of its rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.findings import BusinessId, Findings
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.rules.base import Aggregator, Scan, Target
from airflow_gpkg_quality.rules.relations.base import spelt_as_in
from airflow_gpkg_quality.rules.topology.judging import require_units
from airflow_gpkg_quality.spatial.coverage.defects import Defects, Features
from airflow_gpkg_quality.spatial.coverage.tiles import FeatureBounds
from airflow_gpkg_quality.spatial.network.faults import Load
from airflow_gpkg_quality.spatial.network.lines import Tolerances
from airflow_gpkg_quality.spatial.network.reading import Rows, rows_of
from airflow_gpkg_quality.spatial.network.survey import Network, Search, bounds_of, survey
from airflow_gpkg_quality.workers import in_order


@dataclass(frozen=True)
class Links:
    """A surveyed network, with the means to read its features again."""

    network: Network
    load: Load
    # The business ids of some features.
    ids: Callable[[Ints], Sequence[BusinessId]]

    def findings(self, defects: Defects, message: str) -> Findings:
        return defects.findings(message, Features(self.network.fids, self.ids), self.network.tolerances.scale)


def cells_of(target: Target, fids: Ints, read: Callable[[Batch], Iterable[Any]], *columns: str) -> list[Any]:
    """What `read` gives for the row that has each of the fids, from batches that hold `columns`."""
    cells: dict[int, Any] = {}
    for batch in target.batches(columns, fids=np.sort(fids), geometry=False):
        cells.update(zip(batch.fids.tolist(), read(batch), strict=True))
    return list(map(cells.get, fids.tolist()))


def column_of(target: Target, fids: Ints, column: str) -> list[Any]:
    """A column's value for each of the fids. Raises `CannotJudge` if the layer has no such column."""
    name = spelt_as_in(target.layer, column)
    return cells_of(target, fids, lambda batch: batch.stored(name), name)


def ids_of(target: Target, fids: Ints) -> list[BusinessId]:
    if not target.id_columns:
        return [None] * len(fids)
    return cells_of(target, fids, lambda batch: batch.ids(np.arange(len(batch))))


class NetworkAggregator(Aggregator[tuple[int, FeatureBounds], tuple[int, Links]]):
    """Surveys the lines. The scan notes their bounds, and tiles are read again."""

    def __init__(self, tolerances: Tolerances, where: str | None) -> None:
        self.tolerances, self.where, self.search = tolerances, where, Search.ENDS

    def include(self, search: Search, miss_m: float) -> None:
        """Widen the survey to what one more rule needs."""
        self.search = max(self.search, search)
        self.tolerances = replace(self.tolerances, miss_m=max(self.tolerances.miss_m, miss_m))

    def measure(self, batch: Batch) -> tuple[int, FeatureBounds]:
        require_units(
            self.tolerances.touch_m or self.tolerances.miss_m, self.tolerances.scale, batch.geometries
        )
        return len(batch), bounds_of(batch.geometries, batch.fids, self.tolerances)

    def merge(self, partials: list[tuple[int, FeatureBounds]], scan: Scan) -> tuple[int, Links]:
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
        network = survey([bounds for _, bounds in partials], load, self.tolerances, self.search, run)
        links = Links(network, load, lambda features: ids_of(target, network.fids[features]))
        return sum(rows for rows, _ in partials), links
