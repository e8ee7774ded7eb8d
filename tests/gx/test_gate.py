import json

import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.errors import ContractError
from tests.builder import build, contract, edit


def expect(kind, options=None, **kwargs):
    return {"type": f"expect_{kind}", "kwargs": kwargs, **(options or {})}


def records(path, *expectations, keys=None, **options):
    """In the contract's order."""
    written = load_contract(
        contract(id_column="id", expectations=list(expectations), **(keys or {}))
    ).prepared()
    report = check(path, written, levels=["file", "layer", "column"], **options)
    by_key = {(one.rule, (one.column or "").lower()): one for one in report.results}
    return [by_key[one._rule_id, (one.column or "").lower()] for one in written.layer("parcels").expectations]


def test_failing_rows_become_findings_with_ids(damaged):
    positive = {
        "conditions": [{"column": {"name": "big"}, "operator": ">", "parameter": 0, "type": "comparison"}],
        "type": "and",
    }
    recent = {"column": {"name": "day"}, "operator": ">", "parameter": "2020-12-31", "type": "comparison"}
    cases = [
        (expect("column_values_to_be_between", column="AREA", min_value=0, max_value=10), (50, 110)),
        (expect("column_values_to_be_between", column="area", min_value=2), (10, 110)),
        (expect("column_values_to_be_between", column="area", min_value=2, row_condition=positive), (10,)),
        (expect("column_values_to_be_between", {"where": "fid > 10"}, column="area", min_value=2), (110,)),
        (expect("column_values_to_be_between", column="area", min_value=2, row_condition=recent), (110,)),
        (expect("column_values_to_not_be_in_set", column="big", value_set=["7"]), (40, 50)),
        (expect("column_values_to_be_unique", column="big"), (40, 50)),
        (expect("column_values_to_not_be_null", column="big"), (30,)),
        (expect("column_values_to_not_be_null", column="geom"), (40,)),
        (expect("column_values_to_match_regex", column="uprn", regex=r"^\d+$"), (30, 50)),
        (expect("column_values_to_match_regex", column="big", regex=r"^\d+$"), (110,)),
        (
            expect(
                "column_values_to_be_between", column="seen", min_value="2000-01-01", max_value="2020-12-31"
            ),
            (90, 110),
        ),
        (expect("column_values_to_not_be_in_set", column="day", value_set=["2021-01-01"]), (110,)),
        (expect("column_values_to_be_in_set", column="open", value_set=[True]), (110,)),
        (expect("column_pair_values_a_to_be_greater_than_b", column_A="id", column_B="big"), (10, 20, 30)),
        (expect("compound_columns_to_be_unique", column_list=["big", "day"]), (40, 50)),
        (expect("column_geometries_to_be_valid", column="geom"), (30, 110)),
        (expect("table_topology_count_to_be_between", rule="overlaps", ignore_unreadable=True), (20, 60)),
    ]
    found = records(damaged, *(entry for entry, _ in cases))
    assert [(one.message if one.count is None else one.fids) for one in found] == [fids for _, fids in cases]
    assert all(one.blocks and one.ids == tuple(fid + 1000 for fid in one.fids) for one in found)
    assert len({one.key for one in found}) == len(found)
    first = found[0]
    assert (first.key, first.checked) == ("gx.expect_column_values_to_be_between parcels.area", 10)
    assert first.examples[0].message == "AREA is 500.0" and first.examples[1].at is None


def test_options_work_as_for_any_rule(damaged):
    def two_of_ten(options=None, **kwargs):
        return expect(
            "column_values_to_be_between", options, column="area", min_value=0, max_value=10, **kwargs
        )

    found = records(
        damaged,
        two_of_ten({"mostly": "80%", "name": "lenient", "reason": "Legacy"}),
        two_of_ten(mostly=0.8),
        two_of_ten(mostly=0.81),
        two_of_ten({"max_count": 2}),
        two_of_ten({"max_count": 1, "severity": "info"}),
        two_of_ten(severity="warning"),
    )
    assert [one.status for one in found] == ["passed", "passed", "failed", "passed", "failed", "failed"]
    assert [one.severity for one in found[3:]] == ["error", "record", "warning"]
    assert (found[0].rule, found[0].reason, found[1].count) == (
        "gx.expect_column_values_to_be_between.lenient",
        "Legacy",
        2,
    )


