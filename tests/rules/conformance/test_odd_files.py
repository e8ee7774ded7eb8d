"""No state of the catalogue makes a check raise, or give up on its query."""

import sqlite3
from contextlib import closing

import pytest

from airflow_gpkg_quality.geopackage import schema
from airflow_gpkg_quality.geopackage.connection import connect
from airflow_gpkg_quality.rules.conformance.checks import violations
from airflow_gpkg_quality.rules.conformance.definitions import DEFINITIONS

JUNK = ("NULL", "x'ff'", "CAST(x'ff22' AS TEXT)", "-9e999", "'a''\"' || char(0, 10)")


@pytest.mark.parametrize("table", DEFINITIONS)
def test_each_catalogue_column_missing_or_full_of_junk(complete_file, violations_after, table):
    with closing(sqlite3.connect(complete_file)) as connection:
        names = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
    for name in names:
        others = ", ".join(other for other in names if other != name)
        for columns in (others, *(f"{others}, {junk} AS {name}" for junk in JUNK)):
            found = violations_after(
                f"""CREATE TABLE t AS SELECT {columns} FROM {table};
                DROP TABLE {table}; ALTER TABLE t RENAME TO {table}"""
            )
            assert DEFINITIONS[table].requirement in {each.requirement for each in found}
            assert not [each for each in found if "cannot be read" in each.message or "\n" in each.message]


def test_a_catalogue_view_without_end_is_one_error(violations_after, monkeypatch):
    monkeypatch.setattr(schema, "MAX_CATALOGUE_ROWS", 100)
    found = violations_after(
        """ALTER TABLE gpkg_extensions RENAME TO stored;
        CREATE VIEW gpkg_extensions AS WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n)
        SELECT stored.* FROM n CROSS JOIN stored"""
    )
    assert [(each.severity, "more than 100 rows" in each.message) for each in found] == [("error", True)]


def test_a_view_that_needs_spatialite_is_not_called_damaged(violations_after):
    found = violations_after(
        """CREATE VIEW areas AS SELECT fid, ST_Perimeter(geom) AS area FROM parcels;
        INSERT INTO gpkg_contents (table_name, data_type) VALUES ('areas', 'attributes')"""
    )
    assert [(each.requirement, each.severity) for each in found] == [(14, "warning")]


def test_a_time_limit_is_not_mistaken_for_a_departure(altered):
    path = altered(
        """CREATE VIEW endless AS WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n)
        SELECT code FROM n CROSS JOIN parcels;
        UPDATE gpkg_data_columns SET table_name = 'endless' WHERE column_name = 'code'"""
    )
    with closing(connect(path)) as connection:
        connection.set_progress_handler(lambda: True, 100_000)
        with pytest.raises(sqlite3.OperationalError, match="interrupted"):
            list(violations(connection))
