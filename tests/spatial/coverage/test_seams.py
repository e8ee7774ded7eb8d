"""Gaps behind seams, held to the places that a circle cannot reach from outside."""

import numpy as np
import pytest
import shapely
from shapely import affinity, box

from airflow_gpkg_quality.rules.topology.measures import find_defects
from fixtures.fabrics import damaged
from fixtures.parcels import parcel_shapes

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


def test_a_gap_in_a_fabric_where_no_neighbours_touch():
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
def test_agrees_with_a_buffer(seed):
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


def test_an_island_that_a_tile_held_back_is_cut_from_a_gap_behind_a_seam():
    islands = [shapely.segmentize(box(x, y, x + 1, y + 1), 0.1) for x in (42, 47) for y in (42, 47)]
    assert [one.size for one in gaps([*sheet(1e-6), *islands])] == [pytest.approx(96, abs=1e-3)]


def assert_finds_what_a_circle_cannot_leave(shapes):
    land = shapely.union_all(shapely.buffer(shapes, 0.005, quad_segs=32))
    free = shapely.get_parts(land.envelope.buffer(5) - land)
    free = free[shapely.area(shapely.envelope(free)) < land.envelope.area]
    found = shapely.from_wkb([one.place for one in gaps(shapes)])
    roomy = shapely.point_on_surface(free[shapely.area(free) > 1e-5])
    assert len(roomy)
    assert [shapely.intersects(found, place).sum() for place in roomy] == [1] * len(roomy)
    assert all(shapely.intersects(gap, free).any() for gap in found)
    assert shapely.is_valid(found).all()


@pytest.mark.parametrize("turn", [[[1, 0], [0, 1]], [[0.8, 0.6], [-0.6, 0.8]]], ids=["upright", "turned"])
@pytest.mark.parametrize("seam", [1e-10, 1e-9, 1e-8, 1e-7, 1e-6])
def test_seams_as_thin_as_rounding_make_no_gap_of_a_parcel(seam, turn):
    random = np.random.default_rng(3)
    cells = np.argwhere(random.random((10, 10)) < 0.85) * 10.0
    insets = random.choice([seam, 3 * seam, 0.2], (len(cells), 4), p=[0.8, 0.15, 0.05]) * [1, 1, -1, -1]
    shapes = shapely.segmentize(shapely.box(*(np.c_[cells, cells + 10] + insets).T), 6)
    assert_finds_what_a_circle_cannot_leave(shapely.transform(shapes, lambda xy: xy @ turn + 450_000))


@pytest.mark.parametrize("seed", range(12))
def test_parcels_that_were_each_reprojected_alone(seed):
    random = np.random.default_rng(seed)
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(random.random((120, 2)) * 100)))
    cells = shapely.intersection(cells, box(0, 0, 100, 100))[random.random(len(cells)) < 0.9]
    insets = random.choice(random.choice([1e-10, 1e-9, 1e-8, 1e-6, 0.002], 2), len(cells))
    rings = [shapely.get_coordinates(one)[:-1] for one in shapely.buffer(cells, -insets, join_style="mitre")]
    noise = [1e-10, 1e-8, 1e-7][seed % 3]
    shapes = [shapely.Polygon(ring + 450_000 + random.normal(0, noise, ring.shape)) for ring in rings]
    assert_finds_what_a_circle_cannot_leave(np.array(shapes))


def test_a_hole_is_one_gap_though_seams_cross_it():
    frame = shapely.segmentize(box(-9, -9, 129, 129) - box(0, 0, 120, 120), 5)
    quarters = shapely.intersection(frame, [box(x, y, x + 80, y + 80) for x in (-20, 60) for y in (-20, 60)])
    cells = np.argwhere(np.random.default_rng(0).random((12, 12)) < 0.8) * 10.0
    parcels = shapely.box(*(cells + 0.001).T, *(cells + 9.999).T)
    (gap,) = gaps([*quarters, *parcels])
    assert gap.size == pytest.approx(120**2 - shapely.area(parcels).sum())
    assert len(gap.other_fids) == len(parcels) + 3


@pytest.mark.parametrize("seed", range(3))
def test_neither_tiles_nor_where_rings_start_change_the_gaps(seed, monkeypatch):
    shapes = damaged(parcel_shapes(np.arange(225), 225), 0.7, "shrink", seed)
    found = {(one.fid, one.other_fids): one.size for one in gaps(shapes)}
    monkeypatch.undo()
    rolled = [shapely.Polygon(np.roll(shapely.get_coordinates(one)[:-1], 3, axis=0)) for one in shapes]
    assert len(found) > 5
    assert {(one.fid, one.other_fids): one.size for one in gaps(rolled)} == pytest.approx(found, abs=1e-4)


def test_a_stray_feature_far_away_closes_no_seam():
    stray = box(9e10, 9e10, 9e10 + 99, 9e10 + 99)
    assert [len(gaps([*sheet(seam), stray])) for seam in (0.009, 0.011)] == [1, 0]


def test_a_tolerance_as_small_as_rounding():
    shapes = shapely.transform(sheet(1e-9), lambda xy: xy @ [[0.8, 0.6], [-0.6, 0.8]] + 450_000)
    assert max(one.size for one in gaps(shapes, 1e-9)) == pytest.approx(100)


def test_a_hair_that_rounding_flattens_hides_no_gap():
    frame = box(0, 0, 100, 100) - box(10, 10, 90, 90) - box(50, 0, 50.001, 10)
    cells = np.argwhere(np.ones((10, 10))) * 10.0
    parcels = shapely.intersection(frame, shapely.box(*cells.T, *(cells + 10).T))
    island = shapely.segmentize(box(14, 14, 16, 16), 0.5)
    hair = box(17, 15, 18, 15 + 1e-12)
    (gap,) = gaps([*parcels[shapely.area(parcels) > 0], island, hair])
    assert gap.size == pytest.approx(80**2 - 4, abs=0.1)
