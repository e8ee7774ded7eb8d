"""The places where a shore comes within the tolerance of itself, or of another."""

from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.spatial import boxes, paths
from airflow_gpkg_quality.spatial.coverage.defects import distinct_pairs
from airflow_gpkg_quality.spatial.coverage.nearness import edges_near
from airflow_gpkg_quality.spatial.coverage.noding import ERROR, GRAZING
from airflow_gpkg_quality.spatial.coverage.tiles import reach_around
from airflow_gpkg_quality.spatial.edges import Edges
from airflow_gpkg_quality.spatial.scale import LocalScale, MetricScale
from airflow_gpkg_quality.spatial.widths import RELATIVE_SLACK


class Narrows(NamedTuple):
    """Straight bridges across the narrow passages. A long seam has them only at its ends."""

    # Each leaves from the start of the edge that owns it, and lands on the edge in `across`.
    bridges: Edges
    across: Ints
    # The edges that start within rounding of another, and all the edges near those starts or near a bridge.
    grazing: Ints
    banks: Ints


def narrows_of(shore: Edges, metres: float, scale: MetricScale, pixel: float) -> Narrows:
    """Find the passages no wider than `metres`. `shore` has closed rings in order, which own its edges."""
    following = paths.next_in_group(shore.owners)
    preceding = np.empty_like(following)
    preceding[following] = np.arange(len(following))
    local, corners = scale.at(shore.x0, shore.y0), boxes.around(shore.x0, shore.y0)
    grazing_m = GRAZING * pixel * local.most
    allowed = np.maximum(metres * (1 + RELATIVE_SLACK) + boxes.rounding(corners) * local.most, grazing_m)
    reaches = boxes.padded(corners, reach_around(corners, metres, scale) + GRAZING * pixel)

    def apart(vertex: Ints, edge: Ints) -> Floats:
        return shore.select(edge).distances(shore.x0[vertex], shore.y0[vertex], local.select(vertex))

    found = [np.empty((2, 0), np.int64)]
    has_bridge, grazes, is_bank = np.zeros((3, len(following)), dtype=bool)
    for vertex, edge in edges_near(shore, reaches):
        foreign = np.flatnonzero((edge != vertex) & (edge != preceding[vertex]))
        vertex, edge = vertex[foreign], edge[foreign]
        distances = apart(vertex, edge)
        grazes[vertex[distances <= grazing_m[vertex]]] = True
        near = np.flatnonzero(distances <= allowed[vertex])
        if not len(near):
            continue
        vertex, edge = vertex[near], edge[near]
        vertex, edge = distinct_pairs(np.tile(vertex, 3), np.r_[edge, vertex, preceding[vertex]])
        stretch_of = _stretches(vertex, edge, shore.owners, following)
        is_own = np.bincount(stretch_of, (edge == vertex) | (edge == preceding[vertex])) > 0
        others = np.flatnonzero(~is_own[stretch_of])
        # A vertex is in the middle of a seam if both of its neighbours are near the same stretch.
        ahead, behind = (
            np.bincount(
                stretch_of[others], apart(beside[vertex[others]], edge[others]) <= allowed[vertex[others]]
            )
            for beside in (following, preceding)
        )
        ends = others[(ahead * behind == 0)[stretch_of[others]]]
        ends = ends[np.lexsort((apart(vertex[ends], edge[ends]), stretch_of[ends]))]
        nearest = ends[np.diff(stretch_of[ends], prepend=-1) > 0]
        found.append(np.array([vertex[nearest], edge[nearest]]))
        has_bridge[vertex[nearest]] = True
        is_bank[edge[has_bridge[vertex] | grazes[vertex]]] = True
    starts, across = np.hstack(found)
    bridges = _bridges(
        shore.select(starts)._replace(owners=starts), shore.select(across), local.select(starts), pixel
    )
    return Narrows(bridges, across, np.flatnonzero(grazes), np.flatnonzero(is_bank))


def _bridges(starts: Edges, across: Edges, local: LocalScale, pixel: float) -> Edges:
    """A line from each start to the nearest point of the edge across, which has land on its right."""
    along, _, length = across.locate(starts.x0, starts.y0, local)
    dx, dy = across.x1 - across.x0, across.y1 - across.y0
    step = pixel / np.hypot(dx, dy)
    shares = along / length
    shares = np.where(shares < step, 0, np.where(shares > 1 - step, 1, shares))
    # It lands on a vertex, or else goes far enough into the land for rounding not to leave it short.
    (x, y), beyond = across.point_along(shares), ERROR * step * (shares % 1 > 0)
    return starts._replace(x1=x + beyond * dy, y1=y - beyond * dx)


def _stretches(vertex: Ints, edge: Ints, rings: Ints, following: Ints) -> Ints:
    """Number the runs of consecutive edges near each vertex, each of which needs one bridge at most."""
    new_ring = np.diff(vertex << 32 | rings[edge], prepend=-1) != 0
    stretch_of = (new_ring | (np.diff(edge, prepend=-1) != 1)).cumsum() - 1
    # A run may go on past the place where its ring happens to start.
    firsts, lasts = np.flatnonzero(new_ring), np.flatnonzero(np.roll(new_ring, -1))
    wraps = following[edge[lasts]] == edge[firsts]
    numbers = np.arange(stretch_of[-1] + 1)
    numbers[stretch_of[lasts[wraps]]] = stretch_of[firsts[wraps]]
    merged: Ints = numbers[stretch_of]
    return merged
