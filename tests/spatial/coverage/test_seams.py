"""Gaps behind seams, held to the places that a circle cannot reach from outside."""

import numpy as np
import pytest
import shapely
from shapely import affinity, box

from airflow_gpkg_quality.rules.topology.measures import find_defects
from airflow_gpkg_quality.spatial.coverage import neighbours, seams

pytestmark = pytest.mark.usefixtures("tiling")


def gaps(shapes, metres=0.01, crs=27700):
    return list(find_defects(shapes, ["gaps"], crs=crs, tolerance_m=metres)["gaps"].findings)


def sheet(seam, through=False):
    """Nine by nine parcels without the middle one, and a seam from there to one side or to both."""
    cells = [(x, y) for x in range(0, 90, 10) for y in range(0, 90, 10) if (x, y) != (40, 40)]
    return np.array([box(x + seam * (x == 40 and (y < 40 or through)), y, x + 10, y + 10) for x, y in cells])


@pytest.mark.parametrize("through", [False, True])
@pytest.mark.parametrize(("seam", "count"), [(1e-9, 1), (1e-6, 1), (0.01, 1), (0.0101, 0)])
@pytest.mark.parametrize("turn", [0, 17])
def test_only_a_seam_wider_than_the_tolerance_opens_a_gap(seam, count, through, turn):
    shapes = [affinity.rotate(shape, turn, origin=(-4000, 900)) for shape in sheet(seam, through)]
    found = gaps(shapes)
    assert [one.size for one in found] == [pytest.approx(100, abs=0.3)] * count
    assert all({31, 39, 40, 48} <= {one.fid, *one.other_fids} for one in found)


def test_a_gap_in_a_fabric_where_no_neighbours_touch(monkeypatch):
    monkeypatch.setattr(seams, "_FEW_BRIDGES", 0)
    cells = np.delete(np.argwhere(np.ones((12, 12))) * 10.0, 26, axis=0)
    shapes = shapely.box(*(cells + 0.001).T, *(cells + 9.999).T)
    assert [one.size for one in gaps(shapes)] == [pytest.approx(100, abs=0.1)]


def test_seams_are_measured_on_the_ground():
    def in_degrees(seam):
        return shapely.transform(sheet(seam), lambda xy: xy / [55_800, 111_400] + [10, 60])

    assert [len(gaps(in_degrees(seam), crs=4326)) for seam in (0.009, 0.011)] == [1, 0]


def test_pieces_that_touch_at_points_close_a_gap():
    shapes = [box(0, 10, 10, 20), box(10, 0, 20, 10), box(20, 10, 30, 20), box(10, 20, 20, 30)]
    assert [one.size for one in gaps(shapes)] == [100]
    assert gaps(shapes, 0) == []


def test_an_island_behind_a_seam_is_no_part_of_the_gap():
    island = shapely.segmentize(box(44, 44, 46, 46), 0.5)
    (gap,) = gaps([*sheet(1e-6), island])
    assert (gap.size, gap.other_fids[-1]) == (pytest.approx(96, abs=1e-3), 80)


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_a_buffer(seed, monkeypatch):
    monkeypatch.setattr(seams, "_FEW_BRIDGES", seed % 2 * 10_000)
    random = np.random.default_rng(seed)
    cells = np.argwhere(random.random((8, 8)) < 0.8) * 10.0
    insets = random.choice([0, 1e-6, 0.002, 0.2], (len(cells), 4), p=[0.3, 0.3, 0.33, 0.07]) * [1, 1, -1, -1]
    shapes = shapely.segmentize(shapely.box(*(np.c_[cells, cells + 10] + insets).T), random.uniform(3, 15))
    shapes = shapely.transform(shapes, lambda xy: xy @ [[0.8, 0.6], [-0.6, 0.8]] + 450_000)
    land = shapely.union_all(shapes)
    free = shapely.get_parts(land.envelope.buffer(5) - shapely.union_all(shapely.buffer(shapes, 0.005)))
    found = shapely.from_wkb([one.place for one in gaps(shapes)])
    covering = [shapely.intersects(found, place).sum() for place in shapely.point_on_surface(free)]
    assert covering == [int(place.envelope.area < land.envelope.area) for place in free]
    assert shapely.area(shapely.intersection(found, land)).sum() < 1e-4
    assert sum(covering) >= len(found) > 0


def test_an_island_that_a_tile_held_back_is_cut_from_a_gap_behind_a_seam(monkeypatch):
    monkeypatch.setattr(neighbours, "_SHARE_BESIDE_SEAMS", 1)
    islands = [shapely.segmentize(box(x, y, x + 1, y + 1), 0.1) for x in (42, 47) for y in (42, 47)]
    assert [one.size for one in gaps([*sheet(1e-6), *islands])] == [pytest.approx(96, abs=1e-3)]
