"""The area that two polygons share, traced along their own edges for all pairs at once.

Its outline follows one polygon while that is inside the other, and can change over only at a place where the
two meet. A pair with a hole in play, or with anything that rounding could decide, is left to GEOS.
"""

from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.geopackage.geometry import Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.vertices import offsets_of, spread
from airflow_gpkg_quality.spatial import boxes, paths
from airflow_gpkg_quality.spatial.coverage.contacts import Contacts, sides
from airflow_gpkg_quality.spatial.coverage.defects import rows_of
from airflow_gpkg_quality.spatial.edges import Edges


def pairs_of(first: Ints, second: Ints) -> Ints:
    """Each pair of rows packed into one number, which is the same in either order."""
    pairs: Ints = np.minimum(first, second) << 32 | np.maximum(first, second)
    return pairs


class Clipped(NamedTuple):
    pairs: Ints
    # A row for each of those pairs.
    outlines: Vertices
    doubtful: Ints
    # Each ring << 32 | row where the ring meets that row's boundary on the outline of what they share.
    followed: Ints


class _Nodes(NamedTuple):
    """Points where the outline of a shared area changes edge. Its two rows are for arriving and leaving."""

    pairs: Ints
    # The touch that each lies at. Two nodes share one where the area is pinched to a point.
    touches: Ints
    points: Floats
    edges: Ints
    shares: Floats
    share_errors: Floats


