import pyproj
import pytest

from airflow_gpkg_quality import check
from tests.builder import build, contract, edit

BRITAIN = {"extent": [400_000, 100_000, 600_000, 300_000]}


def redefine(path, organization, code, wkt):
    query = "UPDATE gpkg_spatial_ref_sys SET organization = ?, organization_coordsys_id = ?, definition = ?"
    return edit(path, f"{query} WHERE srs_id = 27700", organization, code, wkt)


def wkt(code, version="WKT1_GDAL"):
    return pyproj.CRS.from_epsg(code).to_wkt(version)


def test_a_wrong_crs_is_one_failure_and_skips_only_the_rules_about_places(path):
    build(path, srs_id=3857, columns={"id INTEGER": [1, 2, 3]})
    report = check(path, contract(crs="EPSG:27700", geometry=BRITAIN, columns={"id": {"unique": True}}))
    (failure,) = report.blocking
    assert "EPSG:3857" in failure.message and "EPSG:27700" in failure.message
    extent = report.record("geometry.extent")
    assert (extent.status, extent.count, extent.cause) == ("skipped", None, "layer.crs parcels")
    assert report.record("geometry.valid").checked == report.record("column.unique").checked == 3


@pytest.mark.parametrize(
    ("organization", "code", "definition"),
    [
        ("epsg", 27700, wkt(27700, "WKT1_ESRI")),
        ("NONE", 100_000, wkt(27700)),
        ("NONE", 100_000, wkt(27700, "WKT1_ESRI")),
        ("EPSG", 27700, "undefined"),
    ],
    ids=["esri", "custom id", "custom id and esri", "code alone"],
)
def test_a_crs_is_compared_by_meaning(path, organization, code, definition):
    redefine(build(path), organization, code, definition)
    assert check(path, contract(crs=27700)).record("layer.crs").status == "passed"


@pytest.mark.parametrize("other", [4326, 32630])
def test_an_srs_id_or_a_code_that_the_wkt_contradicts_does_not_pass(path, other):
    redefine(build(path), "NONE", 27700, wkt(other))
    assert f"EPSG:{other}" in check(path, contract(crs=27700)).blocking[0].message
    redefine(path, "EPSG", 27700, wkt(other))
    assert "its WKT defines" in check(path, contract(crs=27700)).blocking[0].message


@pytest.mark.parametrize("make", ["0", "-1", "local", "99999"])
def test_no_crs_is_undefined(path, make):
    if make == "local":
        redefine(build(path), "NONE", 100_000, 'LOCAL_CS["Site grid",UNIT["metre",1]]')
    elif make == "99999":
        redefine(
            build(path),
            "GDAL",
            99999,
            'LOCAL_CS["Undefined SRS",LOCAL_DATUM["unknown",32767],UNIT["unknown",0]]',
        )
    else:
        build(path, srs_id=int(make))
    assert check(path).record("layer.crs").warns
    assert "the CRS is undefined" in check(path, contract(crs=27700)).blocking[0].message
    assert check(path, contract(crs="undefined")).record("layer.crs").status == "passed"


def test_the_catalogue_tables_must_agree_on_the_crs(path):
    edit(build(path), "UPDATE gpkg_contents SET srs_id = 4326")
    assert "gpkg_contents gives 4326" in check(path).record("layer.crs").message
    assert check(path).record("layer.crs").blocks


@pytest.mark.parametrize(
    ("asked", "passes"),
    [("polygon", True), ("Surface", True), (["Point", "Polygon"], True), ("MULTIPOLYGON", False)],
)
def test_the_declared_type_follows_the_hierarchy(path, asked, passes):
    assert check(build(path), contract(geometry_type=asked)).record("layer.geometry_type").blocks != passes


def test_feature_count_counts_rows_and_honours_where(path):
    build(path, columns={"kind TEXT": ["a", "a", "b"]})
    assert check(path, contract(feature_count=3)).passed
    few = check(path, contract(feature_count={"value": [2, None], "where": "kind = 'b'", "max_count": 9}))
    assert "has 1 features where kind = 'b', but the contract asks for at least 2" in few.blocking[0].message


def test_a_stale_cached_count_fails_and_a_null_one_does_not(path):
    edit(build(path), "UPDATE gpkg_ogr_contents SET feature_count = 2")
    report = check(path)
    assert [record.rule for record in report.blocking] == ["layer.cached_count"]
    assert report.manifest.layers["parcels"].count == 3
    assert check(edit(path, "UPDATE gpkg_ogr_contents SET feature_count = NULL")).passed
    assert check(edit(path, "DROP TABLE gpkg_ogr_contents")).passed


@pytest.mark.parametrize(("shift", "passes"), [("0,0,0", True), ("0,500,0", False)])
def test_an_unnamed_datum_is_judged_by_its_shift(path, shift, passes):
    custom = pyproj.CRS(f"+proj=utm +zone=32 +ellps=GRS80 +towgs84={shift}").to_wkt("WKT1_GDAL")
    identified = pyproj.CRS("+proj=utm +zone=32 +ellps=GRS80").to_epsg()
    redefine(build(path), "NONE", 100_000, custom)
    assert check(path, contract(crs=identified)).record("layer.crs").blocks != passes


def test_wkt_that_cites_its_code_but_differs_warns(path):
    redefine(build(path), "EPSG", 27700, wkt(27700).replace("400000", "500000"))
    assert check(path, contract(crs=27700)).record("layer.crs").warns


def test_the_crs_may_be_any_of_a_list(path):
    build(path)
    assert check(path, contract(crs=["EPSG:4326", 27700])).record("layer.crs").status == "passed"
    record = check(path, contract(crs=["EPSG:4326", "EPSG:28992"])).record("layer.crs")
    assert record.blocks
    assert "EPSG:4326" in record.message
    assert "EPSG:28992" in record.message
