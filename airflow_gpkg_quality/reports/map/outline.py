"""Where a layer lies, from a bounded read: a small layer whole, and a large one from a sample."""

from __future__ import annotations

import random
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.batches import BATCH_BYTES
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.connection import quote
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats
from airflow_gpkg_quality.geopackage.geometry.wkb import blob_header
from airflow_gpkg_quality.geopackage.spans import sample_fids
from airflow_gpkg_quality.limits import MEGABYTE
from airflow_gpkg_quality.reports.features import stored_geometries

_MOST_DRAWN = 6_000
_MOST_SAMPLED = 12_000
_MOST_DRAWN_BYTES = 96 * MEGABYTE
_MOST_SAMPLED_BYTES = 24 * MEGABYTE
_PROBES = 32
_SAMPLES_A_CELL = 4
_NEIGHBOURS = 40
_NEIGHBOUR_BYTES = 8 * MEGABYTE


@dataclass(frozen=True)
class Outline:
    blobs: list[bytes]
    is_footprint: bool = False
    note: str = ""

    def batches(self) -> Iterator[tuple[Geometries, float]]:
        """Yield the shapes in batches, each with its share of the bytes, as all at once may be too large."""
        sizes = np.array([len(blob) for blob in self.blobs], np.int64)
        starts = np.unique((sizes.cumsum() - sizes) // BATCH_BYTES, return_index=True)[1].tolist()
        for start, end in pairwise([*starts, len(sizes)]):
            yield Geometries(self.blobs[start:end]), float(sizes[start:end].sum() / max(1, sizes.sum()))


def read_outline(connection: sqlite3.Connection, layer: Layer, rows: int, share: float) -> Outline:
    """Read the layer's features, or the area that a sample covers, within its `share` of the budget."""
    probed = _sample(connection, layer, rows, _PROBES)
    row_bytes = max(1, sum(map(len, probed)) // max(1, len(probed)))
    if rows <= _PROBES or (rows <= share * _MOST_DRAWN and rows * row_bytes <= _MOST_DRAWN_BYTES):
        blobs = probed if rows <= _PROBES else _sample(connection, layer, rows, rows)
        note = f"The outline was made from {len(blobs):,} of {rows:,} features." if len(blobs) < rows else ""
        return Outline(blobs, note=note)
    size = max(_PROBES, int(share * min(_MOST_SAMPLED, _MOST_SAMPLED_BYTES / row_bytes)))
    sample = _sample(connection, layer, rows, size)
    covered = footprint(Geometries(sample))
    blobs = [] if covered.is_empty else [blob_header(0) + covered.wkb]
    return Outline(
        blobs, True, f"The outline is approximate, and was made from {len(sample):,} of {rows:,} features."
    )


def _sample(connection: sqlite3.Connection, layer: Layer, rows: int, size: int) -> list[bytes]:
    fids = None if size >= rows else _spread_fids(connection, layer, rows, size)
    return [blob for _, blob in stored_geometries(connection, layer, fids, budget=2 * _MOST_DRAWN_BYTES)]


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


def read_neighbours(connection: sqlite3.Connection, layer: Layer, boxes: Iterable[list[float]]) -> Geometries:
    """Read the features in and around each box in turn, if the layer has a spatial index."""
    fids: dict[int, None] = {}
    query = (
        f"SELECT id, minx, miny, maxx, maxy FROM {quote(layer.rtree or '')} "
        f"WHERE maxx >= ? AND maxy >= ? AND minx <= ? AND miny <= ? LIMIT {_NEIGHBOURS}"
    )
    for box in boxes if layer.rtree else ():
        # Those that touch it, and then those that touch them.
        for _ in range(2):
            if found := connection.execute(query, box).fetchall():
                touching, *sides = zip(*found, strict=True)
                fids |= dict.fromkeys(touching)
                box = [min(sides[0]), min(sides[1]), max(sides[2]), max(sides[3])]
    blobs = dict(stored_geometries(connection, layer, list(fids), budget=_NEIGHBOUR_BYTES))
    return Geometries([blobs[fid] for fid in fids if fid in blobs])
