"""Noding, held to GEOS's noding of all the edges."""

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality.spatial.coverage.noding import noded
from airflow_gpkg_quality.spatial.edges import edges_of


@pytest.mark.parametrize("turn", [1, np.exp(0.3j)], ids=["upright", "turned"])
@pytest.mark.parametrize("seed", range(10))
def test_the_lines_enclose_the_faces_that_geos_finds(seed, turn):
    random = np.random.default_rng(seed)
    steps = random.choice([1, -1, 1j, -1j, 1 + 1j, 1 - 1j, 2], (25, 8))
    points = (random.integers(-4, 4, (25, 2)) @ [[1], [1j]] + steps.cumsum(axis=1)) * turn
    lines = shapely.linestrings(np.dstack([points.real, points.imag]))
    ours, theirs = (
        np.sort(shapely.area(shapely.get_parts(shapely.polygonize(linework))))
        for linework in (noded(edges_of(lines)), [shapely.union_all(lines)])
    )
    assert len(theirs) > 10
    assert ours[ours > 1e-9] == pytest.approx(theirs[theirs > 1e-9])
