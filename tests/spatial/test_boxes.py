"""The index of boxes, held to comparing every pair."""

import numpy as np
import pytest

from airflow_gpkg_quality.spatial.box_grid import BoxMask
from airflow_gpkg_quality.spatial.boxes import EVERYWHERE, BoxIndex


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


@pytest.mark.parametrize("kind", ["even", "unlike", "one far away", "in a row", "one point"])
def test_pairs_leave_out_those_of_one_group(kind):
    ours, groups = scatter(np.random.default_rng(1), 1500, kind), np.arange(1500) // 7
    meet = ((ours[:, None, :2] <= ours[:, 2:]) & (ours[:, None, 2:] >= ours[:, :2])).all(axis=2)
    first, second = BoxIndex(ours).pairs(groups)
    assert np.array_equal(np.sort(first * 1500 + second), np.flatnonzero(meet & (groups[:, None] < groups)))


@pytest.mark.parametrize("kind", ["even", "unlike", "in a row"])
def test_a_mask_misses_no_meeting(kind):
    random = np.random.default_rng(2)
    ours, others = scatter(random, 3, kind), np.nan_to_num(scatter(random, 500, "even"))
    meet = (
        ((others[:, None, :2] <= ours[:, 2:]) & (others[:, None, 2:] >= ours[:, :2])).all(axis=2).any(axis=1)
    )
    answer = BoxMask(ours, others).may_meet(others)
    assert answer[meet].all()
    assert 0 < answer.sum() < 500
