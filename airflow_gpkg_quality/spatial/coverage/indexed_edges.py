"""Edges, with an index and the places where they meet."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.coverage.contacts import Contacts, contacts_of
from airflow_gpkg_quality.spatial.edges import Edges

_RUN_EDGES = 32


class IndexedEdges:
    """Edges with an index. Rings own them, in order, and `reaches` says what is near for each ring."""

    def __init__(self, edges: Edges, reaches: Floats) -> None:
        self.edges, self._reaches = edges, reaches

    @cached_property
    def index(self) -> boxes.BoxIndex:
        return boxes.BoxIndex(boxes.padded(self.edges.boxes, self._reaches[self.edges.owners]))

    @cached_property
    def pairs(self) -> Ints:
        """Two rows of edges of different rings that may be near each other, the earlier first."""
        candidates, rings = self._near_other_rings(), self.edges.owners
        if 2 * len(candidates) >= len(rings):
            return self.index.pairs(rings)
        return candidates[boxes.BoxIndex(self.index.boxes[candidates]).pairs(rings[candidates])]

    @cached_property
    def contacts(self) -> Contacts:
        return contacts_of(self.edges, self.pairs)

    def without_t_junctions(self) -> IndexedEdges:
        """These edges with a vertex at each T-junction, less the edges that then match and cancel."""
        cut, stems = self.contacts.t_junctions
        if not len(cut):
            return self
        bars, x, y = self.edges.select(cut), self.edges.x0[stems], self.edges.y0[stems]
        dx, dy = bars.x1 - bars.x0, bars.y1 - bars.y0
        along = np.where(np.abs(dx) > np.abs(dy), x * np.sign(dx), y * np.sign(dy))
        pieces, _, _ = self.edges.cut_at(cut, along, x, y)
        pieces = pieces.select((pieces.x0 != pieces.x1) | (pieces.y0 != pieces.y1))
        return IndexedEdges(pieces.without_twins(), self._reaches)

    def _near_other_rings(self) -> Ints:
        """The positions of the edges, less long runs, such as a coast, that pass no other ring."""
        rings, edge_boxes = self.edges.owners, self.index.boxes
        everything = np.arange(len(rings))
        opens = np.diff(rings, prepend=-1) != 0
        opens[::_RUN_EDGES] = True
        starts = np.flatnonzero(opens)
        if len(starts) * _RUN_EDGES // 2 >= len(rings):
            return everything
        corners = (
            np.minimum.reduceat(edge_boxes[:, :2], starts),
            np.maximum.reduceat(edge_boxes[:, 2:], starts),
        )
        near = np.zeros(len(starts), dtype=bool)
        near[boxes.BoxIndex(np.hstack(corners)).pairs(rings[starts])] = True
        return everything[near.repeat(np.diff(starts, append=len(rings)))]
