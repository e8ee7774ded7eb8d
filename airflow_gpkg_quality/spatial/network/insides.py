"""Where the insides of lines meet: the stretches that they share, and the points at which they cross."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.coverage.contacts import sides
from airflow_gpkg_quality.spatial.coverage.nearness import edges_near
from airflow_gpkg_quality.spatial.coverage.tiles import within_reach
from airflow_gpkg_quality.spatial.edges import Edges
from airflow_gpkg_quality.spatial.network.lines import Lines, rounding_m
from airflow_gpkg_quality.spatial.network.pairs import edge_pairs
from airflow_gpkg_quality.spatial.network.tables import Crossings, Stretches, first_of_each, joined, select

_PAIRS_AT_ONCE = 16_384
# Lines that part at some slope stay within the tolerance for tolerance / slope if they are straight, and
# for twice that if one curves away from the other.
_FORK_FACTOR = 3


class _Alongside(NamedTuple):
    """The pairs of edges that run within the tolerance of each other, or that part from there."""

    edge: Ints
    other_edge: Ints
    # The shares of the first edge between which the second lies beside it.
    start: Floats
    stop: Floats
    # The metres for which they run together: 0 if they part.
    length: Floats
    exact: Bools
    # The metres of running together that their parting explains.
    explained: Floats


def meetings(lines: Lines, *, insides: bool, self_overlaps: bool) -> tuple[Crossings, Stretches]:
    """Where lines cross, and what they share. The options are as `Search` describes."""
    first, second = edge_pairs(lines, within_lines=self_overlaps) if insides else np.empty((2, 0), np.int64)
    if self_overlaps:
        own = lines.features[lines.edges.owners[first]] == lines.features[lines.edges.owners[second]]
        first, second = first[own], second[own]
    spans = [slice(start, start + _PAIRS_AT_ONCE) for start in range(0, max(len(first), 1), _PAIRS_AT_ONCE)]
    stretches = _shared(lines, joined([_alongside(lines, first[span], second[span]) for span in spans]))
    spans = [slice(0)] if self_overlaps else spans
    found = joined([_crossings(lines, first[span], second[span]) for span in spans])
    # A crossing at a vertex is found once for each edge that has the vertex.
    found = select(found, first_of_each(found.line << 32 | found.other, found.x, found.y))
    return select(found, ~_on_stretches(lines, found, stretches)), stretches


def feature_pairs(features: Ints, table: Crossings | Stretches) -> Ints:
    """A number for each row's two features. `features` gives the feature of each line."""
    return features[table.line] << 32 | features[table.other]


def _alongside(lines: Lines, first: Ints, second: Ints) -> _Alongside:
    ours, theirs = lines.edges.select(first), lines.edges.select(second)
    local = lines.scale.at(theirs.x0, theirs.y0)
    along0, left0, length = ours.locate(theirs.x0, theirs.y0, local)
    along1, left1, _ = ours.locate(theirs.x1, theirs.y1, local)
    start, stop = np.minimum(along0, along1).clip(min=0), np.minimum(np.maximum(along0, along1), length)
    sizes = np.abs(ours.x0) + np.abs(ours.x1), np.abs(ours.y0) + np.abs(ours.y1)
    allowed, rounding = lines.tolerances.touching(*sizes, local), rounding_m(*sizes, local)
    with np.errstate(all="ignore"):
        slope = (left1 - left0) / (along1 - along0)
        offsets = np.abs([left0 + slope * (start - along0), left0 + slope * (stop - along0)])
        together = offsets.max(axis=0) <= allowed
        explained = np.where(together, 0, _FORK_FACTOR * allowed / np.abs(slope))
        their_shares = (((start + stop) / 2 - along0) / (along1 - along0)).clip(0, 1)
    exact = offsets.max(axis=0) <= rounding
    found = _Alongside(
        first, second, start / length, stop / length, (stop - start) * together, exact, explained
    )
    close = (stop - start > rounding) & (offsets.min(axis=0) <= allowed)
    found = select(found, close)
    apart = lines.apart(
        ours.owners[close],
        lines.stations(found.edge, (found.start + found.stop) / 2),
        theirs.owners[close],
        lines.stations(found.other_edge, their_shares[close]),
    )
    return select(found, ~apart)


