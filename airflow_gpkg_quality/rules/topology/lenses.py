"""The commonest damage: a gap or an overlap in otherwise sound surroundings, with one plain loop around it.

Such a lens is a finished shape. Taking its loop away leaves less for GEOS to node.
"""

from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.rules.topology import boxes
from airflow_gpkg_quality.rules.topology.defects import distinct_pairs
from airflow_gpkg_quality.rules.topology.edges import Edges
from airflow_gpkg_quality.rules.topology.fabric import Fabric
from airflow_gpkg_quality.rules.topology.loops import Loops, loops_of

# With fewer close pairs than this for each edge, most edges are coast, and no lenses would spare GEOS much.
_LEAST_PAIRS = 0.25


class Lenses(NamedTuple):
    # Covered by nothing. A gap's position, ascending, with each row along its sides.
    gaps: Shapes
    gap_of: Ints
    rows: Ints
    # Covered twice throughout, each with two rows that cover one place in it.
    doubles: Shapes
    pairs: Ints
    # Covered at least twice throughout, and in places more often.
    heaps: Shapes

    @property
    def shapes(self) -> Shapes:
        return np.concatenate([self.gaps, self.doubles, self.heaps])


_NO_SHAPES, _NO_ROWS = np.empty(0, object), np.empty(0, np.int64)
NO_LENSES = Lenses(_NO_SHAPES, _NO_ROWS, _NO_ROWS, _NO_SHAPES, _NO_ROWS.reshape(0, 2), _NO_SHAPES)


def take_lenses(fabric: Fabric, tile: Floats) -> tuple[Lenses, Edges, Bools]:
    """The lenses, the linework that is left without them, and which unshared edges have a part in that."""
    edges = fabric.edges
    if len(fabric.close_edges[0]) <= _LEAST_PAIRS * len(edges.owners):
        return NO_LENSES, edges, np.ones(len(edges.owners), dtype=bool)
    with np.errstate(all="ignore"):
        loops = loops_of(edges, fabric.all_close_edges)
    shapes, raised = _polygons(loops)
    bounds, probes = shapely.bounds(shapes), _longest_pieces(loops)
    x, y = probes.middles
    plain = shapely.is_valid(shapes) & (raised | boxes.encloses(tile, bounds))

    # The other polygons at a loop's own edge are those that cover its right. A cancelled edge there
    # adds one to the count, but only to a count that is then too high for a lens.
    loop, rows = fabric.index.meeting(boxes.around(np.where(plain, x, np.nan), y))
    loop, rows = loop[rows != probes.owners[loop]], rows[rows != probes.owners[loop]]
    holds = shapely.intersects_xy(fabric.shapes(rows), x[loop], y[loop])
    partners = np.full(len(shapes), -1)
    partners[loop[holds]] = rows[holds]
    lens = plain & (np.bincount(loop[holds], minlength=len(shapes)) == raised)

    outer, inner = boxes.BoxIndex(boxes.around(x, y)).meeting(np.where(lens[:, None], bounds, np.nan))
    outer, inner = outer[outer != inner], inner[outer != inner]
    shapely.prepare(shapes[np.bincount(outer, minlength=len(shapes)) > 1])
    inside = shapely.contains_xy(shapes[outer], x[inner], y[inner])
    outer, inner = outer[inside], inner[inside]
    lens[outer[~(raised[outer] & raised[inner] & plain[inner])]] = False
    heap, taken = np.zeros_like(lens), lens.copy()
    heap[outer[lens[outer]]] = taken[inner[lens[outer]]] = True

    gap, double = lens & ~raised, lens & raised & ~heap
    shore = gap[loops.loop_of]
    lenses = Lenses(
        shapes[gap],
        *distinct_pairs((gap.cumsum() - 1)[loops.loop_of[shore]], loops.pieces.owners[shore]),
        shapes[double],
        np.sort(np.column_stack([probes.owners, partners])[double], axis=1),
        shapes[heap],
    )
    left = np.flatnonzero(~taken[loops.loop_of])
    return lenses, _rejoined(loops, left), np.bincount(loops.edge_of[left], minlength=len(edges.owners)) > 0


def _polygons(loops: Loops) -> tuple[Shapes, Bools]:
    """The inside of each loop, or None if it is delicate, and whether the loop runs anticlockwise."""
    usable = ~loops.delicate & (np.bincount(loops.loop_of) > 2)
    around = loops.around[usable[loops.loop_of[loops.around]]]
    rings = np.empty(len(usable), object)
    if len(around):
        corners = np.column_stack([loops.pieces.x0[around], loops.pieces.y0[around]])
        shapely.linearrings(corners, indices=loops.loop_of[around], out=rings)
    return shapely.polygons(rings), shapely.is_ccw(rings)


def _longest_pieces(loops: Loops) -> Edges:
    pieces, loop_of = loops.pieces, loops.loop_of
    lengths = np.abs(pieces.x1 - pieces.x0) + np.abs(pieces.y1 - pieces.y0)
    most, chosen = np.zeros(len(loops.delicate)), np.empty(len(loops.delicate), np.int64)
    np.maximum.at(most, loop_of, lengths)
    longest = np.flatnonzero(lengths == most[loop_of])
    chosen[loop_of[longest]] = longest
    return pieces.select(chosen)


def _rejoined(loops: Loops, positions: Ints) -> Edges:
    """Those pieces, with no cuts between them, so that GEOS sees a delicate edge exactly as it is."""
    follows = np.zeros(len(positions), dtype=bool)
    follows[1:] = (np.diff(positions) == 1) & (np.diff(loops.edge_of[positions]) == 0)
    lasts = loops.pieces.select(positions[~np.roll(follows, -1)])
    return loops.pieces.select(positions[~follows])._replace(x1=lasts.x1, y1=lasts.y1)
