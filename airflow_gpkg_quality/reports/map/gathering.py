"""Choose what the map shows, so that the page stays small whatever the file holds."""

from __future__ import annotations

import math
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from airflow_gpkg_quality.findings import Finding, Findings
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.crs import EARTH_RADIUS_M
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.reports.features import finding_geometries, spatial_layer
from airflow_gpkg_quality.reports.map.data import MapData, MapLayer, Mark, Sketch, inert_json
from airflow_gpkg_quality.reports.map.outline import Outline, read_neighbours, read_outline
from airflow_gpkg_quality.reports.map.sketching import FARTHEST, choose_unit, sketch
from airflow_gpkg_quality.reports.wording import worst_first
from airflow_gpkg_quality.results import Record, Report
from airflow_gpkg_quality.text import printable

_MOST_BYTES = 3_300_000
_MOST_LAYERS = 24
_MOST_RECORDS = 300
_MOST_MARKS = 5_000
_MOST_SKETCHED = 1_000
_MOST_WITH_NEIGHBOURS = 120
_OUTLINE_VERTICES = 100_000
_FINDING_VERTICES = 50_000
_FINDING_BYTES = 16_000_000
_NEIGHBOUR_VERTICES = 40_000
_LONGEST_MESSAGE = 240

_Chosen = list[tuple[Record, list[Finding]]]


def gather_map(report: Report, package: Package, connection: sqlite3.Connection | None) -> bytes:
    """Return the map's JSON. Without a connection it shows the findings alone."""
    share = 1.0
    while True:
        data = _gather(report, package, connection, share)
        size = len(inert_json(data.model_dump_json(exclude={"totals"})).encode())
        if size <= _MOST_BYTES or share < 0.001:
            return data.model_dump_json().encode()
        share *= 0.8 * _MOST_BYTES / size


def _gather(report: Report, package: Package, connection: sqlite3.Connection | None, share: float) -> MapData:
    records = [record for record in worst_first(report.results) if record.key in report.findings]
    records = records[:_MOST_RECORDS]
    quotas = _fair_shares([len(report.findings[record.key]) for record in records], int(share * _MOST_MARKS))
    by_layer: defaultdict[str | None, _Chosen] = defaultdict(list)
    for record, quota in zip(records, quotas, strict=True):
        layer = spatial_layer(package, record)
        chosen = _choose(record, report.findings[record.key], quota)
        by_layer[layer.name if layer else None].append((record, chosen))
    spatial = {one.name: one for one in package.catalogue.layers if one.geometry and not one.fault}
    rows = {name: layer.count for name, layer in report.manifest.layers.items()}
    names = [name for name in by_layer if name in spatial]
    names += sorted((n for n in spatial if n not in by_layer and rows.get(n)), key=lambda n: -rows[n])
    drawn = names[:_MOST_LAYERS]
    # Small layers leave their part of the budget to the large ones.
    weights = _fair_shares([50 * rows.get(name, 0) + 1000 for name in drawn], _OUTLINE_VERTICES)
    marks: dict[str, list[Mark]] = {}
    layers = []
    for name, weight in zip(drawn, weights, strict=True):
        drawing = _Drawing(connection, spatial[name], share / max(1, len(by_layer)))
        layers.append(drawing.draw(rows.get(name), share * weight / sum(weights), by_layer.get(name, [])))
        marks |= drawing.marks
    for record, findings in (pair for name in by_layer if name not in drawn for pair in by_layer[name]):
        marks[record.key] = [_mark(finding) for finding in findings]
    note = f"The map has {len(drawn):,} of the {len(names):,} layers." if len(names) > len(drawn) else ""
    totals = {key: len(findings) for key, findings in report.findings.items()}
    return MapData(layers=layers, marks=marks, totals=totals, note=note)


