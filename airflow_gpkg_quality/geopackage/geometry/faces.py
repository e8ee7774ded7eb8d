"""Judge in three dimensions the geometries with Z that GEOS, which sees only their plan, calls invalid.

In plan a borehole has no length, a wall has no area, and a roof overlaps its floor.
"""

from __future__ import annotations

import numpy as np
import shapely
from shapely import GeometryType

from airflow_gpkg_quality.geopackage.crs import METRES_PER_DEGREE
from airflow_gpkg_quality.geopackage.geometry import validity
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.geopackage.geometry.validity import Fault

# How far a vertex may lie from the plane of its face. It allows for coordinates rounded to centimetres.
_PLANARITY = 0.05
# The upward share of the normal of a face that is 60 degrees steep.
_WALL = 0.5
# Faces that overlap in plan and never part by this much are one surface, drawn twice.
_CLEARANCE = 0.5
_LARGEST_ORDINATE = 1e100


def faults_in_3d(shapes: Shapes, in_plan: dict[int, Fault]) -> dict[int, Fault]:
    """The faults that remain once heights count. `shapes` has one shape for each fault `in_plan`."""
    owners = np.arange(len(shapes))
    while (shapely.get_type_id(shapes) == GeometryType.GEOMETRYCOLLECTION).any():
        nested = shapely.get_type_id(shapes) == GeometryType.GEOMETRYCOLLECTION
        members, index = shapely.get_parts(shapes[nested], return_index=True)
        shapes, owners = np.r_[shapes[~nested], members], np.r_[owners[~nested], owners[nested][index]]
        doubtful = list(validity.faults(shapes))
        shapes, owners = shapes[doubtful], owners[doubtful]

    xyz, index = shapely.get_coordinates(shapes, include_z=True, return_index=True)
    in_range = np.bincount(index, ~(np.abs(xyz) < _LARGEST_ORDINATE).all(axis=1), len(shapes)) == 0
    dimensions = np.where(in_range, shapely.get_dimensions(shapes), -1)
    sound = np.zeros(len(shapes), dtype=bool)
    sound[dimensions == 1] = _have_length(shapes[dimensions == 1])
    rows, found = list(in_plan), dict(in_plan)
    if len(surfaces := np.flatnonzero(dimensions == 2)):
        sound[surfaces], broken = _Faces(shapes[surfaces]).judge()
        found |= {rows[owners[surfaces[at]]]: fault for at, fault in broken.items()}
    return {rows[at]: found[rows[at]] for at in np.unique(owners[~sound]).tolist()}


def _parts(shapes: Shapes) -> tuple[Shapes, Ints]:
    parts, owners = shapely.get_parts(shapes, return_index=True)
    present = ~shapely.is_empty(parts)
    return parts[present], owners[present]


def _have_length(lines: Shapes) -> Bools:
    parts, owners = _parts(lines)
    xyz, part = shapely.get_coordinates(parts, include_z=True, return_index=True)
    moves = (xyz[1:] != xyz[:-1]).any(axis=1) & (part[1:] == part[:-1])
    return np.asarray(np.bincount(owners, np.bincount(part[1:], moves, len(parts)) == 0, len(lines)) == 0)


def _fit_planes(xyz: Floats, starts: Ints) -> tuple[Floats, Floats, Floats]:
    """For each run of points: its middle, the normal of its best plane, and its farthest point's distance."""
    sizes = np.diff(starts, append=len(xyz))
    middles = np.add.reduceat(xyz, starts) / sizes[:, None]
    offsets = xyz - middles.repeat(sizes, axis=0)
    scatter = np.stack([np.add.reduceat(offsets * offsets[:, [axis]], starts) for axis in range(3)], axis=1)
    normals = np.linalg.eigh(scatter)[1][:, :, 0]
    distances = np.abs((offsets * normals.repeat(sizes, axis=0)).sum(axis=1))
    return middles, normals, np.maximum.reduceat(distances, starts)


