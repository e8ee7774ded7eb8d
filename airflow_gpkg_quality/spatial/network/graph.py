"""The connected components of a graph."""

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Ints


def components(count: int, first: Ints, second: Ints) -> Ints:
    """For each of `count` vertices, the lowest one that the pairs connect it to.

    SciPy could do this, but takes longer to import than most networks take to check.
    """
    roots = np.arange(count)
    while (differ := first != second).any():
        first, second = first[differ], second[differ]
        np.minimum.at(roots, np.maximum(first, second), np.minimum(first, second))
        while ((further := roots[roots]) != roots).any():
            roots = further
        first, second = roots[first], roots[second]
    return roots


def strong_components(count: int, tails: Ints, heads: Ints) -> Ints:
    """A label for each of `count` vertices, shared by those that can reach each other along the arcs."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    arcs = coo_array((np.ones(len(tails), dtype=bool), (tails, heads)), shape=(count, count))
    return np.asarray(connected_components(arcs, connection="strong")[1], np.int64)
