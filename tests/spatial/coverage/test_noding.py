"""Snap rounding, held to GEOS's noding."""

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality.spatial.coverage.noding import noded, pixel_for
from airflow_gpkg_quality.spatial.edges import edges_of


@pytest.mark.parametrize("turn", [1, np.exp(0.3j)], ids=["upright", "turned"])
@pytest.mark.parametrize("seed", range(10))
def test_the_pieces_enclose_the_faces_that_geos_finds(seed, turn):
    def drawn(points):
        return shapely.linestrings(np.dstack([(points * turn).real, (points * turn).imag]) + 450_000)

    random = np.random.default_rng(seed)
    rings = drawn(np.array([[0, 2, 2 + 2j, 2j, 0]]) + np.array([[-3], [1], [-1 - 3j]]))
    starts = random.integers(-4, 4, (120, 2)) @ [1, 1j]
    lines = drawn(np.c_[starts, starts + random.choice([1, -1j, 1 + 1j, 1 - 1j, 2, 2 + 1j], len(starts))])
    shore, every = edges_of(rings), np.arange(12)
    x0, y0, x1, y1, _ = noded(shore, every, every[:0], edges_of(lines), pixel_for(shore)).pieces
    ends = np.unique(np.sort(np.c_[x0 + 1j * y0, x1 + 1j * y1]), axis=0)
    pieces = shapely.linestrings(np.dstack([ends.real, ends.imag])[ends[:, 0] != ends[:, 1]])
    assert shapely.is_simple(shapely.multilinestrings(pieces))
    ours, theirs = (
        np.sort(shapely.area(shapely.get_parts(shapely.polygonize(linework))))
        for linework in (pieces, [shapely.union_all([*rings, *lines], grid_size=1e-8)])
    )
    assert len(theirs) > 10
    assert ours[ours > 1e-5] == pytest.approx(theirs[theirs > 1e-5], abs=1e-5)
