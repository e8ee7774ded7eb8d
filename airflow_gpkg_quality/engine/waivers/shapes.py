"""A geometry's edges, and sums over them that tell a real edit from the rounding of a re-export.

Sums are stored in users' contracts, so the way in which they are made must never change.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats

# Coordinates below this are taken for degrees. It is no round number, on which a vertex might lie.
_MOST_DEGREES = 361.37
_METRES_IN_A_DEGREE = 100_000
# Radians for each metre of x and y, in two waves whose lengths share no multiple with any grid.
_WAVES = np.sqrt([[2, 7], [3, 5]]) * [[1, -1], [1, 1]]
_TOLERANCE_M = 2e-6
_DECIMALS = 7


def edges_of(geometries: Geometries) -> Iterator[Floats]:
    """Give each row's edges as x, y, x, y, whatever their order, direction or the parts that hold them."""
    vertices = geometries.stored_vertices
    xy = np.column_stack([vertices.x, vertices.y])
    following = np.arange(1, len(xy) + 1)
    following[vertices.offsets[1:] - 1] -= 1
    has_edge = (following != np.arange(len(xy))) | (vertices.counts == 1).repeat(vertices.counts)
    start, end = xy[has_edge], xy[following[has_edge]]
    turned = (start[:, 0] > end[:, 0]) | ((start[:, 0] == end[:, 0]) & (start[:, 1] > end[:, 1]))
    edges = np.where(turned[:, None], np.hstack([end, start]), np.hstack([start, end])).astype("<f8")
    rows = vertices.rows.repeat(vertices.counts)[has_edge]
    edges = edges[np.lexsort((*edges.T[::-1], rows))]
    offsets = rows.searchsorted(np.arange(len(geometries) + 1)).tolist()
    return (edges[offsets[row] : offsets[row + 1]] for row in range(len(geometries)))


class EdgeSums(NamedTuple):
    """Two waves, as cosine and sine, summed over the middles of a geometry's edges.

    A vertex that moves a millimetre changes them by about a thousandth. A digest of rounded coordinates would
    not do, since some vertex of a large shape always lies where the rounding tips.
    """

    values: tuple[float, ...]
    tolerance: float

    @classmethod
    def of(cls, edges: Floats) -> EdgeSums | None:
        """Return the sums, or None if there are no edges or a coordinate is on no map."""
        if not (len(edges) and (largest := np.abs(edges).max()) < 1e9):
            return None
        metres = edges * (_METRES_IN_A_DEGREE if largest < _MOST_DEGREES else 1)
        start, end = metres[:, :2], metres[:, 2:]
        # The length sets an edge apart from others with the same middle.
        phases = (start + end) / 2 @ _WAVES + np.hypot(*(end - start).T)[:, None] * [0.3, 0.7]
        sums = np.r_[np.cos(phases).sum(axis=0), np.sin(phases).sum(axis=0)]
        return cls(tuple(sums.round(_DECIMALS).tolist()), _TOLERANCE_M * math.sqrt(len(edges)))

    def match(self, stored: Sequence[float]) -> bool:
        return math.dist(self.values, stored) <= self.tolerance
