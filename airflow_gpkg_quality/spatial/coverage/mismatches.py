"""Neighbours that nearly share an edge, or share it with different vertices."""

from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.geopackage.geometry import Kind
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.coverage.contacts import PAIRS_AT_ONCE
from airflow_gpkg_quality.spatial.coverage.defects import Defects, rows_of
from airflow_gpkg_quality.spatial.edges import Edges
from airflow_gpkg_quality.spatial.paths import paths_of
from airflow_gpkg_quality.spatial.scale import LocalScale, MetricScale
from airflow_gpkg_quality.spatial.widths import RELATIVE_SLACK


class Stretches(NamedTuple):
    """Pieces of edge, each with the later row whose own edge runs beside it."""

    edges: Edges
    neighbours: Ints


def stretches_beside(edges: Edges, pairs: Ints, metres: float, scale: MetricScale) -> Stretches:
    """The stretches along which the edges of each pair face each other and stay within `metres`."""
    dx, dy, local = edges.x1 - edges.x0, edges.y1 - edges.y0, scale.at(*edges.middles)
    (dx, dy), found = local.metres(dx, dy), []
    for first, second in np.array_split(pairs, pairs.shape[1] // (4 * PAIRS_AT_ONCE) + 1, axis=1):
        facing = np.flatnonzero(dx[first] * dx[second] + dy[first] * dy[second] < 0)
        first, second = first[facing], second[facing]
        in_order = edges.owners[first] < edges.owners[second]
        first, second = np.where(in_order, first, second), np.where(in_order, second, first)
        found.append(_beside(edges.select(first), edges.select(second), local.select(first), metres))
    return Stretches(
        Edges.joined([some.edges for some in found]), np.concatenate([some.neighbours for some in found])
    )


def _beside(ours: Edges, theirs: Edges, local: LocalScale, metres: float) -> Stretches:
    start, start_off, length = ours.locate(theirs.x1, theirs.y1, local)
    end, end_off, _ = ours.locate(theirs.x0, theirs.y0, local)
    low, high = np.maximum(start, 0), np.minimum(end, length)
    noise = np.maximum(boxes.rounding(ours.boxes), boxes.rounding(theirs.boxes)) * local.most
    with np.errstate(all="ignore"):
        slope = (end_off - start_off) / (end - start)
        apart = np.maximum(
            np.abs(start_off + slope * (low - start)), np.abs(start_off + slope * (high - start))
        )
        close = (high - low > noise) & (np.abs(slope) < 1) & (apart <= metres * (1 + RELATIVE_SLACK) + noise)
    beside = np.flatnonzero(close & (ours.owners != theirs.owners) & ~ours.reverses(theirs))
    ours, low, high, length = ours.select(beside), low[beside], high[beside], length[beside]
    pieces = Edges(*ours.point_along(low / length), *ours.point_along(high / length), ours.owners)
    return Stretches(pieces, theirs.owners[beside])


def mismatched_edges(stretches: Stretches, metres: float, scale: MetricScale) -> Defects:
    """A defect for each two features whose stretches total over `metres`. Less is only a corner."""
    keys = stretches.edges.owners << 32 | stretches.neighbours
    order = keys.argsort(kind="stable")
    edges = stretches.edges.select(order)
    pairs, pair_of = np.unique(keys[order], return_inverse=True)
    sizes = np.bincount(pair_of, edges.lengths_m(scale)).astype(np.float64)
    x, y = np.column_stack([edges.x0, edges.x1]).ravel(), np.column_stack([edges.y0, edges.y1]).ravel()
    locations = paths_of(x, y, np.full(len(pair_of), 2), pair_of, Kind.LINE)
    return Defects.of_rows(locations, sizes, *rows_of(pairs)).select(sizes > metres * (1 + RELATIVE_SLACK))
