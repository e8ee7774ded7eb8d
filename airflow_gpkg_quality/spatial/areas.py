"""Which points lie inside a layer's polygons, and which parts of features lie outside them all."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry import Geometries, Kind
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.geopackage.geometry.vertices import offsets_of, spread
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.edges import Edges, unshared_edges
from airflow_gpkg_quality.spatial.linework import Comparable, path_edges, paths_of_kind
from airflow_gpkg_quality.spatial.parts import polygons_only
from airflow_gpkg_quality.spatial.predicates import Predicates, Test
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.widths import RELATIVE_SLACK

# Up to this many edges, trying each in NumPy is quicker than building and indexing a GEOS polygon.
_FEW_EDGES = 100
_TESTS_AT_ONCE = 200_000


class Areas:
    """The polygons of some valid geometries. GEOS is asked only about those that are large or in doubt."""

    def __init__(self, geometries: Geometries, scale: MetricScale) -> None:
        self._geometries, self._scale = geometries, scale
        self.rings = paths_of_kind(geometries.vertices, Kind.SHELL, Kind.HOLE)
        self.index = boxes.BoxIndex(self.rings.row_bounds())
        self._shapes, self._outlines = np.full((2, len(geometries)), None, dtype=object)

    def properly_hold(self, rows: Ints, x: Floats, y: Floats, metres: float) -> Bools:
        """Tell whether each point is inside its row's polygons, and more than `metres` from their outline."""
        held = self._hold(rows, x, y)
        reach = self._scale.reach(metres, x, y) + boxes.rounding(boxes.around(x, y))
        doubtful, large = held.copy(), np.flatnonzero(held & (self._edge_counts[rows] > _FEW_EDGES))
        points = shapely.points(x[large], y[large])
        doubtful[large] = shapely.dwithin(self._outlines_at(rows[large]), points, reach[large])
        for pairs, edges in self._each_edge(rows, np.flatnonzero(doubtful)):
            close = boxes.holds(boxes.padded(edges.boxes, reach[pairs]), x[pairs], y[pairs])
            pairs, edges = pairs[close], edges.select(close)
            local = self._scale.at(x[pairs], y[pairs])
            within = metres * (1 + RELATIVE_SLACK) + boxes.rounding(edges.boxes) * local.most
            held[pairs[edges.distances(x[pairs], y[pairs], local) <= within]] = False
        return held

    def surely_cover(self, bounds: Floats, x: Floats, y: Floats) -> Bools:
        """Tell which features lie deep inside the polygons taken together, from their bounds and one vertex.

        The number of polygons that cover a place changes only at an edge that no two of them share.
        """
        clear = np.ones(len(bounds), dtype=bool)
        clear[self._unshared.meeting(bounds)[0]] = False
        tried, covered = np.flatnonzero(clear), np.zeros(len(bounds), dtype=bool)
        points, rows = self.index.meeting(boxes.around(x[tried], y[tried]))
        points = tried[points]
        covered[points[self._hold(rows, x[points], y[points])]] = True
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
        large = self._edge_counts[rows] > _FEW_EDGES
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

    def _hold(self, rows: Ints, x: Floats, y: Floats) -> Bools:
        """Tell whether each point is inside its row's polygons. On the outline the answer may be either."""
        large, held = self._edge_counts[rows] > _FEW_EDGES, np.zeros(len(rows), dtype=bool)
        held[large] = shapely.intersects_xy(self._shapes_at(rows[large]), x[large], y[large])
        for pairs, edges in self._each_edge(rows, np.flatnonzero(~large)):
            level = np.flatnonzero((edges.y0 > y[pairs]) != (edges.y1 > y[pairs]))
            (x0, y0, x1, y1, _), pairs = edges.select(level), pairs[level]
            crossed, counts = np.unique(
                pairs[x[pairs] - x0 < (y[pairs] - y0) * (x1 - x0) / (y1 - y0)], return_counts=True
            )
            held[crossed] = counts % 2 == 1
        return held

    def _each_edge(self, rows: Ints, chosen: Ints) -> Iterator[tuple[Ints, Edges]]:
        """Yield the chosen positions in `rows`, each once for every edge of its row, with those edges."""
        totals = self._edge_counts[rows[chosen]].cumsum()
        for some in np.split(chosen, np.flatnonzero(np.diff(totals // _TESTS_AT_ONCE)) + 1):
            counts = self._edge_counts[rows[some]]
            yield some.repeat(counts), self._edges.select(spread(self._edge_offsets[rows[some]], counts))

    @cached_property
    def _edges(self) -> Edges:
        return path_edges(self.rings)

    @cached_property
    def _edge_counts(self) -> Ints:
        return np.bincount(self.rings.rows[self._edges.owners], minlength=len(self._shapes))

    @cached_property
    def _edge_offsets(self) -> Ints:
        return offsets_of(self._edge_counts)

    @cached_property
    def _unshared(self) -> boxes.BoxIndex:
        return boxes.BoxIndex(unshared_edges(self.rings).boxes)

    def _shapes_at(self, rows: Ints) -> Shapes:
        new = np.unique(rows[shapely.is_missing(self._shapes[rows])])
        self._shapes[new] = polygons_only(self._geometries.shapes_at(new))
        shapely.prepare(self._shapes[new[self._edge_counts[new] > _FEW_EDGES]])
        return np.asarray(self._shapes[rows])

    def _outlines_at(self, rows: Ints) -> Shapes:
        new = np.unique(rows[shapely.is_missing(self._outlines[rows])])
        self._outlines[new] = shapely.boundary(self._shapes_at(new))
        shapely.prepare(self._outlines[new])
        return np.asarray(self._outlines[rows])
