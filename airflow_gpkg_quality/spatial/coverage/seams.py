"""Gaps that reach the outside only through seams no wider than the tolerance.

A circle that is wider than the tolerance cannot pass between two points of the boundary that are within the
tolerance of each other. So a line is drawn across each such place, and the spaces that these close are gaps.
"""

from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.spatial import boxes, paths
from airflow_gpkg_quality.spatial.coverage.defects import distinct_pairs
from airflow_gpkg_quality.spatial.coverage.gaps import without_islands
from airflow_gpkg_quality.spatial.coverage.mismatches import stretches_beside
from airflow_gpkg_quality.spatial.coverage.nearness import edges_near
from airflow_gpkg_quality.spatial.coverage.noding import noded
from airflow_gpkg_quality.spatial.coverage.tiles import within_reach
from airflow_gpkg_quality.spatial.edges import Edges, edges_of
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.widths import RELATIVE_SLACK, wider_than

# With more, it pays to find out which are needed.
_FEW_BRIDGES = 2000
# And only if more of the rings than this have a neighbour at every vertex.
_SHARE_HEMMED_IN = 0.2


class _Narrows(NamedTuple):
    """Narrow passages. Each leads from the start of one edge to a point `shares` along another."""

    starts: Ints
    across: Ints
    shares: Floats
    # Which edges start within the tolerance of any edge but their own two.
    crowded: Bools


def beside_seams(outlines: Shapes, metres: float, scale: MetricScale) -> Bools:
    """Which of the polygons come within `metres` of another, or of a distant stretch of themselves."""
    rings, outline_of = shapely.get_rings(outlines, return_index=True)
    boundary = edges_of(rings)
    starts, across, _, _ = _narrows(boundary, metres, scale)
    return np.bincount(outline_of[boundary.owners[np.r_[starts, across]]], minlength=len(outlines)) > 0


def gaps_behind_seams(outlines: Shapes, metres: float, scale: MetricScale) -> Shapes:
    """The gaps behind seams, if wider than `metres`. The outlines have no holes, and do not overlap."""
    boundary = edges_of(shapely.get_exterior_ring(shapely.orient_polygons(outlines)))
    starts, across, shares, crowded = _narrows(boundary, metres, scale)
    if not len(starts):
        return outlines[:0]
    involved = np.bincount(boundary.owners[np.r_[starts, across]], minlength=len(outlines)) > 0
    enclosed = np.zeros(len(outlines), dtype=bool)
    hemmed_in = np.bincount(boundary.owners[~crowded], minlength=len(outlines)) == 0
    if len(starts) > _FEW_BRIDGES and hemmed_in[involved].mean() > _SHARE_HEMMED_IN:
        enclosed = involved & _enclosed(boundary, boundary.owners[np.array([starts, across])], metres, scale)
        kept = ~enclosed[boundary.owners[starts]] & ~enclosed[boundary.owners[across]]
        starts, across, shares = starts[kept], across[kept], shares[kept]
    x, y = boundary.select(across).point_along(shares)
    bridges = Edges(boundary.x0[starts], boundary.y0[starts], x, y, starts)
    # With a vertex where each bridge lands, rounding cannot leave it short of the boundary.
    pieces, _, _ = boundary.cut_at(across, shares, x, y)
    lines = Edges.joined([pieces.select((involved & ~enclosed)[pieces.owners]), bridges])
    lines = lines.select((lines.x0 != lines.x1) | (lines.y0 != lines.y1))
    faces = shapely.get_parts(shapely.polygonize(noded(lines)))
    faces = faces[shapely.area(faces) * scale.at_shapes(faces).area > np.pi * metres**2 / 4]
    x, y = shapely.get_coordinates(shapely.point_on_surface(faces)).T
    polygons = outlines[involved]
    face, outline = boxes.BoxIndex(shapely.bounds(polygons)).meeting(boxes.around(x, y))
    spaces = np.delete(faces, face[paths.hold(polygons, outline, x[face], y[face])])
    filled, _ = shapely.STRtree(shapely.point_on_surface(outlines[enclosed])).query(spaces, "contains")
    gaps, _ = without_islands(np.delete(spaces, filled), outlines[~involved])
    return gaps[wider_than(gaps, metres, scale)]


def _enclosed(boundary: Edges, joined: Ints, metres: float, scale: MetricScale) -> Bools:
    """Which rings have seams all round, as do all those that they are `joined` to by a bridge.

    These border no gap. In a coverage where no neighbours quite touch, they are nearly all.
    """
    by_edge, count = boundary._replace(owners=np.arange(len(boundary.owners))), boundary.owners[-1] + 1
    pairs = boxes.BoxIndex(within_reach(boundary.boxes, metres, scale)).pairs(boundary.owners)
    stretches, others = stretches_beside(by_edge, pairs, metres, scale)

    whole = boundary.lengths_m(scale)
    faced = np.bincount(np.r_[stretches.owners, others], np.tile(stretches.lengths_m(scale), 2), len(whole))
    exposed = np.bincount(boundary.owners[whole - faced > np.minimum(whole, metres) / 2], minlength=count) > 0
    exposed[joined[:, exposed[joined].any(axis=0)]] = True
    return ~exposed


def _narrows(boundary: Edges, metres: float, scale: MetricScale) -> _Narrows:
    """The narrow passages to bridge among closed rings, in order. A long seam has them only at its ends."""
    following = paths.next_in_group(boundary.owners)
    preceding = np.empty_like(following)
    preceding[following] = np.arange(len(following))
    local, corners = scale.at(boundary.x0, boundary.y0), boxes.around(boundary.x0, boundary.y0)
    allowed = metres * (1 + RELATIVE_SLACK) + boxes.rounding(corners) * local.most

    def apart(vertex: Ints, edge: Ints) -> Floats:
        return boundary.select(edge).distances(boundary.x0[vertex], boundary.y0[vertex], local.select(vertex))

    found, crowded = [np.empty((2, 0), np.int64)], np.zeros(len(following), dtype=bool)
    for vertex, edge in edges_near(boundary, within_reach(corners, metres, scale)):
        foreign = np.flatnonzero((edge != vertex) & (edge != preceding[vertex]))
        vertex, edge = vertex[foreign], edge[foreign]
        near = np.flatnonzero(apart(vertex, edge) <= allowed[vertex])
        if not len(near):
            continue
        vertex, edge = vertex[near], edge[near]
        crowded[vertex] = True
        vertex, edge = distinct_pairs(np.tile(vertex, 3), np.r_[edge, vertex, preceding[vertex]])
        # Consecutive edges near one vertex are one stretch of boundary, which needs one bridge at most.
        opens = (np.diff(vertex << 32 | edge, prepend=-2) > 1) | (
            np.diff(boundary.owners[edge], prepend=-1) != 0
        )
        firsts, stretch_of = np.flatnonzero(opens), opens.cumsum() - 1
        own, ahead, behind = np.logical_or.reduceat(
            [
                (edge == vertex) | (edge == preceding[vertex]),
                *(apart(beside[vertex], edge) <= allowed[vertex] for beside in (following, preceding)),
            ],
            firsts,
            axis=1,
        )
        nearest = np.lexsort((apart(vertex, edge), stretch_of))[firsts][~own & ~(ahead & behind)]
        found.append(np.array([vertex[nearest], edge[nearest]]))
    starts, across = np.hstack(found)
    along, _, length = boundary.select(across).locate(
        boundary.x0[starts], boundary.y0[starts], local.select(starts)
    )
    return _Narrows(starts, across, np.clip(along / length, 0, 1), crowded)
