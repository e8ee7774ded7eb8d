"""How edges of different rings meet. Sides are decided exactly; only a crossing's place is rounded."""

from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.edges import Edges

# Few enough to stay in the processor's cache.
PAIRS_AT_ONCE = 8192
# Shewchuk's bound on the error of a determinant of differences, rounded up.
_DETERMINANT_ERROR = 4e-16


class Contacts(NamedTuple):
    """The pairs of edges that meet, by how they meet. Each field has two rows and a column for each."""

    # Clear of all four ends. The first edge passes from the right of the second to its left.
    crossings: Ints
    points: Floats
    # How far along each edge the crossing is, from 0 to 1, and by how much that may be out.
    shares: Floats
    share_errors: Floats
    # They cross within rounding of an end.
    unclear: Ints
    # They start at the same vertex.
    corners: Ints
    # The second starts exactly on the first, between its ends.
    t_junctions: Ints
    # The second has an end that misses the first by no more than rounding.
    near_misses: Ints
    near_miss_points: Floats

    @property
    def doubtful(self) -> Ints:
        """The pairs whose contact rounding could decide. A cut may bend an edge across a grazing vertex."""
        bent = np.isin(self.near_misses, self.crossings).any(axis=0)
        return np.hstack([self.unclear, self.near_misses[:, bent]])


def sides(x0: Floats, y0: Floats, x1: Floats, y1: Floats, x: Floats, y: Floats) -> Floats:
    """1 for a point to the left of the line from the first end to the second, -1 to its right, 0 on it."""
    left, right = (x1 - x0) * (y - y0), (y1 - y0) * (x - x0)
    result = np.sign(left - right)
    close = np.abs(left - right) < _DETERMINANT_ERROR * (np.abs(left) + np.abs(right))
    unsure = np.flatnonzero(close & ((x != x1) | (y != y1)))
    if len(unsure):
        corners = np.column_stack([axis[unsure] for axis in (x0, y0, x1, y1, x, y)]).reshape(-1, 3, 2)
        forwards, backwards = (shapely.is_ccw(shapely.linearrings(corners[:, ::way])) for way in (1, -1))
        result[unsure] = forwards.astype(np.float64) - backwards
    return result


def contacts_of(edges: Edges, pairs: Ints) -> Contacts:
    """How the edges meet. `pairs` has, in two rows, all edges of different rings that nearly touch."""
    starts = range(0, max(pairs.shape[1], 1), PAIRS_AT_ONCE)
    some = [_contacts(edges, pairs[:, start : start + PAIRS_AT_ONCE]) for start in starts]
    return Contacts._make(map(np.hstack, zip(*some, strict=True)))


def _contacts(edges: Edges, pairs: Ints) -> Contacts:
    # The axes are the end, the edge of the pair, and the pair.
    x, y = np.array([edges.x0[pairs], edges.x1[pairs]]), np.array([edges.y0[pairs], edges.y1[pairs]])
    margin = 4 * boxes.ROUNDING * max(np.abs(x).max(initial=0), np.abs(y).max(initial=0))
    dx, dy = x[1] - x[0], y[1] - y[0]
    their_x, their_y = x[:, ::-1], y[:, ::-1]
    # How far each end of the other edge lies to the left, times the length.
    offsets = dx * (their_y - y[0]) - dy * (their_x - x[0])
    margins = margin * (np.abs(dx) + np.abs(dy))
    at_start = (their_x == x[0]) & (their_y == y[0])
    in_line = (np.abs(offsets) <= margins) & ~at_start & ((their_x != x[1]) | (their_y != y[1]))

    end, edge, pair = at = np.nonzero(in_line)
    ours, points = edges.select(pairs[edge, pair]), np.array([their_x[at], their_y[at]])
    offsets[at] = exact = sides(*ours[:4], *points)
    reached = (exact == 0) & boxes.holds(ours.boxes, *points)
    near = ~reached & (ours.distances(*points) <= margin)
    touches = np.array([pairs[edge, pair], pairs[1 - edge, pair]])

    crosses = (np.sign(offsets[0]) * offsets[1] < 0).all(axis=0)
    unclear = crosses & in_line.any(axis=(0, 1))
    pair = np.flatnonzero(crosses & ~unclear)
    edge = np.array([offsets[0, 1, pair] > 0, offsets[0, 1, pair] < 0], np.int64)
    before, after = offsets[:, 1 - edge, pair]
    shares, first = before / (before - after), (edge[0], pair)
    return Contacts(
        crossings=pairs[edge, pair],
        points=np.array([x[0][first] + dx[first] * shares[0], y[0][first] + dy[first] * shares[0]]),
        shares=shares,
        share_errors=margins[1 - edge, pair] / np.abs(before - after),
        unclear=pairs[:, unclear],
        corners=pairs[:, at_start[0, 0]],
        t_junctions=touches[:, reached & (end == 0)],
        near_misses=touches[:, near],
        near_miss_points=points[:, near],
    )
