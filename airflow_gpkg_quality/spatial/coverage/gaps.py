"""Holes in the union of the polygons, the islands in them, and the edges that border them."""

from contextlib import suppress

import numpy as np
import shapely
from shapely import GeometryType

from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints, Shapes
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.coverage.defects import Defects, distinct_pairs
from airflow_gpkg_quality.spatial.coverage.faces import Faces
from airflow_gpkg_quality.spatial.coverage.polygons import Coverage
from airflow_gpkg_quality.spatial.edges import Edges, edges_of
from airflow_gpkg_quality.spatial.parts import parts_of
from airflow_gpkg_quality.spatial.paths import hold
from airflow_gpkg_quality.spatial.scale import MetricScale

# When an overlay fails, GEOS tries again with snapping, which moves vertices by more than rounding does.
_SNAPPING = 1000
# If doubt touches more than one polygon in this many, a plain union is as quick as patching the faces.
_PATCH_ONE_IN = 20


def union_of_faces(coverage: Coverage, faces: Faces) -> shapely.Geometry | None:
    """The union of the polygons with closed gaps filled, or None if the faces cannot give it."""
    doubtful = np.unique(coverage.index.meeting(faces.doubts)[1])
    if len(doubtful) * _PATCH_ONE_IN < len(coverage.rows):
        with suppress(shapely.errors.GEOSException):
            covered = faces.covered
            union = covered[0] if len(covered) == 1 else shapely.coverage_union_all(covered)
            return (
                union.union(shapely.disjoint_subset_union_all(coverage.shapes(doubtful)))
                if len(doubtful)
                else union
            )
    return None


def take_gaps(union: Shapes, tile: Floats) -> tuple[Shapes, Shapes]:
    """The holes inside the tile, less their islands, and the polygons that are left once they are filled."""
    parts, _ = parts_of(union, GeometryType.POLYGON)
    if not len(parts):
        return parts, parts
    holed = np.flatnonzero(shapely.get_num_interior_rings(parts))
    rings, part_of = shapely.get_rings(parts[holed], return_index=True)
    is_shell = np.diff(part_of, prepend=-1) > 0
    settled = ~is_shell & boxes.encloses(tile, shapely.bounds(rings))
    gaps, shells, outlines = shapely.polygons(rings[settled]), parts.copy(), parts.copy()
    if not settled.any():
        return gaps, outlines
    shells[holed] = shapely.polygons(rings[is_shell])
    outlines[holed] = shapely.polygons(rings[~settled], indices=part_of[~settled])
    if len(parts) == 1:
        return gaps, outlines
    gaps, islands = without_islands(gaps, shells)
    return gaps, np.delete(outlines, islands)


def without_islands(holes: Shapes, shells: Shapes) -> tuple[Shapes, Ints]:
    """Each hole less the shells that lie in it as islands, and the positions of those shells."""
    gaps = holes.copy()
    gap_of, islands = shapely.STRtree(shells).query(holes)
    # An overlay may have moved a hole's side over an island's, so boxes and one point have to decide.
    inner, outer = shapely.bounds(shells)[islands], shapely.bounds(holes)[gap_of]
    fits = (boxes.common(boxes.padded(outer, _SNAPPING * boxes.rounding(outer)), inner) == inner).all(axis=1)
    gap_of, islands = gap_of[fits], islands[fits]
    inside = hold(holes, gap_of, *points_of(shells[islands]).T)
    gap_of, islands = gap_of[inside], islands[inside]
    if not len(islands):
        return gaps, islands
    with_islands, ranks = np.unique(gap_of, return_inverse=True)
    rings, ring_of = shapely.get_rings(np.r_[holes[with_islands], shells[islands]], return_index=True)
    ring_of = np.r_[np.arange(len(with_islands)), ranks][ring_of]
    order = ring_of.argsort(kind="stable")
    gaps[with_islands] = shapely.polygons(rings[order], indices=ring_of[order])
    # Islands that touch can part a gap, which takes an overlay.
    for gap in with_islands[~shapely.is_valid(gaps[with_islands])]:
        inside = islands[slice(*gap_of.searchsorted([gap, gap + 1]))]
        gaps[gap] = holes[gap].difference(shapely.disjoint_subset_union_all(shells[inside]))
    return gaps, islands


def joined(outlines: Shapes, islands: Shapes) -> Shapes:
    """The single polygons that make up the union of some outlines, which may overlap, and some islands."""
    # Rounding can leave one tile's island overlapping another's outline.
    outline, touched = shapely.STRtree(islands).query(outlines, "intersects")
    touched = np.unique(touched[~shapely.touches(outlines[outline], islands[touched])])
    union = shapely.disjoint_subset_union_all(np.r_[outlines, islands[touched]])
    return np.concatenate([parts_of(np.array([union]), GeometryType.POLYGON)[0], np.delete(islands, touched)])


def points_of(shapes: Shapes) -> Floats:
    """The x and y of a point inside each shape."""
    points: Floats = shapely.get_coordinates(shapely.point_on_surface(shapes))
    return points


def holding(gaps: Shapes, points: Floats) -> tuple[Ints, Ints]:
    """The pairs of a gap and a point that lies in or on it, as positions. The points ascend."""
    x, y = points.T
    point, gap = boxes.BoxIndex(shapely.bounds(gaps)).meeting(boxes.around(x, y))
    holds = hold(gaps, gap, x[point], y[point])
    return gap[holds], point[holds]


def edges_along(areas: Shapes, edges: Edges, index: boxes.BoxIndex) -> tuple[Ints, Ints]:
    """Positions of areas, each with that of an edge on which a stretch of its boundary lies."""
    parts, area_of = parts_of(areas, GeometryType.POLYGON)
    rings, part_of = shapely.get_rings(parts, return_index=True)
    sides = edges_of(rings)
    x, y = sides.middles
    slack = _SNAPPING * boxes.rounding(sides.boxes)
    side, edge = index.meeting(boxes.padded(boxes.around(x, y), slack))
    along = edges.select(edge).distances(x[side], y[side]) <= slack[side]
    return area_of[part_of[sides.owners[side[along]]]], edge[along]


def bordered(gaps: Shapes, edges: Edges, index: boxes.BoxIndex, scale: MetricScale) -> Defects:
    """The gaps, of any width, each with the owners of the edges around it."""
    gap_of, edge = edges_along(gaps, edges, index)
    return Defects(gaps, scale.areas(gaps), *distinct_pairs(gap_of, edges.owners[edge]))