def _fair_shares(needs: Sequence[int], budget: int) -> list[int]:
    """Divide the budget equally. What one does not need goes to the others."""
    shares = [0] * len(needs)
    for done, index in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        shares[index] = min(needs[index], budget // (len(needs) - done))
        budget -= shares[index]
    return shares


def _choose(record: Record, findings: Findings, quota: int) -> list[Finding]:
    """Choose the record's examples and an even sample of its other findings, to show their spread."""
    ranks = {(one.fid, one.message, one.at): rank for rank, one in enumerate(record.examples[:quota])}
    stride = 1 if len(findings) <= quota else math.ceil(len(findings) / max(1, quota - len(ranks)))
    wanted = {fid for fid, _, _ in ranks}
    first: dict[int, Finding] = {}
    others = []
    for position, one in enumerate(findings):
        rank = ranks.pop((one.fid, one.message, one.at), None) if one.fid in wanted else None
        if rank is not None:
            first[rank] = one
        elif position % stride == 0:
            others.append(one)
    return [*(first[rank] for rank in sorted(first)), *others][:quota]


def _mark(finding: Finding, at: tuple[float, float] | None = None) -> Mark:
    return Mark(
        None if finding.fid is None else str(finding.fid),
        None if finding.id is None else printable(finding.id, 80),
        printable(finding.message, _LONGEST_MESSAGE),
        at,
        None if finding.waiver is None else printable(finding.waiver, _LONGEST_MESSAGE),
    )


def _sketch_outline(outline: Outline, unit: float, budget: float) -> tuple[list[Sketch], str]:
    """Return the outline's shapes, and a note if they are simplified or incomplete."""
    shapes: list[Sketch] = []
    present, simplified = 0, False
    for geometries, share in outline.batches():
        shapes += filter(None, sketch(geometries, unit, int(share * budget), rough=True))
        present += int(geometries.present.sum())
        simplified |= len(geometries.vertices.x) > int(share * budget)
    if len(shapes) < present:
        return shapes, f"The outline has {len(shapes):,} of {present:,} features."
    return shapes, "The outline is simplified." if simplified else ""


class _Drawing:
    """One layer's outline, and the marks of its findings."""

    def __init__(self, connection: sqlite3.Connection | None, layer: Layer, share: float) -> None:
        self.connection, self.layer, self.share = connection, layer, share
        self.marks: dict[str, list[Mark]] = {}
        self.boxes: list[list[float]] = []

    def draw(self, rows: int | None, outline_share: float, chosen: _Chosen) -> MapLayer:
        outline = Outline([], note="The layer's outline could not be read.")
        if self.connection and rows is not None:
            with suppress(sqlite3.DatabaseError):
                outline = read_outline(self.connection, self.layer, rows, outline_share)
        positions = next((some.centres[some.present] for some, _ in outline.batches()), np.empty((0, 2)))
        if not len(positions):
            positions = np.array([one.at for _, some in chosen for one in some if one.at]).reshape(-1, 2)
        unit = choose_unit(positions)
        for record, findings in chosen:
            self.marks[record.key] = self._marks(findings, unit, self.share / len(chosen))
        shapes, caveat = _sketch_outline(outline, unit, outline_share * _OUTLINE_VERTICES)
        neighbours = Geometries([])
        if self.connection and (outline.is_footprint or caveat):
            with suppress(sqlite3.DatabaseError):
                neighbours = read_neighbours(self.connection, self.layer, self.boxes)
        aspect, metres = self._scale(float(np.median(positions[:, 1])) if len(positions) else 0)
        return MapLayer(
            name=self.layer.name,
            crs=printable(self.layer.crs, 120),
            unit=unit,
            aspect=aspect,
            metres=metres and metres * unit,
            outline=shapes,
            is_footprint=outline.is_footprint,
            neighbours=[*filter(None, sketch(neighbours, unit, int(self.share * _NEIGHBOUR_VERTICES)))],
            note=outline.note or caveat,
        )

    def _marks(self, findings: list[Finding], unit: float, share: float) -> list[Mark]:
        sketched = findings[: math.ceil(share * _MOST_SKETCHED)]
        geometries = finding_geometries(self.connection, self.layer, sketched, share * _FINDING_BYTES)
        sketches = sketch(geometries, unit, int(share * _FINDING_VERTICES))
        boxes = geometries.bounds[geometries.present][: math.ceil(share * _MOST_WITH_NEIGHBOURS)]
        self.boxes += boxes[np.isfinite(boxes).all(axis=1)].tolist()
        centres, digits = geometries.centres.tolist(), round(-math.log10(unit))
        marks = []
        for row, finding in enumerate(findings):
            x, y = finding.at or (centres[row] if row < len(sketched) else (math.nan, math.nan))
            usable = abs(x) < FARTHEST * unit and abs(y) < FARTHEST * unit
            mark = _mark(finding, (round(x, digits), round(y, digits)) if usable else None)
            marks.append(mark._replace(sketch=sketches[row] or None) if row < len(sketched) else mark)
        return marks

    def _scale(self, y: float) -> tuple[float, float | None]:
        """Return the aspect of one unit of the CRS around `y`, and its height in metres."""
        crs = self.layer.crs.proj
        if crs is None or not crs.axis_info:
            return 1, None
        factor = crs.axis_info[0].unit_conversion_factor
        if not crs.is_geographic:
            # Web Mercator's metre is up to several times one on the ground.
            return 1, None if "Pseudo-Mercator" in crs.name else factor
        if not abs(y * factor) <= math.pi / 2:
            return 1, None
        return max(0.1, math.cos(y * factor)), factor * EARTH_RADIUS_M
