"""Layers that are not plain tables with a `fid`."""

import pytest

from airflow_gpkg_quality import check
from tests.builder import build, contract, edit

RULES = {"id_column": "id", "columns": {"id": {"range": [0, 12]}}}


def derived(path, *statements):
    """A layer called `made`, from three parcels whose last is out of range."""
    build(path, columns={"id INTEGER": [11, 12, 13]})
    for statement in statements:
        edit(path, statement)
    edit(path, "INSERT INTO gpkg_contents (table_name, data_type, srs_id) VALUES ('made', 'features', 27700)")
    return edit(path, "INSERT INTO gpkg_geometry_columns VALUES ('made', 'geom', 'POLYGON', 27700, 0, 0)")


def table(definition, key):
    return f"CREATE TABLE {definition}", f"INSERT INTO made SELECT {key}, geom, id FROM parcels"


@pytest.mark.parametrize(
    ("statements", "fid"),
    [
        (["CREATE VIEW made AS SELECT fid * 10 AS n, geom, id FROM parcels"], 30),
        (["CREATE VIEW made AS SELECT 'k' || fid AS n, geom, id FROM parcels"], 3),
        (["CREATE TABLE made AS SELECT geom, id FROM parcels"], 3),
        (table("MADE (OBJECTID INTEGER PRIMARY KEY, GEOM POLYGON, ID INTEGER)", "-fid"), -3),
        (table("made (n INT PRIMARY KEY, geom POLYGON, id INTEGER)", "fid + 100"), 103),
        (table("made (n TEXT PRIMARY KEY, geom POLYGON, id INTEGER) WITHOUT ROWID", "'k' || fid"), 3),
        (table("made (_rowid_ TEXT, geom POLYGON, id INTEGER)", "'k'"), 3),
    ],
)
def test_every_kind_of_layer_is_checked(path, statements, fid):
    report = check(derived(path, *statements), contract("made", **RULES))
    (failure,) = report.blocking
    assert (failure.rule, failure.fids, failure.ids) == ("column.range", (fid,), (13,))
    assert report.record("geometry.valid", "made").checked == 3
    assert check(path, contract("made", **RULES), sample=2).record("geometry.valid", "made").checked == 2


def test_the_first_column_of_a_view_must_be_unique(path):
    report = check(derived(path, "CREATE VIEW made AS SELECT min(fid, 2) AS n, geom FROM parcels"))
    assert not report.passed and report.record("column.unique").fids == (2, 2)


@pytest.mark.parametrize(("ending", "cause"), [("", "rows"), ("WHERE i < 0", "time limit")])
def test_a_view_that_never_ends_is_refused_and_the_rest_is_checked(path, monkeypatch, ending, cause):
    monkeypatch.setattr("airflow_gpkg_quality.limits.view_seconds", lambda _: 0.3 if ending else 10)
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
    report = check(derived(path, f"CREATE VIEW made AS {numbers} SELECT i, NULL AS geom FROM n {ending}"))
    assert report.record("file.layers").blocks and cause in report.record("file.layers").message
    assert report.record("geometry.valid", "parcels").status == "passed"


@pytest.mark.parametrize(
    "name", ["with space", "nc.gpkg", 'q"uo`te', "x'); DROP TABLE y; --", "Čiastka", "0", "{0}%s"]
)
def test_names_stay_names(path, name):
    quoted = '"' + name.replace('"', '""') + '"'
    build(path, layer=name, columns={f"{quoted} INTEGER": [1, 1, 2]})
    report = check(path, contract(name.upper(), columns={name.upper(): {"unique": True}}))
    assert [(r.layer, r.column, r.fids) for r in report.blocking] == [(name, name, (1, 2))]


def test_a_view_that_needs_spatialite_blocks_only_if_the_contract_names_it(path):
    derived(path, "CREATE VIEW made AS SELECT fid, ST_Buffer(geom, 1) AS geom FROM parcels")
    report = check(path)
    assert report.passed and report.record("file.layers").warns
    assert report.record("geometry.valid", "made").status == "skipped"
    assert not check(path, contract("made")).passed


def test_a_view_may_use_the_functions_that_gdal_adds(path):
    derived(path, "CREATE VIEW made AS SELECT fid, geom, ST_Area(geom) AS area FROM parcels")
    assert (
        check(path, contract("made", columns={"area": {"range": [0, 99]}})).record("column.range").count == 3
    )
