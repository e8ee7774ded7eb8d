"""Each step keeps Z and M, or names the features whose values it cannot keep."""

import struct
from functools import partial

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality.errors import InputError
from airflow_gpkg_quality.steps.clip import clip
from airflow_gpkg_quality.steps.dissolve import dissolve
from airflow_gpkg_quality.steps.repair import repair
from airflow_gpkg_quality.steps.simplify import simplify
from tests.blobs import header
from tests.builder import build
from tests.solids import house
from tests.steps.reading import rows, shapes

cut = partial(clip, box=(0, 0, 10, 10))
thin = partial(simplify, tolerance_m=1)
HOUSE = shapely.MultiPolygon(house(5, 1)).wkt


def run(tmp_path, step, geometries):
    source = build(tmp_path / "in.gpkg", geometries, geometry_type="GEOMETRY", z=2, m=2)
    return step(source, tmp_path / "out.gpkg"), tmp_path / "out.gpkg"


def vertices(shape):
    return shapely.get_coordinates(shape, include_z=True)


def level(x, z, size=4):
    return shapely.force_3d(shapely.box(x, 0, x + size, size), z).wkt


def arc(code, *values):
    return header() + struct.pack(f"<BII{len(values)}d", 1, code, 3, *values)


@pytest.mark.parametrize(
    ("step", "given", "left"),
    [
        (cut, ["LINESTRING Z (1 1 0, 5 1 0, 5 1 9, 15 1 9)"], "LINESTRING Z (1 1 0, 5 1 0, 5 1 9, 10 1 9)"),
        (cut, ["MULTIPOINT Z (1 1 0, 1 1 -9, 50 1 0)"], "MULTIPOINT Z ((1 1 0), (1 1 -9))"),
        (
            cut,
            ["MULTILINESTRING Z ((1 1 0, 1 1 -9), (50 1 0, 50 1 -9))"],
            "MULTILINESTRING Z ((1 1 0, 1 1 -9))",
        ),
        (cut, ["LINESTRING M (1 1 0, 5 1 4, 5 1 8, 15 1 18)"], "LINESTRING M (1 1 0, 5 1 4, 5 1 8, 10 1 13)"),
        (cut, ["LINESTRING M (1 1 NaN, 15 1 NaN)"], "LINESTRING M (1 1 NaN, 10 1 NaN)"),
        (
            cut,
            ["POLYGON M ((5 5 7, 25 5 7, 5 25 7, 5 5 7))"],
            "POLYGON M ((5 5 7, 5 10 7, 10 10 7, 10 5 7, 5 5 7))",
        ),
        (
            dissolve,
            ["LINESTRING Z (0 5 9, 9 5 9)", "LINESTRING Z (5 0 0, 5 9 0)", "LINESTRING Z (5 0 0, 5 9 0)"],
            "MULTILINESTRING Z ((0 5 9, 9 5 9), (5 0 0, 5 9 0))",
        ),
        (
            cut,
            ["POLYGON M ((0 0 1, 20 0 1, 0 8 1, 0 0 1), EMPTY)"],
            "POLYGON M ((0 0 1, 0 8 1, 10 4 1, 10 0 1, 0 0 1))",
        ),
        (
            repair,
            ["MULTILINESTRING ZM ((0 0 0 1, 0 0 9 2), (1 1 1 1, 1 1 1 1), (2 2 2 3, 2 2 8 4, 3 3 3 5))"],
            "MULTILINESTRING ZM ((0 0 0 1, 0 0 9 2), (2 2 2 3, 2 2 8 4, 3 3 3 5))",
        ),
        (dissolve, ["POINT Z (1 1 0)", "POINT Z (1 1 5)"], "MULTIPOINT Z ((1 1 0), (1 1 5))"),
        (dissolve, ["POINT M (1 1 3)", "POINT M (1 1 3)"], "POINT M (1 1 3)"),
        (
            dissolve,
            ["LINESTRING Z (1 1 0, 1 1 -5)", "LINESTRING Z (1 1 -5, 1 1 -9)"],
            "MULTILINESTRING Z ((1 1 0, 1 1 -5), (1 1 -5, 1 1 -9))",
        ),
        (
            dissolve,
            [level(0, 3), level(2, 3)],
            "POLYGON Z ((0 0 3, 0 4 3, 2 4 3, 4 4 3, 6 4 3, 6 0 3, 4 0 3, 2 0 3, 0 0 3))",
        ),
        (thin, ["LINESTRING Z (0 0 0, 5 0 15, 10 0 30, 20 0 0)"], "LINESTRING Z (0 0 0, 10 0 30, 20 0 0)"),
        (thin, ["LINESTRING M (0 0 0, 5 0 5, 10 0 10, 20 0 900)"], "LINESTRING M (0 0 0, 10 0 10, 20 0 900)"),
        (
            thin,
            ["LINESTRING Z (0 0 0, 9 0 0, 9 0 50, 20 0 50)"],
            "LINESTRING Z (0 0 0, 9 0 0, 9 0 50, 20 0 50)",
        ),
    ],
)
def test_what_is_kept(tmp_path, step, given, left):
    (found,) = shapes(run(tmp_path, step, given)[1]).values()
    assert (found.normalize() if found.geom_type == "Polygon" else found).wkt == left


