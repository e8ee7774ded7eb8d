"""Compare lines and points with another layer's, edge by edge and give or take some metres on the ground.

A point is an edge without length, so that one calculation serves every pair of points, lines and boundaries.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry import Kind, Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Hashes, Ints, Shapes
from airflow_gpkg_quality.geopackage.geometry.mixing import hash_columns, sorted_with_positions
from airflow_gpkg_quality.geopackage.geometry.vertices import spread
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.edges import Edges, moves_on
from airflow_gpkg_quality.spatial.paths import take_paths
from airflow_gpkg_quality.spatial.scale import LocalScale, MetricScale
from airflow_gpkg_quality.spatial.widths import RELATIVE_SLACK

# Given rows of ours and rows of theirs, says which of those pairs are to be compared.
Comparable = Callable[[Ints, Ints], Bools]
_EDGES_AT_ONCE = 20_000
_EDGES_AN_ENTRY = 8


def paths_of_kind(paths: Vertices, *kinds: Kind) -> Vertices:
    """Keep the paths of those kinds, if they lie on Earth. The geometry rules report the others."""
    on_earth = (np.abs(paths.ring_bounds) < boxes.LARGEST_COORDINATE).all(axis=0)
    kept = np.flatnonzero(np.isin(paths.kinds, kinds) & on_earth)
    return (
        paths if len(kept) == len(paths.rows) else take_paths(paths, kept, paths.rows[kept], paths.row_count)
    )


def line_ends(paths: Vertices) -> Vertices:
    """Return the first and last vertex of each line as points. A closed line ends where it starts."""
    lines = paths_of_kind(paths, Kind.LINE)
    ends = np.column_stack([lines.offsets[:-1], lines.offsets[1:] - 1]).ravel()
    counts, kinds = np.ones(len(ends), np.int64), np.full(len(ends), Kind.POINT.value)
    return Vertices(lines.x[ends], lines.y[ends], counts, kinds, lines.rows.repeat(2), lines.row_count)


def path_edges(paths: Vertices) -> Edges:
    """Return the edges of the paths, each owned by its path. A path without length has one without length."""
    moves, owners = moves_on(paths), np.arange(len(paths.counts)).repeat(paths.counts)
    opens, firsts = moves.copy(), paths.offsets[:-1]
    opens[firsts[~np.logical_or.reduceat(moves, firsts)]] = True
    starts = np.flatnonzero(opens)
    return Edges.between(paths, starts, starts + moves[starts], owners[starts])


def shapes_by_owner(edges: Edges) -> tuple[Ints, Shapes]:
    """Return the owners, and each one's edges as one geometry: lines, points, or a collection of both."""
    edges = edges.select(edges.owners.argsort(kind="stable"))
    owners, index = np.unique(edges.owners, return_inverse=True)
    is_point = (edges.x0 == edges.x1) & (edges.y0 == edges.y1)
    lines, points = np.full((2, len(owners)), None, dtype=object)
    if not is_point.all():
        straight, of_edge = edges.select(~is_point), index[~is_point]
        last = straight.ends_chain() | (np.diff(of_edge, append=-1) != 0)
        shapely.multilinestrings(straight.chains(last), indices=of_edge[last], out=lines)
    if is_point.any():
        spots = np.unique(np.column_stack([index, edges.x0, edges.y0])[is_point], axis=0)
        shapely.multipoints(spots[:, 1:], indices=spots[:, 0].astype(np.int64), out=points)
    both = shapely.is_geometry(lines) & shapely.is_geometry(points)
    shapes = np.array(np.where(shapely.is_geometry(lines), lines, points), dtype=np.object_)
    if both.any():
        shapes[both] = shapely.geometrycollections(np.column_stack([lines, points])[both])
    return owners, shapes


