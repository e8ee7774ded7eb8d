"""The close-up of a finding: the box that frames the defect, its shape, and the features around it."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.wkb import BARE_HEADER
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.limits import MEGABYTE
from airflow_gpkg_quality.reports.features import stored_geometries
from airflow_gpkg_quality.reports.map.sketching import FARTHEST, Sketch, sketch

_PLACE_VERTICES = 150_000
_FEATURE_VERTICES = 450_000
_FEATURE_BYTES = 48 * MEGABYTE
_LARGEST_FEATURE_BYTES = 16 * MEGABYTE
# Features that are drawn only because they lie around a finding: in all, and around one.
_MOST_SURROUNDING = 12_000
_MOST_AROUND_ONE = 150
# Many findings on one coastline would each look at all its vertices.
_MOST_VERTEX_VISITS = 30_000_000
# A faulty vertex is framed with this many of its feature's nearest ones.
_NEAREST_VERTICES = 12
# A frame is this many times as wide as its defect. A map that is not square shows up to `_IN_VIEW` frames.
_MARGIN = 2.2
_IN_VIEW = 2.0


class Closeup(NamedTuple):
    """The square that frames a finding, in the layer's units, and the defect's shape if it has its own."""

    x: int
    y: int
    side: int
    place: Sketch
    # Whether the defect is one position on its feature, such as a self-intersection.
    is_spot: bool
    # Whether the page has the features around it, and not only those that it names.
    has_surroundings: bool


class _FeatureReader:
    """Reads features by fid, in order of importance, until a budget of bytes is spent."""

    def __init__(self, connection: sqlite3.Connection | None, layer: Layer, budget: float) -> None:
        self.connection, self.layer, self.budget = connection, layer, budget
        self.blobs: dict[int, bytes] = {}

    def read(self, fids: Iterable[int]) -> None:
        wanted = [fid for fid in dict.fromkeys(fids) if fid not in self.blobs]
        # Each read of a view may run its whole query.
        start, size = 0, len(wanted) if self.layer.is_view else 32
        while self.connection and start < len(wanted) and self.budget > 0:
            some = wanted[start : start + size]
            found = dict(
                stored_geometries(
                    self.connection, self.layer, some, budget=self.budget, largest=_LARGEST_FEATURE_BYTES
                )
            )
            self.blobs |= {fid: found[fid] for fid in some if fid in found}
            self.budget -= sum(map(len, found.values()))
            start, size = start + size, 2 * size

    def around(self, boxes: Floats, most: float) -> list[list[int]]:
        """Ask the spatial index for the fids in each box in turn, until `most` have been found."""
        query = (
            f"SELECT id FROM {quote(self.layer.rtree or '')} "
            f"WHERE maxx >= ? AND maxy >= ? AND minx <= ? AND miny <= ? LIMIT {_MOST_AROUND_ONE}"
        )
        found: list[list[int]] = []
        seen: set[int] = set()
        with suppress(sqlite3.DatabaseError):
            for box in boxes.tolist():
                if not (self.connection and self.layer.rtree) or len(seen) >= most:
                    break
                found.append([fid for (fid,) in self.connection.execute(query, box)])
                seen.update(found[-1])
        return found

    def decoded(self) -> tuple[Geometries, dict[int, int]]:
        """Return the features that were read, and the row of each fid."""
        return Geometries(list(self.blobs.values())), {fid: row for row, fid in enumerate(self.blobs)}


def draw_closeups(
    connection: sqlite3.Connection | None,
    layer: Layer,
    groups: Mapping[int, Sequence[Finding]],
    *,
    unit: float,
    spacing: float,
    share: float,
    is_outline_exact: bool,
) -> tuple[dict[int, list[Closeup | None]], dict[int, Sketch]]:
    """Return a close-up of each finding that has a position, and the features that they show, by fid."""
    # Taking the groups in turn, every budget runs out for all of them at about the same row.
    turns = zip_longest(*([(number, one) for one in some] for number, some in groups.items()))
    numbered = [pair for turn in turns for pair in turn if pair]
    closeups: dict[int, list[Closeup | None]] = {number: [] for number in groups}
    if not numbered:
        return closeups, {}
    findings = [finding for _, finding in numbered]
    named = [[fid for fid in (one.fid, *one.other_fids) if fid is not None] for one in findings]
    reader = _FeatureReader(connection, layer, share * _FEATURE_BYTES)
    reader.read(fid for fids in named for fid in fids)
    places = Geometries([one.place and BARE_HEADER + one.place for one in findings])
    with np.errstate(all="ignore"):
        centres, sides, is_spot = _frames(findings, places, *reader.decoded(), spacing)
        reach = (_IN_VIEW * sides / 2)[:, None]
        views = np.hstack([centres - reach, centres + reach])
        usable = np.abs(views).max(axis=1) < FARTHEST * unit
        frames = np.rint(np.where(usable[:, None], np.column_stack([centres, sides]) / unit, 0))
    features: dict[int, Sketch] = {}
    is_surrounded = [is_outline_exact] * len(findings)
    if not is_outline_exact:
        around = reader.around(views, share * _MOST_SURROUNDING)
        reader.read(fid for fids in around for fid in fids)
        shown = [{*own, *(others or ())} for own, others in zip_longest(named, around)]
        geometries, rows = reader.decoded()
        exact = _in_view(geometries, rows, shown, views)
        sketches = sketch(geometries, unit, int(share * _FEATURE_VERTICES), exact=exact)
        features = {fid: one for fid, one in zip(rows, sketches, strict=True) if one}
        is_surrounded[: len(around)] = [
            len(fids) < _MOST_AROUND_ONE and all(fid in features for fid in fids) for fids in around
        ]
    shapes = sketch(places, unit, int(share * _PLACE_VERTICES))
    for row, (x, y, side) in enumerate(frames.astype(np.int64).tolist()):
        # Without its own shape, the page would show the finding's feature as the defect.
        is_whole = usable[row] and (shapes[row] or not places.present[row])
        closeup = Closeup(x, y, side, shapes[row], bool(is_spot[row]), is_surrounded[row])
        closeups[numbered[row][0]].append(closeup if is_whole else None)
    return closeups, features


def _frames(
    findings: Sequence[Finding],
    places: Geometries,
    features: Geometries,
    rows: dict[int, int],
    spacing: float,
) -> tuple[Floats, Floats, Bools]:
    """Return the centre and side of the square around each defect, and whether the defect is a spot."""
    own = np.array([-1 if one.fid is None else rows.get(one.fid, -1) for one in findings])
    at = np.array([one.at or (np.nan, np.nan) for one in findings], float)
    feature_bounds = np.vstack([features.bounds, np.full(4, np.nan)])[own]
    bounds = np.where(places.present[:, None], places.bounds, feature_bounds)
    centres, sizes = (bounds[:, :2] + bounds[:, 2:]) / 2, (bounds[:, 2:] - bounds[:, :2]).max(axis=1)
    # A rule that knows of no position on the feature gives its middle.
    is_off_centre = np.abs(at - centres).max(axis=1) > 1e-6 * sizes
    is_spot = np.where(places.present, sizes == 0, is_off_centre | np.isnan(sizes))
    centres = np.where((is_spot & ~places.present)[:, None], at, centres)
    sizes[is_spot] = 0
    vertices, starts, visits = features.vertices, _row_starts(features), 0
    for finding in np.flatnonzero(is_spot & (own >= 0)).tolist():
        start, end = starts[own[finding] : own[finding] + 2]
        if end > start and (visits := visits + end - start) < _MOST_VERTEX_VISITS:
            x, y = centres[finding]
            distances = np.maximum(np.abs(vertices.x[start:end] - x), np.abs(vertices.y[start:end] - y))
            nearest = min(_NEAREST_VERTICES, end - start - 1)
            sizes[finding] = np.partition(distances, nearest)[nearest]
    return centres, _MARGIN * np.where(sizes > 0, sizes, spacing), is_spot


def _row_starts(geometries: Geometries) -> Ints:
    """Return where each row's vertices start, and where the last row's end."""
    vertices = geometries.vertices
    return vertices.offsets[vertices.rows.searchsorted(np.arange(len(geometries) + 1))]


def _in_view(features: Geometries, rows: dict[int, int], shown: Sequence[set[int]], views: Floats) -> Bools:
    """Mark the ends of the edges that a close-up shows of features larger than it.

    These must not be simplified, or a small gap would vanish under its neighbours.
    """
    vertices, starts = features.vertices, _row_starts(features).tolist()
    sizes = (features.bounds[:, 2:] - features.bounds[:, :2]).max(axis=1, initial=0).tolist()
    exact, visits = np.zeros(len(vertices.x), bool), 0
    for fids, (west, south, east, north) in zip(shown, views.tolist(), strict=True):
        for row in (rows[fid] for fid in fids if fid in rows and sizes[rows[fid]] > east - west):
            start, end = starts[row : row + 2]
            # A NumPy call costs as much as a few thousand vertices.
            if (visits := visits + max(2_000, end - start)) > _MOST_VERTEX_VISITS:
                return exact
            x, y = vertices.x[start:end], vertices.y[start:end]
            beyond = np.stack([x < west, x > east, y < south, y > north])
            meets = ~(beyond[:, 1:] & beyond[:, :-1]).any(axis=0)
            exact[start : end - 1] |= meets
            exact[start + 1 : end] |= meets
    return exact
