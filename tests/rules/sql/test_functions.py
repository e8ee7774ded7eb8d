from contextlib import closing

import pyproj
import pytest
import shapely

from airflow_gpkg_quality import check
from airflow_gpkg_quality.geopackage.connection import connect
from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.spatial.sql_functions import spatial_functions
from tests.builder import blob, build, contract

SHAPES = {
    "point": "POINT ZM (1 2 3 4)",
    "line": "MULTILINESTRING ((0 0, 4 4, 4 0, 0 4))",
    "holed": "POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0), (5 5, 5 6, 6 6, 6 5, 5 5))",
    "bow": "POLYGON ((0 0, 2 2, 2 0, 0 2, 0 0))",
    "empty": "POINT EMPTY",
}


@pytest.fixture
def connection(path):
    with closing(connect(build(path))) as opened:
        opened.add_functions(spatial_functions({code: Crs(f"EPSG:{code}") for code in (4326, 3857, 2263)}))
        yield opened


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ("ST_X(:point), ST_Y(:point), ST_Z(:point), ST_M(:point), ST_X(:line)", (1, 2, 3, 4, None)),
        ("ST_MinZ(:point), ST_MaxM(:point), ST_MaxZ(:line), ST_X(:empty)", (3, 4, None, None)),
        ("ST_NDims(:point), ST_Is3D(:line), ST_Dimension(:holed), ST_NPoints(:holed)", (4, 0, 2, 10)),
        ("ST_NRings(:holed), ST_NumInteriorRings(:holed), ST_Perimeter(:holed)", (2, 1, 40)),
        ("ST_IsValid(:bow), ST_IsSimple(:line), ST_IsClosed(:line), ST_IsRing(:line)", (0, 0, 0, 0)),
        ("ST_IsPolygonCCW(:holed), ST_IsPolygonCW(:holed), ST_NumGeometries(:empty)", (1, 0, 0)),
        ("ST_AsText(ST_EndPoint(:line)), ST_Y(ST_PointN(:line, 2))", ("POINT (0 4)", 4)),
        ("ST_Within(:point, :holed), ST_Contains(:point, :holed), ST_Disjoint(:line, :holed)", (1, 0, 0)),
        ("ST_Distance(ST_Point(4, 6), :point), ST_DWithin(ST_Point(4, 6), :point, 4.9)", (5, 0)),
        ("ST_Relate(:point, :holed), ST_Relate(:point, :holed, 'T*F**F***')", ("0FFFFF212", 1)),
        ("ST_Area(ST_Difference(ST_Envelope(:holed), :holed)), ST_SRID(ST_Centroid(:bow))", (1, 27700)),
        ("ST_IsValid(NULL), ST_Intersects(:point, x'00'), ST_Buffer(:point, NULL)", (None, None, None)),
    ],
)
def test_accessors_and_predicates(connection, calls, expected):
    blobs = {name: blob(wkt) for name, wkt in SHAPES.items()}
    assert connection.execute(f"SELECT {calls}", blobs).fetchone() == expected


@pytest.mark.parametrize("code", [4326, 3857, 2263])
@pytest.mark.parametrize("side", [0.001, 0.5])
def test_metres_on_the_ground_agree_with_the_ellipsoid(connection, code, side):
    geod, box = pyproj.Geod(ellps="WGS84"), shapely.box(-74, 40.6, -74 + side, 40.6 + side)
    far = shapely.Point(-74.7, 40.6)
    project = pyproj.Transformer.from_crs(4326, code, always_xy=True).transform
    blobs = [blob(shapely.transform(one, project, interleaved=False), code) for one in (box, far)]
    found = connection.execute("SELECT ST_Area_m2(?1), ST_Length_m(?1), ST_Distance_m(?1, ?2)", blobs)
    expected = (*geod.geometry_area_perimeter(box), geod.inv(-74, 40.6, -74.7, 40.6)[2])
    assert found.fetchone() == pytest.approx(expected, rel=2e-3)


def test_a_measure_in_degrees_says_so(path):
    build(path, [shapely.box(5, 52, 5.001, 52.001)], srs_id=4326)
    small = {name: f"SELECT fid FROM parcels WHERE {name}(geom) < 10" for name in ("ST_Area", "ST_Area_m2")}
    (blocker,) = check(path, contract(sql=small)).blocking
    assert "ST_Area is in square degrees in EPSG:4326; ST_Area_m2 is in metres" in blocker.message


def test_regexp_and_functions_also_work_in_a_where(path):
    build(path, columns={"ref TEXT": ["A1", "b2", None]})
    rules = contract(
        sql={"odd": r"SELECT fid FROM parcels WHERE ref NOT REGEXP '^[A-Z]\d$'"},
        columns={"ref": {"required": {"where": "ST_X(ST_Centroid(geom)) > 450020"}}},
    )
    assert {one.rule: one.fids for one in check(path, rules).blocking} == {
        "sql.odd": (2,),
        "column.required": (3,),
    }


def test_a_where_on_another_file_has_them_too(path, tmp_path):
    zones = {"file": str(build(tmp_path / "zones.gpkg")), "where": "ST_X(ST_Centroid(geom)) < 450020"}
    (blocker,) = check(build(path), contract(relations={"zoned": {"within": zones}})).blocking
    assert blocker.fids == (3,)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("ST_Intersects(geom, ST_Point(5, 52, 4326))", "in EPSG:27700 and the other in EPSG:4326"),
        ("ST_Area_m2(ST_Point(0, 0))", "ST_Area_m2 failed: the geometry's CRS is undefined"),
    ],
)
def test_a_function_that_cannot_answer_blocks_and_says_why(path, call, cause):
    (blocker,) = check(build(path), contract(sql={"own": f"SELECT fid FROM parcels WHERE {call}"})).blocking
    assert blocker.status == "errored" and cause in blocker.message
