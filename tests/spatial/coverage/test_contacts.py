"""Which side of a line a point is on, held to exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

from airflow_gpkg_quality.spatial.coverage.contacts import sides


@pytest.mark.parametrize("origin", [0, 450_000])
@pytest.mark.parametrize("decimals", [0, 1, 12])
def test_points_on_and_next_to_a_line(origin, decimals):
    random = np.random.default_rng(decimals)
    starts, ends = origin + random.uniform(-9, 9, (2, 2, 500)).round(decimals)
    points = starts + (ends - starts) * random.choice([0, 0.25, 0.3, 1, 2], 500)
    columns = np.vstack([starts, ends, points])
    expected = []
    for x0, y0, x1, y1, x, y in (map(Fraction, column) for column in columns.T.tolist()):
        area = (x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)
        expected.append((area > 0) - (area < 0))
    assert sides(*columns).tolist() == expected
    assert set(expected) == {-1, 0, 1}
