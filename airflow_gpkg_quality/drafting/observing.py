"""Measure every layer of a file. This module imports no rules, so that `describe` starts quickly."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import islice

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.drafting.observations import LayerFacts
from airflow_gpkg_quality.errors import InputError
from airflow_gpkg_quality.geopackage.batches import Batch, Selection, read_batches
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.package import Package, open_package
from airflow_gpkg_quality.geopackage.spans import split
from airflow_gpkg_quality.storage import Address, Location, locate
from airflow_gpkg_quality.workers import Job, run_jobs

_BYTES_A_KEPT_CORNER = 4_000_000
_SAMPLED_ROWS = 3000


class Observer:
    """Measures one layer a batch at a time, and merges the results."""

    def __init__(self, source: Address, package: Package, layer: Layer) -> None:
        self.source, self.package, self.layer = source, package, layer
        self.columns = tuple(LayerFacts(layer).columns)

    def measure(self, batch: Batch) -> LayerFacts:
        return LayerFacts.of(batch, thinning=1 + self.package.snapshot.bytes // _BYTES_A_KEPT_CORNER)

    def read(self, span: Selection) -> list[LayerFacts]:
        return [*map(self.measure, read_batches(self.package.connection, self.layer, self.columns, span))]

    def sample_batch(self) -> list[LayerFacts]:
        """Measure one batch, of neighbouring features if the layer has an R-tree to find them."""
        connection, layer, rows = self.package.connection, self.layer, Selection()
        if layer.rtree:
            with suppress(sqlite3.Error):
                found = connection.execute(f"SELECT id FROM {quote(layer.rtree)} LIMIT {_SAMPLED_ROWS}")
                rows = Selection(fids=[fid for (fid,) in found])
        batches = islice(read_batches(connection, layer, self.columns, rows), 1)
        return [LayerFacts.of(batch, thinning=1) for batch in batches]

    def merged(self, results: Iterable[list[LayerFacts] | Exception]) -> LayerFacts:
        whole = LayerFacts(self.layer)
        whole.file_bytes = self.package.snapshot.bytes
        for result in results:
            if isinstance(result, Exception):
                raise InputError(f"{self.source}: layer {self.layer.name!r} cannot be read: {result}")
            for part in result:
                whole.merge(part)
        for column in whole.columns.values():
            column.count_repeats()
        return whole


def observe(source: Location, workers: int, *, sample_batch: bool = False) -> list[LayerFacts]:
    """Measure each layer, whole or from one batch. Raises `InputError` if any cannot be read."""
    address = locate(source)
    with open_package(address) as package:
        size, facts = package.snapshot.bytes, []
        seconds = limits.job_seconds(size)
        for layer in package.catalogue.layers:
            if layer.fault:
                raise InputError(f"{address}: layer {layer.name!r} {layer.fault}")
            observer = Observer(address, package, layer)
            spans = [] if sample_batch else split(package.connection, layer, size)
            jobs = [Job(partial(observer.read, span), seconds) for span in spans]
            facts.append(observer.merged(run_jobs(jobs or [Job(observer.sample_batch, seconds)], workers)))
    return facts
