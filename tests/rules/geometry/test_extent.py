import pytest

from airflow_gpkg_quality import check
from tests.builder import build, contract, edit, square

ENGLAND = [400_000, 100_000, 600_000, 300_000]


def extent(tmp_path, geometries, box=None, srs_id=27700):
    path = build(tmp_path / "delivery.gpkg", geometries, geometry_type="GEOMETRY", srs_id=srs_id)
    return check(path, contract(geometry={"extent": box}) if box else None).record("geometry.extent")


def test_a_feature_must_lie_wholly_inside_but_may_touch_the_edge(tmp_path):
    crossing = "LINESTRING (599999 200000, 600000.001 200000)"
    record = extent(tmp_path, ["POINT (400000 300000)", crossing, None, square(0)], ENGLAND)
    assert (record.fids, record.checked, record.blocks) == ((2,), 3, True)
    assert "likely_cause" not in record.details


@pytest.mark.parametrize(
    ("point", "box", "srs_id", "cause"),
    [
        ("POINT (200000 450000)", ENGLAND, 27700, "swapped"),
        ("POINT (51.5 -1.2)", [-6, 50, 2, 56], 4326, "swapped"),
        ("POINT (-1.2 51.5)", ENGLAND, 27700, "look like degrees"),
        ("POINT (450000 200000)", [-6, 50, 2, 56], 4326, "look projected"),
        ("POINT (-1.2 51.5)", None, 27700, "look like degrees"),
        ("POINT (35.7 139.7)", None, 4326, "swapped"),
        ("POINT (450000 200000)", None, 4326, "look projected"),
    ],
)
def test_the_likely_cause_is_named(tmp_path, point, box, srs_id, cause):
    record = extent(tmp_path, [point], box, srs_id)
    assert record.blocks
    assert record.fids == (1,)
    assert cause in record.message
    assert cause in record.examples[0].message


def test_without_a_box_a_feature_far_from_a_projections_area_is_a_warning(tmp_path):
    record = extent(tmp_path, [square(0), "POINT (9000000 200000)"])
    assert (record.fids, record.warns) == ((2,), True)


@pytest.mark.parametrize(
    ("point", "srs_id"),
    [("POINT (5 5)", 27700), ("POINT (5 5)", 3857), ("POINT (350 -90)", 4326), ("POINT (1e9 1e9)", -1)],
)
def test_without_a_box_what_could_be_right_is_let_through(tmp_path, point, srs_id):
    assert not extent(tmp_path, [point], srs_id=srs_id).count


def test_a_box_can_cross_the_antimeridian(tmp_path):
    fiji = ["POINT (178 -17)", "POINT (-179 -17)", "POINT (181 -17)", "MULTIPOINT ((179 -17), (-179 -17))"]
    strays = ["POINT (0 -17)", "MULTIPOINT ((179 -17), (10 -17), (-179 -17))", "POINT (178 0)"]
    assert extent(tmp_path, fiji + strays, [176, -21, -178, -12], 4326).fids == (5, 6, 7)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ("max_x = max_x + 0.5, min_y = min_y + 0.5", "passed"),
        ("max_x = max_x - 10", "failed"),
        ("max_x = max_x + 10", "failed"),
        ("min_x = 0, min_y = 0, max_x = 0, max_y = 0", "failed"),
        ("min_x = NULL", "skipped"),
    ],
)
def test_a_stale_declared_extent_is_a_warning_and_a_rounded_one_is_not(tmp_path, change, status):
    report = check(edit(build(tmp_path / "delivery.gpkg"), f"UPDATE gpkg_contents SET {change}"))
    assert report.record("geometry.declared_extent").status == status
    assert report.passed


def test_the_declared_extent_can_cross_the_antimeridian(tmp_path):
    points = ["POINT (178 -17)", "POINT (-179 -16)"]
    path = build(tmp_path / "fiji.gpkg", points, geometry_type="POINT", srs_id=4326)
    edit(path, "UPDATE gpkg_contents SET min_x = 178, max_x = -179")
    assert check(path).record("geometry.declared_extent").status == "passed"
