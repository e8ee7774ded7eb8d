"""A rule that looked at nothing has not passed."""

import pytest
import shapely

from airflow_gpkg_quality import check
from tests.builder import build, contract, square


@pytest.fixture
def houses(tmp_path):
    columns = {
        "kind TEXT": ["house", "house", "école"],
        "use TEXT": ["Let", "Let", "Let"],
        "v INTEGER": [-1] * 3,
    }
    return build(tmp_path / "a.gpkg", 3, columns=columns)


def with_where(where):
    return {
        "column.range": {"columns": {"v": {"range": {"value": [0, 9], "where": where}}}},
        "column.unique": {"columns": {"v": {"unique": {"where": where}}}},
        "geometry.extent": {"geometry": {"extent": {"value": [0, 0, 1, 1], "where": where}}},
        "topology.overlaps": {"topology": {"overlaps": {"where": where}}},
        "sql.low": {"sql": {"low": {"value": "SELECT fid FROM parcels WHERE v < 0", "where": where}}},
        "sql.any": {"sql": {"any": {"value": "SELECT DISTINCT v FROM parcels", "where": where}}},
        "reference.exists": {
            "references": {"v": {"to": {"layer": "parcels", "column": "use"}, "where": where}}
        },
    }


@pytest.mark.parametrize("rule", with_where(""))
def test_a_where_that_chooses_no_row_skips_its_rule_and_warns_of_letter_case(houses, rule):
    report = check(houses, contract(**with_where("kind = 'House'")[rule]))
    assert (report.record(rule).status, report.record(rule).count) == ("skipped", None)
    assert [record.rule for record in report.warnings] == ["layer.where"]
    assert "has 'house' for 'House'" in report.warnings[0].message


@pytest.mark.parametrize(
    ("where", "warns"),
    [
        ("kind = 'barn'", False),
        ("kind = 'House' AND v > 0", False),
        ("kind IN ('barn', 'ÉCOLE')", True),
        ("kind = 'HOUSE' AND use = 'let'", True),
    ],
)
def test_only_a_spelling_that_would_choose_rows_warns(houses, where, warns):
    report = check(houses, contract(**with_where(where)["column.range"]))
    assert (report.record("column.range").status, bool(report.warnings)) == ("skipped", warns)


def test_a_where_that_chooses_one_sound_row_passes(houses):
    terms = contract(columns={"v": {"range": {"value": [-1, 9], "where": "kind = 'école'"}}})
    assert check(houses, terms).record("column.range").status == "passed"


def test_no_rows_is_an_answer_to_a_count(houses):
    report = check(houses, contract(feature_count={"value": 0, "where": "kind = 'House'"}))
    assert report.record("layer.feature_count").status == "passed"
    assert [record.rule for record in report.warnings] == ["layer.where"]


def test_nothing_to_avoid_is_no_pass(houses):
    build(houses, 1, layer="zones", columns={"kind TEXT": ["flood"]})
    report = check(
        houses, contract(relations={"dry": {"avoids": {"layer": "zones", "where": "kind = 'Flood'"}}})
    )
    assert report.record("relation.dry").status == "skipped"
    assert "zones has 'flood' for 'Flood'" in report.record("layer.where").message


def test_topology_on_a_table_without_geometry_blocks(tmp_path):
    path = build(tmp_path / "a.gpkg", 2, geometry_type=None, columns={"v INTEGER": [1, 2]})
    assert check(path, contract(topology={"overlaps": True})).record("topology.overlaps").status == "errored"


@pytest.mark.parametrize(
    ("severity", "status"), [("error", "skipped"), ("warning", "failed"), ("record", "failed")]
)
def test_a_wrong_crs_excuses_other_rules_only_if_it_blocks(tmp_path, severity, status):
    path = build(tmp_path / "a.gpkg", [square(0), shapely.union(square(0), square(1))])
    terms = {"class": "partition", "geometry": {"extent": [0, 0, 1, 1]}}
    report = check(path, contract(crs={"value": 7405, "severity": severity}, **terms))
    assert [report.record(rule).status for rule in ("topology.overlaps", "geometry.extent")] == [status] * 2
    assert not report.passed


def test_a_report_is_true_only_if_it_passed(houses):
    assert check(houses)
    assert not check(houses, contract(columns={"v": {"range": [0, 9]}}))