class Approach(NamedTuple):
    """Pairs of edges in metres, turned so that ours runs along the x axis from 0 to `length`."""

    length: Floats
    # The other edge, from (x[0], y[0]) to (x[1], y[1]).
    x: Floats
    y: Floats
    # The tolerance, which is never less than rounding can move a point.
    radius: Floats

    @classmethod
    def between(cls, ours: Edges, theirs: Edges, local: LocalScale, metres: float) -> Approach:
        dx, dy = local.metres(ours.x1 - ours.x0, ours.y1 - ours.y0)
        length = np.hypot(dx, dy)
        cos = np.divide(dx, length, out=np.ones_like(dx), where=length > 0)
        sin = np.divide(dy, length, out=np.zeros_like(dy), where=length > 0)
        x, y = local.metres(
            np.array([theirs.x0, theirs.x1]) - ours.x0, np.array([theirs.y0, theirs.y1]) - ours.y0
        )
        noise = np.maximum(boxes.rounding(ours.boxes), boxes.rounding(theirs.boxes)) * local.most
        return cls(length, x * cos + y * sin, y * cos - x * sin, metres * (1 + RELATIVE_SLACK) + noise)

    @np.errstate(all="ignore")
    def near_stretch(self) -> tuple[Floats, Floats]:
        """Return where the x axis enters and leaves the other edge's buffer, or NaN if it misses it."""
        x, y, radius = self.x, self.y, self.radius
        dx, dy = x[1] - x[0], y[1] - y[0]
        # The buffer is two discs and two straight sides, and is convex.
        half_chords = np.sqrt(radius**2 - y**2)
        aside = np.array([radius, -radius]) / np.hypot(dx, dy)
        shares = -(y[0] + aside * dx) / dy
        sides = np.where((shares >= 0) & (shares <= 1), x[0] - aside * dy + shares * dx, np.nan)
        low, high = np.fmin(x - half_chords, sides), np.fmax(x + half_chords, sides)
        return np.fmin(*low), np.fmax(*high)

    def shares(self, along: Floats) -> Floats:
        """Turn distances along our edges into shares of them, from 0 to 1."""
        return np.divide(along, self.length, out=np.zeros_like(along), where=self.length > 0).clip(0, 1)


class Linework:
    """The points, lines and rings of a layer, indexed by their edges."""

    def __init__(self, paths: Vertices, scale: MetricScale) -> None:
        self.paths, self.scale, self._edges = paths, scale, path_edges(paths)
        # One entry for a few edges in a row makes the index far smaller, and hardly less sharp.
        x0, y0, x1, y1, owners = self._edges
        opens = np.diff(owners, prepend=-1) != 0
        opens[::_EDGES_AN_ENTRY] = True
        self._firsts = np.flatnonzero(opens)
        self._counts = np.diff(self._firsts, append=len(opens))
        lasts = self._firsts + self._counts - 1
        sides = [
            pick(pick.reduceat(start, self._firsts), end[lasts])
            for pick in (np.minimum, np.maximum)
            for start, end in ((x0, x1), (y0, y1))
        ]
        self._index = boxes.BoxIndex(np.array(sides).T).built()

    def near(
        self, paths: Vertices, edges: Edges, metres: float, comparable: Comparable | None
    ) -> tuple[Ints, Ints, Approach]:
        """Pair the edges of some paths with those of this layer whose boxes come within `metres`.

        Return for each pair the position of the first edge, the path of the second, and how they lie.
        """
        bounds, middles = edges.boxes, edges.middles
        windows = boxes.padded(bounds, self.scale.reach(metres, *middles) + 2 * boxes.rounding(bounds))
        ours, entries = self._index.meeting(windows)
        if comparable:
            their_paths = self._edges.owners[self._firsts[entries]]
            kept = comparable(paths.rows[edges.owners[ours]], self.paths.rows[their_paths])
            ours, entries = ours[kept], entries[kept]
        ours, theirs = (
            ours.repeat(self._counts[entries]),
            spread(self._firsts[entries], self._counts[entries]),
        )
        for axis in (0, 1):
            start, end = self._edges[axis][theirs], self._edges[axis + 2][theirs]
            low, high = windows[:, axis][ours], windows[:, axis + 2][ours]
            kept = (np.minimum(start, end) <= high) & (np.maximum(start, end) >= low)
            ours, theirs = ours[kept], theirs[kept]
        others, local = self._edges.select(theirs), self.scale.at(*middles).select(ours)
        return ours, others.owners, Approach.between(edges.select(ours), others, local, metres)


