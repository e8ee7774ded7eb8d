"""Which points lie inside a layer's polygons, and which parts of features lie outside them all."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry import Geometries, Kind
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.geopackage.geometry.vertices import spread
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.edges import Edges, moves_on, unshared_edges
from airflow_gpkg_quality.spatial.linework import Comparable, paths_of_kind
from airflow_gpkg_quality.spatial.parts import polygons_only
from airflow_gpkg_quality.spatial.predicates import Predicates, Test
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.widths import RELATIVE_SLACK

# Up to this many vertices, trying each edge in NumPy is quicker than building and indexing a GEOS polygon.
_FEW_VERTICES = 300
_TESTS_AT_ONCE = 100_000


class Areas:
    """The polygons of some valid geometries. GEOS is asked only about those that are large or in doubt."""

    def __init__(self, geometries: Geometries, scale: MetricScale) -> None:
        self._geometries, self._scale = geometries, scale
        self.rings = paths_of_kind(geometries.vertices, Kind.SHELL, Kind.HOLE)
        self.index = boxes.BoxIndex(self.rings.row_bounds())
        self._shapes, self._outlines = np.full((2, len(geometries)), None, dtype=object)
        self._moves = moves_on(self.rings)
        self._offsets = self.rings.offsets[self.rings.rows.searchsorted(np.arange(len(geometries) + 1))]
        self._is_large = np.diff(self._offsets) > _FEW_VERTICES

    def properly_hold(self, rows: Ints, x: Floats, y: Floats, metres: float) -> Bools:
        """Tell whether each point is inside its row's polygons, and more than `metres` from their outline."""
        reach = self._scale.reach(metres, x, y) + boxes.rounding(boxes.around(x, y))
        held, doubtful, large = (
            np.zeros(len(rows), dtype=bool),
            ~self._is_large[rows],
            np.flatnonzero(self._is_large[rows]),
        )
        large = large[shapely.intersects_xy(self._shapes_at(rows[large]), x[large], y[large])]
        held[large] = True
        doubtful[large] = shapely.dwithin(
            self._outlines_at(rows[large]), shapely.points(x[large], y[large]), reach[large]
        )
        for pairs, edges in self._level_edges(rows, np.flatnonzero(doubtful), y - reach, y + reach):
            held[_inside(edges, pairs, x, y)] = True
            close = boxes.holds(boxes.padded(edges.boxes, reach[pairs]), x[pairs], y[pairs])
            pairs, edges = pairs[close], edges.select(close)
            local = self._scale.at(x[pairs], y[pairs])
            within = metres * (1 + RELATIVE_SLACK) + boxes.rounding(edges.boxes) * local.most
            held[pairs[edges.distances(x[pairs], y[pairs], local) <= within]] = False
        return held

    def _level_edges(
        self, rows: Ints, chosen: Ints, low: Floats, high: Floats
    ) -> Iterator[tuple[Ints, Edges]]:
        """Yield chosen positions in `rows`, each with those edges of its row that reach its span of y."""
        firsts = self._offsets[rows[chosen]]
        counts = self._offsets[rows[chosen] + 1] - firsts
        cuts = np.flatnonzero(np.diff(counts.cumsum() // _TESTS_AT_ONCE)) + 1
        for some, first, count in zip(
            *(np.split(one, cuts) for one in (chosen, firsts, counts)), strict=True
        ):
            at = spread(first, count)
            y = self.rings.y[at]
            below, above = y < low[some].repeat(count), y > high[some].repeat(count)
            level = np.flatnonzero(~(below[:-1] & below[1:] | above[:-1] & above[1:]))
            level = level[self._moves[at[level]]]
            pairs = some.repeat(count)[level]
            yield pairs, Edges.between(self.rings, at[level], at[level] + 1, rows[pairs])

    def _shapes_at(self, rows: Ints) -> Shapes:
        new = np.unique(rows[shapely.is_missing(self._shapes[rows])])
        self._shapes[new] = polygons_only(self._geometries.shapes_at(new))
        shapely.prepare(self._shapes[new[self._is_large[new]]])
        return np.asarray(self._shapes[rows])

    def _outlines_at(self, rows: Ints) -> Shapes:
        new = np.unique(rows[shapely.is_missing(self._outlines[rows])])
        self._outlines[new] = shapely.boundary(self._shapes_at(new))
        shapely.prepare(self._outlines[new])
        return np.asarray(self._outlines[rows])


class AreaCover(Areas):
    """Polygons that other features must lie in, taken together without being merged."""

    def __init__(self, geometries: Geometries, scale: MetricScale) -> None:
        super().__init__(geometries, scale)
        self.index.built()
        self._unshared = boxes.BoxIndex(unshared_edges(self.rings).boxes).built()

    def surely_cover(self, bounds: Floats, x: Floats, y: Floats) -> Bools:
        """Tell which features lie deep inside the polygons taken together, from their bounds and one vertex.

        The number of polygons that cover a place changes only at an edge that no two of them share.
        """
        clear = np.ones(len(bounds), dtype=bool)
        clear[self._unshared.meeting(bounds)[0]] = False
        tried, covered = np.flatnonzero(clear), np.zeros(len(bounds), dtype=bool)
        points, rows = self.index.meeting(boxes.around(x[tried], y[tried]))
        points = tried[points]
        x, y, large = x[points], y[points], self._is_large[rows]
        covered[points[large][shapely.intersects_xy(self._shapes_at(rows[large]), x[large], y[large])]] = True
        for pairs, edges in self._level_edges(rows, np.flatnonzero(~large), y, y):
            covered[points[_inside(edges, pairs, x, y)]] = True
        return covered

    def outside(self, features: Shapes, metres: float, comparable: Comparable | None = None) -> Shapes:
        """Return each feature's part outside all the polygons, or None if none is more than `metres` out."""
        bounds = shapely.bounds(features)
        reach = self._scale.reach(metres, bounds[:, 0], bounds[:, 1]) + boxes.rounding(bounds)
        windows = boxes.padded(bounds, 2 * reach)
        ours, rows = self.index.meeting(windows)
        if comparable:
            ours, rows = np.array([ours, rows])[:, comparable(ours, rows)]
        shapes, open_ = self._shapes_at(rows), np.ones(len(features), dtype=bool)
        open_[ours[shapely.covers(shapes, features[ours])]] = False
        ours, rows, shapes = ours[open_[ours]], rows[open_[ours]], shapes[open_[ours]]
        large = self._is_large[rows]
        shapes[large] = polygons_only(
            shapely.intersection(shapes[large], shapely.box(*windows[ours[large]].T))
        )
        rest = np.flatnonzero(open_)
        around, parts = np.full((2, len(features)), None, dtype=object)
        for row, start, end in zip(rest, ours.searchsorted(rest), ours.searchsorted(rest + 1), strict=True):
            around[row] = shapely.union_all(shapes[start:end])
        parts[rest] = shapely.difference(features[rest], around[rest])
        parts[shapely.is_empty(parts)] = None
        if metres:
            rest = np.flatnonzero(shapely.is_geometry(parts) & ~shapely.is_empty(around))
            near = Predicates(around, self._scale).tolerantly(Test.COVERED, parts[rest], rest, metres)
            parts[rest[near]] = None
        return np.asarray(parts)


def _inside(edges: Edges, points: Ints, x: Floats, y: Floats) -> Ints:
    """Return the points east of which an odd number of their edges pass. On an edge it may go either way."""
    spanning = (edges.y0 > y[points]) != (edges.y1 > y[points])
    (x0, y0, x1, y1, _), points = edges.select(spanning), points[spanning]
    crossed = points[x[points] - x0 < (y[points] - y0) * (x1 - x0) / (y1 - y0)]
    firsts = np.flatnonzero(np.diff(crossed, prepend=-1))
    return np.asarray(crossed[firsts[np.diff(firsts, append=len(crossed)) % 2 == 1]])
