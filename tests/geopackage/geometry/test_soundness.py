"""The shortcut may pass over a valid row, but must never vouch for one that GEOS rejects."""

import math

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.soundness import proven_valid
from airflow_gpkg_quality.geopackage.geometry.validity import faults


def proven(shapes):
    return proven_valid(Geometries.from_shapes(shapes).vertices)


def star(rng, corners, turns=1, roughness=0.5):
    angles = (np.arange(corners) + rng.uniform(0, 0.9, corners)) * turns * 2 * math.pi / corners
    ring = np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(1 - roughness, 1, (corners, 1))
    return ring[:: rng.choice([1, -1])]


def on_a_small_grid(rng):
    return shapely.Polygon(rng.integers(0, 5, (rng.integers(3, 8), 2)))


def wound_several_times(rng):
    return shapely.Polygon(star(rng, rng.integers(5, 90), turns=rng.integers(1, 4), roughness=0.1))


def nearly_touching_itself(rng):
    ring = star(rng, rng.integers(4, 12))
    edge = rng.integers(1, len(ring) - 1)
    ring[0] = ring[edge] + rng.choice([0, 0.5, 1, rng.random()]) * (ring[edge + 1] - ring[edge])
    ring[0] += rng.normal(size=2) * 10.0 ** rng.integers(-18, -8)
    return shapely.Polygon(ring)


def with_a_hairline_spike(rng):
    ring = np.array([(-1, -1), (1, -1), (1, 1), (0, 1), (0, 0), (0, 0), (0, 0), (-1, 1.0)])
    ring[3:7] = np.array([-rng.uniform(0.1, 0.9), 1]) * [[0.9], [0.2], [0.6], [0.95]]
    return shapely.Polygon(ring + rng.normal(size=ring.shape) * 10.0 ** rng.integers(-17, -9))


def flattened(rng):
    ring = star(rng, rng.integers(3, 9)) * [1, 10.0 ** rng.integers(-17, -9)]
    return shapely.Polygon(ring @ [[0.6, 0.8], [-0.8, 0.6]])


def with_repeated_vertices(rng):
    ring = on_a_small_grid(rng).exterior.coords
    return shapely.Polygon(np.repeat(ring, rng.integers(1, 3, len(ring)), axis=0))


def several_parts(rng):
    corners = rng.integers(0, 12, (rng.integers(1, 12), 2))
    return shapely.MultiPolygon([shapely.box(x, y, x + rng.integers(1, 3), y + 1) for x, y in corners])


def with_holes(rng):
    holes = [
        star(rng, rng.integers(3, 6)) * rng.choice([0.05, 0.2, 0.6]) + rng.uniform(-0.8, 0.8, 2)
        for _ in range(rng.integers(1, 4))
    ]
    polygon = shapely.Polygon(star(rng, rng.integers(4, 20), roughness=0.3), holes)
    return shapely.MultiPolygon([polygon, shapely.box(0, 0, 0.1, 0.1)]) if rng.random() < 0.2 else polygon


def with_holes_on_a_grid(rng):
    holes = [shapely.box(x, y, x + 1, y + 1).exterior for x, y in rng.integers(0, 8, (rng.integers(1, 3), 2))]
    return shapely.Polygon([(0, 0), (8, 0), (8, 4), (4, 8), (0, 8)], holes)


def short_lines(rng):
    return shapely.MultiLineString(list(rng.integers(0, 2, (2, 2, 2))))


@pytest.mark.parametrize(
    "make",
    [
        on_a_small_grid,
        wound_several_times,
        nearly_touching_itself,
        with_a_hairline_spike,
        flattened,
        with_repeated_vertices,
        several_parts,
        with_holes,
        with_holes_on_a_grid,
        short_lines,
    ],
)
def test_what_is_proven_is_valid_in_geos(make, seed=1):
    rng = np.random.default_rng(seed)
    shapes = np.array([make(rng) for _ in range(600)])
    vouched = rejected = 0
    for scale, shift in [(1, 0), (0.1, 0.3), (30, 6e6), (1e-7, 51), (1e-160, 0), (1e-45, 0), (1e160, 0)]:
        moved = shapely.transform(shapes, lambda xy, scale=scale, shift=shift: xy * scale + shift)
        valid = ~np.isin(np.arange(len(moved)), list(faults(moved)))
        sound = proven(moved)
        assert not (sound & ~valid).any()
        vouched, rejected = vouched + sound.sum(), rejected + (~valid).sum()
    assert vouched or make in (with_holes, with_holes_on_a_grid)
    assert rejected


def test_ordinary_shapes_need_no_geos():
    rng = np.random.default_rng(2)
    shapes = [shapely.Polygon(star(rng, corners, roughness=0) * 20 + 4e5) for corners in (8, 20, 50_000)]
    shapes += [shapely.MultiPolygon([shapely.box(0, 0, 1, 1), shapely.box(2, 0, 3, 1)])]
    assert proven([*shapes, shapely.Point(1, 2), shapely.LineString([(0, 0), (0, 1)])]).all()


def test_a_row_on_which_geos_gives_up_costs_only_that_row():
    rng = np.random.default_rng(1)
    huge = shapely.transform([with_holes_on_a_grid(rng) for _ in range(600)], lambda xy: xy * 1e160)
    invalid = Geometries.from_shapes([*huge, shapely.box(0, 0, 4, 4) - shapely.box(1, 1, 2, 2)]).invalid
    assert any(reason.startswith("GEOS cannot judge") for reason, _, _ in invalid.values())
    assert len(huge) not in invalid


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_ordinates_that_are_not_finite_are_left_to_geos(bad):
    ring = [(0, 0), (4, 0), (4, bad), (0, 4)]
    with np.errstate(all="ignore"):
        shapes = [shapely.Point(1, bad), shapely.LineString(ring), shapely.Polygon(ring)]
    assert [fault[0] for fault in Geometries.from_shapes(shapes).invalid.values()] == [
        "Invalid Coordinate"
    ] * 3
