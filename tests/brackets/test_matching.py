import numpy as np
import pyproj
import pytest
import shapely
from shapely import MultiPoint, affinity, box

from airflow_gpkg_quality.brackets.matching import changes
from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.rules.topology.measures import find_defects
from fixtures.fabrics import ORIGIN, random_fabric

GRID, DEGREES = Crs("EPSG:27700"), Crs("EPSG:4326")
LAKE = box(0, 0, 100, 100)


def placed(shapes):
    return [affinity.translate(shape, *ORIGIN).wkb for shape in shapes]


def verdict(before, after, nudge_m=0):
    found = changes(placed(before), placed(after), GRID, GRID, nudge_m)
    return found.new, found.grown, found.gone


def in_degrees(shapes):
    project = pyproj.Transformer.from_crs(27700, 4326, always_xy=True).transform
    return shapely.transform(shapes, project, interleaved=False)


def defects(shapes, rule, crs=27700):
    return [finding.place for finding in find_defects(shapes, [rule], crs=crs)[rule].findings]


def test_removing_three_and_making_two_is_blamed_for_two():
    spots = [box(x, 0, x + 1, 1) for x in range(0, 60, 10)]
    assert verdict(spots[:4], spots[3:]) == ([1, 2], [], 3)


def test_the_pieces_of_a_defect_are_not_new():
    found = changes(placed([LAKE]), placed([box(0, 0, 40, 100), box(60, 0, 100, 100)]), GRID, GRID)
    assert (found.new, found.grown, found.gone, found.pieces) == ([], [], 0, 1)


def test_defects_that_merge_are_not_new():
    assert verdict([box(0, 0, 50, 100), box(50, 0, 100, 100)], [LAKE]) == ([], [], 0)


@pytest.mark.parametrize("later", [LAKE | box(100, 0, 101, 1), box(0, 0, 50, 100) | box(0, 100, 1, 101)])
def test_a_defect_that_takes_new_ground_has_grown_whatever_its_size(later):
    assert verdict([LAKE], [later]) == ([], [0], 0)


def test_a_nudge_within_the_steps_tolerance_is_not_blamed():
    nudged = box(-2, 0, 101, 103)
    assert verdict([LAKE], [nudged], nudge_m=5) == ([], [], 0)
    assert verdict([LAKE], [nudged], nudge_m=1) == ([], [0], 0)


def test_a_large_tolerance_does_not_excuse_swelling_or_a_new_neighbour():
    assert verdict([box(0, 0, 1, 1)], [LAKE], nudge_m=1000) == ([], [0], 0)
    assert verdict([LAKE], [box(0, 0, 99, 100), box(101, 0, 102, 1)], nudge_m=1000) == ([1], [], 0)
    assert verdict([LAKE], [box(0, 0, 100, 99), box(100, 0, 102, 1)], nudge_m=1000) == ([1], [], 0)


def test_a_small_defect_may_move_off_its_spot_but_not_multiply():
    old, moved = box(0, 0, 1, 1), [box(3, 0, 4, 1), box(0, 2, 1, 3)]
    assert verdict([old], moved, nudge_m=5) == ([0], [], 0)
    assert verdict([old], moved) == ([0, 1], [], 1)


def test_more_findings_on_the_same_spot_are_new():
    assert verdict([LAKE] * 3, [LAKE] * 6) == ([3, 4, 5], [], 0)
    assert verdict([LAKE] * 3, [LAKE.reverse()] * 6) == ([3, 4, 5], [], 0)


def test_a_tail_that_is_too_narrow_to_be_a_finding_is_no_growth():
    old = box(0, 0, 1, 0.1)
    for width, grown in (0.005, []), (0.05, [0]):
        later = old | box(1, 0, 500, width)
        assert changes(placed([old]), placed([later]), GRID, GRID, harmless_m=0.01).grown == grown


def test_points_and_lines():
    crossings = [MultiPoint([(0, 0)]), MultiPoint([(9, 9)])]
    assert verdict(crossings, [MultiPoint([(0, 0), (9, 9)])]) == ([], [], 0)
    assert verdict(crossings, [MultiPoint([(0, 0), (5, 5)])]) == ([], [0], 1)
    line = shapely.LineString([(0, 0), (10, 0)])
    assert verdict([line], [line & box(-1, -1, 4, 1), affinity.translate(line, 0, 1)]) == ([1], [], 0)


def test_without_units_places_are_compared_exactly():
    found = changes([box(0, 0, 1, 1).wkb], [box(0, 0, 1.001, 1).wkb], Crs(), Crs())
    assert found.grown == [0]


@pytest.mark.parametrize("rule", ["overlaps", "gaps"])
@pytest.mark.parametrize("seed", range(6))
def test_a_clip_or_a_reprojection_of_a_damaged_fabric_makes_nothing(seed, rule):
    shapes = random_fabric(seed, damage=0.3)
    before = defects(shapes, rule)
    clipped = shapely.intersection(shapes, shapely.Point(ORIGIN + 56).buffer(45))
    for after, crs in (
        (defects(clipped[shapely.area(clipped) > 0], rule), GRID),
        (
            defects(in_degrees(shapes), rule, 4326),
            DEGREES,
        ),
    ):
        found = changes(before, after, GRID, crs)
        assert before
        assert (found.new, found.grown) == ([], [])


@pytest.mark.parametrize("seed", range(6))
def test_a_removed_polygon_is_blamed_when_it_adds_to_the_area_of_gaps(seed):
    shapes = random_fabric(seed, damage=0.3)
    before = defects(shapes, "gaps")
    old = shapely.union_all(shapely.from_wkb(before)).buffer(0.02)
    for row in np.random.default_rng(seed).choice(len(shapes), 5, replace=False):
        after = defects(np.delete(shapes, row), "gaps")
        found = changes(before, after, GRID, GRID)
        assert (
            sorted(found.new + found.grown) == np.flatnonzero(~old.covers(shapely.from_wkb(after))).tolist()
        )
