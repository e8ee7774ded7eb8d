"""The features that came, went and moved since the published file, in the same form as findings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import shapely

from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.reports.listing import columns_of
from airflow_gpkg_quality.reports.packing import pack
from airflow_gpkg_quality.results import ChangedFeature, Report
from airflow_gpkg_quality.text import printable

_MOST_LAYERS = 24
_LONGEST_MESSAGE = 100


@dataclass(frozen=True)
class Changes:
    """The features of one layer that came, went or moved, and a sample of them."""

    layer: str
    # The layer's position in `Report.changes`.
    number: int
    kind: str
    total: int
    listed: list[Finding]


def list_changes(report: Report) -> tuple[list[Changes], str]:
    """Return the groups of changed features, and their packed form for `data.js`."""
    groups = [one for one in _groups(report) if one.listed]
    described = [
        {
            "title": printable(f"{one.layer}: {one.kind}"),
            "layer": printable(one.layer),
            "rule": None,
            "column": None,
            "card": f"{one.kind}-{one.number}",
            "standing": one.kind,
            "total": one.total,
            "columns": columns_of(one.listed, "", _LONGEST_MESSAGE),
        }
        for one in groups
    ]
    return groups, pack(described) if groups else ""


def _groups(report: Report) -> Iterator[Changes]:
    for number, (layer, summary) in enumerate(islice(report.changes.items(), _MOST_LAYERS)):
        came = [Finding("is not in the published file", one.fid, one.id, one.at) for one in summary.came_at]
        went = [Finding("is only in the published file", None, one.id, one.was_at) for one in summary.went_at]
        yield Changes(layer, number, "came", summary.came, came)
        yield Changes(layer, number, "went", summary.went, went)
        yield Changes(layer, number, "moved", summary.moved, [*map(_move, summary.moved_at)])


def _move(feature: ChangedFeature) -> Finding:
    """Describe a move, whose shape is the line from the feature's old middle to its new one."""
    message = "was at ({:.10g}, {:.10g})".format(*feature.was_at) if feature.was_at else "had no position"
    line = shapely.LineString([feature.was_at, feature.at]).wkb if feature.was_at and feature.at else None
    return Finding(message, feature.fid, feature.id, feature.at or feature.was_at, line)
