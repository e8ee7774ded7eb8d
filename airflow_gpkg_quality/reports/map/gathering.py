"""Choose what the map shows, so that the page stays small whatever the file holds."""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Sequence

from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.reports.listing import fair_shares
from airflow_gpkg_quality.reports.map.layers import OUTLINE_VERTICES, LayerDrawing
from airflow_gpkg_quality.reports.packing import pack
from airflow_gpkg_quality.results import Report

_MOST_LAYERS = 24
_MOST_CLOSEUPS = 10_000
_LEAST_DETAIL = 0.001


def gather_map(
    report: Report,
    package: Package,
    connection: sqlite3.Connection | None,
    groups: Sequence[tuple[str | None, list[Finding]]],
    most_bytes: int,
) -> tuple[str, str]:
    """Return the map's packed layers and a note on them.

    Each group is a layer's name and some findings. Without a connection, the map shows the findings alone.
    """
    spatial = {one.name: one for one in package.catalogue.layers if one.geometry and not one.fault}
    findings: defaultdict[str, dict[int, list[Finding]]] = defaultdict(dict)
    for number, (name, listed) in enumerate(groups):
        if name is not None and (layer := package.catalogue.layer(name)) and layer.name in spatial:
            findings[layer.name][number] = listed
    rows = {name: layer.count for name, layer in report.manifest.layers.items()}
    names = [
        *findings,
        *sorted((n for n in spatial if n not in findings and rows.get(n)), key=lambda n: -rows[n]),
    ]
    drawn = names[:_MOST_LAYERS]
    note = f"The map has {len(drawn):,} of the {len(names):,} layers." if len(names) > len(drawn) else ""
    # Small layers leave their part of the budget to the large ones.
    weights = fair_shares([50 * rows.get(name, 0) + 1000 for name in drawn], OUTLINE_VERTICES)
    drawings = {
        name: LayerDrawing(connection, spatial[name], rows.get(name), weight / sum(weights))
        for name, weight in zip(drawn, weights, strict=True)
    }
    needs = {number: len(some) for name in drawn for number, some in findings[name].items()}
    with_findings, detail = max(1, sum(bool(findings[name]) for name in drawn)), 1.0
    while detail > _LEAST_DETAIL:
        quotas = dict(zip(needs, fair_shares([*needs.values()], int(detail * _MOST_CLOSEUPS)), strict=True))
        layers = [
            drawing
            for name in drawn
            if (drawing := drawings[name].draw(findings[name], quotas, detail / with_findings, detail))
        ]
        packed = pack(layers) if layers else ""
        if len(packed) <= most_bytes:
            return packed, note
        detail *= 0.7 * most_bytes / len(packed)
    return "", ""
