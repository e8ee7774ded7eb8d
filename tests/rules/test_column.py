from datetime import UTC, datetime

import pytest

from airflow_gpkg_quality import check
from tests.builder import build, contract, edit

NOW = datetime(2024, 6, 15, 12, tzinfo=UTC)


def judged(path, declared, values, rule, setting=None):
    path.unlink(missing_ok=True)
    build(path, len(values), columns={"id INTEGER": range(101, 101 + len(values)), f"v {declared}": values})
    rules = {} if setting is None else {rule: setting}
    return check(path, contract(id_column="id", columns={"V": rules}), now=NOW).record(
        f"column.{rule}", column="v"
    )


@pytest.mark.parametrize(
    ("declared", "values", "rule", "setting", "fids", "checked"),
    [
        ("INTEGER", [1, "n/a", 1.7, None], "type", None, (2, 3), 3),
        ("TEXT", ["é😀", "", "abc", None], "length", [1, 2], (2, 3), 3),
        ("INTEGER", [1234, 12], "length", 4, (2,), 2),
        ("REAL", [0, 0.1, 1], "range", {"value": [0, 1], "exclusive": "min"}, (1,), 3),
        ("INTEGER", [0, 9], "range", {"value": [None, 9], "exclusive": "both"}, (2,), 2),
        (
            "DATE",
            ["2024-01-01", "2024-01-02"],
            "range",
            {"value": [None, "2024-01-02"], "exclusive": "max"},
            (2,),
            2,
        ),
        ("BOOLEAN", [1, "true", 0, 2], "type", None, (2, 4), 4),
        ("REAL", [1, 2.5, "1,5"], "type", None, (3,), 3),
        ("MEDIUMINT", [2**31 - 1, 2**31], "type", None, (2,), 2),
        ("TEXT", ["a", b"\0"], "type", None, (2,), 2),
        ("DATE", ["2024-02-29", "2023-02-29", "01/02/2024", "2024/02/01", ""], "type", None, (2, 3, 5), 5),
        ("DATE", ["2024-02-29", "2024-W01-1"], "type", None, (2,), 2),
        ("DATETIME", ["2024-01-01T00:00:00Z", "2024-01-01 00:00", "soon", 1.7e9], "type", None, (3, 4), 4),
        ("TEXT", ["2024-01-01", "never"], "type", "date", (2,), 2),
        ("TEXT", ["a", None, ""], "required", True, (2,), 3),
        ("TEXT", ["a", "b", "a", None, None, "A"], "unique", True, (1, 3), 4),
        ("INTEGER", [2**53, 2**53 + 1, None, -1, -2, 2**61 - 1, 0], "unique", True, (), 6),
        ("DATETIME", ["2024-01-01T10:00:00Z", "2024-01-01T11:00:00+01:00", "x"], "unique", True, (1, 2), 3),
        ("DATETIME", ["2024-01-01T10:00:00/01"], "type", None, (1,), 1),
        ("INTEGER", [0, 10, 11, -1, None, "n/a"], "range", [0, 10], (3, 4, 6), 5),
        ("INTEGER", [2**53, 2**53 + 1, None], "range", [None, 2**53], (2,), 2),
        ("REAL", [1.0, float("inf")], "range", ["1e0", "1_000"], (2,), 2),
        (
            "DATETIME",
            ["2024-06-15T13:00:00+02:00", "2024-06-15T11:00:00-02:00", "2024-06-15T12:00:00", "junk", None],
            "range",
            [None, "now"],
            (2, 4),
            4,
        ),
        (
            "DATETIME",
            ["2024-01-31T23:59:59Z", "2024-02-01T00:00:00Z"],
            "range",
            [None, "2024-01-31"],
            (2,),
            2,
        ),
        ("DATETIME", ["0001-01-01T00:00:00+01:00", "2099-01-01"], "range", [None, "now"], (2,), 2),
        ("DATETIME", ["9999-12-31T23:59:59-01:00", "1999-01-01"], "range", ["now", None], (2,), 2),
        ("DATE", ["2024-06-13", "2024-06-14", "2099-01-01"], "range", ["today - 1 day", "today"], (1, 3), 3),
        ("TEXT", ["12", "x12", "١٢", "12\n", None], "pattern", r"^\d+$", (2,), 4),
        ("TEXT", ["ab", "cb"], "pattern", "(?<=a)b", (2,), 2),
        ("INTEGER", [12, None, 123], "pattern", r"^\d\d$", (3,), 2),
        ("TEXT", ["a", "A", None, "7", "007"], "allowed", ["a", "007"], (2, 4), 4),
        ("INTEGER", [7, 8], "allowed", ["007"], (2,), 2),
        ("BOOLEAN", [1, 0], "allowed", [True], (2,), 2),
        ("DATETIME", ["2024-01-01T00:00:00.000Z", "2024-01-02"], "allowed", ["2024-01-01"], (2,), 2),
    ],
)
def test_offenders(path, declared, values, rule, setting, fids, checked):
    record = judged(path, declared, values, rule, setting)
    assert (record.fids, record.count, record.checked) == (fids, len(fids), checked)
    assert record.ids == tuple(100 + fid for fid in fids)
    assert record.blocks == bool(fids)


