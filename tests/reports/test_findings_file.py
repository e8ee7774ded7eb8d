import pyogrio
import pyproj
import pytest
import shapely

from airflow_gpkg_quality import check
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.findings import Finding, Findings
from airflow_gpkg_quality.reports import features
from tests.builder import build, contract, edit, square
from tests.reports.scenes import BOWTIE, CONTRACT, faulty, grid


@pytest.fixture
def written(tmp_path):
    """Check a file, and read its findings back through GDAL."""

    def write(path, terms=None, layer="findings"):
        report = check(path, terms, report_dir=tmp_path / "report")
        found = tmp_path / "report" / "findings.gpkg"
        own = check(found, levels=["file", "layer"])
        assert own.passed
        indexes = [one for one in check(found).results if one.rule == "geometry.spatial_index"]
        assert all(one.status != "failed" for one in indexes)
        assert all("undefined" in record.message for record in own.warnings)
        assert sum(one.count for one in own.manifest.layers.values()) == sum(
            map(len, report.findings.values())
        )
        return pyogrio.read_dataframe(found, layer=layer)

    return write


def test_attribute_and_geometry_failures_have_their_features(path, written, tmp_path):
    rows = written(faulty(path), CONTRACT)
    assert sorted(one.name for one in (tmp_path / "report").iterdir()) == [
        "findings.gpkg",
        "junit.xml",
        "report.html",
    ]
    assert rows.crs == "EPSG:27700"
    assert rows[["rule", "layer", "feature_fid", "business_id", "severity"]].to_numpy().tolist() == [
        ["column.range", "parcels", 2, "102", "error"],
        ["geometry.valid", "parcels", 5, str(2**53 + 1), "error"],
    ]
    assert rows.message[0] == "area is -1.0"
    assert list(rows.geometry) == [square(1), shapely.from_wkt(BOWTIE)]
    assert (rows.x[1], rows.y[1]) == (450510, 200510)


def test_it_holds_every_finding_and_not_just_the_first(path, written):
    assert list(written(grid(path, 30, bad=700), CONTRACT).feature_fid) == list(range(1, 701))


def test_the_index_finds_each_place_and_follows_edits(path, written, tmp_path):
    rows, found = written(grid(path, 30, bad=700), CONTRACT), tmp_path / "report" / "findings.gpkg"
    assert pyogrio.read_info(found)["capabilities"]["fast_spatial_filter"]
    box = rows.geometry[650].centroid.buffer(1).bounds
    assert list(pyogrio.read_dataframe(found, bbox=box).feature_fid) == [651]
    pyogrio.write_dataframe(rows[650:651], found, layer="findings", append=True)
    assert list(pyogrio.read_dataframe(found, bbox=box).feature_fid) == [651, 651]


def test_a_passing_file_replaces_the_findings_of_the_run_before(path, written):
    written(grid(path, 3, bad=2), CONTRACT)
    assert written(grid(path, 3), CONTRACT).empty


def test_a_fault_with_a_shape_of_its_own_has_that_shape(path, written):
    build(path, [square(0), shapely.box(450_005, 200_000, 450_020, 200_010)])
    rows = written(path, contract(topology={"overlaps": "error"}))
    assert rows.geometry[0].equals(shapely.box(450_005, 200_000, 450_010, 200_010))
    assert rows.other_fids[0] == "2"


def test_each_crs_has_a_table(path, written):
    faulty(path)
    build(path, ["POLYGON ((0 50, 1 51, 1 50, 0 51, 0 50))"], layer="zones", srs_id=4326)
    assert set(written(path).layer) == {"parcels"}
    rows = written(path, layer="findings_2")
    assert (rows.crs, list(rows.layer)) == ("EPSG:4326", ["zones"])


def test_a_crs_without_a_code_is_kept(path, written):
    own = pyproj.CRS("+proj=tmerc +lon_0=7.25 +x_0=1234 +ellps=GRS80 +units=us-ft")
    edit(
        faulty(path),
        "UPDATE gpkg_spatial_ref_sys SET organization = 'NONE', definition = ? WHERE srs_id = 27700",
        own.to_wkt("WKT1_GDAL"),
    )
    assert written(path).crs.equals(own)


def test_no_crs_is_not_turned_into_one(path, written):
    assert not written(faulty(path, srs_id=0)).crs.is_geographic


def test_unreadable_null_and_measured_geometries_give_a_sound_file(path, written):
    build(
        path,
        [b"junk", None, "POINT ZM (1 2 3 4)"],
        geometry_type="GEOMETRY",
        z=2,
        m=2,
        columns={"n INTEGER": [0] * 3},
    )
    rows = written(path, contract(columns={"n": {"range": [1, 2]}}))
    assert list(rows[rows.rule == "column.range"].geometry) == [None, None, shapely.Point(1, 2)]


def test_a_huge_feature_is_shown_by_a_point(path, written, monkeypatch):
    monkeypatch.setattr(features, "_LARGEST_FEATURE_BYTES", 10)
    assert written(faulty(path)).geometry[0] == shapely.Point(450510, 200510)


def test_a_file_that_cannot_be_opened_has_a_finding_without_a_place(path, written):
    path.write_bytes(b"not a database")
    assert list(written(path).rule) == ["file.readable"]


def test_damaged_pages_do_not_stop_the_report(path, written):
    data = bytearray(grid(path, 30, bad=700).read_bytes())
    data[len(data) // 3 : len(data) // 3 + 20_000] = b"\xff" * 20_000
    path.write_bytes(data)
    assert "file.integrity" in set(written(path, CONTRACT).rule)


def test_severities_and_waivers_are_told_apart(path, written):
    waiver = {"rule": "column.range", "column": "area", "id": 0, "value": -1.0, "reason": "Ransom strip"}
    rule = {"range": {"value": [1, 100], "severity": "warning"}}
    rows = written(grid(path, 2, bad=2), contract(id_column="id", columns={"area": rule}, waivers=[waiver]))
    assert rows[["business_id", "severity", "status"]].to_numpy().tolist() == [
        ["1", "warning", "failed"],
        ["0", "warning", "waived"],
    ]
    assert rows.waiver[1] == "Ransom strip"


def test_deferred_findings_are_built_once_for_the_file_and_the_map():
    builds = []

    def build_them():
        builds.append(1)
        return [Finding("gap", 2), Finding("gap", 3)]

    findings = Findings([Finding("overlap", 1)])
    findings.extend(Findings.deferred(2, [], build_them))
    built = findings.built()
    assert [[one.fid for one in built] for _ in range(2)] == [[1, 2, 3]] * 2
    assert (len(built), len(builds)) == (3, 1)


def test_the_report_never_replaces_the_file_that_it_is_about(tmp_path):
    before = faulty(tmp_path / "findings.gpkg").read_bytes()
    with pytest.raises(UsageError, match="is also the input"):
        check(tmp_path / "findings.gpkg", report_dir=tmp_path)
    assert (tmp_path / "findings.gpkg").read_bytes() == before