class LineCover(Linework):
    """Points, lines and rings that others must lie on."""

    def __init__(self, paths: Vertices, scale: MetricScale) -> None:
        super().__init__(paths, scale)
        self._hashes, self._by_hash = sorted_with_positions(_undirected_hashes(self._edges))

    def uncovered(self, paths: Vertices, metres: float, comparable: Comparable | None = None) -> Edges:
        """Return the pieces of the paths that are more than `metres` from this layer, owned by their rows."""
        left = [
            some.select(~self._has_twin(paths, some, comparable)) for some in in_chunks(path_edges(paths))
        ]
        pieces = Edges.joined(
            [self._uncovered(paths, some, metres, comparable) for some in in_chunks(Edges.joined(left))]
        )
        return pieces._replace(owners=paths.rows[pieces.owners])

    def _has_twin(self, paths: Vertices, edges: Edges, comparable: Comparable | None) -> Bools:
        """Tell which edges this layer has too, either way round. In sound data that settles nearly all."""
        if not len(self._hashes):
            return np.zeros(len(edges.owners), dtype=bool)
        hashes = _undirected_hashes(edges) & ~np.uint64(2 ** len(self._hashes).bit_length() - 1)
        order, found = sorted_with_positions(hashes)[1], np.empty(len(hashes), np.int64)
        found[order] = self._hashes[:-1].searchsorted(hashes[order])
        twins = self._edges.select(self._by_hash[found])
        same: Bools = edges.reverses(twins) | edges.reverses(Edges(*twins[2:4], *twins[:2], twins.owners))
        return (
            same & comparable(paths.rows[edges.owners], self.paths.rows[twins.owners]) if comparable else same
        )

    def _uncovered(
        self, paths: Vertices, edges: Edges, metres: float, comparable: Comparable | None
    ) -> Edges:
        ours, _, approach = self.near(paths, edges, metres, comparable)
        low, high = approach.near_stretch()
        met = (low <= approach.length) & (high >= 0)
        low, high = approach.shares(low), np.where(high >= approach.length, 1, approach.shares(high))
        # Edge n stands from 2n to 2n + 1 on one axis, with the space between edges covered, so that one
        # running maximum finds what is left of them all.
        starts = 2.0 * np.arange(len(edges.owners) + 1)
        low, high = np.r_[(low + 2 * ours)[met], starts - 1], np.r_[(high + 2 * ours)[met], starts]
        order = low.argsort()
        covered_to, next_from = np.maximum.accumulate(high[order])[:-1], low[order][1:]
        left = np.flatnonzero(covered_to < next_from)
        which = (covered_to[left] // 2).astype(np.int64)
        return pieces_of(edges.select(which), covered_to[left] - 2 * which, next_from[left] - 2 * which)


def pieces_of(edges: Edges, first: Floats, last: Floats) -> Edges:
    """Return each edge from one share of its length to another."""

    def point(share: Floats) -> tuple[Floats, Floats]:
        # Unlike `Edges.point_along`, this leaves an edge without length exactly where it is.
        x, y = edges.x0 + share * (edges.x1 - edges.x0), edges.y0 + share * (edges.y1 - edges.y0)
        return np.where(share == 1, edges.x1, x), np.where(share == 1, edges.y1, y)

    return Edges(*point(first), *point(last), edges.owners)


def in_chunks(edges: Edges) -> list[Edges]:
    """Cut edges into at least one run, each short enough that its pairs stay in the processor's cache."""
    starts = range(0, len(edges.owners) or 1, _EDGES_AT_ONCE)
    return [Edges._make(column[start : start + _EDGES_AT_ONCE] for column in edges) for start in starts]


def _undirected_hashes(edges: Edges) -> Hashes:
    return hash_columns(edges.x0, edges.y0) + hash_columns(edges.x1, edges.y1)
