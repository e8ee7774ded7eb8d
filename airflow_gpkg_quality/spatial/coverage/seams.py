"""Gaps that reach the outside only through seams no wider than the tolerance.

A circle that is wider than the tolerance cannot pass between two points of the shore that are within the
tolerance of each other. So a line is drawn across each such place, and the spaces that these close are gaps.
"""

from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.spatial import boxes, paths
from airflow_gpkg_quality.spatial.coverage.edges import Edges, edges_of
from airflow_gpkg_quality.spatial.coverage.gaps import without_islands
from airflow_gpkg_quality.spatial.coverage.mismatches import stretches_beside
from airflow_gpkg_quality.spatial.coverage.nearness import edges_near
from airflow_gpkg_quality.spatial.coverage.tiles import within_reach
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.widths import HAIR, wider_than

# With more, it pays to find out which are needed.
_FEW_BARS = 2000


class _Narrows(NamedTuple):
    """Each leads from the start of one edge to the place that is `shares` of the way along another."""

    starts: Ints
    across: Ints
    shares: Floats


def beside_seams(outlines: Shapes, metres: float, ground: MetricScale) -> Bools:
    """Which of the polygons come within `metres` of another, or of a distant stretch of themselves."""
    rings, outline_of = shapely.get_rings(outlines, return_index=True)
    shore = edges_of(rings)
    starts, across, _ = _narrows(shore, metres, ground)
    return np.bincount(outline_of[shore.owners[np.r_[starts, across]]], minlength=len(outlines)) > 0


def gaps_behind_seams(outlines: Shapes, metres: float, ground: MetricScale) -> Shapes:
    """Those wider than `metres`, less their islands. The outlines have no holes, and do not overlap."""
    shore = edges_of(shapely.get_exterior_ring(shapely.orient_polygons(outlines)))
    starts, across, shares = _narrows(shore, metres, ground)
    if not len(starts):
        return outlines[:0]
    involved = np.bincount(shore.owners[np.r_[starts, across]], minlength=len(outlines)) > 0
    inland = np.zeros(len(outlines), dtype=bool)
    if len(starts) > _FEW_BARS:
        inland = involved & _inland(shore, shore.owners[np.array([starts, across])], metres, ground)
        kept = ~inland[shore.owners[starts]] & ~inland[shore.owners[across]]
        starts, across, shares = starts[kept], across[kept], shares[kept]
    x, y = shore.select(across).point_along(shares)
    bars = Edges(shore.x0[starts], shore.y0[starts], x, y, starts)
    # With a vertex where each bar lands, rounding cannot leave it short of the shore.
    pieces, _, _ = shore.cut_at(across, shares, x, y)
    lines = Edges.joined([pieces.select((involved & ~inland)[pieces.owners]), bars])
    lines = lines.select((lines.x0 != lines.x1) | (lines.y0 != lines.y1))
    faces = shapely.get_parts(
        shapely.polygonize([shapely.union_all(shapely.multilinestrings(lines.chains()))])
    )
    faces = faces[shapely.area(faces) * ground.at_shapes(faces).area > np.pi * metres**2 / 4]
    x, y = shapely.get_coordinates(shapely.point_on_surface(faces)).T
    land = outlines[involved]
    face, outline = boxes.BoxIndex(shapely.bounds(land)).meeting(boxes.around(x, y))
    spaces = np.delete(faces, face[paths.hold(land, outline, x[face], y[face])])
    filled, _ = shapely.STRtree(shapely.point_on_surface(outlines[inland])).query(spaces, "contains")
    gaps, _ = without_islands(np.delete(spaces, filled), outlines[~involved])
    return gaps[wider_than(gaps, metres, ground)]


def _inland(shore: Edges, joined: Ints, metres: float, ground: MetricScale) -> Bools:
    """The rings that have seams all round, as have all those that they are `joined` to by a bar.

    These border no gap. In a fabric where no neighbours quite touch, they are nearly all.
    """
    by_edge, count = shore._replace(owners=np.arange(len(shore.owners))), shore.owners[-1] + 1
    pairs = boxes.BoxIndex(within_reach(shore.boxes, metres, ground)).pairs(shore.owners)
    stretches, others = stretches_beside(by_edge, pairs, metres, ground)

    def lengths(edges: Edges) -> Floats:
        return np.hypot(*ground.at(*edges.middles).metres(edges.x1 - edges.x0, edges.y1 - edges.y0))

    whole = lengths(shore)
    faced = np.bincount(np.r_[stretches.owners, others], np.tile(lengths(stretches), 2), len(whole))
    exposed = np.bincount(shore.owners[whole - faced > np.minimum(whole, metres) / 2], minlength=count) > 0
    exposed[joined[:, exposed[joined].any(axis=0)]] = True
    return ~exposed


def _narrows(shore: Edges, metres: float, ground: MetricScale) -> _Narrows:
    """The places to bar. `shore` has closed rings, in order. A long seam needs a bar only at its ends."""
    following = paths.next_in_group(shore.owners)
    preceding = np.empty_like(following)
    preceding[following] = np.arange(len(following))
    scale, corners = ground.at(shore.x0, shore.y0), boxes.around(shore.x0, shore.y0)
    allowed = metres * (1 + HAIR) + boxes.rounding(corners) * scale.most

    def apart(vertex: Ints, edge: Ints) -> Floats:
        return shore.select(edge).distances(shore.x0[vertex], shore.y0[vertex], scale.select(vertex))

    found = [np.empty((2, 0), np.int64)]
    for vertex, edge in edges_near(shore, within_reach(corners, metres, ground)):
        if ((edge == vertex) | (edge == preceding[vertex])).all():
            continue
        keys = np.sort((vertex << 32 | edge)[apart(vertex, edge) <= allowed[vertex]])
        vertex, edge = keys >> 32, keys & 0xFFFFFFFF
        # Consecutive edges near one vertex are one stretch of shore, which needs one bar at most.
        opens = (np.diff(keys, prepend=-2) > 1) | (np.diff(shore.owners[edge], prepend=-1) != 0)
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
    along, _, length = shore.select(across).locate(shore.x0[starts], shore.y0[starts], scale.select(starts))
    return _Narrows(starts, across, np.clip(along / length, 0, 1))