def test_expectations_about_the_whole(damaged):
    found = records(
        damaged,
        expect("column_mean_to_be_between", column="area", min_value=100),
        expect("column_max_to_be_between", column="day", max_value="2021-01-01"),
        expect("table_row_count_to_equal", {"where": "fid <= 30"}, value=3),
        expect("table_crs_to_be", crs=27700),
        expect("column_to_exist", column="UPRN"),
        expect("column_to_exist", column="owner"),
        expect("column_values_to_be_of_type", column="area", type_="str"),
        expect("column_distinct_values_to_be_in_set", column="day", value_set=["2020-12-31"]),
    )
    assert [one.status for one in found] == ["failed", *["passed"] * 4, *["failed"] * 3]
    assert "2021-01-01" in found[-1].message
    assert found[0].details == {"observed": 54.1}
    assert "area mean must be greater than or equal to 100" in found[0].message


def test_what_cannot_be_judged_is_errored_and_harms_no_other(damaged):
    found = records(
        damaged,
        expect("column_mean_to_be_between", {"severity": "warning"}, column="uprn", min_value=0),
        expect("column_values_to_not_be_null", column="uprm"),
        expect("column_values_to_not_be_null", {"where": "absent = 1"}, column="id"),
        expect("column_values_to_not_be_in_set", column="uprn", value_set=[9]),
        expect("column_values_to_be_unique", column="id"),
    )
    assert [one.status for one in found] == [*["errored"] * 4, "passed"]
    assert found[0].blocks and "did you mean 'uprn'" in found[1].message and "in quotes" in found[3].message


def test_a_value_of_the_wrong_type_never_passes(path):
    build(path, 4, columns={"id INTEGER": [1, 2, 3, 4], "n INTEGER": [1, "12abc", b"12", 1.5]})
    found = records(
        path,
        expect("column_values_to_be_between", column="n", min_value=0),
        expect("column_values_to_match_regex", column="n", regex=r"^\d"),
        expect("column_values_to_be_null", column="n"),
        expect("column_max_to_be_between", column="n", max_value=99),
    )
    assert [(one.fids, one.checked) for one in found[:3]] == [((2, 3, 4), 4)] * 2 + [((1, 2, 3, 4), 4)]
    assert found[3].status == "errored" and "fid 2, n is '12abc'" in found[3].message


def test_nothing_runs_until_the_layer_level_has_passed(damaged):
    (record,) = records(damaged, expect("column_to_exist", column="id"), keys={"crs": "EPSG:4326"})
    assert (record.status, record.cause) == ("skipped", "layer.crs parcels")


def test_a_sample_proves_nothing_of_the_whole(path):
    build(path, 100, columns={"id INTEGER": range(100)})
    found = records(
        path,
        expect("table_row_count_to_equal", value=100),
        expect("column_max_to_be_between", column="id", max_value=98),
        expect("column_values_to_be_unique", column="id"),
        expect("column_values_to_not_be_null", column="id"),
        sample=10,
    )
    assert [one.status for one in found] == ["skipped", "skipped", "inconclusive", "passed"]
    assert found[3].checked == 10 and found[3].rate_at_most


def test_an_incremental_run_still_compares_all_rows(path):
    build(path, 5, columns={"id INTEGER": range(5), "edit INTEGER": range(5)})
    written = contract(change_column="edit", expectations=[expect("column_values_to_be_unique", column="id")])
    baseline = check(path, written).manifest
    edit(path, "UPDATE parcels SET id = 0, edit = 9 WHERE fid = 5")
    report = check(path, written, baseline=baseline, incremental=True)
    assert report.scope == "incremental"
    assert report.record("gx.expect_column_values_to_be_unique").fids == (1, 5)


