"""The polygons of one tile, and the edges that they do not share."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import shapely
from shapely import GeometryType

from airflow_gpkg_quality.geopackage.geometry import Geometries, Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.boxes import measurable
from airflow_gpkg_quality.spatial.coverage.defects import distinct_pairs
from airflow_gpkg_quality.spatial.coverage.indexed_edges import IndexedEdges
from airflow_gpkg_quality.spatial.coverage.tiles import reach_around
from airflow_gpkg_quality.spatial.edges import Edges, unshared_edges
from airflow_gpkg_quality.spatial.paths import hold, polygons_of, take_paths
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.self_crossings import mended

_SAMPLE = 16
_FEW_RINGS = 16


class Coverage:
    """The polygons among `geometries`, with the `invalid` ones mended. Features are named by row."""

    def __init__(self, geometries: Geometries, invalid: Bools, reach_m: float, scale: MetricScale) -> None:
        self._geometries, self._reach_m, self.scale = geometries, reach_m, scale
        vertices = geometries.vertices
        self._polygonal = np.zeros(len(geometries), dtype=bool)
        self._polygonal[vertices.rows[vertices.shells]] = True
        self._polygonal &= measurable(geometries)
        # The members of a valid collection may overlap each other.
        loose = (geometries.types == GeometryType.GEOMETRYCOLLECTION) | geometries.faceted
        self._unsound = self._polygonal & (invalid | loose)
        self._shapes: Shapes = np.empty(len(geometries), object)
        self._built = self._unsound.copy()
        self._shapes[self._unsound] = mended(geometries.shapes_at(self._unsound))
        self.index = boxes.BoxIndex(np.where(self._polygonal, geometries.bounds.T, np.nan).T)

    @property
    def rows(self) -> Ints:
        return np.flatnonzero(self._polygonal)

    @property
    def is_scattered(self) -> bool:
        """Whether a polygon's box meets fewer than two others as a rule, as with buildings."""
        sample = self.rows[np.linspace(0, len(self.rows) - 1, _SAMPLE).astype(np.int64)]
        return len(self.index.meeting(self.index.boxes[sample])[0]) < 3 * _SAMPLE

    def shapes(self, rows: Ints) -> Shapes:
        wanted = np.zeros(len(self._built), dtype=bool)
        wanted[rows] = True
        new = np.flatnonzero(wanted & ~self._built)
        self._shapes[new] = self._geometries.shapes_at(new)
        self._built[new] = True
        return self._shapes[rows]

    def holds(self, rows: Ints, x: Floats, y: Floats) -> Bools:
        """Whether each point is in or on its row's polygon."""
        distinct, shape_of = np.unique(rows, return_inverse=True)
        return hold(self.shapes(distinct), shape_of, x, y)

    def shapes_within(self, rows: Ints, windows: Floats) -> Shapes:
        """Each row's polygons, exact only inside its window: rings outside the window may be left out."""
        shapes, rings = self.shapes(rows), self.rings
        many = np.flatnonzero(self._ring_counts[rows] > _FEW_RINGS)
        if not len(many):
            return shapes
        window, ring = self._ring_index.meeting(windows[many])
        own = rings.rows[ring] == rows[many[window]]
        window, ring = distinct_pairs(window[own], ring[own])
        shapes[many] = shapely.MultiPolygon()
        if len(ring):
            shells = np.flatnonzero(rings.shells[ring])
            parts = polygons_of(rings, ring, np.diff(shells, append=len(ring)))
            shapely.multipolygons(parts, indices=many[window[shells]], out=shapes)
        return shapes

    @cached_property
    def _ring_counts(self) -> Ints:
        return np.bincount(self.rings.rows, minlength=len(self._built))

    @cached_property
    def _ring_index(self) -> boxes.BoxIndex:
        return boxes.BoxIndex(self.rings.ring_bounds.T)

    def polygons_at(self, x: Floats, y: Floats) -> tuple[Ints, Ints]:
        """Positions of points, ascending, each with a row that holds it."""
        points, rows = self.index.meeting(boxes.around(x, y))
        holds = self.holds(rows, x[points], y[points])
        return points[holds], rows[holds]

    @cached_property
    def rings(self) -> Vertices:
        """The rings of all the polygons. Those of each row stand together, and the mended rows come last."""
        stored = self._geometries.vertices
        sound = np.flatnonzero(stored.closed & (self._polygonal & ~self._unsound)[stored.rows])
        if len(sound) == len(stored.rows):
            return stored
        kept = take_paths(stored, sound, stored.rows[sound], stored.row_count)
        rows = np.flatnonzero(self._unsound)
        more = Geometries.from_shapes(self._shapes[rows]).vertices
        x, y, counts = np.r_[kept.x, more.x], np.r_[kept.y, more.y], np.r_[kept.counts, more.counts]
        return Vertices(
            x, y, counts, np.r_[kept.kinds, more.kinds], np.r_[kept.rows, rows[more.rows]], kept.row_count
        )

    @cached_property
    def unshared(self) -> IndexedEdges:
        reaches = reach_around(self.rings.ring_bounds.T, self._reach_m, self.scale)
        return IndexedEdges(unshared_edges(self.rings), reaches)

    @cached_property
    def edges(self) -> Edges:
        """The unshared edges, owned by row."""
        return self.unshared.edges._replace(owners=self.rings.rows[self.unshared.edges.owners])

    @cached_property
    def contours(self) -> IndexedEdges:
        return self.unshared.without_t_junctions()
