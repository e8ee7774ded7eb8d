"""One layer of the map: its outline, and the shapes around each of its findings."""

from __future__ import annotations

import math
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TypedDict

import numpy as np

from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.crs import EARTH_RADIUS_M
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats
from airflow_gpkg_quality.reports.map.closeups import Closeup, draw_closeups
from airflow_gpkg_quality.reports.map.outline import Outline, main_extent, read_outline
from airflow_gpkg_quality.reports.map.sketching import FARTHEST, Sketch, choose_unit, sketch
from airflow_gpkg_quality.text import printable

OUTLINE_VERTICES = 100_000
_MOST_POSITIONS = 5_000


class MapLayer(TypedDict):
    """A layer as `map.js` draws it. Sketches and boxes are in multiples of `unit`."""

    name: str
    crs: str
    unit: float
    # How much narrower than tall a unit is on the ground, and its height in metres if that is known.
    aspect: float
    metres: float | None
    # The box that the map opens at, and about how far apart its features are.
    home: list[float]
    spacing: float
    # For a large layer, the area that a sample covers. Its `features` are then only those near findings.
    footprint: Sketch
    features: dict[str, Sketch]
    # For each group of findings, by its number, the close-ups of its first ones.
    closeups: dict[int, list[Closeup | None]]
    note: str


class LayerDrawing:
    """Reads a layer's outline once, and draws it with as many close-ups as there is room for."""

    def __init__(
        self, connection: sqlite3.Connection | None, layer: Layer, rows: int | None, share: float
    ) -> None:
        self.connection, self.layer, self.rows, self.share = connection, layer, rows, share
        self.outline = Outline({}, note="The layer's outline could not be read.")
        if connection and rows is not None:
            with suppress(sqlite3.DatabaseError):
                self.outline = read_outline(connection, layer, rows, share)

    def draw(
        self, groups: Mapping[int, Sequence[Finding]], quotas: Mapping[int, int], share: float, detail: float
    ) -> MapLayer | None:
        """Draw the layer, with close-ups of a quota of each group. Return None if nothing has a position.

        `share` is the layer's part of the budget for close-ups. A `detail` under 1 lowers the outline's.
        """
        outline, places = self.outline, _places(groups)
        boxes = outline.bounds if len(outline.bounds) else places
        unit = choose_unit(boxes[:, :2] / 2 + boxes[:, 2:] / 2)
        boxes, places = (some[(np.abs(some) < FARTHEST * unit).all(axis=1)] for some in (boxes, places))
        if not len(boxes):
            return None
        home = main_extent(boxes, places)
        spacing = _spacing(boxes, self.rows or 1) or float((home[2:] - home[:2]).max()) / 30
        features, caveat = _sketch_features(outline, unit, int(detail * self.share * OUTLINE_VERTICES))
        closeups, near = draw_closeups(
            self.connection,
            self.layer,
            {number: findings[: quotas[number]] for number, findings in groups.items()},
            unit=unit,
            spacing=spacing,
            share=share,
            is_outline_exact=not (outline.footprint or caveat),
        )
        aspect, metres = _scale(self.layer, float(home[1] + home[3]) / 2)
        return MapLayer(
            name=printable(self.layer.name),
            crs=printable(self.layer.crs, 120),
            unit=unit,
            aspect=aspect,
            metres=metres and metres * unit,
            home=(home / unit).tolist(),
            spacing=spacing / unit,
            footprint=sketch(outline.footprint, unit, OUTLINE_VERTICES)[0] if outline.footprint else [],
            features={str(fid): one for fid, one in (features | near).items()},
            closeups=closeups,
            note=outline.note or caveat,
        )


def _places(groups: Mapping[int, Sequence[Finding]]) -> Floats:
    """Return the positions of an even sample of each group's findings, as boxes."""
    samples = (some[:: 1 + len(some) // _MOST_POSITIONS] for some in groups.values())
    points = np.array([one.at for some in samples for one in some if one.at], float).reshape(-1, 2)
    return np.hstack([points, points])


def _spacing(boxes: Floats, rows: int) -> float:
    """Estimate how far apart features are: their usual size or, for points, their share of the area."""
    if size := float(np.median((boxes[:, 2:] - boxes[:, :2]).max(axis=1))):
        return size
    low, high = np.quantile(boxes[:, :2], [0.25, 0.75], axis=0)
    return 2 * float((high - low).max()) / math.sqrt(rows)


def _sketch_features(outline: Outline, unit: float, budget: int) -> tuple[dict[int, Sketch], str]:
    """Return the outline's features by fid, and a note if they are simplified or incomplete."""
    sketches: list[Sketch] = []
    present, simplified = 0, False
    for geometries, share in outline.batches():
        sketches += sketch(geometries, unit, int(share * budget), rough=True)
        present += int(geometries.present.sum())
        simplified |= len(geometries.vertices.x) > int(share * budget)
    features = {fid: one for fid, one in zip(outline.features, sketches, strict=True) if one}
    if len(features) < present:
        return features, f"The outline has {len(features):,} of {present:,} features."
    return features, "The outline is simplified." if simplified else ""


def _scale(layer: Layer, y: float) -> tuple[float, float | None]:
    """Return the aspect of one unit of the layer's CRS around `y`, and its height in metres."""
    crs = layer.crs.proj
    if crs is None or not crs.axis_info:
        return 1, None
    factor = crs.axis_info[0].unit_conversion_factor
    if not crs.is_geographic:
        # Web Mercator's metre is up to several times one on the ground.
        return 1, None if "Pseudo-Mercator" in crs.name else factor
    if not abs(y * factor) <= math.pi / 2:
        return 1, None
    return max(0.1, math.cos(y * factor)), factor * EARTH_RADIUS_M
