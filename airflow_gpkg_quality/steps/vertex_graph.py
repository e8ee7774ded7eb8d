"""The rings and lines of a layer as one graph, in which a shared edge exists once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.mixing import hash_columns, sorted_with_positions
from airflow_gpkg_quality.geopackage.geometry.vertices import spread
from airflow_gpkg_quality.spatial.scale import MetricScale

_BOXES_AT_ONCE = 20_000


class Paths(NamedTuple):
    """Rings and lines, with their vertices as stored. None is empty, and a ring repeats its first vertex."""

    xy: Floats
    sizes: Ints
    is_ring: Bools
    feature: Ints


def points_in_boxes(xy: Floats, low: Floats, high: Floats) -> Iterator[tuple[Ints, Ints]]:
    """Pairs of a box and a point in it or on its edge, some at a time.

    This sweeps along horizontal strips. For boxes of very unlike sizes, `BoxIndex` is three times as slow.
    """
    if not len(xy) or not len(low):
        return
    (left, bottom), (right, top) = xy.min(axis=0), xy.max(axis=0)
    height = max(float(np.mean(high[:, 1] - low[:, 1])), (top - bottom) / 1e6) or 1.0
    width = 2 * (right - left) or 1.0

    def strip(y: Floats) -> Ints:
        return np.asarray((np.clip(y, bottom, top) - bottom) / height, dtype=np.int64)

    def place(strips: Ints, x: Floats) -> Floats:
        return np.asarray(strips * width + (np.clip(x, left, right) - left))

    places = place(strip(xy[:, 1]), xy[:, 0])
    order = np.argsort(places)
    places = places[order]
    for start in range(0, len(low), _BOXES_AT_ONCE):
        boxes = np.arange(start, min(start + _BOXES_AT_ONCE, len(low)))
        first = strip(low[boxes, 1])
        crossed = strip(high[boxes, 1]) - first + 1
        boxes, strips = np.repeat(boxes, crossed), spread(first, crossed)
        begin = np.searchsorted(places, place(strips, low[boxes, 0]), side="left")
        found = np.searchsorted(places, place(strips, high[boxes, 0]), side="right") - begin
        boxes, points = np.repeat(boxes, found), order[spread(begin, found)]
        y = xy[points, 1]
        inside = (y >= low[boxes, 1]) & (y <= high[boxes, 1])
        yield boxes[inside], points[inside]


def _first_alike(*columns: NDArray[np.generic]) -> Ints:
    """For each position, the first with the same 64 bits in every column."""
    words, hashes = [column.view(np.uint64) for column in columns], hash_columns(*columns)
    first, left = np.empty(len(hashes), np.int64), np.arange(len(hashes))
    while len(left):
        keys, order = sorted_with_positions(hashes[left])
        positions, starts = left[order], np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        first[positions] = positions[starts].repeat(np.diff(starts, append=len(keys)))
        # Those that only share a hash go round again.
        left = np.flatnonzero(np.logical_or.reduce([word.take(first) != word for word in words]))
    return first


class VertexGraph:
    """The paths as a graph. Equal vertices are one: across the layer if `shared`, else in a feature."""

    def __init__(self, paths: Paths, scale: MetricScale, *, shared: bool) -> None:
        self.paths = paths
        self.shared = shared
        path = np.repeat(np.arange(len(paths.sizes)), paths.sizes)
        x, y = (axis + 0.0 for axis in paths.xy.T)  # Makes -0.0 the same as 0.0.
        first = _first_alike(x, y) if shared else _first_alike(x, y, paths.feature[path])
        is_first = first == np.arange(len(path))
        a_position = np.flatnonzero(is_first)
        #: The vertex at each stored position. Vertices are numbered as they first appear.
        self.stored = (np.cumsum(is_first) - 1).take(first)
        self.size = len(a_position)
        self.xy = paths.xy.take(a_position, axis=0)
        self.feature = paths.feature[path[a_position]]
        self._scale = scale.at(*self.xy.T)

        moved = np.r_[True, (self.stored[1:] != self.stored[:-1]) | (path[1:] != path[:-1])]
        # The paths again, without repeated vertices.
        self._walk, self._path = self.stored[moved], path[moved]
        self._sizes = np.bincount(self._path)
        self._starts = np.cumsum(self._sizes) - self._sizes
        onward = self._path[1:] == self._path[:-1]
        keys = self.edge_keys(self._walk[:-1], self._walk[1:])[onward]
        self.edges, self._uses = np.unique(keys, return_counts=True)

    def edge_keys(self, a: Ints, b: Ints) -> Ints:
        """One number for the edge between two vertices, whichever way it runs."""
        return np.asarray(np.minimum(a, b) * self.size + np.maximum(a, b))

    def offsets(self, point: Ints, a: Ints, b: Ints) -> tuple[Floats, Floats]:
        """Metres from each point to the segment a-b, and how far along it the point lies (0 at a, 1 at b)."""
        local, origin = self._scale.select(point), self.xy.take(a, axis=0)
        px, py = local.metres(*(self.xy.take(point, axis=0) - origin).T)
        dx, dy = local.metres(*(self.xy.take(b, axis=0) - origin).T)
        length = dx * dx + dy * dy
        along = (px * dx + py * dy) / np.where(length > 0, length, 1)
        nearest = np.clip(along, 0, 1)
        return np.sqrt((px - nearest * dx) ** 2 + (py - nearest * dy) ** 2), along

    def metres(self, at: Ints, a: Ints, b: Ints) -> tuple[Floats, Floats]:
        """The step from each vertex a to its b, in metres by the scale at a third vertex."""
        return self._scale.select(at).metres(*(self.xy.take(b, axis=0) - self.xy.take(a, axis=0)).T)

    def junctions(self) -> Bools:
        """Which vertices are junctions, where paths meet, part, end or turn back."""
        degree = np.bincount(np.concatenate(np.divmod(self.edges, self.size)), minlength=self.size)
        found: Bools = degree != 2
        lines = ~self.paths.is_ring
        found[self._walk[self._starts[lines]]] = True
        found[self._walk[(self._starts + self._sizes - 1)[lines]]] = True
        turns = (self._walk[2:] == self._walk[:-2]) & (self._path[2:] == self._path[:-2])
        found[self._walk[1:-1][turns]] = True
        return found

    def near_misses(self, within_m: float) -> Bools:
        """Vertices of the stretches where two features run that close without sharing their edges."""
        a, b = np.divmod(self.edges[self._uses == 1], self.size)
        onward = np.flatnonzero(self._path[1:] == self._path[:-1])
        loose = np.zeros(self.size, dtype=bool)
        loose[a] = loose[b] = True
        onward = onward[loose[self._walk[onward]] & loose[self._walk[onward + 1]]]
        a, b = self._walk[onward], self._walk[onward + 1]
        once = self._uses[np.searchsorted(self.edges, self.edge_keys(a, b))] == 1
        a, b, owner = a[once], b[once], self.paths.feature[self._path[onward[once]]]
        # An edge used once belongs to one feature, though its ends may belong to several.
        walkers = np.zeros(self.size, dtype=np.int64)
        walkers[a] = walkers[b] = owner
        several = np.zeros(self.size, dtype=bool)
        several[a[walkers[a] != owner]] = several[b[walkers[b] != owner]] = True

        ends = np.flatnonzero(loose)
        margin = (within_m / np.minimum(self._scale.select(a).least, self._scale.select(b).least))[:, None]
        low, high = np.minimum(self.xy[a], self.xy[b]) - margin, np.maximum(self.xy[a], self.xy[b]) + margin
        found = np.zeros(self.size, dtype=bool)
        for edge, end in points_in_boxes(self.xy[ends], low, high):
            point = ends[end]
            other = (
                ((walkers[point] != owner[edge]) | several[point]) & (point != a[edge]) & (point != b[edge])
            )
            edge, point = edge[other], point[other]
            distance, along = self.offsets(point, a[edge], b[edge])
            near = (distance <= within_m) & (along >= 0) & (along <= 1)
            found[point[near]] = found[a[edge[near]]] = found[b[edge[near]]] = True
        return found

    def arcs(self, fixed: Bools) -> tuple[Ints, Ints, Ints]:
        """Each stretch between fixed vertices, once: a chain of vertices, and each one's ends in that chain.

        A ring with no fixed vertex gets one in `fixed`. That is its first, as is usual, unless rings are
        shared: two copies of a ring may start at different vertices, but agree on the westernmost.
        """
        walk, path, starts = self._walk, self._path, self._starts
        free = ~np.logical_or.reduceat(fixed[walk], starts)
        if self.shared and free.any():
            anchors = free[path]
            for axis in self.xy.take(walk, axis=0).T:
                anchors &= axis == np.minimum.reduceat(np.where(anchors, axis, np.inf), starts)[path]
            fixed[walk[anchors]] = True
        else:
            fixed[walk[starts[free]]] = True
        # Turn each ring so that it starts at a fixed vertex. Lines do already.
        stops = np.flatnonzero(fixed[walk])
        turn = stops[np.searchsorted(stops, starts)] - starts
        period = np.maximum(self._sizes - self.paths.is_ring, 1)
        chain = walk[starts[path] + (np.arange(len(walk)) + (turn - starts)[path]) % period[path]]
        stops = np.flatnonzero(fixed[chain])
        first, last = stops[:-1], stops[1:]
        bent = last - first > 1
        first, last = first[bent], last[bent]
        once = np.sort(np.unique(np.minimum(chain[first + 1], chain[last - 1]), return_index=True)[1])
        return chain, first[once], last[once]
