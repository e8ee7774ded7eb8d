"""Cut a layer into tiles that can be judged alone, so that memory stays bounded in any row order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.boxes import measurable
from airflow_gpkg_quality.spatial.scale import MetricScale

TILE_VERTICES = 500_000
# Features that lie across a cut are read twice. A cut must be worth that, unless the tile is huge.
_MOST_GROWTH, _MOST_GROWTH_IF_HUGE = 1.2, 1.7
_HUGE_TILE_VERTICES = 4_000_000
_SAMPLE = 1000
# No arc lies farther outside the bounds of its coarse chords than this share of their diagonal.
_BULGE = 0.01


class FeatureBounds(NamedTuple):
    """The bounds and sizes of features, which is all that is kept between the scan and the tiles."""

    fids: Ints
    # Four rows, as in `boxes`. They reach at least the tolerance beyond the feature.
    sides: NDArray[np.float32]
    vertex_counts: NDArray[np.int32]
    invalid: Bools

    @classmethod
    def of(
        cls, geometries: Geometries, fids: Ints, metres: float, scale: MetricScale, chords: Floats
    ) -> FeatureBounds:
        """The measurable rows. `chords` is the number that the arcs of each will be drawn with."""
        rows = np.flatnonzero(measurable(geometries))
        invalid = np.zeros(len(fids), dtype=bool)
        invalid[list(geometries.invalid)] = True
        bounds = geometries.bounds[rows]
        if chords.any():
            diagonals = np.hypot(*(bounds[:, 2:] - bounds[:, :2]).T)
            bounds = boxes.padded(bounds, _BULGE * diagonals * (chords[rows] > 0))
        with np.errstate(over="ignore"):
            sides = within_reach(bounds, metres, scale).T.astype(np.float32)
        outwards = np.nextafter(sides, boxes.EVERYWHERE.astype(np.float32)[:, None], order="C")
        counts = geometries.vertices.sum_by_row(geometries.vertices.counts.astype(np.float64))
        return cls(fids[rows], outwards, (counts + chords)[rows].astype(np.int32), invalid[rows])

    @classmethod
    def joined(cls, several: Sequence[FeatureBounds]) -> FeatureBounds:
        return cls._make(np.concatenate(column, axis=-1) for column in zip(*several, strict=True))


class Tile(NamedTuple):
    box: Floats
    # Positions of all the features whose bounds meet the box.
    members: Ints


def within_reach(bounds: Floats, metres: float, scale: MetricScale) -> Floats:
    """Boxes that hold everything within `metres` of those bounds."""
    return boxes.padded(bounds, reach_around(bounds, metres, scale))


def reach_around(bounds: Floats, metres: float, scale: MetricScale) -> Floats:
    """A distance in units that is surely more than `metres`, anywhere in each box."""
    reach = scale.reach(metres, *np.concatenate([bounds[:, :2], bounds[:, 2:]]).T)
    farthest: Floats = np.maximum(*reach.reshape(2, -1))
    return farthest + 2 * boxes.rounding(bounds)


def cut_into_tiles(feature_bounds: FeatureBounds) -> Iterator[Tile]:
    """Tiles that cover the plane once."""
    waiting = [Tile(boxes.EVERYWHERE, np.arange(len(feature_bounds.fids)))]
    while waiting:
        tile = waiting.pop()
        if halves := _halves(tile, feature_bounds):
            waiting += halves
        else:
            yield tile


def _halves(tile: Tile, feature_bounds: FeatureBounds) -> tuple[Tile, Tile] | None:
    weights = feature_bounds.vertex_counts[tile.members]
    weight = weights.sum()
    if weight <= TILE_VERTICES:
        return None
    allowed = weight * (_MOST_GROWTH_IF_HUGE if weight > _HUGE_TILE_VERTICES else _MOST_GROWTH)
    sample = feature_bounds.sides[
        :, tile.members[np.random.default_rng(0).integers(len(weights), size=_SAMPLE)]
    ]
    with np.errstate(all="ignore"):
        low, middle, high = np.sort(sample[:2] / 2 + sample[2:] / 2).T[
            [_SAMPLE // 4, _SAMPLE // 2, -_SAMPLE // 4]
        ]
        longer_first = np.argsort(low - high).tolist()
    for axis in longer_first:
        cut = middle[axis]
        if not tile.box[axis] < cut < tile.box[axis + 2]:
            continue
        before = feature_bounds.sides[axis][tile.members] <= cut
        after = feature_bounds.sides[axis + 2][tile.members] >= cut
        if before.all() or after.all() or weight + weights[before & after].sum() > allowed:
            continue
        first, second = tile.box.copy(), tile.box.copy()
        first[axis + 2] = second[axis] = cut
        return Tile(first, tile.members[before]), Tile(second, tile.members[after])
    return None
