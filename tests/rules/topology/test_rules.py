"""The rules as a user meets them: a file, a contract and a report."""

import subprocess
import sys

import numpy as np
import pytest
import shapely
from shapely import box

from airflow_gpkg_quality import __version__, check
from airflow_gpkg_quality.contract.classes import SHIPPED
from airflow_gpkg_quality.rules.topology.measures import find_defects
from airflow_gpkg_quality.spatial.coverage import tiles
from fixtures.fabrics import random_fabric, with_bowties
from tests.builder import build, contract, edit

BOWTIE = "POLYGON ((0 0, 10 10, 10 0, 0 10, 0 0))"
OVERLAPPING = [box(0, 0, 10, 10), box(9, 0, 20, 10)]


@pytest.fixture
def checked(tmp_path):
    def run(geometries, layer_class="partition", *, file=None, **keys):
        path = tmp_path / "parcels.gpkg"
        path.unlink(missing_ok=True)
        build(path, geometries, **file or {})
        return check(path, contract(**{"class": layer_class}, **keys))

    return run


def counts(report):
    return {r.rule.removeprefix("topology."): r.count for r in report.results if r.level == "topology"}


def test_a_clean_rectangle_has_a_zero_record_for_each_rule(checked):
    report = checked([box(0, 0, 20, 10)])
    assert report.passed
    assert counts(report) == dict.fromkeys(SHIPPED["partition"], 0)
    record = report.record("topology.gaps")
    assert (record.checked, record.details["tolerance_m"]) == (1, 0.01)
    assert record.details["checker_version"] == __version__
    assert record.details["geos_version"] == shapely.geos_version_string


def test_a_bowtie_blocks(checked):
    record = checked([BOWTIE]).record("topology.self_intersections")
    assert (record.count, record.blocks, record.examples[0].at) == (1, True, (5, 5))


def test_a_sliver_warns_by_the_tolerance(checked):
    sliver = ["POLYGON ((0 0, 10 0, 10 0.005, 0 0.005, 0 0))"]
    report = checked(sliver)
    assert (counts(report)["slivers"], report.record("topology.slivers").warns, report.passed) == (
        1,
        True,
        True,
    )
    assert counts(checked(sliver, tolerance_m=0.001))["slivers"] == 0
    assert counts(checked(sliver, topology={"slivers": {"tolerance_m": 0.001}}))["slivers"] == 0


def test_a_repeated_vertex_is_only_recorded(checked):
    report = checked(["POLYGON ((0 0, 10 0, 10 0, 10 10, 0 0))"])
    assert (counts(report)["duplicate_vertices"], report.passed, report.warnings) == (1, True, [])


def test_an_overlap_names_both_features(checked):
    report = checked(
        OVERLAPPING, id_column="ref", file={"columns": {"ref TEXT": ["A", "B"]}, "fids": [-7, 2**40]}
    )
    record = report.record("topology.overlaps")
    assert not report.passed
    assert record.message.startswith("1 overlap wider than 0.01 m in 2 features")
    (finding,) = report.findings[record.key]
    assert (finding.fid, finding.id, finding.other_fids, finding.other_ids) == (-7, "A", (2**40,), ("B",))
    assert shapely.from_wkb(finding.place).equals(box(9, 0, 10, 10))
    assert finding.size == 10


def test_narrow_overlaps_and_gaps_are_recorded_apart(checked):
    report = checked([box(0, 0, 10.005, 10) - box(2, 2, 8, 2.005), box(10, 0, 20, 10)])
    assert report.passed
    assert report.record("topology.mismatched_edges").warns
    for rule, area, fids in (("overlaps", 0.05, [1, 2]), ("gaps", 0.03, [1])):
        record = report.record(f"topology.{rule}")
        assert (record.count, record.details["narrower"]) == (0, 1)
        assert record.details["narrower_area"] == pytest.approx(area)
        assert record.details["narrower_examples"][0]["fids"] == fids


def test_classes_choose_the_rules(checked):
    holed = [box(0, 0, 10, 10) - box(1, 1, 2, 2)]
    assert checked(holed).record("topology.gaps").blocks
    assert "gaps" not in counts(checked(holed, "footprints"))
    assert checked(OVERLAPPING, "footprints").record("topology.overlaps").warns
    assert counts(checked(holed, None)) == {}
    roads = checked(["LINESTRING (0 0, 9 0)"], "network", file={"geometry_type": "LINESTRING"})
    assert counts(roads) == dict.fromkeys(SHIPPED["network"], 0) | {"dangles": 2}
    trees = checked(["MULTIPOINT (1 1, 1 1)"], "points", file={"geometry_type": "MULTIPOINT"})
    assert counts(trees) == {"duplicate_vertices": 1}


