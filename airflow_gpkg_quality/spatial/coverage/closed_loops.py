"""Sort the loops of unshared edges into gaps, overlaps and outer boundaries, without GEOS."""

from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry import Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.spatial import boxes, paths
from airflow_gpkg_quality.spatial.coverage.contacts import sides
from airflow_gpkg_quality.spatial.coverage.defects import distinct_pairs
from airflow_gpkg_quality.spatial.coverage.loops import Loops, loops_of
from airflow_gpkg_quality.spatial.coverage.polygons import Coverage
from airflow_gpkg_quality.spatial.edges import Edges

# How far outside a loop its surroundings are tested, in units of rounding.
_STAND_OFF = 16


class ClosedLoops(NamedTuple):
    # Rings that nothing covers. A gap's position, ascending, with each row along its sides.
    gaps: Vertices
    gap_of: Ints
    rows: Ints
    # Boxes of the loops with polygons on both sides: those with more inside, and those with fewer.
    overlap_boxes: Floats
    overlap_hole_boxes: Floats


_NO_BOXES, _NO_ROWS = np.empty((0, 4)), np.empty(0, np.int64)
_NO_RINGS = paths.rings_through(np.empty(0), np.empty(0), _NO_ROWS, _NO_ROWS, _NO_ROWS)
NO_CLOSED_LOOPS = ClosedLoops(_NO_RINGS, _NO_ROWS, _NO_ROWS, _NO_BOXES, _NO_BOXES)


class Remains(NamedTuple):
    """The unshared edges that are left for GEOS once the closed gaps and overlaps are taken out."""

    linework: Edges
    # Which of the contours' edges have a part in that.
    traced: Bools


def take_closed_loops(coverage: Coverage, tile: Floats) -> tuple[ClosedLoops, shapely.Geometry | Remains]:
    """The closed gaps and overlaps, and the union with those filled or else the edges left unsorted."""
    edges = coverage.contours.edges
    loops = loops_of(edges, coverage.contours.contacts)
    counts = np.bincount(loops.loop_of)
    rings = paths.rings_through(*loops.pieces[:2], loops.around, counts, np.arange(len(counts)))
    anticlockwise, bounds = paths.anticlockwise(rings), rings.ring_bounds.T
    clear = ~loops.uncertain & (counts > 2)

    tested = np.flatnonzero(clear & ~loops.interior)
    x, y = np.full((2, len(counts)), np.nan)
    x[tested], y[tested] = _points_outside(
        coverage, loops, _longest_pieces(loops)[tested], anticlockwise[tested]
    )
    least, most = _depths(coverage, x, y)
    interior = clear & (loops.interior | (least + anticlockwise > 1))
    on_boundary = ~np.isnan(x) & (most + anticlockwise == 1)
    gap = on_boundary & ~anticlockwise & boxes.encloses(tile, bounds)
    corners = rings.offsets[:-1][~gap & ~interior]
    with_islands, _ = paths.holding(rings, gap, rings.x[corners], rings.y[corners])
    gap[with_islands] = False

    along = gap[loops.loop_of]
    owners = coverage.rings.rows[loops.pieces.owners[along]]
    closed_loops = ClosedLoops(
        paths.take_rows(rings, gap),
        *distinct_pairs((gap.cumsum() - 1)[loops.loop_of[along]], owners),
        bounds[interior & anticlockwise],
        bounds[interior & ~anticlockwise],
    )
    if (on_boundary | interior).all():
        holes = np.flatnonzero(on_boundary & ~anticlockwise & ~gap)
        union, _ = paths.assembled(rings, on_boundary & anticlockwise, holes, x[holes], y[holes])
        return closed_loops, shapely.multipolygons(union)
    left = np.flatnonzero(~(gap | interior)[loops.loop_of])
    traced = np.bincount(loops.edge_of[left], minlength=len(edges.owners)) > 0
    return closed_loops, Remains(_rejoined(loops, left), traced)


def _longest_pieces(loops: Loops) -> Ints:
    pieces, loop_of = loops.pieces, loops.loop_of
    lengths = np.abs(pieces.x1 - pieces.x0) + np.abs(pieces.y1 - pieces.y0)
    most, chosen = np.zeros(len(loops.uncertain)), np.empty(len(loops.uncertain), np.int64)
    np.maximum.at(most, loop_of, lengths)
    longest = np.flatnonzero(lengths == most[loop_of])
    chosen[loop_of[longest]] = longest
    return chosen


def _points_outside(
    coverage: Coverage, loops: Loops, positions: Ints, anticlockwise: Bools
) -> tuple[Floats, Floats]:
    """A point just outside each loop, whose inside may be too thin for one. NaN if there is no room."""
    pieces, own = loops.pieces.select(positions), loops.edge_of[positions]
    inwards = np.where(anticlockwise, 1, -1)
    (x, y), step = pieces.middles, _STAND_OFF * boxes.rounding(pieces.boxes)
    dx, dy = pieces.x1 - pieces.x0, pieces.y1 - pieces.y0
    share = step / np.hypot(dx, dy)
    usable = share < 1 / _STAND_OFF

    edges = coverage.contours.edges
    loop, edge = coverage.contours.index.meeting(boxes.padded(boxes.around(x, y), 2 * step))
    near = (edge != own[loop]) & (edges.select(edge).distances(x[loop], y[loop]) <= 2 * step[loop])
    loop, theirs = loop[near], edges.select(edge[near])
    ours = edges.select(own[loop])[:4]
    ends = inwards[loop] * np.array([sides(*ours, *theirs[:2]), sides(*ours, *theirs[2:4])])
    usable[loop[(ends.min(axis=0) < 0) | (ends.max(axis=0) == 0)]] = False

    return np.where(usable, x + inwards * share * dy, np.nan), y - inwards * share * dx


def _depths(coverage: Coverage, x: Floats, y: Floats) -> tuple[Ints, Ints]:
    """At least and at most how many polygons cover each point."""
    loop, rows = coverage.polygons_at(x, y)
    most = np.bincount(loop, minlength=len(x))
    # A point on a cancelled edge is in two polygons, or in none. One polygon alone has no such edge.
    inside = most[loop] == 1
    inside[~inside] = shapely.contains_xy(coverage.shapes(rows[~inside]), x[loop[~inside]], y[loop[~inside]])
    return np.bincount(loop[inside], minlength=len(x)), most


def _rejoined(loops: Loops, positions: Ints) -> Edges:
    """The pieces at `positions` joined again, so that GEOS sees an uncertain edge exactly as stored."""
    follows = np.zeros(len(positions), dtype=bool)
    follows[1:] = (np.diff(positions) == 1) & (np.diff(loops.edge_of[positions]) == 0)
    lasts = loops.pieces.select(positions[~np.roll(follows, -1)])
    return loops.pieces.select(positions[~follows])._replace(x1=lasts.x1, y1=lasts.y1)