def gable(rise, shift=0):
    """Two roof planes that meet along a ridge. With a shift they share only a part of it."""
    west, east = shift, shift + 10
    return [
        f"POLYGON Z ((0 0 0, 10 0 0, 10 5 {rise}, 0 5 {rise}, 0 0 0))",
        f"POLYGON Z (({west} 5 {rise}, {east} 5 {rise}, {east} 10 0, {west} 10 0, {west} 5 {rise}))",
    ]


WARPED = "POLYGON Z ((20 0 0, 30 0 0, 30 9 4, 20 9 0, 20 0 0))"


@pytest.mark.parametrize(
    ("given", "parts"), [(gable(0.005), 1), ([WARPED, WARPED], 1), ([WARPED, level(0, 3), level(4, 3)], 2)]
)
def test_dissolve_merges_faces_that_have_no_ridge_between_them(tmp_path, given, parts):
    (found,) = shapes(run(tmp_path, dissolve, given)[1]).values()
    assert shapely.get_num_geometries(found) == parts
    assert set(map(tuple, vertices(found))) == set(map(tuple, vertices(shapely.from_wkt(given))))


PYRAMID = [
    f"POLYGON Z (({a} 0, {b} 0, 5 5 9, {a} 0))"
    for a, b in (("0 0", "10 0"), ("10 0", "10 10"), ("10 10", "0 10"), ("0 10", "0 0"))
]


@pytest.mark.parametrize(
    ("step", "given", "message"),
    [
        (cut, ["POLYGON Z ((5 5 0, 15 5 0, 15 15 9, 5 15 0, 5 5 0))"], "Z values"),
        (cut, ["POLYGON Z ((1 1 0, 2 1 0, 2 1 5, 15 1 5, 15 4 5, 1 1 0))"], "Z values"),
        (cut, [HOUSE], "3D faces"),
        (cut, [arc(2008, 5, 1, 0, 9, 5, 1, 13, 1, 2)], "M values"),
        (dissolve, [level(0, 0), level(4, 3)], "Z values"),
        (dissolve, [level(1, 9, size=1), level(0, 0)], "Z values"),
        (dissolve, PYRAMID, "Z values"),
        (dissolve, gable(3), "Z values"),
        (dissolve, gable(-3), "Z values"),
        (dissolve, gable(0.05), "Z values"),
        (dissolve, gable(3, shift=8), "Z values"),
        (dissolve, [HOUSE, level(50, 0)], "Z values"),
        (dissolve, ["LINESTRING (0 0, 1 1)", "LINESTRING Z (5 5 5, 6 6 6)"], "Z values"),
        (dissolve, [arc(2008, 5, 1, 0, 9, 5, 1, 13, 1, 2), "LINESTRING M (0 0 0, 1 1 1)"], "M values"),
    ],
)
def test_what_stops_a_step(tmp_path, step, given, message):
    with pytest.raises(InputError, match=f"{message}.*fid 1:"):
        run(tmp_path, step, given)
    assert not (tmp_path / "out.gpkg").exists()


@pytest.mark.parametrize("step", [thin, repair, partial(clip, box=(-99, -99, 99, 99))])
def test_sound_shapes_that_need_no_change_keep_their_bytes(tmp_path, step):
    given = [HOUSE, "LINESTRING Z (1 1 0, 1 1 -5, 1 1 -9)", arc(2008, 5, 31, 0, 9, 35, 1, 13, 31, 2)]
    result, out = run(tmp_path, step, given)
    assert (result.changed.count, result.noted) == (0, {})
    assert rows(out, "SELECT geom FROM parcels") == rows(tmp_path / "in.gpkg", "SELECT geom FROM parcels")


