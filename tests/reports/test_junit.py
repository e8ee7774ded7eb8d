from xml.etree.ElementTree import fromstring

from airflow_gpkg_quality import check
from airflow_gpkg_quality.reports.junit import render_junit
from airflow_gpkg_quality.results import Status
from tests.builder import build, contract
from tests.reports.scenes import CONTRACT, faulty


def outcomes(report):
    suite = fromstring(render_junit(report)).find("testsuite")
    return suite, {case.get("name"): [child.tag for child in case] for case in suite}


def test_each_rule_is_a_case_and_blocking_ones_fail(path):
    report = check(faulty(path, index=False), CONTRACT)
    suite, cases = outcomes(report)
    assert set(cases) == {record.key for record in report.results}
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == (str(len(cases)), "2", "0")
    assert cases["geometry.valid parcels"] == ["failure"]
    assert cases["geometry.spatial_index parcels"] == ["system-out"]
    assert "fid 2 (id 102)" in suite.find("testcase/failure").text


def test_skipped_and_errored_rules_are_not_passes(path):
    report = check(build(path), contract(columns={"absent": {"range": [1, 2]}}))
    crashed = report.record("geometry.valid").model_copy(update={"status": Status.ERRORED})
    suite, cases = outcomes(report.model_copy(update={"results": (report.record("column.range"), crashed)}))
    assert cases == {"column.range parcels.absent": ["skipped"], "geometry.valid parcels": ["error"]}
    assert (suite.get("skipped"), suite.get("errors")) == ("1", "1")


def test_a_run_that_checked_nothing_is_red(path):
    suite, _ = outcomes(check(build(path)).model_copy(update={"results": ()}))
    assert suite.get("errors") == "1"


def test_characters_that_xml_forbids_are_spelled_out(path):
    _, cases = outcomes(check(faulty(path, layer="a\x01]]><b>\uffff")))
    assert cases[r"geometry.valid a\x01]]><b>\uffff"] == ["failure"]