@pytest.mark.parametrize(
    ("blob", "setting", "blocks"),
    [("né".encode(), None, False), (b"ok", "text", True), (b"\xff", None, True)],
)
def test_text_stored_as_a_blob_only_warns_unless_the_contract_states_the_type(path, blob, setting, blocks):
    record = judged(path, "TEXT", ["a", blob], "type", setting)
    assert (record.fids, record.blocks) == ((2,), blocks)


def test_a_column_declared_as_another_type_fails_whatever_the_threshold(path):
    record = judged(path, "REAL", [1.0], "type", {"value": "integer", "max_count": 10})
    assert record.blocks and "declared as REAL" in record.message
    assert judged(path, "VARCHAR(32)", ["a"], "type", "TEXT").status == "passed"


def test_overlong_text_only_warns(path):
    assert judged(path, "TEXT(2)", ["ab", "abc"], "type").warns


def test_text_that_is_not_utf8_is_one_finding_and_later_rows_are_still_read(path):
    build(path, 300, columns={"v TEXT": ["a"] * 299 + ["b"]})
    edit(path, "UPDATE parcels SET v = CAST(x'66e9' AS TEXT) WHERE fid = 150")
    report = check(path, contract(columns={"v": {"allowed": ["a"]}}))
    assert (report.record("column.type").fids, report.record("column.type").checked) == ((150,), 300)
    assert report.record("column.allowed").fids == (150, 300)
    assert "not valid UTF-8" in report.model_dump_json()


@pytest.mark.parametrize(
    ("values", "passes"),
    [
        (["2020-01-01T00:00:00Z", "2024-06-14T13:00:00Z"], True),
        (["2024-06-14T11:00:00Z"], False),
        (["2020-01-01T00:00:00Z", "2099-01-01T00:00:00Z"], False),
        ([None, "junk"], False),
    ],
)
def test_fresh(path, values, passes):
    assert judged(path, "DATETIME", values, "fresh", "24h").blocks != passes


def test_a_date_is_fresh_until_its_day_has_ended_and_the_limit_has_passed(path):
    assert not judged(path, "DATE", ["2024-06-14"], "fresh", "1 day").blocks
    assert judged(path, "DATE", ["2024-06-13"], "fresh", "1 day").blocks


@pytest.mark.parametrize(
    ("options", "status", "blocks"),
    [
        ({"mostly": 0.97}, "passed", False),
        ({"mostly": "98%"}, "failed", True),
        ({"max_count": 3}, "passed", False),
        ({"max_count": 2}, "failed", True),
        ({"severity": "Warning"}, "failed", False),
        ({"severity": "record"}, "failed", False),
    ],
)
def test_thresholds_keep_the_observed_rate(path, options, status, blocks):
    record = judged(
        path, "INTEGER", [9] * 3 + [0] * 97, "range", {"value": [0, 1], "reason": "Old", **options}
    )
    assert (record.status, record.blocks, record.count, record.rate) == (status, blocks, 3, 0.03)
    assert record.reason == "Old"


def test_only_the_first_twenty_are_listed_and_all_are_kept(path):
    build(path, 50, columns={"v INTEGER": [None] * 50})
    report = check(path, contract(columns={"v": {"required": True}}))
    record = report.record("column.required")
    assert (record.count, record.fids) == (50, tuple(range(1, 21)))
    assert [finding.fid for finding in report.findings[record.key]] == list(range(1, 51))


def test_where_chooses_the_rows_and_the_denominator(path):
    record = judged(path, "TEXT", ["a", "a", "b", "b"], "unique", {"where": "id > 101 -- not the first"})
    assert (record.fids, record.checked) == ((3, 4), 3)


def test_a_broken_where_blocks_and_harms_no_other_rule(path):
    build(path, columns={"v INTEGER": [1, 1, None]})
    report = check(path, contract(columns={"v": {"required": {"where": '"kind" = 1'}, "unique": True}}))
    broken = report.record("column.required")
    assert (broken.status, broken.count) == ("errored", None) and "no such column: kind" in broken.message
    assert report.record("column.unique").fids == (1, 2)


def test_a_missing_column_is_one_failure(path):
    build(path, columns={"area_m TEXT": "abc"})
    report = check(path, contract(columns={"area_m2": {"type": "real", "range": [0, 1]}}))
    assert [r.message for r in report.blocking] == ["column 'area_m2' is missing; did you mean 'area_m'?"]
    assert report.record("column.range").cause == "column.present parcels.area_m2"
    assert check(path, contract(columns={"area_m2": {"present": False, "range": [0, 1]}})).passed
    assert not check(path, contract(id_column="ref")).passed


def test_other_columns_can_be_forbidden(path):
    build(path, columns={"id INTEGER": [1, 2, 3], "notes TEXT": "abc"})
    report = check(path, contract(id_column="ID", other_columns=False))
    assert [r.message for r in report.blocking] == ["column 'notes' is not in the contract"]


def test_a_runaway_pattern_errors_alone(path, monkeypatch):
    monkeypatch.setattr("airflow_gpkg_quality.limits.pattern_seconds", lambda _: 0.1)
    build(path, 1, columns={"v TEXT": ["a" * 60 + "!"]})
    report = check(path, contract(columns={"v": {"pattern": "^(a+)+$", "required": True}}))
    assert [(r.rule, r.status) for r in report.blocking] == [("column.pattern", "errored")]
    assert "time limit" in report.blocking[0].message