def test_the_needed_columns_are_read_once(damaged, tmp_path, monkeypatch):
    from airflow_gpkg_quality.gx import gate

    read_columns, log = gate.read_columns, tmp_path / "reads"

    def noting(connection, layer, names, selection):
        with log.open("a") as file:
            print(*names, file=file)
        return read_columns(connection, layer, names, selection)

    monkeypatch.setattr(gate, "read_columns", noting)
    records(damaged, *(expect("column_values_to_be_unique", column=name) for name in ("id", "area")))
    assert log.read_text() == "id area\n"


@pytest.mark.parametrize(
    ("entry", "line", "words"),
    [
        ("type: expect_column_values_to_be_betwen", 4, "did you mean 'expect_column_values_to_be_between'"),
        (
            "type: expect_column_mean_to_be_between\nkwargs:\n  column: a\n  min_valu: 1",
            7,
            "did you mean 'min_value'",
        ),
        ("type: expect_column_values_to_be_unique", 4, "column is missing"),
        (
            "type: expect_column_values_to_match_regex\nkwargs: {column: a, regex: '('}",
            5,
            "regular expression",
        ),
        ("type: expect_table_row_count_to_equal\nkwargs: {value: many}", 5, "integer"),
        ("type: expect_table_row_count_to_equal\nkwargs: {value: {$PARAMETER: n}}", 5, "No value found"),
        ("type: expect_table_row_count_to_equal\nkwargs: {value: 1}\nmostly: 0.9", 6, "as a whole"),
        ("type: unexpected_rows_expectation", 4, "sql rules"),
        ("suite: gone.json", 4, "cannot be read"),
        ("suite: core\nproject: .", 5, "not a GX project"),
        ("severity: warning", 4, "either the type"),
    ],
)
def test_a_mistake_is_a_bad_contract(damaged, tmp_path, capsys, entry, line, words):
    file = tmp_path / "parcels.yaml"
    file.write_text("layers:\n  parcels:\n    expectations:\n    - " + entry.replace("\n", "\n      "))
    assert main(["check", str(damaged), "--contract", str(file)]) == 2
    error = capsys.readouterr().err
    assert f"line {line}:" in error and words in error


def test_each_mistake_is_listed(damaged):
    with pytest.raises(ContractError, match=r"expectations\.0\.type: .*\n.*expectations\.1\.kwargs"):
        records(damaged, expect("colum_to_exist", column="id"), expect("column_to_exist"))


def test_a_suite_from_a_gx_project(damaged, tmp_path):
    import great_expectations as gx
    import great_expectations.expectations as gxe

    expectations = [
        gxe.ExpectColumnValuesToBeUnique(column="big", severity="warning"),
        gxe.ExpectColumnValuesToNotBeNull(column="big", mostly=0.9),
        gxe.ExpectColumnMeanToBeBetween(column="area", max_value={"$PARAMETER": "most"}),
    ]
    gx.get_context(mode="file", project_root_dir=tmp_path).suites.add(
        gx.ExpectationSuite("team.core", expectations)
    )
    file, stored = tmp_path / "parcels.yaml", tmp_path / "gx/expectations/team/core.json"
    file.write_text(
        "layers: {parcels: {expectations: [{suite: team.core, project: ., parameters: {most: 9}}]}}"
    )
    found = {
        one.rule: (one.status, one.severity) for one in check(damaged, file).results if one.rule[:3] == "gx."
    }
    assert found == {
        "gx.expect_column_values_to_be_unique": ("failed", "warning"),
        "gx.expect_column_values_to_not_be_null": ("passed", "error"),
        "gx.expect_column_mean_to_be_between": ("failed", "error"),
    }
    before, text = load_contract(file).sha256, stored.read_text()
    stored.write_text(json.dumps(json.loads(text)))
    assert load_contract(file).sha256 == before
    stored.write_text(text.replace("0.9", "0.8"))
    assert load_contract(file).sha256 != before
    stored.write_text(text.replace("be_unique", "be_uniqe"))
    with pytest.raises(
        ContractError, match=r"core\.json, line \d+: .*did you mean 'expect_column_values_to_be_unique'"
    ):
        check(damaged, file)
    stored.write_text('{"expectations": []}')
    with pytest.raises(ContractError, match="would pass anything"):
        check(damaged, file)


