"""A report in a notebook is a short table, and gives its findings as a GeoDataFrame."""

import geopandas
import pytest
import shapely

from airflow_gpkg_quality import check
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.results import Report
from tests.builder import build, contract, edit, square

TERMS = contract(columns={"n": {"range": [0, 0]}})


def test_a_report_is_short_and_its_text_stays_text(path):
    names = [f"<b>{number}" for number in range(30)]
    build(path, columns={f'"{name}" TEXT': ["<script>"] * 3 for name in names})
    report = check(path, contract(columns={name: {"allowed": ["a"]} for name in names}), workers=1)
    assert str(report) == repr(report)
    assert repr(report).startswith(f"<Report: {path} failed (30 failed, ")
    page = report._repr_html_()
    assert (page.count("<tr>"), "20 more" in page, len(page) < 6000) == (11, True, True)
    assert "<script>" not in page and "<b>" not in page and "&lt;script&gt;" in page


def test_the_frame_has_what_the_findings_file_has(path, tmp_path):
    build(path, 20, columns={"n INTEGER": range(20)})
    report = check(path, TERMS, report_dir=tmp_path / "report", workers=1)
    frame, stored = report.to_geodataframe(), geopandas.read_file(tmp_path / "report" / "findings.gpkg")
    assert (len(frame), frame.crs, [*frame.columns]) == (19, stored.crs, [*stored.columns])
    for name in ("rule", "feature_fid", "message", "geometry"):
        assert frame[name].tolist() == stored[name].tolist()

    edit(path, "UPDATE parcels SET fid = 100 - fid")
    assert report.to_geodataframe().geometry[0].equals(shapely.centroid(square(1)))
    with pytest.raises(UsageError, match=r"findings\.gpkg"):
        Report.model_validate_json(report.model_dump_json()).to_geodataframe()


def test_a_file_without_findings_gives_an_empty_frame_in_its_crs(path):
    frame = check(build(path), workers=1).to_geodataframe()
    assert (len(frame), frame.crs.to_epsg(), "message" in frame) == (0, 27700, True)


def test_layers_in_other_crss_are_reprojected_unless_one_is_chosen(path):
    for name, code in (("a", 27700), ("b", 4326)):
        points = geopandas.GeoSeries.from_xy([-1.5], [52.5], crs=4326).to_crs(code)
        geopandas.GeoDataFrame({"n": [1]}, geometry=points).to_file(path, layer=name)
    report = check(path, {"every_layer": TERMS["layers"]["parcels"]}, workers=1)
    first, second = report.to_geodataframe().geometry
    assert first.distance(second) < 0.01
    assert report.to_geodataframe("B").geometry.tolist() == [shapely.Point(-1.5, 52.5)]
    with pytest.raises(UsageError, match="no layer 'c'"):
        report.to_geodataframe("c")
