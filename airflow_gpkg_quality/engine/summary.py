"""What the manifest keeps of a layer and of the software that judged it."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from airflow_gpkg_quality import __version__
from airflow_gpkg_quality.engine.rows import Watermark, WatermarkValue
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.manifest import Extent, LayerManifest
from airflow_gpkg_quality.rules.base import Aggregator, Scan
from airflow_gpkg_quality.rules.drift import profile_aggregators
from airflow_gpkg_quality.rules.drift.fingerprinter import FingerprintAggregator


@cache
def checker_versions() -> dict[str, str]:
    return {
        "gpkg-quality": __version__,
        "geos": shapely.geos_version_string,
        "shapely": shapely.__version__,
        "sqlite": sqlite3.sqlite_version,
    }


def _enclosing(boxes: Any) -> Extent | None:
    boxes = np.asarray(boxes, np.float64).reshape(-1, 4)
    if not np.isfinite(boxes).all():
        boxes = boxes[np.isfinite(boxes).all(axis=1)]
    if not len(boxes):
        return None
    min_x, min_y, max_x, max_y = boxes.T
    return float(min_x.min()), float(min_y.min()), float(max_x.max()), float(max_y.max())


class ComputedExtent(Aggregator[Extent | None, Extent | None]):
    def measure(self, batch: Batch) -> Extent | None:
        return _enclosing(batch.geometries.bounds)

    def merge(self, partials: list[Extent | None], scan: Scan) -> Extent | None:
        return _enclosing([box for box in partials if box])


class Summary:
    """Makes one layer's entry in the manifest from its catalogue. `aggregators` join the layer's scan."""

    def __init__(self, scan: Scan, aggregators: Iterable[Aggregator[Any, Any]] = ()) -> None:
        self.scan, self.aggregators = scan, list(aggregators)

    def manifest(self) -> LayerManifest:
        layer = self.scan.target.layer
        has_crs = layer.geometry is not None or layer.is_tiles
        return LayerManifest(
            count=self.scan.row_count,
            crs=layer.crs.label if has_crs else None,
            crs_wkt=layer.crs.wkt if has_crs else None,
            geometry_type=layer.geometry.type_name if layer.geometry else None,
            columns={column.name: column.declared for column in layer.columns},
            **self._measured(),
        )

    def _measured(self) -> dict[str, Any]:
        return {}


class FullSummary(Summary):
    """Adds what a later check compares with: the extent, the watermark and the drift profile."""

    def __init__(self, scan: Scan, watermark: WatermarkValue) -> None:
        target, whole = scan.target, scan.target.scope == "full"
        self.extent = ComputedExtent() if whole and target.layer.geometry else None
        self.profile = profile_aggregators(target) if whole and not target.layer.is_tiles else {}
        change = target.layer.column(target.layer_contract.change_column or "")
        self.watermark = (
            Watermark(target, change.name, watermark) if change and target.scope != "sampled" else None
        )
        optional: list[Aggregator[Any, Any] | None] = [self.extent, self.watermark]
        super().__init__(scan, [*filter(None, optional), *self.profile.values()])

    def take_fingerprints(self, folder: Path) -> None:
        """Have a scan of all rows leave their fingerprints in `folder`, and their digests in the profile."""
        if self.profile:
            self.profile["content"] = FingerprintAggregator(self.scan.target, folder)
            self.aggregators.append(self.profile["content"])

    def _measured(self) -> dict[str, Any]:
        merged = self.scan.merged
        return {
            "extent": merged(self.extent) if self.extent else None,
            "watermark": merged(self.watermark) if self.watermark else None,
            "profile": {name: merged(aggregator) for name, aggregator in self.profile.items()},
        }