class _Faces:
    """The polygons of some shapes, each with its plane, measured from the corner of its shape."""

    def __init__(self, shapes: Shapes) -> None:
        faces, self.owners = _parts(shapes)
        self.count = len(shapes)
        self.stored, self.face = shapely.get_coordinates(faces, include_z=True, return_index=True)
        self.starts = np.searchsorted(self.face, np.arange(len(faces)))
        # A blob does not tell its units. Degrees show as a tiny plan within their range.
        bounds = shapely.bounds(shapes)
        size = (bounds[:, 2:] - bounds[:, :2]).max(axis=1)
        may_be_degrees = (np.abs(bounds) <= [361, 91, 361, 91]).all(axis=1)
        scale = np.where(may_be_degrees & (size < 0.05), METRES_PER_DEGREE, 1)
        self.tolerance = np.where(may_be_degrees, np.minimum(_PLANARITY, size * scale / 200), _PLANARITY)
        owner = self.owners[self.face]
        self.xyz = self.stored.copy()
        self.xyz[:, :2] = (self.stored[:, :2] - bounds[owner, :2]) * scale[owner, None]
        self.middles, self.normals, self.warp = _fit_planes(self.xyz, self.starts)
        self.is_wall = np.abs(self.normals[:, 2]) < _WALL

        # Dropping an axis, unlike turning the face, keeps touching rings exactly touching.
        wall, across = self.is_wall[self.face], np.abs(self.normals[:, :2]).argmin(axis=1)[self.face]
        along = self.stored[np.arange(len(self.face)), across]
        side_on = np.where(wall[:, None], np.c_[along, self.stored[:, 2]], self.stored[:, :2])
        flat = shapely.force_2d(faces)
        # A ring that ends at another height than it began is open.
        rings, ring_face = shapely.get_rings(faces, return_index=True)
        sizes = shapely.get_num_coordinates(rings)
        last, first = np.cumsum(sizes) - 1, np.cumsum(sizes) - sizes
        is_open = (sizes > 0) & (self.stored[last, 2] != self.stored[np.minimum(first, last), 2])
        self.is_open = np.bincount(ring_face, is_open, len(faces)) > 0
        self.faces, self.side_on = flat, np.where(self.is_open[self.face, None], self.stored[:, :2], side_on)

    def judge(self) -> tuple[Bools, dict[int, Fault]]:
        """Which shapes are sound, and the fault of those with walls, whose fault in plan says nothing."""
        reasons = {
            face: fault[0]
            for face, fault in validity.faults(
                shapely.set_coordinates(self.faces.copy(), self.side_on)
            ).items()
        }
        warped = np.flatnonzero(self.warp > self.tolerance[self.owners])
        reasons |= dict.fromkeys(warped.tolist(), "Vertices off the plane")
        reasons |= dict.fromkeys(np.flatnonzero(self.is_open).tolist(), "Ring not closed in Z")
        sound = np.ones(self.count, dtype=bool)
        sound[self.owners[list(reasons)]] = False
        upright = self.is_wall & (np.maximum.reduceat(self.xyz[:, 2], self.starts) > self.middles[:, 2])
        walled = np.bincount(self.owners, upright, self.count) > 0
        ends = np.searchsorted(self.owners, np.arange(self.count + 1))
        for shape in np.flatnonzero(sound & ~walled).tolist():
            sound[shape] = self._are_apart(slice(ends[shape], ends[shape + 1]))
        several = np.diff(ends) > 1
        return sound, {
            int(shape): (f"{reasons[face]} in face {face - ends[shape] + 1}", x, y)
            for face in sorted(reasons, reverse=True)
            if walled[shape := self.owners[face]] and several[shape]
            for x, y in [self.stored[self.starts[face], :2].tolist()]
        }

    def _are_apart(self, faces: slice) -> bool:
        """Whether faces without a wall are roofs or floors, and not a faulty multipolygon with heights."""
        vertices = slice(*np.searchsorted(self.face, [faces.start, faces.stop]))
        xyz, tolerance = self.xyz[vertices], self.tolerance[self.owners[faces.start]]
        if _fit_planes(xyz, np.zeros(1, np.int64))[2][0] <= tolerance:
            return False
        starts = self.starts[faces] - vertices.start
        levels = np.maximum.reduceat(xyz[:, 2], starts)
        if (levels == np.minimum.reduceat(xyz[:, 2], starts)).all():
            order = np.argsort(levels)
            storeys = np.unique(levels[order], return_inverse=True)[1]
            if not shapely.is_valid(shapely.multipolygons(self.faces[faces][order], indices=storeys)).all():
                return False
        plans = shapely.set_coordinates(self.faces[faces].copy(), xyz[:, :2])
        if not shapely.is_valid(plans).all():
            return False
        one, other = shapely.STRtree(plans).query(plans, "intersects")
        one, other = one[one < other], other[one < other]
        shared = shapely.intersection(plans[one], plans[other])
        overlap = shapely.area(shared) > shapely.length(shared) * tolerance / 100
        xy, pair = shapely.get_coordinates(shared[overlap], return_index=True)
        if not len(xy):
            return True
        gap = self._heights(faces.start + one[overlap][pair], xy)
        gap -= self._heights(faces.start + other[overlap][pair], xy)
        firsts = np.flatnonzero(np.diff(pair, prepend=-1))
        low, high = np.minimum.reduceat(gap, firsts), np.maximum.reduceat(gap, firsts)
        return bool(
            ((low > -tolerance) & (high > _CLEARANCE) | (high < tolerance) & (low < -_CLEARANCE)).all()
        )

    def _heights(self, faces: Ints, xy: Floats) -> Floats:
        middles, normals = self.middles[faces], self.normals[faces]
        return np.asarray(
            middles[:, 2] - ((xy - middles[:, :2]) * normals[:, :2]).sum(axis=1) / normals[:, 2]
        )
