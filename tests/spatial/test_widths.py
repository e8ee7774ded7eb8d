"""Widths, held to GEOS's search for the largest circle inside a polygon."""

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.widths import wider_than


@pytest.mark.parametrize("corners", [3, 4, 6, 10, 30])
@pytest.mark.parametrize("holed", [False, True])
def test_agrees_with_the_largest_circle(corners, holed):
    random = np.random.default_rng(corners)
    angles = (np.arange(corners) + random.uniform(0, 0.4, (25, corners))) * 2 * np.pi / corners
    points = random.uniform(0.2, 1, angles.shape) * np.exp(1j * angles * random.choice([-1, 1], (25, 1)))
    shapes = shapely.polygons(np.dstack([points.real, points.imag]))
    if holed:
        shapes = shapely.difference(shapes, shapely.Polygon([(0, 0), (0.05, 0), (0, 0.05)]))
    widths = 2 * shapely.length(shapely.maximum_inscribed_circle(shapes, 1e-5))
    for shape, width in zip(shapes[:, None], widths, strict=True):
        found = [wider_than(shape, width * share, MetricScale(None))[0] for share in (0.999, 1.001)]
        assert found == [True, False], shape[0].wkt
