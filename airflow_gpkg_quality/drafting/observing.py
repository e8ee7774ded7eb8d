"""Ways to gather a file's facts: by themselves, or during a check."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.drafting.observations import LayerFacts
from airflow_gpkg_quality.engine.run import Request
from airflow_gpkg_quality.errors import InputError
from airflow_gpkg_quality.gate.judgement import examine
from airflow_gpkg_quality.geopackage.batches import Batch, Selection, read_batches
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.connection import quote
from airflow_gpkg_quality.geopackage.package import Package, open_package
from airflow_gpkg_quality.geopackage.spans import split
from airflow_gpkg_quality.results import Report
from airflow_gpkg_quality.rules.base import Scan, Survey
from airflow_gpkg_quality.storage import Address, Location, locate
from airflow_gpkg_quality.workers import Job, run_jobs

_BYTES_A_KEPT_CORNER = 4_000_000
_GLIMPSED_ROWS = 3000


class _Observer(Survey[LayerFacts, LayerFacts]):
    def __init__(self, package: Package, layer: Layer) -> None:
        self.package, self.layer, self.columns = package, layer, tuple(LayerFacts(layer).columns)

    def measure(self, batch: Batch) -> LayerFacts:
        return LayerFacts.of(batch, thinning=1 + self.package.snapshot.bytes // _BYTES_A_KEPT_CORNER)

    def total(self, partials: Iterable[LayerFacts], scan: Scan | None = None) -> LayerFacts:
        whole = LayerFacts(self.layer)
        for part in partials:
            whole.merge(part)
        for column in whole.columns.values():
            column.count_repeats()
        return whole

    def read(self, span: Selection) -> list[LayerFacts]:
        return [*map(self.measure, read_batches(self.package.connection, self.layer, self.columns, span))]

    def glimpse(self) -> list[LayerFacts]:
        """One batch, of neighbours if there is an R-tree, which keeps them together."""
        connection, layer, rows = self.package.connection, self.layer, Selection()
        if layer.rtree:
            with suppress(sqlite3.Error):
                found = connection.execute(f"SELECT id FROM {quote(layer.rtree)} LIMIT {_GLIMPSED_ROWS}")
                rows = Selection(fids=[fid for (fid,) in found])
        batches = islice(read_batches(connection, layer, self.columns, rows), 1)
        return [LayerFacts.of(batch, thinning=1) for batch in batches]


def observe(source: Location, workers: int, *, glimpse: bool = False) -> list[LayerFacts]:
    """Raises `InputError` if the file, or any of its layers, cannot be read."""
    address = locate(source)
    with address.local_file() as path, open_package(path) as package:
        size, facts = package.snapshot.bytes, []
        seconds = limits.job_seconds(size)
        for layer in package.catalogue.layers:
            if layer.fault:
                raise InputError(f"{address}: layer {layer.name!r} {layer.fault}")
            observer = _Observer(package, layer)
            spans = [] if glimpse else split(package.connection, layer, size)
            jobs = [Job(partial(observer.read, span), seconds) for span in spans]
            parts = []
            for result in run_jobs(jobs or [Job(observer.glimpse, seconds)], workers):
                if isinstance(result, Exception):
                    raise _unreadable(address, layer, result)
                parts += result
            facts.append(observer.total(parts))
    return facts


def observe_and_check(source: Address, request: Request) -> tuple[list[LayerFacts], Report]:
    """In one pass over the rows."""
    observers: dict[Scan, _Observer] = {}

    def onlooker(scan: Scan) -> _Observer:
        return observers.setdefault(scan, _Observer(scan.target.package, scan.target.layer))

    with examine(source, replace(request, onlooker=onlooker)) as examination:
        for scan, observer in observers.items():
            if isinstance(error := scan.partials[observer], Exception):
                raise _unreadable(source, observer.layer, error)
        return [scan.total(observer) for scan, observer in observers.items()], examination.judgement.report


def _unreadable(source: Address, layer: Layer, error: Exception) -> InputError:
    return InputError(f"{source}: layer {layer.name!r} cannot be read: {error}")
