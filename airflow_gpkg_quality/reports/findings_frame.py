"""A report's findings as a GeoDataFrame, with the columns of `findings.gpkg`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import pyproj
import shapely

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.errors import GpkgQualityError, UsageError, suggest
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.package import Package, open_package
from airflow_gpkg_quality.reports.features import finding_geometries, spatial_layer
from airflow_gpkg_quality.reports.findings_file import finding_attributes
from airflow_gpkg_quality.reports.wording import worst_first
from airflow_gpkg_quality.results import Record, Report
from airflow_gpkg_quality.workers import run_isolated

_CHUNK_ROWS = 8192
_TYPES = {
    **dict.fromkeys(("rule", "layer", "column_name"), "string"),
    "feature_fid": "Int64",
    **dict.fromkeys(("business_id", "severity", "message", "status", "waiver"), "string"),
    **dict.fromkeys(("x", "y", "size"), "float64"),
    **dict.fromkeys(("other_fids", "other_ids"), "string"),
}


def findings_frame(report: Report, layer: str | None = None) -> Any:
    """Return a row for each finding, of one layer or of all. `Report.to_geodataframe` describes it."""
    if not report.findings and any(record.examples for record in report.results):
        raise UsageError("A report that was read from JSON has no findings; read its findings.gpkg instead")
    layers = [*dict.fromkeys(record.layer for record in report.results if record.layer is not None)]
    if layer is not None and not (layers := [one for one in layers if one.casefold() == layer.casefold()]):
        raise UsageError(f"The report has no layer {layer!r}; {suggest(layer, report.manifest.layers)}")
    records = [
        record
        for record in worst_first(report.results)
        if record.key in report.findings and (layer is None or record.layer in layers)
    ]
    systems = {name: _crs(report, name) for name in (*(record.layer for record in records), *layers)}
    crs = next(filter(None, systems.values()), None)
    cells: dict[str, list[Any]] = {name: [] for name in _TYPES}
    shapes = [np.empty(0, object)]
    with ExitStack() as stack:
        package = _as_checked(report, stack) if records else None
        for record in records:
            findings = report.findings[record.key]
            remaining = iter(findings)
            while chunk := list(islice(remaining, _CHUNK_ROWS)):
                for name, values in finding_attributes(record, findings, chunk).items():
                    cells[name] += values
                shapes.append(_reprojected(_shapes(package, record, chunk), systems[record.layer], crs))
    columns = {name: pd.array(values, dtype=_TYPES[name]) for name, values in cells.items()}
    return geopandas.GeoDataFrame(
        columns, geometry=geopandas.array.GeometryArray(np.concatenate(shapes), crs)
    )


def _crs(report: Report, layer: str | None) -> pyproj.CRS | None:
    measured = report.manifest.layers.get(layer or "")
    if measured and measured.crs and measured.crs != "undefined":
        # The label is a code such as EPSG:27700, or else a name that PROJ would only guess at.
        return pyproj.CRS(measured.crs if re.fullmatch(r"\w+:\w+", measured.crs) else measured.crs_wkt)
    return None


def _as_checked(report: Report, stack: ExitStack) -> Package | None:
    """Open the checked file, if its hash shows that each fid is still the feature that was judged."""
    with suppress(GpkgQualityError, OSError):
        package = stack.enter_context(open_package(report.path))
        snapshots = dict.fromkeys([package.snapshot.zip, None])
        hashes = (_read(package, replace(package.snapshot, zip=one).sha256) for one in snapshots)
        if report.manifest.sha256 and report.manifest.sha256 in hashes:
            return package
    return None


def _shapes(package: Package | None, record: Record, findings: Sequence[Finding]) -> Any:
    """Return each fault's own shape, or else its feature's, or else the point at which it is shown."""
    if package and (layer := spatial_layer(package, record)):
        shapes = _read(package, lambda: finding_geometries(package.connection, layer, findings).shapes)
    else:
        shapes = shapely.from_wkb([finding.place for finding in findings], on_invalid="ignore")
    points = np.array([finding.at or (np.nan, np.nan) for finding in findings])
    as_points = shapely.is_missing(shapes) & np.isfinite(points).all(axis=1)
    shapes[as_points] = shapely.points(points[as_points])
    return shapes


def _read(package: Package, read: Callable[[], Any]) -> Any:
    """Read in a worker, so that a view has a time limit and the notebook keeps its own locks on the file."""
    return run_isolated(read, limits.job_seconds(package.snapshot.bytes))


def _reprojected(shapes: Any, source: pyproj.CRS | None, target: pyproj.CRS | None) -> Any:
    if source == target:
        return shapes
    if source is None:  # Coordinates in no known CRS have no place among the others.
        return np.full(len(shapes), None)
    return np.asarray(geopandas.array.GeometryArray(shapes, source).to_crs(target))
