"""Gaps that reach the outside only through seams no wider than the tolerance.

A circle that is wider than the tolerance cannot pass between two points of the shore that are within the
tolerance of each other. So a bridge is drawn across each such place, and the spaces that the bridges close
are gaps.
"""

from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.spatial import boxes, paths
from airflow_gpkg_quality.spatial.coverage.clipping import pairs_of
from airflow_gpkg_quality.spatial.coverage.loops import loops_through
from airflow_gpkg_quality.spatial.coverage.narrows import narrows_of
from airflow_gpkg_quality.spatial.coverage.noding import Noded, noded, pixel_for
from airflow_gpkg_quality.spatial.edges import Edges, edges_of
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.widths import rings_wider_than, wider_than


class BehindSeams(NamedTuple):
    """What the seams close within a tile."""

    # The spaces that are wider than the tolerance, less their islands.
    gaps: Shapes
    # Which outlines have a bridge, and which border or help to close a space that leaves the tile.
    bridged: Bools
    exposed: Bools


class _Sides(NamedTuple):
    """The edges that the loops around open space follow.

    The shore comes first, with open space on its left. Then what has no width comes once each way: a
    bridge, and a seam or a spit whose two sides have been pressed together.
    """

    edges: Edges
    # The node that each starts at, or -1.
    nodes: Ints
    # For each edge of the shore, its position among the noded pieces.
    pieces: Ints


def behind_seams(outlines: Shapes, tile: Floats, metres: float, scale: MetricScale) -> BehindSeams:
    """Find the gaps behind seams among polygons that do not overlap."""
    bridged, exposed = np.zeros((2, len(outlines)), dtype=bool)
    if not (metres and len(outlines)):
        return BehindSeams(outlines[:0], bridged, ~exposed)
    clockwise = shapely.orient_polygons(outlines, exterior_cw=True)
    rings, outline_of = shapely.get_rings(clockwise, return_index=True)
    shore = edges_of(rings)
    pixel = pixel_for(shore)
    bridges, across, grazing, banks = narrows_of(shore, metres, scale, pixel)
    if not len(banks):
        return BehindSeams(outlines[:0], bridged, ~exposed)

    # A bridge's pieces are owned by the complement of its position.
    lines = bridges._replace(owners=~np.arange(len(across)))
    graph = noded(shore, banks, grazing, lines.select((lines.x0 != lines.x1) | (lines.y0 != lines.y1)), pixel)
    sides = _sides(graph)
    spaces, is_open = _closed_spaces(sides, tile, metres, scale)

    owners = graph.pieces.owners[_touching(graph, sides, is_open)]
    landings = shore.owners[np.array([bridges.owners, across])[:, ~owners[owners < 0]]]
    exposed[outline_of[owners[owners >= 0]]] = exposed[outline_of[landings]] = True
    # An outline that has been pressed flat has no shore by which to tell where it lies.
    exposed |= shapely.area(outlines) <= pixel * shapely.length(outlines)
    bridged[outline_of[shore.owners[banks]]] = True
    return BehindSeams(spaces[wider_than(spaces, metres, scale)], bridged, exposed)


def _sides(graph: Noded) -> _Sides:
    pieces, starts, ends = graph
    # Only pieces from node to node can lie on each other. They are shore if more of them run one way.
    between = np.flatnonzero((starts >= 0) & (ends >= 0))
    first, last = starts[between], ends[between]
    _, sample, bundle_of = np.unique(pairs_of(first, last), return_index=True, return_inverse=True)
    ways = np.sign(last - first) * (pieces.owners[between] >= 0)
    net = np.bincount(bundle_of, ways)
    with_the_most, standing = ways * net[bundle_of] > 0, np.full(len(net), -1)
    standing[bundle_of[with_the_most]] = between[with_the_most]
    is_shore = np.ones(len(starts), dtype=bool)
    is_shore[between], is_shore[standing[standing >= 0]] = False, True

    shore, thin = np.flatnonzero(is_shore), between[sample[(net == 0) & (first != last)[sample]]]
    x0, y0, x1, y1, owners = pieces.select(thin)
    edges = Edges.joined([pieces.select(np.r_[shore, thin]), Edges(x1, y1, x0, y0, owners)])
    return _Sides(edges, np.r_[starts[shore], starts[thin], ends[thin]], shore)


def _closed_spaces(sides: _Sides, tile: Floats, metres: float, scale: MetricScale) -> tuple[Shapes, Bools]:
    """The spaces in the tile, bar the surely narrow ones, and which sides border a space that leaves it."""
    loop_of, around = loops_through(sides.edges, np.flatnonzero(sides.nodes >= 0))
    counts = np.bincount(loop_of)
    loops = paths.rings_through(sides.edges.x0, sides.edges.y0, around, counts, np.arange(len(counts)))
    # Only a loop with some shore is known to border open space. It is placed by a point on that shore.
    on_shore = np.full(len(counts), -1)
    on_shore[loop_of[: len(sides.pieces)]] = np.arange(len(sides.pieces))
    inside = boxes.encloses(tile, loops.ring_bounds.T)
    wanted, anticlockwise = inside & (on_shore >= 0), loops.ring_areas > 0
    shells = wanted & anticlockwise & rings_wider_than(loops, metres, scale)[1]
    islands = np.flatnonzero(wanted & ~anticlockwise)
    spaces, placed = paths.assembled(loops, shells, islands, *sides.edges.select(on_shore[islands]).middles)
    is_open = ~inside
    is_open[np.delete(islands, placed)] = True
    return spaces, is_open[loop_of]


def _touching(graph: Noded, sides: _Sides, chosen: Bools) -> Bools:
    """Which pieces are among the chosen sides, or share a node with one."""
    # The last of these stands for no node.
    nodes = np.zeros(graph.starts.max() + 2, dtype=bool)
    nodes[sides.nodes[chosen]], nodes[-1] = True, False
    touching = nodes[graph.starts] | nodes[graph.ends]
    touching[sides.pieces[chosen[: len(sides.pieces)]]] = True
    return touching