class Clipper:
    """Intersects polygons. `edges` has all the edges of some of `rings`, in order and owned by ring."""

    def __init__(self, rings: Vertices, edges: Edges) -> None:
        self._edges, self._rows, self._in_hole = edges, rings.rows[edges.owners], ~rings.shells[edges.owners]
        self._offsets = offsets_of(np.bincount(edges.owners, minlength=len(rings.rows)))

    def clip(self, contacts: Contacts) -> Clipped:
        """Traces the shared areas. `contacts` must have all those in or on such an area, or on a hole."""
        touches = np.hstack([contacts.corners, contacts.t_junctions])
        meetings = np.hstack([contacts.crossings, touches])
        doubts = [contacts.doubtful, meetings[:, self._in_hole[meetings].any(axis=0)]]
        crossings = _Nodes(
            self._pairs(contacts.crossings),
            -1 - np.arange(contacts.crossings.shape[1]),
            contacts.points,
            contacts.crossings[::-1],
            contacts.shares[::-1],
            contacts.share_errors[::-1],
        )
        at_vertices = self._at_vertices(touches, contacts.corners.shape[1])
        nodes = _Nodes._make(map(np.hstack, zip(crossings, at_vertices, strict=True)))
        successors, laps, muddled = self._runs(nodes)
        doubtful = np.unique(np.r_[self._pairs(np.hstack(doubts)), muddled])
        doubtful = doubtful[np.not_equal(*rows_of(doubtful))]
        good = ~np.isin(nodes.pairs, doubtful)
        loop_of, around = paths.cycles(np.where(good, successors, np.arange(len(good))))
        pairs, outlines = self._trace(nodes, around[good[around]], loop_of, successors, laps)
        # A loop that touches itself or runs clockwise means a hole in the shared area.
        holed = nodes.pairs[1:][(np.diff(nodes.touches) == 0) & (np.diff(loop_of) == 0)]
        wrong = np.isin(pairs, holed)
        wrong[outlines.rows[~(outlines.ring_areas > 0)]] = True
        met = np.hstack([contacts.crossings, touches[:, at_vertices.touches]])
        followed = (self._edges.owners[met] << 32 | self._rows[met[::-1]]).ravel()
        return Clipped(
            pairs[~wrong], paths.take_rows(outlines, ~wrong), np.r_[doubtful, pairs[wrong]], followed
        )

    def _pairs(self, edges: Ints) -> Ints:
        return pairs_of(*self._rows[edges])

    def _others(self, nodes: _Nodes) -> Ints:
        """For each edge of each node, the row of the pair that it does not belong to."""
        others: Ints = np.add(*rows_of(nodes.pairs)) - self._rows[nodes.edges]
        return others

    def _at_vertices(self, touches: Ints, corner_count: int) -> _Nodes:
        """A node for each wedge that two polygons share. `touches` has the corners, then T-junctions."""
        edges, rings = self._edges, self._edges.owners[touches]
        previous = np.where(touches == self._offsets[rings], self._offsets[rings + 1], touches) - 1
        previous[0, corner_count:] = touches[0, corner_count:]
        ahead = np.array([edges.x1[touches], edges.y1[touches]])
        behind = np.array([edges.x0[previous], edges.y0[previous]])
        rows = self._rows[touches]
        some = np.flatnonzero((ahead != behind[:, ::-1]).any(axis=(0, 1)) & (rows[0] != rows[1]))
        touches, rows, ahead, behind = touches[:, some], rows[:, some], ahead[..., some], behind[..., some]
        points = np.array([edges.x0[touches[1]], edges.y0[touches[1]]])

        leaves, arrives = _along_shared_wedges(points, ahead, behind, rows < rows[::-1])
        at, leaving = np.nonzero(leaves.T)
        ways = np.array([np.where(arrives[1 - leaving, at], 1 - leaving, leaving), leaving])
        bars = edges.select(touches[0, at])
        along, _, length = bars.locate(*points[:, at])
        on_bar = (ways == 0) & (some[at] >= corner_count)
        shares, share_errors = on_bar * (along / length), on_bar * (boxes.rounding(bars.boxes) / length)
        return _Nodes(
            self._pairs(touches[:, at]), some[at], points[:, at], touches[ways, at], shares, share_errors
        )

    def _runs(self, nodes: _Nodes) -> tuple[Ints, Bools, Ints]:
        """The node after each, whether that is past the ring's end, and the pairs with no clear order."""
        count = len(nodes.pairs)
        edges, shares, share_errors = nodes.edges.ravel(), nodes.shares.ravel(), nodes.share_errors.ravel()
        others, leaving = self._others(nodes).ravel(), np.arange(2 * count) >= count
        # One key sorts faster than three. Places too close for it to tell apart show as out of order.
        keys = others * len(self._rows) + edges
        bits = min(62 - int(keys.max(initial=1)).bit_length(), 40)
        order = (keys << bits | (shares * (2 ** (bits - 1) - 1)).astype(np.int64) << 1 | leaving).argsort()
        edges, shares, share_errors, leaving, node = (
            *(column[order] for column in (edges, shares, share_errors, leaving)),
            np.tile(np.arange(count), 2)[order],
        )
        following = paths.next_in_group(others[order] << 32 | self._edges.owners[edges])
        laps = following <= np.arange(len(order))
        crowded = (
            ~laps & (edges == edges[following]) & (nodes.touches[node] != nodes.touches[node[following]])
        )
        crowded &= (shares - share_errors)[following] <= shares + share_errors
        successors, lapped = np.empty(count, np.int64), np.empty(count, dtype=bool)
        successors[node[leaving]], lapped[node[leaving]] = node[following[leaving]], laps[leaving]
        return successors, lapped, nodes.pairs[node[crowded | (leaving == leaving[following])]]

    def _trace(
        self, nodes: _Nodes, around: Ints, loop_of: Ints, successors: Ints, laps: Bools
    ) -> tuple[Ints, Vertices]:
        around = around[nodes.pairs[around].argsort(kind="stable")]
        starts, ahead = nodes.edges[1][around], successors[around]
        rings = self._edges.owners[starts]
        ends = self._offsets[rings + 1]
        sizes = ends - self._offsets[rings]
        counts = nodes.edges[0][ahead] - starts + laps[around] * sizes + (nodes.shares[0][ahead] > 0)

        # A run is its node, and then the start of each edge that it passes on to.
        corners, offsets = spread(starts, counts), offsets_of(counts)
        corners -= (corners >= ends.repeat(counts)) * sizes.repeat(counts)
        corners[offsets[:-1]] = len(self._rows) + around
        x, y = np.r_[self._edges.x0, nodes.points[0]], np.r_[self._edges.y0, nodes.points[1]]
        firsts = np.flatnonzero(np.diff(loop_of[around], prepend=-1))
        pairs = nodes.pairs[around[firsts]]
        new = np.diff(pairs, prepend=-1) > 0
        counts = np.diff(offsets[firsts], append=offsets[-1])
        return pairs[new], paths.rings_through(x, y, corners, counts, new.cumsum() - 1)


def _along_shared_wedges(points: Floats, ahead: Floats, behind: Floats, lower: Bools) -> tuple[Bools, Bools]:
    """For two rings at each point, whether each leaves inside the other polygon, and whether it arrives so.

    `ahead` and `behind` are the next vertices, by axis, ring and point. Where the two run together, the
    `lower` counts as inside.
    """

    def turn(first: Floats, second: Floats) -> Floats:
        return sides(points[0], points[1], first[0], first[1], second[0], second[1])

    convex = np.array([turn(ahead[:, ring], behind[:, ring]) > 0 for ring in (1, 0)])
    across = np.array([turn(behind[:, ring], ahead[:, 1 - ring]) for ring in (0, 1)])
    inside = []
    for ends, is_ahead in ((ahead, True), (behind, False)):
        between = turn(ends[:, 1], ends[:, 0])
        past_start = np.array([between, -between]) if is_ahead else -across
        before_end = -across[::-1] if is_ahead else np.array([-between, between])
        together = (between == 0) & (((ends[:, 0] - points) * (ends[:, 1] - points)).sum(axis=0) > 0)
        within = np.where(convex, (past_start > 0) & (before_end > 0), (past_start > 0) | (before_end > 0))
        inside.append(within | (together & lower))
    return inside[0], inside[1]
