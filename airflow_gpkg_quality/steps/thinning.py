"""Douglas-Peucker over all arcs at once, taking only the shortcuts that leave the topology alone.

A shortcut is safe when no remaining vertex lies between it and the stretch that it replaces, and no other
edge joins its two ends. Then it crosses nothing that it did not cross before, and no ring collapses or
changes sides. An unsafe shortcut is split at its farthest vertex like one that is too coarse.
"""

from __future__ import annotations

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.vertices import spread
from airflow_gpkg_quality.steps.vertex_graph import VertexGraph, points_in_boxes

# A zigzag or a spiral sheds one vertex a round. Past this depth stretches are halved, which bounds the work.
DEEPEST = 60


def thin(graph: VertexGraph, fixed: Bools, tolerance_m: float) -> Bools:
    """The vertices to keep, `fixed` among them, so that no path moves by more than the tolerance."""
    kept = fixed.copy()
    chain, first, last = graph.arcs(kept)
    arcs = _Arcs(graph, chain, kept, tolerance_m)
    # Shortcuts are columns of (first, last), as positions in the chain.
    settled = np.empty((2, 0), dtype=np.int64)
    settled_boxes = np.empty((0, 4))
    fresh = arcs.shortcuts(np.stack([first, last]))
    tried = np.zeros_like(kept)
    while True:
        boxes = arcs.boxes(fresh)
        unsafe = np.r_[
            arcs.sweeping(settled, settled_boxes, np.flatnonzero(kept & ~tried)),
            arcs.sweeping(fresh, boxes, np.flatnonzero(kept)),
        ]
        tried = kept.copy()
        settled, settled_boxes = np.hstack([settled, fresh]), np.vstack([settled_boxes, boxes])
        unsafe |= arcs.doubled(settled)
        if not unsafe.any():
            return kept
        refused = settled[:, unsafe]
        fresh = arcs.shortcuts(arcs.split(refused, arcs.farthest(refused)[1]))
        settled, settled_boxes = settled[:, ~unsafe], settled_boxes[~unsafe]


class _Arcs:
    def __init__(self, graph: VertexGraph, chain: Ints, kept: Bools, tolerance_m: float) -> None:
        self.graph, self.chain, self.kept, self.tolerance_m = graph, chain, kept, tolerance_m

    def shortcuts(self, spans: Ints) -> Ints:
        """Split the spans until each is within the tolerance."""
        done = [spans[:, :0]]
        while spans.size:
            distance, position = self.farthest(spans)
            if len(done) > DEEPEST:
                position = spans.sum(axis=0) // 2
            coarse = (distance > self.tolerance_m) | (self.chain[spans[0]] == self.chain[spans[1]])
            done.append(spans[:, ~coarse])
            spans = self.split(spans[:, coarse], position[coarse])
        return np.hstack(done)

    def farthest(self, spans: Ints) -> tuple[Floats, Ints]:
        first, last = spans
        sizes = last - first - 1
        starts, inner = np.cumsum(sizes) - sizes, spread(first + 1, sizes)
        a, b = np.repeat(self.chain[first], sizes), np.repeat(self.chain[last], sizes)
        distance, _ = self.graph.offsets(self.chain[inner], a, b)
        greatest = np.maximum.reduceat(distance, starts)
        hits = np.flatnonzero(distance == np.repeat(greatest, sizes))
        return greatest, inner[hits[np.searchsorted(hits, starts)]]

    def split(self, spans: Ints, position: Ints) -> Ints:
        self.kept[self.chain[position]] = True
        halves = np.stack([np.r_[spans[0], position], np.r_[position, spans[1]]])
        return halves[:, halves[1] - halves[0] > 1]

    def _stretches(self, spans: Ints) -> tuple[Floats, Ints]:
        sizes = spans[1] - spans[0] + 1
        return self.graph.xy.take(self.chain[spread(spans[0], sizes)], axis=0), sizes

    def boxes(self, spans: Ints) -> Floats:
        xy, sizes = self._stretches(spans)
        starts = np.cumsum(sizes) - sizes
        return np.hstack([np.minimum.reduceat(xy, starts), np.maximum.reduceat(xy, starts)])

    def sweeping(self, spans: Ints, boxes: Floats, vertices: Ints) -> Bools:
        """Which shortcuts would pass over, or touch, one of these vertices."""
        xy, feature = self.graph.xy, self.graph.feature
        a, b = self.chain[spans]
        found = np.zeros(len(a), dtype=bool)
        for span, index in points_in_boxes(xy[vertices], boxes[:, :2], boxes[:, 2:]):
            point = vertices[index]
            other = (point != a[span]) & (point != b[span])
            if not self.graph.shared:
                other &= feature[point] == feature[a[span]]
            span, point = span[other], point[other]
            # Twice the tolerance, because the scale at the point is not quite that along the stretch.
            near = self.graph.offsets(point, a[span], b[span])[0] <= 2 * self.tolerance_m
            span, point = span[near], point[near]
            if len(span):
                suspects, which = np.unique(span, return_inverse=True)
                outline, sizes = self._stretches(spans[:, suspects])
                rings = shapely.linearrings(outline, indices=np.repeat(np.arange(len(sizes)), sizes))
                swept = shapely.polygons(rings)
                # Such a ring may cross itself. Once prepared, GEOS tests it by the even-odd rule.
                shapely.prepare(swept)
                found[span[shapely.intersects_xy(swept[which], xy[point, 0], xy[point, 1])]] = True
        return found

    def doubled(self, spans: Ints) -> Bools:
        """Which shortcuts would lie on an edge, or on another shortcut."""
        keys, edges = self.graph.edge_keys(*self.chain[spans]), self.graph.edges
        order = np.argsort(keys)
        keys = keys[order]
        clash = edges[np.minimum(np.searchsorted(edges, keys), len(edges) - 1)] == keys
        same = keys[1:] == keys[:-1]
        clash[1:] |= same
        clash[:-1] |= same
        found = np.zeros(len(keys), dtype=bool)
        found[order] = clash
        return found
