"""Orientation, simplicity, parts, vertices, and ranges of area, length and Z."""

import numpy as np
import pyproj
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from airflow_gpkg_quality import check
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.rules.geometry.simple import not_simple
from airflow_gpkg_quality.spatial.reprojection import move_vertices
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.sizes import areas_m2, lengths_m
from tests.builder import build, contract

pytestmark = pytest.mark.usefixtures("unforked")
CCW, CW = "(0 0, 9 0, 9 9, 0 9, 0 0)", "(0 0, 0 9, 9 9, 9 0, 0 0)"
SHAPES = [
    f"POLYGON ({CCW}, (1 1, 1 2, 2 2, 2 1, 1 1))",
    f"MULTIPOLYGON (({CW}))",
    f"POLYGON ({CCW}, (1 1, 2 1, 2 2, 1 1))",
    "POLYGON ((0 0, 0 9, 12 0, 12 3, 0 0))",
    "LINESTRING (0 0, 4 4, 4 0, 0 4)",
    "MULTILINESTRING Z ((0 0 5, 3 0 6), (3 0 6, 3 4 -9999))",
    "POINT Z (1 1 5)",
    "GEOMETRYCOLLECTION (POINT (1 1), LINESTRING (0 0, 1 1))",
    "POLYGON EMPTY",
    None,
]


def judged(path, key, setting, shapes=SHAPES, **options):
    build(path, shapes, geometry_type="GEOMETRY", z=2, **options)
    return check(path, contract(geometry={key: setting})).record(f"geometry.{key}")


@pytest.mark.parametrize(
    ("key", "setting", "fids", "checked"),
    [
        ("orientation", "counter-clockwise", (2, 3, 4), 4),
        ("orientation", "CW", (1, 3), 4),
        ("simple", True, (4, 5), 8),
        ("single_part", True, (6, 8), 8),
        ("max_vertices", 9, (1,), 8),
        ("area", [80, 80.5], (2, 4, 5, 6, 7, 8), 8),
        ("area", {"value": [0, 81], "exclusive": "both"}, (2, 5, 6, 7, 8), 8),
        ("length", [None, 7], (1, 2, 3, 4, 5), 8),
        ("z", [0, None], (6,), 2),
    ],
)
def test_the_offenders_are_found(path, key, setting, fids, checked):
    record = judged(path, key, setting)
    assert (record.fids, record.checked, record.blocks) == (fids, checked, True)


@pytest.mark.parametrize(
    ("key", "setting", "places"),
    [("simple", True, [(9, 2.25), (2, 2)]), ("z", [0, 9], [(3, 4)]), ("orientation", "cw", [(0, 0), (0, 0)])],
)
def test_a_finding_is_shown_at_the_fault(path, key, setting, places):
    assert [one.at for one in judged(path, key, setting).examples] == places


def test_a_range_of_z_fails_on_a_layer_that_lost_its_heights(path):
    record = judged(path, "z", {"value": [0, 9], "max_count": 5}, SHAPES[:2])
    assert (record.blocks, record.message) == (True, "no geometry has a Z")


def test_metres_labelled_as_degrees_have_no_area(path):
    shapes = [shapely.box(0, 0, 1, 1), shapely.box(450_000, 200_000, 450_010, 200_010)]
    record = judged(path, "area", [1, None], shapes, srs_id=4326)
    assert record.fids == (2,)
    assert "cannot be measured" in record.message


POINTS = st.tuples(st.integers(0, 4), st.integers(0, 4))
LINES = st.lists(POINTS, min_size=2, max_size=5).map(shapely.LineString)
POLYGONS = st.lists(POINTS, min_size=4, max_size=6).map(shapely.Polygon)


@given(
    st.lists(
        LINES
        | POLYGONS
        | st.lists(LINES, min_size=1, max_size=2).map(shapely.MultiLineString)
        | st.lists(POINTS, min_size=1, max_size=3).map(shapely.MultiPoint),
        max_size=12,
    )
)
def test_simplicity_is_what_geos_says(shapes):
    expected = [row for row, shape in enumerate(shapes) if not shape.is_simple]
    assert not_simple(Geometries.from_shapes(shapes)).tolist() == expected


@pytest.mark.parametrize(
    ("code", "east", "north", "error"),
    [
        (4326, 10, 60, 5e-4),
        (3857, 10, 60, 2e-3),
        (3035, -15, 64, 1e-3),
        (2263, -74, 40.7, 1e-2),
        (4807, 2, 47, 5e-4),
    ],
)
def test_sizes_are_those_on_the_ellipsoid(code, east, north, error):
    corners = np.array([(0, 0), (1, 0), (0, 1)])
    triangles = [shapely.Polygon(corners * size + (east, north)) for size in (0.001, 0.05, 1, 15)]
    shapes = np.array(
        [*triangles, triangles[3] - shapely.Point(east + 3, north + 3).buffer(2), triangles[2].boundary]
    )
    shapes, crs, geod = shapely.orient_polygons(shapes), pyproj.CRS(code), pyproj.Geod(ellps="WGS84")
    geometries = Geometries.from_shapes([None, *move_vertices(shapes, pyproj.CRS(4326), crs)])
    areas = [geod.geometry_area_perimeter(shape)[0] * (shape.area > 0) for shape in shapes]
    lengths = [geod.geometry_length(shape.boundary if shape.area else shape) for shape in shapes]
    assert areas_m2(geometries, MetricScale(crs)) == pytest.approx([0, *areas], error)
    assert lengths_m(geometries, MetricScale(crs)) == pytest.approx([0, *lengths], error)


def test_a_size_does_not_depend_on_the_other_rows_of_its_batch():
    county, far_away = shapely.box(400_000, 200_000, 450_000, 250_000), shapely.box(2e6, 0, 2.1e6, 1e5)
    areas = areas_m2(Geometries.from_shapes([county, far_away]), MetricScale(pyproj.CRS(27700)))
    assert areas[0] == county.area
    assert areas[1] < 0.95 * far_away.area
