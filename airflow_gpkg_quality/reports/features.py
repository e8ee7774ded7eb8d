"""The geometry that stands for a finding."""

from __future__ import annotations

import math
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress

from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.batches import Selection, select_sql
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.wkb import BARE_HEADER
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.limits import LARGEST_VALUE_BYTES, MEGABYTE
from airflow_gpkg_quality.results import Record

# A larger feature is shown by a point, or a few thousand findings on one coastline would fill a disk.
_LARGEST_FEATURE_BYTES = MEGABYTE


def spatial_layer(package: Package, record: Record) -> Layer | None:
    layer = package.catalogue.layer(record.layer) if record.layer is not None else None
    return layer if layer and layer.geometry else None


def stored_geometries(
    connection: sqlite3.Connection,
    layer: Layer,
    fids: Sequence[int] | None,
    *,
    budget: float = math.inf,
    largest: int = LARGEST_VALUE_BYTES,
) -> Iterator[tuple[int, bytes]]:
    """Yield the fid and blob of those rows, or of all, up to `budget` bytes or the first damage."""
    if layer.geometry and (fids is None or fids):
        column = quote(layer.geometry.name)
        fits = f"typeof({column}) = 'blob' AND length({column}) <= {largest:d}"
        with suppress(sqlite3.DatabaseError):
            for fid, blob in connection.execute(
                select_sql(layer, [column], Selection(fids=fids, where=(fits,)))
            ):
                yield fid, blob
                if (budget := budget - len(blob)) <= 0:
                    break


def finding_geometries(
    connection: sqlite3.Connection | None, layer: Layer, findings: Sequence[Finding]
) -> Geometries:
    """Return each fault's own shape, or else its feature's. Without a connection, no feature is read."""
    fids = [finding.fid for finding in findings if finding.place is None and finding.fid is not None]
    stored: dict[int | None, bytes] = {}
    if connection:
        stored.update(stored_geometries(connection, layer, fids, largest=_LARGEST_FEATURE_BYTES))
    return Geometries([BARE_HEADER + one.place if one.place else stored.get(one.fid) for one in findings])
