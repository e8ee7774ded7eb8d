"""Take a delivery's fingerprints in the same scan that serves its rules."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from pydantic import JsonValue

from airflow_gpkg_quality.comparison.fingerprinting import (
    BatchFingerprints,
    digests,
    fingerprint_batch,
    layer_arrays,
)
from airflow_gpkg_quality.comparison.rows import LayerRows
from airflow_gpkg_quality.comparison.store import write_fingerprints
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.rules.base import Aggregator, Scan, Target


class FingerprintAggregator(Aggregator[BatchFingerprints, JsonValue]):
    """Leaves each batch's fingerprints in a folder. Its total is the layer's digests, for the manifest."""

    def __init__(self, target: Target, folder: Path) -> None:
        self.rows, self.folder = LayerRows(target.package, target.layer), folder
        self.columns = self.rows.attributes

    def measure(self, batch: Batch) -> BatchFingerprints:
        return fingerprint_batch(batch, self.folder)

    def merge(self, partials: list[BatchFingerprints], scan: Scan) -> JsonValue:
        return {**digests(self.columns, partials)}


def save_fingerprints(path: Path, scans: Iterable[Scan]) -> None:
    """Write one file from the batches of all layers whose rows were read to their end."""
    layers = (
        (aggregator.rows, sum(batch.count for batch in batches), layer_arrays(aggregator.rows, batches))
        for scan in scans
        for aggregator, batches in scan.partials.items()
        if isinstance(aggregator, FingerprintAggregator) and isinstance(batches, list)
    )
    write_fingerprints(path, layers)