def test_an_arc_keeps_its_height_when_it_is_cut(tmp_path):
    _, out = run(tmp_path, cut, [arc(1008, 5, 1, 7, 9, 5, 7, 13, 1, 7)])
    assert set(vertices(shapes(out)[1])[:, 2]) == {7}


def test_the_heights_of_a_boundary_stay_out_of_the_result(tmp_path):
    boundary = build(tmp_path / "boundary.gpkg", [level(1, 500)], z=1)
    _, out = run(tmp_path, partial(clip, boundary=boundary), [level(0, 2), shapely.box(0, 0, 4, 4).wkt])
    raised, flat = shapes(out).values()
    assert (set(vertices(raised)[:, 2]), flat.has_z) == ({2}, False)


@pytest.mark.parametrize(
    "step", [partial(clip, box=(420_013.7, 120_011.3, 420_071.9, 120_066.1)), dissolve, repair]
)
def test_whatever_lay_on_a_slope_still_does(tmp_path, step):
    def height(xy):
        return 100 + 0.3 * (xy[:, 0] - 420_000) - 0.1 * (xy[:, 1] - 120_000)

    corners = np.random.default_rng(2).uniform(0, 100, (80, 7 if step is repair else 3, 2))
    corners += [420_000, 120_000]
    result, out = run(tmp_path, step, [shapely.Polygon(np.c_[xy, height(xy)]) for xy in corners])
    found = vertices(list(shapes(out).values()))
    assert result.changed.count
    assert "unrepaired" not in result.noted
    assert found[:, 2] == pytest.approx(height(found), abs=1e-6)


@pytest.mark.parametrize("method", ["shared", "feature"])
def test_no_vertex_is_further_than_the_tolerance_from_its_simplified_path(tmp_path, method):
    random = np.random.default_rng(3)
    plan = np.cumsum(random.uniform(-0.2, 1, (200, 2)), axis=0)
    given = [shapely.LineString(np.c_[plan, np.cumsum(random.normal(0, 0.5, 200))]) for _ in range(2)]
    for x in range(200, 600, 50):
        ring = shapely.get_coordinates(shapely.Point(x, 0).buffer(20))[:-1]
        given.append(shapely.Polygon(np.c_[ring, random.normal(0, 0.5, len(ring))]))
    result, out = run(tmp_path, partial(thin, method=method), given)
    assert result.counts["vertices_after"] < 0.7 * result.counts["vertices_before"]
    for before, after in zip(given, map(vertices, shapes(out).values()), strict=True):
        starts, steps = after[:-1], np.diff(after, axis=0)
        for point in vertices(before):
            shares = np.clip(((point - starts) * steps).sum(axis=1) / (steps**2).sum(axis=1), 0, 1)
            assert np.linalg.norm(starts + shares[:, None] * steps - point, axis=1).min() <= 1.005


@pytest.mark.parametrize("method", ["structure", "linework"])
@pytest.mark.parametrize(
    "broken",
    [
        "POLYGON Z ((0 0 0, 9 9 0, 9 0 5, 0 9 5, 0 0 0))",
        "POLYGON M ((0 0 0, 9 9 0, 9 0 5, 0 9 5, 0 0 0))",
        "MULTIPOLYGON Z (((0 0 0, 9 0 9, 9 0 0, 0 0 9, 0 0 0)), ((0 5 0, 9 5 0, 9 9 0, 0 5 0)))",
        shapely.multipolygons(shapely.from_wkt(gable(3))).wkt.replace("10 10 0", "10 10 1"),
        HOUSE.replace("5 5 9", "5 5 12", 1).replace("15 9 0", "15 9 3", 1),
    ],
)
def test_repair_leaves_what_it_would_flatten(tmp_path, broken, method):
    result, _ = run(tmp_path, partial(repair, method=method), [broken])
    assert (result.changed.count, result.noted["unrepaired"].fids) == (0, [1])


def test_repair_closes_a_wall_without_flattening_it(tmp_path):
    wall = header() + struct.pack("<BIII12d", 1, 1003, 1, 4, 0, 0, 0, 9, 0, 0, 9, 1e-9, 5, 0, 1e-9, 5)
    _, out = run(tmp_path, repair, [wall])
    assert vertices(shapes(out)[1])[:, 2].tolist() == [0, 0, 5, 5, 0]
