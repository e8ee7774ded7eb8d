"""`findings.gpkg`: every finding as a feature, in one table for each CRS."""

from __future__ import annotations

import math
import sqlite3
import struct
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from airflow_gpkg_quality.findings import Finding, Findings
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.wkb import blob_header
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.geopackage.rtree_writing import create_index, declare_extent, fill_index
from airflow_gpkg_quality.geopackage.writing import Writer, create_geopackage
from airflow_gpkg_quality.reports.features import finding_geometries, spatial_layer
from airflow_gpkg_quality.reports.wording import finding_severities, worst_first
from airflow_gpkg_quality.results import Record, Report

_FIRST_TABLE = "findings"
_CHUNK_ROWS = 8192
_CHUNK_BYTES = 16 * 1024 * 1024
_POINT = struct.Struct("<BIdd")
# The key is not called fid, which a reader would take for the fid of the feature at fault.
_COLUMNS = """finding INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, rule TEXT, layer TEXT,
column_name TEXT, feature_fid INTEGER, business_id TEXT, severity TEXT, message TEXT, status TEXT,
waiver TEXT, x REAL, y REAL, size REAL, other_fids TEXT, other_ids TEXT"""


@dataclass
class _Table:
    name: str
    crs: Crs
    header: bytes
    # The keys and the bounds of the findings that have a geometry, chunk by chunk.
    indexed: list[tuple[Ints, Floats]] = field(default_factory=list)


def write_findings(report: Report, package: Package, source: sqlite3.Connection | None, path: Path) -> None:
    """Write every finding to a GeoPackage. Without a `source` to read features from, each is a point."""
    path.unlink(missing_ok=True)
    records = [record for record in worst_first(report.results) if record.key in report.findings]
    layers = [spatial_layer(package, record) for record in records]
    with closing(sqlite3.connect(path)) as target, target:
        create_geopackage(target)
        writer = _FindingsWriter(target, source)
        # The first table also takes the findings that belong to no spatial layer.
        first = next((one for one in (*layers, *package.catalogue.layers) if one and one.geometry), None)
        if first:
            writer.table(first.crs)
        else:
            Writer(target).add_layer(_FIRST_TABLE, [_COLUMNS])
        for record, layer in zip(records, layers, strict=True):
            writer.add(record, report.findings[record.key], layer)
        writer.finish()


class _FindingsWriter:
    def __init__(self, target: sqlite3.Connection, source: sqlite3.Connection | None) -> None:
        self.target, self.source = target, source
        self.tables: list[_Table] = []

    def table(self, crs: Crs) -> _Table:
        for table in self.tables:
            if table.crs == crs or table.crs.same_as(crs):
                return table
        name = f"{_FIRST_TABLE}_{len(self.tables) + 1}" if self.tables else _FIRST_TABLE
        description = f"Findings in the CRS {crs}"
        srs_id = Writer(self.target).add_layer(name, [_COLUMNS], crs, description=description)
        self.tables.append(_Table(name, crs, blob_header(srs_id)))
        return self.tables[-1]

    def add(self, record: Record, findings: Findings, layer: Layer | None) -> None:
        table = self.table(layer.crs) if layer else None
        into = table.name if table else _FIRST_TABLE
        remaining, rows = iter(findings), 64
        while chunk := list(islice(remaining, rows)):
            columns = finding_attributes(record, findings, chunk)
            if layer and table:
                columns["geom"] = self._blobs(table, finding_geometries(self.source, layer, chunk), chunk)
            # Binding a NULL costs more than binding a value.
            filled = {name: cells for name, cells in columns.items() if cells.count(None) < len(chunk)}
            self.target.executemany(
                f"INSERT INTO {into} ({', '.join(filled)}) VALUES ({', '.join('?' * len(filled))})",
                zip(*filled.values(), strict=True),
            )
            size = sum(map(len, filter(None, columns.get("geom", ()))))
            rows = max(16, min(_CHUNK_ROWS, 8 * rows, _CHUNK_BYTES * len(chunk) // max(1, size)))

    def _blobs(self, table: _Table, geometries: Geometries, chunk: list[Finding]) -> list[bytes | None]:
        """The findings' geometries as blobs, in 2D and without curves so that every reader can draw them."""
        bounds = geometries.bounds.copy()
        usable = geometries.present & np.isfinite(bounds).all(axis=1)
        bodies = geometries.wkb_at(np.arange(len(chunk)))
        odd = np.flatnonzero(
            usable & (geometries.curved | geometries.faceted | geometries.has_z | geometries.has_m)
        )
        if len(odd):
            flat = shapely.to_wkb(geometries.shapes_at(odd), output_dimension=2)
            for row, body in zip(odd.tolist(), flat, strict=True):
                bodies[row] = body
        for row in np.flatnonzero(~usable).tolist():
            at = chunk[row].at
            bodies[row] = None
            if at and math.isfinite(at[0]) and math.isfinite(at[1]):
                bodies[row], bounds[row], usable[row] = _POINT.pack(1, 1, *at), at * 2, True
        (last,) = self.target.execute(f"SELECT coalesce(max(finding), 0) FROM {table.name}").fetchone()
        if usable.any():
            table.indexed.append((last + 1 + np.flatnonzero(usable), bounds[usable]))
        return [body and table.header + body for body in bodies]

    def finish(self) -> None:
        for table in self.tables:
            index = create_index(self.target, table.name, "finding")
            if table.indexed:
                keys, bounds = map(np.concatenate, zip(*table.indexed, strict=True))
                declare_extent(self.target, table.name, bounds)
                fill_index(self.target, index, keys, bounds)


def finding_attributes(record: Record, findings: Findings, chunk: list[Finding]) -> dict[str, Sequence[Any]]:
    """Return the cells of each column but the geometry, for a `chunk` of a record's findings."""
    messages, fids, ids, points, _, sizes, severities, other_fids, other_ids, waivers, _ = zip(
        *chunk, strict=True
    )
    words = {own: severity.value for own, severity in finding_severities(record, findings).items()}
    status = record.status.value
    return {
        "rule": [record.rule] * len(chunk),
        "layer": [record.layer] * len(chunk),
        "column_name": [record.column] * len(chunk),
        "feature_fid": fids,
        "business_id": [None if one is None else str(one) for one in ids],
        "severity": [words[one] for one in severities],
        "message": messages,
        "status": [status if waiver is None else "waived" for waiver in waivers],
        "waiver": waivers,
        "x": [at and at[0] for at in points],
        "y": [at and at[1] for at in points],
        "size": sizes,
        "other_fids": [", ".join(map(str, some)) if some else None for some in other_fids],
        "other_ids": [", ".join(map(str, some)) if some else None for some in other_ids],
    }
