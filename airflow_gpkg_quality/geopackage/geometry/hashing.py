"""A 64-bit digest of each geometry, from its type, structure and ordinates as numbers.

It is a polynomial over the integers modulo 2**64, so that a whole batch takes a few array operations. It
guards against chance, not against someone who sets out to forge a collision.
"""

from functools import lru_cache

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Hashes, Ints
from airflow_gpkg_quality.geopackage.geometry.layout import Layout
from airflow_gpkg_quality.geopackage.geometry.mixing import fold_halves, mix
from airflow_gpkg_quality.geopackage.geometry.vertices import Vertices, offsets_of, read_ordinates

_BASE = 0xD1342543DE82EF95


def row_hashes(layout: Layout, vertices: Vertices) -> Hashes:
    """Hash each row's geometry. A NULL or unreadable row gives 0."""
    runs = layout.runs
    rings = (runs.counts * 8 + runs.kinds).astype(np.uint64)
    for axis in (vertices.x, vertices.y):
        rings = mix(rings + _ordinate_digests(axis, vertices.offsets))
    for ordinate in (2, 3):
        which = runs.ordinates > ordinate
        if which.any():
            some = runs.select(which)
            values = read_ordinates(layout.buffer, some, ordinate, 1)[:, 0]
            with np.errstate(invalid="ignore"):
                values = np.where(np.isnan(values), np.nan, values + 0.0)
            rings[which] = mix(rings[which] + _ordinate_digests(values, offsets_of(some.counts)))
    hashes = mix((layout.types * 4 + layout.dimensions).astype(np.uint64)) + layout.nesting
    first = vertices.first_rings
    hashes[runs.rows[first]] += _polynomials(rings, np.append(first, len(rings)))
    return mix(hashes)


def _ordinate_digests(values: Floats, offsets: Ints) -> Hashes:
    return _polynomials(fold_halves(values.view(np.uint64)), offsets)


def _polynomials(terms: Hashes, offsets: Ints) -> Hashes:
    """The sum of `term * BASE**i` over each stretch, with `i` from 0 in each. Overwrites the terms."""
    if len(terms) == len(offsets) - 1:
        return terms
    powers, inverses = _powers(len(terms).bit_length())
    terms *= powers[: len(terms)]
    sums: Hashes = np.add.reduceat(terms, offsets[:-1]) * inverses[offsets[:-1]]
    return sums


@lru_cache(maxsize=6)
def _powers(bits: int) -> Hashes:
    """Two rows: the first 2**bits powers of the base, and of its inverse."""
    table = np.empty((2, 1 << bits), np.uint64)
    table[0], table[1] = _BASE, pow(_BASE, -1, 2**64)
    table[:, 0] = 1
    return table.cumprod(axis=1, out=table)