def test_a_users_own_expectation(damaged, tmp_path, monkeypatch):
    (tmp_path / "our_expectations.py").write_text(
        "import great_expectations.expectations as gxe\n"
        "class ExpectAreasToBePositive(gxe.ExpectColumnValuesToBeBetween):\n"
        "    column: str = 'area'\n"
        "    min_value: float = 0\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    (record,) = records(damaged, {"type": "expect_areas_to_be_positive", "module": "our_expectations"})
    assert record.fids == (110,), record.message


def test_a_layer_without_rows(path):
    build(path, 0, columns={"id INTEGER": [], "day DATE": []})
    found = records(
        path,
        expect("column_values_to_be_between", column="day", min_value="2020-01-01"),
        expect("column_geometries_to_be_unique", column="geom"),
        expect("table_topology_count_to_be_between", rule="gaps"),
        expect("column_mean_to_be_between", column="id", min_value=0),
        expect("table_row_count_to_be_between", min_value=1),
    )
    assert [one.status for one in found] == ["passed"] * 3 + ["failed"] * 2, [one.message for one in found]


def test_types_and_truths_mean_what_they_say(damaged):
    whole, real, shut = records(
        damaged,
        expect("column_values_to_be_in_type_list", column="big", type_list=["int64"]),
        expect("column_values_to_be_in_type_list", column="id", type_list=["float"]),
        expect("column_values_to_not_be_in_set", column="open", value_set=["false"]),
    )
    assert (whole.status, real.status, shut.fids) == ("passed", "failed", (110,))


def test_a_bound_that_gx_would_round_is_a_bad_contract(damaged):
    with pytest.raises(ContractError, match="GX would round 9007199254740992"):
        records(damaged, expect("column_max_to_be_between", column="big", max_value=2**53))


def test_a_waiver_of_a_geometry_does_not_hide_a_second_fault(path):
    bowtie = "(450000 200000, 450010 200010, 450010 200000, 450000 200010, 450000 200000)"
    build(path, [f"POLYGON ({bowtie})"], columns={"id INTEGER": [1]})
    kind = "column_geometries_to_be_valid"
    waiver = {"rule": f"gx.expect_{kind}", "id": 1, "found": "*", "reason": "Known"}
    (record,) = records(path, expect(kind, column="geometry"), keys={"waivers": [waiver]})
    assert record.count == 1 and "it needs shape" in record.details["waiver_notes"][0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_row_condition_keeps_the_null_rows_that_gx_keeps(path):
    columns = {
        "id INTEGER": [1, 2, 3],
        "n INTEGER": [3, None, 4],
        "b BOOLEAN": [1, None, 0],
        "r REAL": [9] * 3,
    }
    build(path, 3, columns=columns)
    conditions = [("n != 3", (2, 3)), ("~(n > 3)", (1, 2)), ("b != True", (2, 3)), ("n > 3", (3,))]
    asked = {"column": "r", "max_value": 7, "condition_parser": "pandas"}
    found = records(
        path,
        *(expect("column_values_to_be_between", row_condition=text, **asked) for text, _ in conditions),
        expect("column_values_to_be_between", {"where": "n = 5"}, column="r", max_value=7),
    )
    assert [record.fids for record in found[:-1]] == [fids for _, fids in conditions]
    assert found[-1].status == "skipped"
