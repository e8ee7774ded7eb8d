import struct

import numpy as np
import pyproj
import pytest
import shapely

from airflow_gpkg_quality.errors import InputError, UsageError
from airflow_gpkg_quality.steps.clip import clip
from fixtures.parcels import SOUTH, WEST, write_parcels
from tests.builder import build
from tests.steps.reading import assert_sound, rows, shapes


def clipped(tmp_path, geometries, box=(0, 0, 10, 10), **options):
    result = clip(build(tmp_path / "in.gpkg", geometries, **options), tmp_path / "out.gpkg", box=box)
    return result, tmp_path / "out.gpkg"


def circle(x):
    ring = struct.pack("<BII10d", 1, 8, 5, x - 1, 5, x, 6, x + 1, 5, x, 4, x - 1, 5)
    return struct.pack("<2sBBiBII", b"GP", 0, 1, 27700, 1, 10, 1) + ring


def test_agrees_with_a_plain_intersection(tmp_path):
    source = write_parcels(tmp_path / "in.gpkg", 400)
    centre = shapely.Point(WEST + 400, SOUTH + 400)
    area = centre.buffer(300).difference(centre.buffer(90))
    result = clip(source, tmp_path / "out.gpkg", boundary=build(tmp_path / "area.gpkg", [area]))
    wanted = {fid: cut for fid, shape in shapes(source).items() if (cut := shape.intersection(area)).area}
    found = shapes(tmp_path / "out.gpkg")
    assert found.keys() == wanted.keys()
    assert all(
        found[fid].equals(cut) and found[fid].geom_type == "MultiPolygon" for fid, cut in wanted.items()
    )
    assert result.changed.count == sum(s.overlaps(area) for s in shapes(source).values())


def test_strays_are_dropped_and_counted(tmp_path):
    hook = "POLYGON ((5 1, 15 1, 15 9, 10 9, 10 7, 13 7, 13 3, 5 3, 5 1))"
    result, out = clipped(tmp_path, [hook, shapely.box(10, 10, 20, 20)])
    assert result.counts["stray_parts"] == 2
    assert (result.changed.fids, result.removed.fids) == ([1], [2])
    assert shapes(out)[1].geom_type == "Polygon"
    assert shapes(out)[1].equals(shapely.box(5, 1, 10, 3))


def test_a_feature_cut_in_two_stays_one_row_and_the_layer_becomes_multipart(tmp_path):
    fork = "POLYGON ((5 1, 15 1, 15 9, 5 9, 5 7, 13 7, 13 3, 5 3, 5 1))"
    result, out = clipped(tmp_path, [fork, shapely.box(1, 1, 2, 2), "POLYGON EMPTY"])
    assert [(shape.geom_type, len(shape.geoms)) for shape in shapes(out).values()] == [
        ("MultiPolygon", parts) for parts in (2, 1, 0)
    ]
    assert rows(out, "SELECT geometry_type_name FROM gpkg_geometry_columns") == [("MULTIPOLYGON",)]
    assert rows(out, "SELECT type FROM pragma_table_info('parcels') WHERE name = 'geom'") == [
        ("MULTIPOLYGON",)
    ]
    assert "Polygon to MultiPolygon" in result.summary()
    assert_sound(out)


def test_points_lines_and_collections(tmp_path):
    geometries = [
        "POINT (10 10)",
        "POINT (11 10)",
        "LINESTRING (1 1, 5 10, 5 5, 15 5)",
        "GEOMETRYCOLLECTION (POINT (1 1), POINT (20 20), LINESTRING (10 5, 20 5))",
    ]
    result, out = clipped(tmp_path, geometries, geometry_type="GEOMETRY")
    assert {fid: shape.wkt for fid, shape in shapes(out).items()} == {
        1: "POINT (10 10)",
        3: "LINESTRING (1 1, 5 10, 5 5, 10 5)",
        4: "GEOMETRYCOLLECTION (POINT (1 1))",
    }
    assert result.counts["stray_parts"] == 1


def test_z_and_m_are_interpolated_along_a_line(tmp_path):
    _, out = clipped(
        tmp_path, ["LINESTRING ZM (5 5 0 100, 15 5 2 200)"], geometry_type="LINESTRING", z=1, m=1
    )
    assert shapes(out)[1].wkt == "LINESTRING ZM (5 5 0 100, 10 5 1 150)"


def test_an_m_that_cannot_be_known_is_refused(tmp_path):
    with pytest.raises(InputError, match="M values this step cannot keep"):
        clipped(tmp_path, ["POLYGON M ((5 5 1, 15 5 2, 15 15 3, 5 15 4, 5 5 1))"], m=1)


