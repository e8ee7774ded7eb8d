"""Where a layer lies, from a bounded read: a small layer whole, and a large one from a sample."""

from __future__ import annotations

import random
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.batches import BATCH_BYTES
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.spans import sample_fids
from airflow_gpkg_quality.limits import MEGABYTE
from airflow_gpkg_quality.reports.features import stored_geometries

_MOST_DRAWN = 6_000
_MOST_SAMPLED = 12_000
_MOST_DRAWN_BYTES = 96 * MEGABYTE
_MOST_SAMPLED_BYTES = 24 * MEGABYTE
_PROBES = 32
_SAMPLES_A_CELL = 4
# What lies this many times as far from a layer's middle as all that is nearer is taken for a stray.
# The second factor holds if that leaves out only a few of the features.
_STRAY_FACTOR, _LONE_STRAY_FACTOR, _FEW = 8, 2.5, 0.03


@dataclass(frozen=True)
class Outline:
    """Either a layer's features, as blobs by fid, or a sample of them and the area that it covers."""

    features: dict[int, bytes]
    footprint: Geometries | None = None
    sample: Geometries | None = None
    note: str = ""

    @cached_property
    def bounds(self) -> Floats:
        """The finite bounds of the features, or of the sample."""
        batches = [self.sample] if self.sample else (geometries for geometries, _ in self.batches())
        bounds = np.vstack([np.empty((0, 4)), *(geometries.bounds for geometries in batches)])
        return bounds.compress(np.isfinite(bounds).all(axis=1), axis=0)

    def batches(self) -> Iterator[tuple[Geometries, float]]:
        """Yield the shapes in batches, each with its share of the bytes, as all at once may be too large."""
        blobs = list(self.features.values())
        sizes = np.array([len(blob) for blob in blobs], np.int64)
        starts = np.unique((sizes.cumsum() - sizes) // BATCH_BYTES, return_index=True)[1].tolist()
        for start, end in pairwise([*starts, len(sizes)]):
            yield Geometries(blobs[start:end]), float(sizes[start:end].sum() / max(1, sizes.sum()))


def read_outline(connection: sqlite3.Connection, layer: Layer, rows: int, share: float) -> Outline:
    """Read the layer's features, or the area that a sample covers, within its `share` of the budget."""
    probed = _sample(connection, layer, rows, _PROBES)
    row_bytes = max(1, sum(map(len, probed.values())) // max(1, len(probed)))
    if rows <= _PROBES or (rows <= share * _MOST_DRAWN and rows * row_bytes <= _MOST_DRAWN_BYTES):
        blobs = probed if rows <= _PROBES else _sample(connection, layer, rows, rows)
        note = f"The outline was made from {len(blobs):,} of {rows:,} features." if len(blobs) < rows else ""
        return Outline(blobs, note=note)
    size = max(_PROBES, int(share * min(_MOST_SAMPLED, _MOST_SAMPLED_BYTES / row_bytes)))
    sample = Geometries(list(_sample(connection, layer, rows, size).values()))
    note = f"The outline is approximate, and was made from {len(sample):,} of {rows:,} features."
    return Outline({}, Geometries.from_shapes([footprint(sample)]), sample, note)


def _sample(connection: sqlite3.Connection, layer: Layer, rows: int, size: int) -> dict[int, bytes]:
    fids = None if size >= rows else _spread_fids(connection, layer, rows, size)
    return dict(stored_geometries(connection, layer, fids, budget=2 * _MOST_DRAWN_BYTES))


def _spread_fids(connection: sqlite3.Connection, layer: Layer, rows: int, size: int) -> list[int]:
    """Pick about `size` fids. Where rows were only deleted here and there, guessing them saves a scan."""
    if layer.fid_sql and not layer.is_view:
        low, high = (
            connection.execute(f"SELECT {end}({layer.fid_sql}) FROM {quote(layer.name)}").fetchone()[0]
            for end in ("min", "max")
        )
        if high - low < 8 * rows:
            return random.Random(0).sample(range(low, high + 1), size * (high - low + 1) // rows)
    return sample_fids(connection, layer, rows, size, seed=0)


def footprint(sample: Geometries) -> shapely.Geometry:
    """Merge the grid cells that hold features into one shape. The grid is as fine as the sample allows."""
    bounds = sample.bounds[(np.abs(sample.bounds) < 1e100).all(axis=1)]
    if not len(bounds):
        return shapely.Polygon()
    centres = (bounds[:, :2] + bounds[:, 2:]) / 2
    low, high = np.quantile(centres, [0.02, 0.98], axis=0)
    typical = float(np.median((bounds[:, 2:] - bounds[:, :2]).max(axis=1)))
    side = max(float((high - low).max()) / 256, typical, float(np.abs(low).max()) * 1e-8) or 1.0
    while len(cells := _cells(centres, side)) > max(4, len(centres) / _SAMPLES_A_CELL):
        side *= 1.25
    # Growing and then shrinking by most of a cell fills those that the sample happened to miss.
    x, y = cells.T
    starts = np.flatnonzero(np.r_[True, (y[1:] != y[:-1]) | (x[1:] != x[:-1] + 1)])
    ends = np.r_[starts[1:], len(x)] - 1
    grown = shapely.box(x[starts] - 0.75, y[starts] - 0.75, x[ends] + 1.75, y[ends] + 1.75)
    covered = shapely.buffer(shapely.union_all(grown), -0.75, join_style="mitre")
    scaled = shapely.transform(covered, lambda points: points * side)
    # Cells at the rim reach past the features.
    (west, south), (east, north) = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
    if west < east and south < north:
        scaled = shapely.clip_by_rect(scaled, west, south, east, north)
    return scaled


def _cells(centres: Floats, side: float) -> Floats:
    """The column and row of each cell that is not empty, row by row."""
    column, row = np.floor(centres / side).T
    cells = np.unique(row + 1j * column)
    return np.stack([cells.imag, cells.real], axis=1)


def main_extent(features: Floats, findings: Floats) -> Floats:
    """Return the box around the boxes of features and findings, less strays such as one at (0, 0)."""
    middle = np.quantile(features, 0.5, axis=0, method="higher").reshape(2, 2).mean(axis=0)
    boxes = np.vstack([features, findings])
    reach = np.abs(boxes - np.tile(middle, 2)).max(axis=1)
    # At least half of the features stay.
    least = np.quantile(reach[: len(features)], 0.5, method="lower")
    steps = np.unique(reach[(reach >= least) & (reach > 0)])
    most = np.quantile(reach[: len(features)], 1 - _FEW, method="higher")
    factors = np.where(steps[:-1] >= most, _LONE_STRAY_FACTOR, _STRAY_FACTOR)
    leaps = np.flatnonzero(steps[1:] > factors * steps[:-1])
    kept = boxes[reach <= steps[leaps[0]]] if len(leaps) else boxes
    return np.concatenate([kept[:, :2].min(axis=0), kept[:, 2:].max(axis=0)])
