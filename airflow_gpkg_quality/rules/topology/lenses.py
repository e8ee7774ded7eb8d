"""The commonest damage: two neighbours part at one vertex and meet again at another.

If nothing else is near, the lens between them is a face as it stands, and needs no noding.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.geopackage.geometry.vertices import spread
from airflow_gpkg_quality.rules.topology import boxes
from airflow_gpkg_quality.rules.topology.edges import Edges


class Lenses(NamedTuple):
    shapes: Shapes
    bounds: Floats
    # Whether the inside is covered once more than the surroundings, or else once less.
    raised: Bools
    # For each of the two sides: its owner, its first edge, and how many edges it has.
    owners: Ints
    starts: Ints
    counts: Ints

    def select(self, which: Bools | Ints) -> Lenses:
        return Lenses._make(column[which] for column in self)

    @property
    def edges(self) -> Ints:
        return spread(self.starts.ravel(), self.counts.ravel())


_NO_SIDES = np.empty((0, 2), np.int64)
NO_LENSES = Lenses(np.empty(0, object), np.empty((0, 4)), np.empty(0, bool), _NO_SIDES, _NO_SIDES, _NO_SIDES)


def find_lenses(edges: Edges, index: boxes.BoxIndex, tile: Floats) -> Lenses:
    """Those inside the tile that GEOS finds valid, and whose box no other edge meets."""
    breaks = edges.ends_chain()
    breaks[:-1] |= edges.owners[:-1] != edges.owners[1:]
    lasts = np.flatnonzero(breaks)
    counts = np.diff(lasts, prepend=-1)
    starts = lasts + 1 - counts
    x0, y0, x1, y1 = edges.x0[starts], edges.y0[starts], edges.x1[lasts], edges.y1[lasts]
    # Chains between the same two vertices sort next to each other.
    order = np.lexsort((y0 + y1, x0 + x1))
    one, other = order[:-1], order[1:]
    closes = (x0[one] == x1[other]) & (y0[one] == y1[other]) & (x1[one] == x0[other]) & (y1[one] == y0[other])
    closes &= (edges.owners[starts[one]] != edges.owners[starts[other]]) & (counts[one] + counts[other] > 2)
    sides = np.column_stack([one[closes], other[closes]])
    starts, counts = starts[sides], counts[sides]

    sizes, around = counts.sum(axis=1), spread(starts.ravel(), counts.ravel())
    rings = np.empty(len(sides), object)
    corners = np.column_stack([edges.x0[around], edges.y0[around]])
    shapely.linearrings(corners, indices=np.arange(len(sides)).repeat(sizes), out=rings)
    shapes, bounds = shapely.polygons(rings), shapely.bounds(rings)
    lenses = Lenses(
        shapes, bounds, shapely.is_ccw(rings), np.sort(edges.owners[starts], axis=1), starts, counts
    )
    alone = np.bincount(index.meeting(bounds)[0], minlength=len(sides)) == sizes
    lenses = lenses.select(alone & boxes.encloses(tile, bounds))
    return lenses.select(shapely.is_valid(lenses.shapes))