@pytest.mark.parametrize(
    ("layer_class", "geometry_type", "shapes", "errored"),
    [
        ("partition", "GEOMETRY", ["LINESTRING (0 0, 9 0)"], "slivers overlaps gaps mismatched_edges"),
        ("footprints", "MULTILINESTRING", [], "slivers overlaps"),
        ("footprints", "POINT", ["POINT (1 1)"], "self_intersections slivers overlaps"),
        (
            "network",
            "GEOMETRY",
            [box(0, 0, 1, 1), None],
            "shared_stretches crossings unsplit_junctions near_misses dangles islands pseudo_nodes",
        ),
        ("points", "POLYGON", [box(0, 0, 1, 1)], "duplicate_vertices"),
        ("footprints", "GEOMETRY", ["POINT (1 1)", box(0, 0, 1, 1)], ""),
    ],
)
def test_a_rule_for_another_kind_of_geometry_blocks(checked, layer_class, geometry_type, shapes, errored):
    report = checked(shapes, layer_class, file={"geometry_type": geometry_type})
    records = [record for record in report.results if record.level == "topology" and record.blocks]
    assert [record.rule.removeprefix("topology.") for record in records] == errored.split()
    assert all(record.status == "errored" and "there are only" in record.message for record in records)


def test_a_sample_that_lacks_polygons_is_no_layer_without_them(tmp_path):
    shapes = [f"POINT ({x} 0)" for x in range(200)]
    shapes[77] = box(0, 0, 1, 1)
    path = build(tmp_path / "mixed.gpkg", shapes, geometry_type="GEOMETRY")
    assert check(path, contract(topology={"slivers": True}), sample=2).record("topology.slivers").count == 0


def test_a_rule_that_is_switched_off_has_no_count(checked):
    record = checked(OVERLAPPING, topology={"overlaps": False}).record("topology.overlaps")
    assert (record.status, record.count) == ("skipped", None)


def test_where_chooses_the_features_that_are_compared(checked):
    file = {"columns": {"level INTEGER": [0, 1, 0]}}
    report = checked(
        [*OVERLAPPING, box(0, 0, 1, 1)], topology={"overlaps": {"where": "level = 0"}}, file=file
    )
    record = report.record("topology.overlaps")
    assert (record.count, record.checked, record.examples[0].other_fids) == (1, 2, (3,))


def test_unknown_units_shut_the_gate_unless_the_tolerance_is_zero(checked):
    report = checked(OVERLAPPING, file={"srs_id": -1})
    record = report.record("topology.overlaps")
    assert (record.status, record.count, counts(report)["self_intersections"]) == ("errored", None, 0)
    assert "units of the layer's CRS are not known" in record.message
    assert counts(checked(OVERLAPPING, tolerance_m=0, file={"srs_id": -1}))["overlaps"] == 1


def test_unreadable_and_missing_rows_hide_nothing(tmp_path, checked):
    path = build(tmp_path / "odd.gpkg", [None, "POLYGON EMPTY", box(0, 0, 1, 1), *OVERLAPPING])
    edit(path, "UPDATE parcels SET geom = x'0102' WHERE fid = 3")
    assert counts(check(path, contract(**{"class": "partition"})))["overlaps"] == 1
    assert set(counts(checked([])).values()) == {0}


def test_a_sample_has_no_neighbours(tmp_path):
    report = check(build(tmp_path / "row.gpkg", 50), contract(**{"class": "partition"}), sample=10)
    assert (counts(report)["slivers"], counts(report)["gaps"]) == (0, None)
    assert "sample" in report.record("topology.gaps").message


@pytest.mark.parametrize("workers", [1, 2])
def test_tiles_read_from_the_file_agree_with_shapes_in_memory(tmp_path, monkeypatch, workers):
    shapes = with_bowties(random_fabric(3, side=12, damage=0.3), 3)
    expected = find_defects(shapes, crs=27700)
    names = [f"ref {row}" for row in range(len(shapes))]
    path = build(
        tmp_path / "fabric.gpkg", list(shapes), geometry_type="GEOMETRY", columns={"ref TEXT": names}
    )
    monkeypatch.setattr(tiles, "TILE_VERTICES", 200)
    monkeypatch.setattr(tiles, "_MOST_GROWTH", 1.8)
    report = check(path, contract(**{"class": "partition"}, id_column="ref"), workers=workers)
    for rule in ("self_intersections", "overlaps", "gaps", "mismatched_edges"):
        found = sorted((one.id, *one.other_ids) for one in report.findings[f"topology.{rule} parcels"])
        rows = (np.array([one.fid, *one.other_fids]) for one in expected[rule].findings)
        assert found == sorted(tuple(names[row] for row in some) for some in rows) != []


def test_listing_the_rules_loads_no_geometry_library():
    code = "import sys, airflow_gpkg_quality.rules.topology; print({'shapely', 'pyproj'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_check_of_changed_rows_still_sees_the_gap_that_a_deletion_left(tmp_path):
    cells = [box(x, y, x + 1, y + 1) for x in range(3) for y in range(3)]
    path = build(tmp_path / "parcels.gpkg", cells, columns={"edition INTEGER": [1] * 9})
    terms = contract(**{"class": "partition"}, change_column="edition")
    baseline = check(path, terms).manifest
    report = check(
        edit(path, "DELETE FROM parcels WHERE fid = 5"), terms, baseline=baseline, incremental=True
    )
    record = report.record("topology.gaps")
    assert (report.scope, record.count, record.checked) == ("incremental", 1, 8)
    assert (record.fids, record.examples[0].other_fids) == ((2,), (4, 6, 8))
