"""Running the rules."""

import json

import pytest
import shapely
from shapely import box

from airflow_gpkg_quality.cli.main import main
from fixtures.conservation_areas import deliver
from fixtures.parcels import SOUTH, WEST
from tests.builder import build, edit
from tests.sheets import Sheet


def plot(x, width=100):
    return box(WEST + x, SOUTH + 100, WEST + x + width, SOUTH + 200)


def sheet_of(tmp_path, shapes, **columns):
    sheet = Sheet(tmp_path)
    sheet.path.unlink()
    columns = {"entity": range(1, len(shapes) + 1), "organisation_entity": [101] * len(shapes)} | columns
    columns = {
        f"{name} {'INTEGER' if name == 'entity' else 'TEXT'}": cells for name, cells in columns.items()
    }
    build(sheet.path, shapes, layer="conservation_area", geometry_type="GEOMETRY", columns=columns)
    return sheet


def count(expected=0, **parameters):
    return {
        "operation": "count_lpa_boundary",
        "parameters": {"lpa": "E60000901", "expected": expected} | parameters,
    }


def entities(sheet):
    return [json.loads(row["details"])["entities"] for row in sheet.log()]


def test_the_example_blocks_a_stray_area_and_logs_in_digital_lands_columns(tmp_path):
    sheet = Sheet(tmp_path, stray=True)
    report = sheet.check()
    assert [(one.ids, one.examples[0].at) for one in report.blocking] == [((44_000_001,), (421_000, 145_000))]
    assert sheet.log()[0] == {
        "dataset": "conservation-area",
        "organisation": "local-authority:WES",
        "name": "The count matches the register",
        "operation": "count_lpa_boundary",
        "passed": "False",
        "parameters": '{"lpa": "E60000901", "expected": 4, "geometric_relation": "centroid_within"}',
        "message": "there were 3 entities found",
        "details": '{"actual": 3, "expected": 4, "entities": [44000002, 44000003, 44000004]}',
        "description": "The register of Westholm District Council lists this many areas.",
        "severity": "notice",
        "responsibility": "external",
    }
    assert [one.ids for one in sheet.check(sample=1).blocking] == [(44_000_001,)]
    sheet.csv.write_text(sheet.csv.read_text().replace(",error,", ",notice,"))
    assert sheet.check().passed


def test_each_geometric_relation(tmp_path):
    shapes = [plot(0), plot(4920), plot(4980), plot(5000), plot(6000), None, plot(7000), None]
    points = [None] * 6 + [f"POINT ({WEST + 9} {SOUTH + 9})", "POINT (-1.69 51)"]
    sheet = sheet_of(tmp_path, shapes, point=points, organisation_entity=[102] + [101] * 7)
    relations = ("within", "intersects", "not_intersects", "centroid_within")
    sheet.write(*(count(geometric_relation=one) for one in relations), count(organisation_entity=102)).check()
    assert entities(sheet) == [[1, 8], [1, 2, 3, 4, 8], [5, 7], [1, 2, 7, 8], [1]]


def test_each_comparison(tmp_path):
    rules = {"equals_to": 4, "not_equal_to": 4, "greater_than": 4, "greater_than_or_equal_to": 4}
    rules |= {"less_than": 1, "less_than_or_equal_to": 4}
    sheet = Sheet(tmp_path).write(*(count(number, comparison_rule=rule) for rule, number in rules.items()))
    assert len(sheet.check().blocking) == 3
    assert [row["passed"] for row in sheet.log()] == ["True", "False", "False", "True", "False", "True"]


def test_an_unknown_boundary_fails_its_row_and_a_missing_file_shuts_the_gate(tmp_path):
    sheet = Sheet(tmp_path).write(count(lpa="E9") | {"severity": "notice"}, {})
    report = sheet.check()
    assert report.passed and "no boundary for the local planning authority 'E9'" in report.results[0].message
    (tmp_path / "reference/boundaries.gpkg").unlink()
    assert ["does not exist" in one.message for one in sheet.check().blocking] == [True]
    assert [row["passed"] for row in sheet.log()] == ["False", "True"]


def test_an_entity_is_deleted_unless_its_own_organisation_still_supplies_it(tmp_path):
    sheet = Sheet(tmp_path)
    edit(tmp_path / "reference/active.gpkg", "DELETE FROM active WHERE fid IN (2, 9)")
    edit(tmp_path / "reference/active.gpkg", "UPDATE active SET organisation_entity = 102 WHERE fid = 3")
    assert [one.ids for one in sheet.check().warnings] == [(44_000_002, 44_000_003)]


def test_duplicates_by_kind_and_touching_is_none(tmp_path):
    shapes = [plot(0), plot(1), plot(1000), plot(1010, 20), plot(2000), plot(2050), plot(3000), plot(3100)]
    sheet = sheet_of(tmp_path, [*shapes, shapely.centroid(plot(3000)), None])
    sheet.write({}, {"parameters": {"spatial_field": "point"}}).check()
    by_geometry, by_point = (
        {
            kind: [
                (one["entity_a"], one["entity_b"]) for one in json.loads(row["details"])[f"{kind}_matches"]
            ]
            for kind in ("complete", "single", "any")
        }
        for row in sheet.log()
    )
    assert by_geometry == {"complete": [(1, 2)], "single": [(3, 4)], "any": [(5, 6), (7, 9)]}
    assert by_point == {"complete": [(7, 9)], "single": [], "any": []}


