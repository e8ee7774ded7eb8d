"""Cut edges where they meet. Only those that cross or graze another go through GEOS's slow noding."""

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Hashes, Shapes
from airflow_gpkg_quality.geopackage.geometry.mixing import hash_columns, sorted_with_positions
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.box_grid import BoxGrid
from airflow_gpkg_quality.spatial.coverage.contacts import contacts_of
from airflow_gpkg_quality.spatial.edges import Edges, edges_of


def noded(edges: Edges) -> Shapes:
    """The edges, which must have a length, as distinct lines that meet only at their ends."""
    tangled = _tangled(edges)
    loose, cut = edges.select(~tangled), edges_of(_noded_by_geos(edges.select(tangled)))
    # GEOS snaps vertices together when plain noding fails, which may tear them from the other edges.
    if not np.isin(_vertices(edges.select(tangled)), _vertices(cut)).all():
        return _noded_by_geos(edges)
    lines = _distinct(Edges.joined([loose, cut]))
    return lines.chains(_end_at_nodes(lines))


def _tangled(edges: Edges) -> Bools:
    """Which edges may meet another anywhere but end to end."""
    bounds = edges.boxes
    pairs = BoxGrid(boxes.padded(bounds, 4 * boxes.rounding(bounds))).pairs(
        np.arange(len(bounds)), boxes.MOST_PAIRS
    )
    tangled = np.full(len(bounds), pairs is None)
    if pairs is not None:
        contacts = contacts_of(edges, pairs)
        for met in (contacts.crossings, contacts.unclear, contacts.t_junctions, contacts.near_misses):
            tangled[met] = True
        # A T-junction is found where an edge starts, and no edge starts at the end of a chain.
        backwards = Edges(edges.x1, edges.y1, edges.x0, edges.y0, edges.owners)
        tangled[contacts_of(backwards, pairs[:, edges.ends_chain()[pairs].any(axis=0)]).t_junctions] = True
    return tangled


def _noded_by_geos(edges: Edges) -> Shapes:
    if not len(edges.owners):
        return np.empty(0, object)
    lines: Shapes = shapely.get_parts(shapely.union_all(shapely.multilinestrings(edges.chains())))
    return lines


def _hashes(x: Floats, y: Floats) -> Hashes:
    # Adding zero turns -0.0 into 0.0.
    return hash_columns(x + 0.0, y + 0.0)


def _vertices(edges: Edges) -> Hashes:
    return np.concatenate([_hashes(edges.x0, edges.y0), _hashes(edges.x1, edges.y1)])


def _repeated(hashes: Hashes) -> Bools:
    """Which hashes occur more than once. A few others may be included."""
    hashes, positions = sorted_with_positions(hashes)
    same, repeated = np.flatnonzero(hashes[1:] == hashes[:-1]), np.zeros(len(hashes), dtype=bool)
    repeated[positions[same]] = repeated[positions[same + 1]] = True
    return repeated


def _distinct(edges: Edges) -> Edges:
    """The edges without those that repeat another, in either direction."""
    again = _repeated(_hashes(edges.x0, edges.y0) + _hashes(edges.x1, edges.y1))
    x0, y0, x1, y1, _ = edges.select(again)
    ends = np.sort(np.column_stack([x0 + 1j * y0, x1 + 1j * y1])).view(np.float64)
    order = np.lexsort(ends.T)
    kept = np.ones(len(again), dtype=bool)
    kept[np.flatnonzero(again)[order[1:]]] = np.diff(ends[order], axis=0).any(axis=1)
    return edges.select(kept)


def _end_at_nodes(edges: Edges) -> Bools:
    """Which edges end anywhere but at a vertex that they share with the next edge alone."""
    last = edges.ends_chain()
    shared = _repeated(_hashes(np.r_[edges.x0, edges.x1[last]], np.r_[edges.y0, edges.y1[last]]))
    last[:-1] |= shared[1 : len(last)]
    return last
