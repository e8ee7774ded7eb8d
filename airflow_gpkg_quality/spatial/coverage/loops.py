"""Unshared edges rejoined into simple loops that may touch but never cross: the contours of the coverage.

The left of each loop is covered once more than its right. Only plain cases are decided here. A loop that
passes a place where rounding could matter is marked as uncertain, and nothing else about it can be trusted.
"""

from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints
from airflow_gpkg_quality.geopackage.geometry.mixing import hash_columns, sorted_with_positions
from airflow_gpkg_quality.geopackage.geometry.vertices import offsets_of
from airflow_gpkg_quality.spatial.coverage.contacts import Contacts, sides
from airflow_gpkg_quality.spatial.edges import Edges
from airflow_gpkg_quality.spatial.paths import cycles, next_in_group

# In radians. Directions that differ by less may have been put in the wrong order.
_LEAST_ANGLE = 1e-14


class Loops(NamedTuple):
    # The edges cut at their crossings, in the order of the edges and along each.
    pieces: Edges
    edge_of: Ints
    loop_of: Ints
    # The positions of the pieces, loop by loop and in order around each.
    around: Ints
    uncertain: Bools
    # Which loops a crossing shows to be covered on both sides. Others may be too.
    interior: Bools


class _Turns(NamedTuple):
    """The edges that end at a junction, anticlockwise around each, and those that follow them."""

    junctions: Ints
    arriving: Ints
    leaving: Ints


def loops_of(edges: Edges, contacts: Contacts) -> Loops:
    count, crossed = len(edges.owners), contacts.crossings.shape[1]
    cut = contacts.crossings.ravel()
    shares, share_errors = contacts.shares.ravel(), contacts.share_errors.ravel()
    pieces, edge_of, cuts = edges.cut_at(cut, shares, *np.tile(contacts.points, 2))

    uncertain = np.zeros(count, dtype=bool)
    uncertain[contacts.doubtful] = uncertain[contacts.t_junctions] = True
    earliest = np.full(len(edge_of) + 1, np.inf)
    earliest[cuts] = shares - share_errors
    uncertain[cut[earliest[cuts + 1] <= shares + share_errors]] = True

    turns = _turns(edges, contacts.corners, uncertain)
    offsets = offsets_of(np.bincount(edge_of, minlength=count))
    arriving, successors = offsets[turns.arriving + 1] - 1, np.arange(1, len(edge_of) + 1)
    # At a crossing, each edge carries on along the other.
    successors[arriving], successors[cuts - 1] = offsets[turns.leaving], np.roll(cuts, crossed)
    loop_of, around = cycles(successors)
    spoiled = np.zeros(len(edge_of), dtype=bool)
    spoiled[loop_of[uncertain[edge_of]]] = True
    spoiled = spoiled[loop_of]

    loop_of, around = _parted(successors, turns.junctions, arriving, loop_of, around)
    doubted, interior = np.zeros((2, loop_of.max() + 1), dtype=bool)
    doubted[loop_of[spoiled]] = interior[loop_of[cuts[:crossed]]] = True
    return Loops(pieces, edge_of, loop_of, around, doubted, interior)


def loops_through(edges: Edges, corners: Ints) -> tuple[Ints, Ints]:
    """The loop of each edge, and the edges in order around those, for edges that never cross.

    They may meet only where one of `corners` starts. Two that run together both ways have nothing between.
    """
    turns = _turns(edges, corners, np.zeros(len(edges.owners), dtype=bool))
    successors = np.arange(1, len(edges.owners) + 1)
    successors[turns.arriving] = turns.leaving
    return _parted(successors, turns.junctions, turns.arriving, *cycles(successors))


def _parted(
    successors: Ints, junctions: Ints, arriving: Ints, loop_of: Ints, around: Ints
) -> tuple[Ints, Ints]:
    """Parts each loop where it touches itself, as GEOS parts the rings of a polygon."""
    visits = junctions << 32 | loop_of[arriving]
    order = visits.argsort(kind="stable")
    next_visit = next_in_group(visits[order])
    if (next_visit == np.arange(len(order))).all():
        return loop_of, around
    successors[arriving[order]] = successors[arriving[order[next_visit]]]
    return cycles(successors)


def _turns(edges: Edges, corners: Ints, uncertain: Bools) -> _Turns:
    """Pairs the edges at each junction, keeping to the covered side. Doubtful ones become `uncertain`."""
    opens = np.roll(edges.ends_chain(), 1)
    opens[corners] = True
    arriving, leaving = np.flatnonzero(np.roll(opens, -1)), np.flatnonzero(opens)
    ins, outs = edges.select(arriving), edges.select(leaving)
    x, y = np.r_[ins.x1, outs.x0], np.r_[ins.y1, outs.y0]
    far_x, far_y = np.r_[ins.x0, outs.x1], np.r_[ins.y0, outs.y1]
    angles = np.arctan2(far_y - y, far_x - x)
    # Of two edges that run together, the one that arrives comes first, which leaves nothing between them.
    order = angles.argsort(kind="stable")
    hashes, positions = sorted_with_positions(hash_columns(x, y)[order])
    order, same = order[positions], hashes[1:] == hashes[:-1]
    junctions = np.r_[0, (~same).cumsum()]

    # Two directions that an angle cannot tell apart are put in order exactly.
    unsure = (np.diff(x[order]) != 0) | (np.diff(y[order]) != 0)
    close = np.flatnonzero(same & (np.diff(angles[order]) < _LEAST_ANGLE))
    first, second = order[close], order[close + 1]
    turn = sides(x[first], y[first], far_x[first], far_y[first], far_x[second], far_y[second])
    crowded = np.isin(close, np.r_[close - 1, close + 1])
    unsure[close[(turn == 0) | crowded]] = True
    swapped = close[(turn < 0) & ~crowded]
    order[swapped], order[swapped + 1] = order[swapped + 1], order[swapped]
    spokes, leaves = np.r_[arriving, leaving][order], order >= len(arriving)
    doubted = np.zeros(len(spokes), dtype=bool)
    doubted[junctions[1:][same & unsure]] = doubted[junctions[uncertain[spokes]]] = True
    uncertain[spokes[doubted[junctions]]] = True

    # Anticlockwise around a vertex, the coverage rises at an edge that leaves and falls at one that arrives.
    contours = (junctions << 32) + np.where(leaves, 1, -1).cumsum() + ~leaves
    order = contours.argsort(kind="stable")
    before = np.empty_like(spokes)
    before[order[next_in_group(contours[order])]] = spokes[order]
    return _Turns(junctions[~leaves], spokes[~leaves], before[~leaves])