PLANS = {
    "datasets": "conservation-area",
    "operation": "check_fields_required_after_plan_event",
    "parameters": {"fields": ["document-url", "period"], "plan_timetable_path": "var/plan-timetable.sqlite3"},
}


def test_fields_are_required_once_a_plan_has_passed_its_event(tmp_path):
    sheet = Sheet(tmp_path).write(PLANS)
    sheet.path.unlink()
    plans = {
        "entity INTEGER": [1, 2, 3, 4],
        "reference TEXT": list("abcd"),
        "period TEXT": ["5y", " ", None, None],
    }
    build(
        sheet.path,
        4,
        layer="conservation_area",
        columns=plans | {"document_url TEXT": ["x", "x", None, None]},
    )
    timetable = {
        "plan TEXT": list("abbcd"),
        "plan_event TEXT": ["proposed-plan-consultation-start"] * 4 + ["adopted"],
        '"actual-date" TEXT': ["2026-01-01", "2026-06-02", "2025-03", "2026-06-03", "2020-01-01"],
    }
    build(sheet.path, [None] * 5, layer="plan-timetable", columns=timetable, geometry_type=None)
    (record,) = sheet.records()
    assert (record.ids, record.blocks) == ((2,), True)
    assert record.message.startswith("1 missing values found across 2 plans")
    (failure,) = json.loads(sheet.log()[0]["details"])["failures"]
    assert (failure["reference"], failure["field"], failure["actual-date"]) == ("b", "period", "2025-03-01")


def test_without_a_timetable_only_a_row_that_cannot_block_is_skipped(tmp_path):
    sheet = Sheet(tmp_path).write(PLANS | {"severity": "notice"}, PLANS | {"name": "Grave"})
    assert {one.expectation: one.status for one in sheet.records()} == {
        "A rule": "skipped",
        "Grave": "errored",
    }


def test_the_former_prefix_of_local_authorities_is_still_understood(tmp_path):
    sheet = Sheet(tmp_path).write({"organisations": "local-authority-eng:CMD"})
    (tmp_path / "organisation.csv").write_text("organisation,entity\nlocal-authority:CMD,90\n")
    assert [one.details["organisation"] for one in sheet.records()] == ["local-authority:CMD"]


def test_dates_and_schedules(tmp_path):
    days = [("start-date", "2026-06-03"), ("start-date", "2026-06-04"), ("end-date", "2026-06-03")]
    days += [("end-date", "2026-06-04"), ("schedule", "Mon; wednesday"), ("schedule", "Tuesday")]
    sheet = Sheet(tmp_path).write(*({"name": str(at), key: day} for at, (key, day) in enumerate(days)))
    assert [one.expectation for one in sheet.records() if one.status == "skipped"] == ["1", "2", "5"]
    assert [row["name"] for row in sheet.log()] == ["0", "3", "4"]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("return False, 'small', {'entities': dataset.entities[:2]}", "failed", "small"),
        ("print('noise', flush=True); return True, 'fine', float('nan')", "passed", "fine"),
        ("return 'False', '', {}", "errored", "must be True or False"),
        ("return True", "errored", "a result, a message and details"),
        ("dataset.connection.execute('DELETE FROM conservation_area')", "errored", "readonly"),
        ("raise SystemExit(0)", "errored", "SystemExit: 0 (operations.py, line 2)"),
        ("import os; os._exit(0)", "errored", "crashed"),
    ],
)
def test_an_operation_of_ones_own_from_the_command_line(tmp_path, capfd, body, status, message):
    sheet = Sheet(tmp_path).write({"operation": "count_small_areas", "parameters": ""}, {})
    (tmp_path / "operations.py").write_text(f"def count_small_areas(dataset):\n    {body}\n")
    code = main(
        ["check", str(sheet.path), f"--contract={sheet.contract}", f"--var=data={tmp_path}", "--json=-"]
    )
    records = {one["rule"][:16]: one for one in json.loads(capfd.readouterr().out)["results"]}
    own = records["expect.count_sma"]
    assert (code, own["status"], records["expect.duplicate"]["status"]) == (
        status != "passed",
        status,
        "passed",
    )
    assert message in own["message"] and own["fids"] == ([1, 2] if status == "failed" else [])


def test_a_log_that_cannot_be_written_is_a_warning(tmp_path):
    (tmp_path / "log").touch()
    report = Sheet(tmp_path).check()
    assert report.passed and [one.rule for one in report.warnings] == ["expect.log"]


def test_the_example_dag_publishes_and_then_blocks(airflow, tmp_path, monkeypatch):
    monkeypatch.setenv("GPKG_QUALITY_DATA", str(tmp_path))
    sheet, dag = Sheet(tmp_path), airflow.example("spreadsheet_rules.py")
    good = sheet.path.read_bytes()
    assert airflow.run(dag).state == "success"
    assert {row["passed"] for row in sheet.log()} == {"True"}
    deliver(tmp_path, stray=True)
    run = airflow.run(dag)
    assert run.state == "failed" and "lies outside the boundary" in run.log("quality_gate.blocked")
    assert [row["passed"] for row in sheet.log()].count("False") == 2
    assert (tmp_path / "published/conservation-area.gpkg").read_bytes() == good


def test_duplicates_cannot_be_sought_in_a_table_without_geometry(tmp_path):
    sheet = Sheet(tmp_path)
    sheet.path.unlink()
    build(sheet.path, 2, layer="conservation_area", geometry_type=None, columns={"entity INTEGER": [1, 2]})
    (record,) = sheet.write({}).records()
    assert (record.status, "no geometry column" in record.message) == ("errored", True)
