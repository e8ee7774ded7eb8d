"""`findings.gpkg`: every finding as a feature, in one table for each CRS.

It is written through SQLite alone, since importing GDAL would cost more than a small check does.
"""

from __future__ import annotations

import math
import re
import sqlite3
import struct
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from airflow_gpkg_quality.findings import Finding, Findings, Severity
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.geopackage.rtree_writing import fill_index
from airflow_gpkg_quality.reports.features import blob_header, finding_geometries, spatial_layer
from airflow_gpkg_quality.reports.wording import worst_first
from airflow_gpkg_quality.results import Record, Report

_ASSETS = files(__package__) / "assets"
_FIRST_TABLE = "findings"
_UNDEFINED_SRS_ID = -1
_FIRST_OWN_SRS_ID = 1_000_000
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
    srs_id: int
    # The keys and the bounds of the findings that have a geometry, chunk by chunk.
    placed: list[tuple[Ints, Floats]] = field(default_factory=list)


def write_findings(report: Report, package: Package, source: sqlite3.Connection | None, path: Path) -> None:
    """Without a `source` to read features from, their findings are points."""
    path.unlink(missing_ok=True)
    records = [record for record in worst_first(report.results) if record.key in report.findings]
    layers = [spatial_layer(package, record) for record in records]
    with closing(sqlite3.connect(path)) as target, target:
        target.executescript((_ASSETS / "empty_geopackage.sql").read_text("utf-8"))
        writer = _Writer(target, source)
        # The first table also takes the findings that belong to no spatial layer.
        first = next((one for one in (*layers, *package.catalogue.layers) if one and one.geometry), None)
        if first:
            writer.table(first.crs)
        else:
            writer.plain_table()
        for record, layer in zip(records, layers, strict=True):
            writer.add(record, report.findings[record.key], layer)
        writer.finish()


class _Writer:
    def __init__(self, target: sqlite3.Connection, source: sqlite3.Connection | None) -> None:
        self.target, self.source = target, source
        self.tables: list[_Table] = []

    def table(self, crs: Crs) -> _Table:
        for table in self.tables:
            if table.crs == crs or table.crs.same_as(crs):
                return table
        name = f"{_FIRST_TABLE}_{len(self.tables) + 1}" if self.tables else _FIRST_TABLE
        table = _Table(name, crs, self._register(crs))
        self.tables.append(table)
        self.target.execute(f"CREATE TABLE {name} ({_COLUMNS}, geom GEOMETRY)")
        self.target.execute(
            "INSERT INTO gpkg_contents (table_name, data_type, identifier, description, srs_id) "
            "VALUES (?, 'features', ?, ?, ?)",
            (name, name, f"Findings in the CRS {crs}", table.srs_id),
        )
        self.target.execute(
            "INSERT INTO gpkg_geometry_columns VALUES (?, 'geom', 'GEOMETRY', ?, 0, 0)", (name, table.srs_id)
        )
        return table

    def plain_table(self) -> None:
        """For a file without a spatial layer, whose findings can have neither a place nor a CRS."""
        self.target.execute(f"CREATE TABLE {_FIRST_TABLE} ({_COLUMNS})")
        self.target.execute(
            "INSERT INTO gpkg_contents (table_name, data_type) VALUES (?, 'attributes')", (_FIRST_TABLE,)
        )

    def _register(self, crs: Crs) -> int:
        if crs.proj is None:
            return _UNDEFINED_SRS_ID
        from pyproj.exceptions import CRSError

        own = _FIRST_OWN_SRS_ID + len(self.tables)
        registered = re.fullmatch(r"(\w+):(\d{1,9})", crs.label)
        organization, code = (registered[1], int(registered[2])) if registered else ("NONE", own)
        srs_id = code if organization == "EPSG" else own
        try:
            definition = crs.proj.to_wkt("WKT1_GDAL")
        except CRSError:
            definition = crs.proj.to_wkt()
        self.target.execute(
            "INSERT OR IGNORE INTO gpkg_spatial_ref_sys VALUES (?, ?, ?, ?, ?, NULL)",
            (crs.proj.name, srs_id, organization, code, definition),
        )
        return srs_id

    def add(self, record: Record, findings: Findings, layer: Layer | None) -> None:
        table = self.table(layer.crs) if layer else None
        into = table.name if table else _FIRST_TABLE
        remaining, rows = iter(findings), 64
        while chunk := list(islice(remaining, rows)):
            columns = _attributes(record, findings, chunk)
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
        """In two dimensions and without curves, so that every reader can draw them."""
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
            table.placed.append((last + 1 + np.flatnonzero(usable), bounds[usable]))
        header = blob_header(table.srs_id)
        return [body and header + body for body in bodies]

    def finish(self) -> None:
        for table in self.tables:
            index = f"rtree_{table.name}_geom"
            box = ", ".join(f"ST_{end}(NEW.geom)" for end in ("MinX", "MaxX", "MinY", "MaxY"))
            script = (_ASSETS / "findings_index.sql").read_text("utf-8")
            self.target.executescript(
                script.format(
                    table=table.name,
                    index=index,
                    placed="(NEW.geom NOT NULL AND NOT ST_IsEmpty(NEW.geom))",
                    put=f"INSERT OR REPLACE INTO {index} VALUES (NEW.finding, {box})",
                )
            )
            if table.placed:
                keys, bounds = map(np.concatenate, zip(*table.placed, strict=True))
                self.target.execute(
                    "UPDATE gpkg_contents SET (min_x, min_y, max_x, max_y) = (?,?,?,?) WHERE table_name = ?",
                    (*bounds[:, :2].min(axis=0), *bounds[:, 2:].max(axis=0), table.name),
                )
                fill_index(self.target, index, keys, bounds)


def _attributes(record: Record, findings: Findings, chunk: list[Finding]) -> dict[str, Sequence[Any]]:
    messages, fids, ids, places, _, sizes, severities, other_fids, other_ids, waivers, _ = zip(
        *chunk, strict=True
    )
    # Findings keep their own severities, unless the contract has replaced them.
    mixed = record.severity in findings.severities or None in findings.severities
    words: dict[Severity | None, str] = {
        one: (one if one and mixed and one.rank > record.severity.rank else record.severity).value
        for one in findings.severities
    }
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
        "x": [at and at[0] for at in places],
        "y": [at and at[1] for at in places],
        "size": sizes,
        "other_fids": [", ".join(map(str, some)) if some else None for some in other_fids],
        "other_ids": [", ".join(map(str, some)) if some else None for some in other_ids],
    }
