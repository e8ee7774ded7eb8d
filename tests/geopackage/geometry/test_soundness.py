"""The shortcut may pass over a valid row, but must never vouch for one that GEOS rejects."""

import math

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality.geopackage.geometry import Geometries, soundness
from airflow_gpkg_quality.geopackage.geometry.soundness import proven_valid
from airflow_gpkg_quality.geopackage.geometry.validity import faults


@pytest.fixture(autouse=True)
def sweep_even_a_few_vertices(monkeypatch):
    monkeypatch.setattr(soundness, "FEWEST_SWEPT", 1)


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


def nested_rings(rng):
    """Rings around two centres, in any order and any grouping: islands in lakes, and holes in holes."""
    radii = rng.choice([1, 2, 4, 8, 16], rng.integers(2, 5), replace=False)
    rings = [
        star(rng, rng.integers(8, 14), roughness=0.1) * r + (40 * (rng.random() < 0.15), 0) for r in radii
    ]
    parts = np.split(np.arange(len(rings)), np.flatnonzero(rng.random(len(rings) - 1) < 0.5) + 1)
    return shapely.MultiPolygon([(rings[shell], [rings[hole] for hole in holes]) for shell, *holes in parts])


def nested_on_a_grid(rng):
    """Rays from these rings run along edges and through vertices."""
    rings = []
    for _ in range(rng.integers(2, 5)):
        (x, y), r = rng.integers(-2, 3, 2), rng.integers(1, 12)
        corners = (
            [(1, 0), (0, 1), (-1, 0), (0, -1)] if rng.random() < 0.5 else [(1, 1), (-1, 1), (-1, -1), (1, -1)]
        )
        rings.append(np.roll(corners, rng.integers(4), axis=0) * r + (x, y))
    cut = rng.integers(1, len(rings) + 1)
    return shapely.MultiPolygon([(part[0], part[1:]) for part in (rings[:cut], rings[cut:]) if part])


def a_hole_by_the_shore(rng):
    shell = star(rng, rng.integers(8, 30), roughness=0.1)
    tip = shell[0] + rng.choice([0, 0.5, rng.random()]) * (shell[1] - shell[0])
    hole = np.array([tip * (1 + rng.normal() * 10.0 ** rng.integers(-17, -8)), (0.1, 0), (0, 0.1)])
    return shapely.Polygon(shell, [np.roll(hole, rng.integers(3), axis=0)])


def a_coast_with_one_vertex_moved(rng):
    ring = np.round(star(rng, rng.integers(10, 80), roughness=0.7) * 400)
    one, other = rng.integers(0, len(ring), 2)
    ring[one] = rng.choice([ring[one], ring[other], (ring[other] + ring[other - 1]) / 2, -ring[one]])
    return shapely.Polygon(ring)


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
        nested_rings,
        nested_on_a_grid,
        a_hole_by_the_shore,
        a_coast_with_one_vertex_moved,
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
    assert vouched
    assert rejected


def test_ordinary_shapes_need_no_geos():
    rng = np.random.default_rng(2)
    shapes = [shapely.Polygon(star(rng, corners, roughness=0) * 20 + 4e5) for corners in (8, 20, 50_000)]
    shapes += [shapely.MultiPolygon([shapely.box(0, 0, 1, 1), shapely.box(2, 0, 3, 1)])]
    lake = shapely.box(0, 0, 9, 9) - shapely.box(1, 1, 8, 8)
    shapes += [lake, lake | shapely.box(4, 4, 5, 5), shapely.segmentize(lake - shapely.box(-1, 4, 2, 5), 0.1)]
    assert proven([*shapes, shapely.Point(1, 2), shapely.LineString([(0, 0), (0, 1)])]).all()


@pytest.mark.parametrize("make", [nested_rings, a_coast_with_one_vertex_moved])
def test_nearly_all_that_is_valid_is_proven(make):
    rng = np.random.default_rng(3)
    shapes = np.array([make(rng) for _ in range(400)])
    assert proven(shapes).sum() >= 0.95 * shapely.is_valid(shapes).sum() > 50


def test_one_crossing_is_found_in_a_long_coast_among_short_ones(monkeypatch):
    monkeypatch.setattr(soundness, "_LONGEST_SWEPT_RING", 50_000)
    rng = np.random.default_rng(4)
    coasts = [star(rng, corners, roughness=0.001) + corners for corners in (30, 40_000, 900, 40_000)]
    coasts[3][20_000] = coasts[3][9_000] * 2 - 40_000
    shapes = [shapely.Polygon(coast, [star(rng, 9) / 9 + len(coast)]) for coast in coasts]
    assert proven(shapes).tolist() == shapely.is_valid(shapes).tolist() == [True, True, True, False]


def test_a_tangle_is_left_to_geos():
    scribble = shapely.Polygon(np.random.default_rng(5).random((20_000, 2)))
    assert list(Geometries.from_shapes([scribble]).invalid) == [0]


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
