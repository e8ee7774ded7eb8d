"""Some polygons, reduced to the edges that they do not share and the faces that those edges enclose.

A face is covered by the same number of polygons throughout, so one point tells whether it is a gap,
sound, or an overlap. A sound fabric has one face however many polygons it has. Wherever floating-point
error could matter, the place is marked as doubtful, and GEOS overlays the polygons there.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely
from shapely import GeometryType

from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.rules.topology import boxes
from airflow_gpkg_quality.rules.topology.boxes import BoxIndex
from airflow_gpkg_quality.rules.topology.edges import Edges, unshared_edges
from airflow_gpkg_quality.rules.topology.ground import Ground
from airflow_gpkg_quality.rules.topology.parts import mended
from airflow_gpkg_quality.rules.topology.single import measurable
from airflow_gpkg_quality.rules.topology.tiles import within_reach

# Moves a test point off the middle of its face, where a regular fabric has a cancelled edge.
_OFF_CENTRE = np.array([0.3183, 0.2718])


class Faces(NamedTuple):
    shapes: Shapes
    # How many polygons cover each.
    depths: Ints
    # A face's position, ascending, with the row of a polygon that holds its test point.
    face_of: Ints
    rows: Ints
    # Boxes around what the faces do not settle.
    doubts: Floats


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
    def close_edges(self) -> tuple[Ints, Ints]:
        """Pairs of unshared edges of different features that may be within reach of each other."""
        first, second = self.edge_index.pairs()
        apart = self.edges.owners[first] != self.edges.owners[second]
        return first[apart], second[apart]

    @cached_property
    def faces(self) -> Faces:
        shapes = self._polygonize()
        if shapes is None:
            nothing = np.empty(0, np.int64)
            return Faces(np.empty(0, object), nothing, nothing, nothing, boxes.EVERYWHERE[None])
        points, bounds = shapely.point_on_surface(shapes), shapely.bounds(shapes)
        room = shapely.distance(points, shapely.boundary(shapes))
        clear = (room > boxes.rounding(bounds)) & shapely.intersects(shapes, points)
        x, y = (shapely.get_coordinates(points[clear]) + room[clear, None] * _OFF_CENTRE).T
        face_of, rows = self.index.meeting(boxes.around(x, y))
        holds = shapely.intersects_xy(self.shapes(rows), x[face_of], y[face_of])
        doubts = np.concatenate([bounds[~clear], self._grazes()])
        depths = np.bincount(face_of[holds], minlength=len(x))
        doubts = boxes.padded(doubts, 4 * boxes.rounding(doubts))
        return Faces(shapes[clear], depths, face_of[holds], rows[holds], doubts)

    def _polygonize(self) -> Shapes | None:
        """None if GEOS cannot make clean faces of the edges."""
        if not len(self.edges.owners):
            return np.empty(0, object)
        try:
            noded = shapely.node(shapely.multilinestrings(self.edges.chains()))
            faces, _, _, invalid_rings = shapely.polygonize_full([noded])
        except shapely.errors.GEOSException:
            return None
        return shapely.get_parts(faces) if invalid_rings.is_empty else None

    def _grazes(self) -> Floats:
        """Boxes of the vertices that miss an edge by so little that noding could lose the difference."""
        first, second = self.close_edges
        edges, others = self.edges.select(np.r_[first, second]), np.r_[second, first]
        x, y = self.edges.x0[others], self.edges.y0[others]
        at_an_end = ((x == edges.x0) & (y == edges.y0)) | ((x == edges.x1) & (y == edges.y1))
        edges, x, y = edges.select(~at_an_end), x[~at_an_end], y[~at_an_end]
        close = edges.distances(x, y) <= boxes.rounding(edges.boxes)
        x, y = x[close], y[close]
        off = ~shapely.intersects_xy(edges.select(close).lines(), x, y)
        return boxes.around(x[off], y[off])