def test_only_curves_that_are_cut_are_linearised(tmp_path):
    result, out = clipped(tmp_path, [circle(5), circle(10), circle(20)], geometry_type="CURVEPOLYGON")
    assert rows(out, "SELECT geom FROM parcels WHERE fid = 1") == [(circle(5),)]
    assert (result.noted["linearised"].fids, result.removed.fids) == ([2], [3])


def test_an_unreadable_geometry_stops_the_clip(tmp_path):
    with pytest.raises(InputError, match="fid 1: the blob has no GP header"):
        clipped(tmp_path, [b"junk"])


@pytest.mark.parametrize("box", [(-1.71, 50.98, -1.705, 50.984), (-180, -90, 180, 50.982), (100, 0, 101, 1)])
def test_a_box_in_degrees_keeps_what_is_inside_it_in_degrees(tmp_path, box):
    xy = np.random.default_rng(1).uniform(0, 1000, (500, 2)) + np.array([WEST, SOUTH])
    source = build(tmp_path / "in.gpkg", list(shapely.points(xy)), geometry_type="POINT")
    clip(source, tmp_path / "out.gpkg", box=box, box_crs="epsg:4326")
    degrees = pyproj.Transformer.from_crs(27700, 4326, always_xy=True).transform(*xy.T)
    wanted = np.flatnonzero(shapely.intersects_xy(shapely.box(*box), *degrees)) + 1
    assert list(shapes(tmp_path / "out.gpkg")) == wanted.tolist()
    assert 0 < len(wanted) < 500 or box[0] == 100


def test_unusable_boundaries_are_refused(tmp_path):
    source, target = build(tmp_path / "in.gpkg"), tmp_path / "out.gpkg"
    for options in ({}, {"box": (1, 1, 0, 0)}, {"box": (0, 0, 1)}, {"box": (0, 0, 1, 1), "box_crs": "nope"}):
        with pytest.raises(UsageError, match="box"):
            clip(source, target, **options)
    for name, geometries, options, message in (
        ("a", ["POLYGON ((0 0, 1 1, 1 0, 0 1, 0 0))"], {}, "no boundary"),
        ("b", ["POINT (0 0)"], {"geometry_type": "POINT"}, "needs polygons"),
        ("c", 1, {"srs_id": -1}, "from undefined"),
    ):
        with pytest.raises(InputError, match=message):
            clip(source, target, boundary=build(tmp_path / f"{name}.gpkg", geometries, **options))


@pytest.mark.parametrize(
    ("line", "left"),
    [
        ("LINESTRING (-5 5, 8 5, 2 5)", "LINESTRING (0 5, 8 5, 2 5)"),
        ("LINESTRING (-2 2, 8 2, 8 6, 4 6, 4 1)", "LINESTRING (0 2, 8 2, 8 6, 4 6, 4 1)"),
        ("LINESTRING (2 5, 15 5, 2 5)", "MULTILINESTRING ((2 5, 10 5), (10 5, 2 5))"),
        ("MULTILINESTRING ((-5 5, 9 5), (5 1, 5 9))", "MULTILINESTRING ((0 5, 9 5), (5 1, 5 9))"),
        ("LINESTRING ZM (-8 5 0 0, 8 5 4 16, 2 5 1 22)", "LINESTRING ZM (0 5 2 8, 8 5 4 16, 2 5 1 22)"),
    ],
)
def test_a_line_that_crosses_or_retraces_itself_keeps_its_course(tmp_path, line, left):
    _, output = clipped(tmp_path, [line], geometry_type="GEOMETRY", z=2, m=2)
    assert shapes(output)[1].wkt == left


def test_a_tangled_line_keeps_the_length_that_its_edges_have_inside(tmp_path):
    points = np.random.default_rng(0).integers(-4, 15, (200, 2))
    _, output = clipped(tmp_path, [shapely.LineString(points)], geometry_type="LINESTRING")
    edges = shapely.linestrings(np.stack([points[:-1], points[1:]], axis=1))
    inside = shapely.length(shapely.intersection(edges, shapely.box(0, 0, 10, 10))).sum()
    assert shapes(output)[1].length == pytest.approx(inside)


def test_the_crs_of_a_box_may_be_an_object_and_must_fit_it(tmp_path):
    source, box = build(tmp_path / "in.gpkg", 3), (450_000, 200_000, 450_015, 200_010)
    assert clip(source, tmp_path / "out.gpkg", box=box, box_crs=pyproj.CRS(27700)).rows_out == 2
    with pytest.raises(UsageError, match="beyond the poles"):
        clip(source, tmp_path / "out.gpkg", box=box, box_crs=4326)
