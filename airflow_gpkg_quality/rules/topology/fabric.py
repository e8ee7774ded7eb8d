"""The polygons of one tile, and the edges that they do not share."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from shapely import GeometryType

from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints, Shapes
from airflow_gpkg_quality.rules.topology.boxes import BoxIndex
from airflow_gpkg_quality.rules.topology.edges import Edges, unshared_edges
from airflow_gpkg_quality.rules.topology.ground import Ground
from airflow_gpkg_quality.rules.topology.parts import mended
from airflow_gpkg_quality.rules.topology.single import measurable
from airflow_gpkg_quality.rules.topology.tiles import within_reach

_RUN_EDGES = 32
_SAMPLE = 16


class Fabric:
    """The polygons among `geometries`, with the `invalid` ones mended. Features are named by row."""

    def __init__(self, geometries: Geometries, invalid: Bools, reach_m: float, ground: Ground) -> None:
        self._geometries, self._reach_m, self.ground = geometries, reach_m, ground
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
        self.index = BoxIndex(np.where(self._polygonal, geometries.bounds.T, np.nan).T)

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

    @cached_property
    def edges(self) -> Edges:
        vertices = self._geometries.vertices
        sound = vertices.closed & (self._polygonal & ~self._unsound)[vertices.rows]
        with np.errstate(all="ignore"):
            edges = unshared_edges(vertices, sound)
        if not self._unsound.any():
            return edges
        rows = np.flatnonzero(self._unsound)
        vertices = Geometries.from_shapes(self._shapes[rows]).vertices
        more = unshared_edges(vertices, vertices.closed)
        return Edges.joined([edges, more._replace(owners=rows[more.owners])])

    @cached_property
    def edge_index(self) -> BoxIndex:
        return BoxIndex(within_reach(self.edges.boxes, self._reach_m, self.ground))

    @cached_property
    def all_close_edges(self) -> tuple[Ints, Ints]:
        """Pairs of unshared edges that may be within reach of each other."""
        return self.edge_index.pairs()

    @cached_property
    def close_edges(self) -> tuple[Ints, Ints]:
        """Those pairs whose edges belong to different features."""
        candidates = self._near_other_features()
        if 2 * len(candidates) < len(self.edges.owners):
            pairs = BoxIndex(self.edge_index.boxes[candidates]).pairs()
            first, second = (candidates[side] for side in pairs)
        else:
            first, second = self.all_close_edges
        apart = self.edges.owners[first] != self.edges.owners[second]
        return first[apart], second[apart]

    def _near_other_features(self) -> Ints:
        """Leaves out long runs of edges, such as a coast, that pass no edge of another feature."""
        owners, edge_boxes = self.edges.owners, self.edge_index.boxes
        everything = np.arange(len(owners))
        starts = np.flatnonzero((np.diff(owners, prepend=-1) != 0) | (everything % _RUN_EDGES == 0))
        if len(starts) * _RUN_EDGES // 4 >= len(owners):
            return everything
        corners = (
            np.minimum.reduceat(edge_boxes[:, :2], starts),
            np.maximum.reduceat(edge_boxes[:, 2:], starts),
        )
        first, second = BoxIndex(np.hstack(corners)).pairs()
        apart = owners[starts[first]] != owners[starts[second]]
        near = np.zeros(len(starts), dtype=bool)
        near[first[apart]] = near[second[apart]] = True
        return everything[near.repeat(np.diff(starts, append=len(owners)))]