def _shared(lines: Lines, found: _Alongside) -> Stretches:
    """The pieces of the pairs of features that run together for longer than a fork would explain."""
    edges, others = lines.edges.select(found.edge), lines.edges.owners[found.other_edge]
    pieces = Stretches(
        edges.owners, others, *edges.point_along(found.start), *edges.point_along(found.stop), found.length
    )
    pair = np.unique(feature_pairs(lines.features, pieces), return_inverse=True)[1]
    beyond_forks = np.bincount(pair, found.length - found.explained)
    longest = np.maximum(beyond_forks, np.bincount(pair, found.length * found.exact))
    shared = np.flatnonzero((longest[pair] > lines.tolerances.touch_m) & (found.length > 0))
    return select(pieces, shared[np.lexsort((found.start[shared], found.edge[shared], pair[shared]))])


def _crossings(lines: Lines, first: Ints, second: Ints) -> Crossings:
    ours, theirs = lines.edges.select(first), lines.edges.select(second)
    their_sides = sides(*ours[:4], *theirs[:2]), sides(*ours[:4], *theirs[2:4])
    our_sides = sides(*theirs[:4], *ours[:2]), sides(*theirs[:4], *ours[2:4])
    meet = (their_sides[0] != their_sides[1]) & (our_sides[0] != our_sides[1])
    at_vertex = np.array([*our_sides, *their_sides]) == 0
    # Most pairs meet where one of the lines ends.
    tips = [_tips(lines, first), _tips(lines, second)]
    meet &= ~(at_vertex & np.concatenate(tips)).any(axis=0)
    first, second, at_vertex = first[meet], second[meet], at_vertex[:, meet]
    ours, theirs = ours.select(meet), theirs.select(meet)

    shares = _share_cut(ours, theirs, at_vertex[:2]), _share_cut(theirs, ours, at_vertex[2:])
    x, y = np.where(at_vertex[2:].any(axis=0), theirs.point_along(shares[1]), ours.point_along(shares[0]))
    stations = lines.stations(first, shares[0]), lines.stations(second, shares[1])
    excused = lines.apart(ours.owners, stations[0], theirs.owners, stations[1])
    local = lines.scale.at(x, y)
    allowed = lines.tolerances.touching(x, y, local)
    for edges, others, is_tip in ((ours, theirs, tips[0][:, meet]), (theirs, ours, tips[1][:, meet])):
        for side, tip in enumerate((edges[:2], edges[2:4])):
            # A line that ends within the tolerance of another ends on it, on whichever side it stops.
            excused |= is_tip[side] & (others.distances(*tip, local) <= allowed)
            excused |= lines.meet_ends(2 * edges.owners + side, x, y, local)
    return select(Crossings(ours.owners, theirs.owners, *stations, x, y), ~excused)


def _tips(lines: Lines, edges: Ints) -> Bools:
    """Whether each edge is the first of its line, and whether it is the last, in two rows."""
    owners, last = lines.edges.owners, len(lines.starts) - 1
    neighbours = np.array([edges - 1, edges + 1])
    tips: Bools = (owners[neighbours.clip(0, last)] != owners[edges]) | (neighbours < 0) | (neighbours > last)
    return tips


def _share_cut(edges: Edges, others: Edges, at_vertex: Bools) -> Floats:
    """The share of each edge at which the other meets it. `at_vertex` says if that is its start or end."""
    before, after = others.locate(*edges[:2])[1], others.locate(*edges[2:4])[1]
    with np.errstate(all="ignore"):
        shares = np.nan_to_num(before / (before - after)).clip(0, 1)
    return np.where(at_vertex.any(axis=0), at_vertex[1], shares)


def _on_stretches(lines: Lines, crossings: Crossings, stretches: Stretches) -> Bools:
    """Which crossings are merely points of a stretch that their two features share."""
    on, shared = np.zeros(len(crossings.x), dtype=bool), feature_pairs(lines.features, stretches)
    pairs = feature_pairs(lines.features, crossings)
    suspects = np.flatnonzero(np.isin(pairs, shared))
    x, y, pieces = crossings.x[suspects], crossings.y[suspects], Edges(*stretches[2:6], shared)
    reaches = within_reach(boxes.around(x, y), 2 * lines.tolerances.touch_m, lines.scale)
    for point, piece in edges_near(pieces, reaches):
        local = lines.scale.at(x[point], y[point])
        allowed = 2 * lines.tolerances.touching(x[point], y[point], local)
        close = pieces.select(piece).distances(x[point], y[point], local) <= allowed
        on[suspects[point[close & (shared[piece] == pairs[suspects[point]])]]] = True
    return on
