import json
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_gpkg_quality import check
from airflow_gpkg_quality.geopackage import batches
from airflow_gpkg_quality.geopackage.geometry.mixing import splitmix
from airflow_gpkg_quality.rules.drift.distribution import LOST_SHARE
from airflow_gpkg_quality.rules.drift.grid import Grid, GridAggregator, features_between
from airflow_gpkg_quality.rules.drift.losses import local_losses
from tests.builder import contract


def grid_of(points):
    batch = SimpleNamespace(geometries=SimpleNamespace(centres=points))
    return Grid.from_json(GridAggregator().merge([GridAggregator().measure(batch)], None))


def is_alarm(old, new):
    lost = min(local_losses(*features_between(old, new))[1], old.counts.sum() - new.counts.sum())
    return lost > max(10, LOST_SHARE * old.counts.sum())


def scatter(kind, count, random):
    if kind == "even":
        return random.uniform(0, random.uniform(1000, 2000), (count, 2)) + random.uniform(0, 1e6, 2)
    towns = random.uniform(-10, 10, (12, 2))
    return towns[random.zipf(1.5, count) % 12] + random.normal(0, 0.2, (count, 2))


@pytest.mark.parametrize("kind", ["even", "clustered"])
@pytest.mark.parametrize(("count", "trials"), [(60, 30), (300, 30), (1600, 20), (200_000, 1)])
def test_chance_is_quiet_and_a_strip_of_7_percent_is_not(kind, count, trials):
    random = np.random.default_rng(count)
    for _ in range(trials):
        points, others = np.split(scatter(kind, 2 * count, random), 2)
        whole = grid_of(points)
        for share in (0.03, 0.09, 0.5):
            assert not is_alarm(whole, grid_of(points[random.random(count) > share]))
        assert not is_alarm(whole, grid_of(others))
        if count >= 300:
            across, start = points[:, random.integers(2)], random.uniform(0.02, 0.9)
            low, high = np.quantile(across, [start, start + 0.07])
            assert is_alarm(whole, grid_of(points[(across < low) | (across > high)]))


def test_a_lattice_that_steps_over_the_lines_of_the_grid_has_lost_nothing():
    random = np.random.default_rng(0)
    for _ in range(20):
        points = np.mgrid[:16, :16].reshape(2, -1).T * 30 + random.uniform(0, 1e5, 2)
        assert not is_alarm(grid_of(points), grid_of(points + random.uniform(-5, 5, 2)))


@settings(max_examples=40)
@given(st.lists(st.tuples(st.floats(-1e7, 1e7), st.floats(-90, 90)), min_size=1), st.integers(4, 9))
def test_the_grid_is_the_finest_that_fits(points, most):
    fine = Grid.of_points(*np.array(points).T)
    for level in range(64):
        x, y = fine.x >> level, fine.y >> level
        expected = Counter(zip(x.tolist(), y.tolist(), strict=True))
        if len(expected) <= most and max(np.ptp(x), np.ptp(y)) < 8192:
            break
    grid = Grid.from_json(fine.reduced(most).to_json())
    assert (grid.level, grid.cells(level)) == (level, expected)


def test_the_profile_is_small_and_depends_on_neither_order_nor_batches(gate, monkeypatch):
    random = np.random.default_rng(0)
    centres = shapely.points(random.normal(300_000, 20_000, (4000, 2)))
    shapes = shapely.buffer(centres, random.lognormal(2, 2, 4000), quad_segs=1)
    shapes[:500] = shapely.boundary(shapes[:500])
    shapes[500:504] = None, shapely.Point(), shapely.Point(1e300, 0), shapely.Point(float("nan"), 1)
    ids = np.array(
        [None, 1.5, b"x", 7.0, *(n % 900 if n < 3000 else f"p{n % 50}" for n in range(3996))], object
    )

    def profile(rows):
        path = gate.file(list(shapes[rows]), columns={"id": ids[rows]}, geometry_type="GEOMETRY", index=False)
        return check(path, contract(id_column="id"), workers=1).manifest.layers["parcels"].profile

    first = profile(np.arange(4000))
    monkeypatch.setattr(batches, "BATCH_ROWS", 97)
    assert profile(random.permutation(4000)) == first
    assert len(json.dumps(first, allow_nan=False)) < 6000
    assert first["sizes"]["area"] == pytest.approx(np.nansum(shapely.area(shapes)))
    assert first["sizes"]["length"] == pytest.approx(shapely.length(shapes[:500]).sum())


def test_the_hash_behind_stored_samples_stays_as_it_is():
    # The first output of SplitMix64 from a seed of 0.
    assert splitmix(np.array([0])).tolist() == [0xE220A8397B1DCDAF]
