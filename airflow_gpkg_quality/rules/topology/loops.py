"""Unshared edges rejoined into loops that may touch but never cross: the contours of the coverage.

The left of each loop is covered once more than its right. Only plain cases are decided here. A loop that
passes a place where rounding could matter is marked as delicate, and nothing else about it can be trusted.
"""

from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.rules.topology import boxes
from airflow_gpkg_quality.rules.topology.edges import Edges

_PAIRS_AT_ONCE = 20_000


class Loops(NamedTuple):
    # The edges cut at their crossings, in the order of the edges and along each.
    pieces: Edges
    edge_of: Ints
    loop_of: Ints
    # The positions of the pieces, loop by loop and in order around each.
    around: Ints
    delicate: Bools


def loops_of(edges: Edges, close: tuple[Ints, Ints]) -> Loops:
    """`close` holds every pair of edges that come within rounding of each other."""
    margins = 2 * boxes.rounding(edges.boxes)
    crossing, delicate, joined = _contacts(edges, margins, np.array(close))
    following, delicate = _turns(edges, delicate, joined)

    # Each crossing starts a piece on both of its edges.
    ours, theirs = edges.select(crossing.ravel()), edges.select(crossing[::-1].ravel())
    before, after = _offsets(theirs, ours.x0, ours.y0), _offsets(theirs, ours.x1, ours.y1)
    count, crossed = len(margins), crossing.shape[1]
    shares = before / (before - after)
    x, y = (
        np.r_[start, np.tile((low + (high - low) * shares)[:crossed], 2)]
        for start, low, high in ((edges.x0, ours.x0, ours.x1), (edges.y0, ours.y0, ours.y1))
    )
    edge_of, shares = np.r_[np.arange(count), crossing.ravel()], np.r_[np.zeros(count), shares]
    order = np.lexsort((shares, edge_of))
    position = np.empty_like(order)
    position[order] = np.arange(len(order))
    edge_of, shares, x, y = edge_of[order], shares[order], x[order], y[order]
    firsts, cuts = position[:count], position[count:]
    lasts = np.r_[firsts[1:], len(order)] - 1

    # At a crossing, each edge carries on along the other.
    successors = np.empty_like(order)
    successors[lasts], successors[cuts - 1] = firsts[following], np.roll(cuts, crossed)

    # The flatter a crossing, the longer the share of its edge that lies within rounding of the other.
    blurs = np.zeros(len(order))
    blurs[cuts] = np.tile(margins[crossing].sum(axis=0), 2) / np.abs(before - after)
    ends = np.roll(shares - blurs, -1)
    ends[lasts] = 1
    delicate[edge_of[ends <= shares + blurs]] = True

    loop_of, around = _cycles(successors)
    pieces = Edges(x, y, x[successors], y[successors], edges.owners[edge_of])
    return Loops(pieces, edge_of, loop_of, around, np.bincount(loop_of, delicate[edge_of]) > 0)


def _offsets(edges: Edges, x: Floats, y: Floats) -> Floats:
    """How far each point is to the left of its edge's line. Exactly 0 for the edge's own ends."""
    dx, dy = edges.x1 - edges.x0, edges.y1 - edges.y0
    return (dx * (y - edges.y0) - dy * (x - edges.x0)) / np.sqrt(dx * dx + dy * dy)


def _contacts(edges: Edges, margins: Floats, pairs: Ints) -> tuple[Ints, Bools, Bools]:
    """Two rows of the edges that clearly cross, which edges meet another in a way that is not clear,
    and which share a vertex with any but the edges before and after them.
    """
    crossing, delicate, joined = [], *np.zeros((2, len(margins)), dtype=bool)
    for some in np.array_split(pairs, pairs.shape[1] // _PAIRS_AT_ONCE + 1, axis=1):
        one, other, margin = edges.select(some[0]), edges.select(some[1]), margins[some].sum(axis=0)
        crosses, unclear, close = np.ones(len(margin), dtype=bool), *np.zeros((2, len(margin)), dtype=bool)
        for ours, theirs in ((one, other), (other, one)):
            sides, shared = [], []
            for x, y in ((theirs.x0, theirs.y0), (theirs.x1, theirs.y1)):
                sides.append(_offsets(ours, x, y))
                shared.append(((x == ours.x0) & (y == ours.y0)) | ((x == ours.x1) & (y == ours.y1)))
                in_line = np.flatnonzero(~(np.abs(sides[-1]) > margin) & ~shared[-1])
                close[in_line] = True
                distances = ours.select(in_line).distances(x[in_line], y[in_line])
                unclear[in_line] |= ~(distances > margin[in_line])
            crosses &= np.sign(sides[0]) * sides[1] < 0
            unclear |= shared[0] & shared[1]
        joined[some[:, (shared[0] | shared[1]) & (np.abs(some[0] - some[1]) > 1)]] = True
        unclear |= crosses & close
        delicate[some[:, unclear]] = True
        crossing.append(some[:, crosses & ~unclear])
    return np.hstack(crossing), delicate, joined


def _turns(edges: Edges, delicate: Bools, joined: Bools) -> tuple[Ints, Bools]:
    """The edge that follows each, and which edges are delicate or share a junction with one that is.

    Where several meet, a loop keeps to the covered side. Gaps that touch are therefore one loop.
    """
    turns = edges.ends_chain() | joined
    arriving, leaving = np.flatnonzero(turns), np.flatnonzero(np.roll(turns, 1))
    ins, outs = edges.select(arriving), edges.select(leaving)
    x, y = np.r_[outs.x0, ins.x1], np.r_[outs.y0, ins.y1]
    order = np.lexsort((np.arctan2(np.r_[outs.y1, ins.y0] - y, np.r_[outs.x1, ins.x0] - x), y, x))
    spokes, leaves = np.r_[leaving, arriving][order], order < len(leaving)
    vertex_of = np.r_[0, ((np.diff(x[order]) != 0) | (np.diff(y[order]) != 0)).cumsum()]
    spoiled = delicate.copy()
    spoiled[spokes[(np.bincount(vertex_of, delicate[spokes]) > 0)[vertex_of]]] = True

    # Anticlockwise around a vertex, the coverage rises at an edge that leaves and falls at one that arrives.
    contours = (vertex_of << 32) + np.where(leaves, 1, -1).cumsum() + ~leaves
    order = contours.argsort(kind="stable")
    spokes, arrives = spokes[order], ~leaves[order]
    starts = np.flatnonzero(np.r_[True, np.diff(contours[order]) != 0])
    before = np.roll(spokes, 1)
    before[starts] = spokes[np.r_[starts[1:], len(spokes)] - 1]
    following = np.arange(1, len(turns) + 1)
    following[spokes[arrives]] = before[arrives]
    return following, spoiled


def _cycles(successors: Ints) -> tuple[Ints, Ints]:
    """The number of each element's cycle in a permutation, and all the elements in order around those."""
    # The lowest element within reach, and how far ahead it is. The reach doubles in each round.
    lowest, reach = np.arange(len(successors)) << 32, 1
    while ((further := lowest[successors] + reach) < lowest).any():
        lowest, successors, reach = np.minimum(lowest, further), successors[successors], 2 * reach
    ahead = lowest & 0xFFFFFFFF
    cycle_of = ((ahead == 0).cumsum() - 1)[lowest >> 32]
    around = np.empty_like(ahead)
    around[np.bincount(cycle_of).cumsum()[cycle_of] - 1 - ahead] = np.arange(len(ahead))
    return cycle_of, around
