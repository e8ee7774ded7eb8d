"""`file.conformance` as a user meets it."""

from airflow_gpkg_quality import check
from tests.builder import build, edit


def conformance(report):
    (record,) = (record for record in report.results if record.rule == "file.conformance")
    return record


def test_a_file_that_uses_every_part_passes(complete_file):
    record = conformance(check(complete_file))
    assert (record.status, record.count) == ("passed", 0)


def test_a_warning_does_not_block(tmp_path):
    report = check(edit(build(tmp_path / "a.gpkg"), "PRAGMA application_id = 0"))
    record = conformance(report)
    assert (report.passed, record.status, record.severity) == (True, "failed", "warning")
    assert record.message.startswith("Requirement 2: application_id")


def test_a_missing_table_blocks_and_is_named_before_any_warning(tmp_path):
    path = edit(build(tmp_path / "a.gpkg"), "PRAGMA application_id = 0")
    report = check(edit(path, "DROP TABLE gpkg_geometry_columns"))
    record = conformance(report)
    assert (report.passed, record.severity) == (False, "error")
    assert record.message.startswith("Requirement 21: the table gpkg_geometry_columns is missing")


def test_offending_rows_are_counted_and_named(altered):
    record = conformance(check(altered("UPDATE parcels SET tenure = 'rented' WHERE fid != 2")))
    assert (record.count, record.fids, record.details["requirements"]) == (2, (1, 3), {"106": 2})


def test_a_sampled_run_says_that_it_left_the_rows_unread(altered):
    record = conformance(check(altered("UPDATE parcels SET code = '?'"), sample=1))
    assert record.count == 0
    assert "left to a full run" in record.message


def test_a_view_without_end_does_not_hide_other_departures(altered):
    path = altered(
        """CREATE VIEW endless AS WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n)
        SELECT fid FROM n CROSS JOIN owners;
        INSERT INTO gpkg_contents (table_name, data_type) VALUES ('endless', 'attributes');
        PRAGMA application_id = 0"""
    )
    assert conformance(check(path)).details["requirements"] == {"2": 1}
