"""The index of boxes, held to comparing every pair."""

import numpy as np
import pytest

from airflow_gpkg_quality.rules.topology.boxes import EVERYWHERE, BoxIndex


def scatter(random, count, kind):
    corners, sizes = random.integers(0, 60, (count, 2)).astype(float), random.integers(0, 4, (count, 2))
    if kind == "unlike":
        sizes[::9] *= 30
    elif kind == "one far away":
        corners[0] += 1e9
    elif kind == "in a row":
        corners[:, 1] = sizes[:, 1] = 0
    elif kind == "one point":
        corners[:] = sizes[:] = 0
    found = np.hstack([corners, corners + sizes]) / 10
    found[3::17] = np.nan
    return found


@pytest.mark.parametrize("kind", ["even", "unlike", "one far away", "in a row", "one point"])
@pytest.mark.parametrize("count", [5, 300, 2100])
def test_finds_each_meeting_once(kind, count):
    random = np.random.default_rng(count)
    ours, others = scatter(random, 200, kind), scatter(random, count, kind)
    others[1], others[2] = EVERYWHERE, others[2] - 100
    meet = (others[:, None, :2] <= ours[:, 2:]) & (others[:, None, 2:] >= ours[:, :2])
    asked, found = BoxIndex(ours).meeting(others)
    assert (np.diff(asked) >= 0).all()
    assert np.array_equal(np.sort(asked * len(ours) + found), np.flatnonzero(meet.all(axis=2)))
