"""Tables outside gpkg_contents, housekeeping, and columns that GDAL hides."""

import json

import pytest

from airflow_gpkg_quality import check, publish

OWNERS = "CREATE TABLE owners (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO owners VALUES (1, 'Crown');"
ONLY_SITES = {"name": "sites", "other_layers": False, "layers": {"sites": {"crs": 25832}}}


def listed(name):
    return f"""CREATE TABLE {name} (id INTEGER PRIMARY KEY);
        INSERT INTO gpkg_contents (table_name, data_type) VALUES ('{name}', 'attributes');"""


def registered(table, extension):
    return f"INSERT INTO gpkg_extensions VALUES ('{table}', NULL, '{extension}', 'x', 'read-write');"


def blocking(report):
    return {record.rule: record.message for record in report.blocking}


@pytest.fixture
def send(altered, tmp_path):
    return lambda script, contract=None: publish(
        altered(script), tmp_path / "out/a.gpkg", contract, workers=1
    )


@pytest.mark.parametrize("script", ["", OWNERS + listed("notes")], ids=["dropped", "hidden"])
def test_an_unlisted_table_that_consumers_lose_blocks(send, script):
    assert send(OWNERS).manifest.layers["owners"].count == 1
    assert "layer owners is gone" in blocking(send(script))["drift.layers"]


def test_a_manifest_that_left_out_unlisted_tables_blocks_nothing(send, tmp_path):
    send(OWNERS)
    for path in (tmp_path / "out").rglob("*.json"):
        stored = json.loads(path.read_text())
        for manifest in (stored, *stored.get("entries", ())):
            manifest.get("layers", {}).pop("owners", None)
        path.write_text(json.dumps(stored))
    report = send(OWNERS + "UPDATE owners SET name = 'Council'")
    assert report.publication.status == "published"
    assert "was not counted before" in report.record("drift.layers").message


@pytest.mark.parametrize(
    ("script", "forbidden"),
    [
        (OWNERS, True),
        (listed("nga_admbnda_adm2"), True),
        (listed("nga_admbnda_adm2") + registered("nga_admbnda_adm2", "nga_geometry_index"), True),
        (listed("nga_properties") + registered("nga_properties", "nga_properties"), False),
        (listed("nga_icon") + registered("sites", "nga_feature_style"), False),
        ("CREATE TABLE nga_table_index (a);" + registered("sites", "nga_geometry_index"), False),
        (
            "CREATE TABLE qgis_projects (a); CREATE TABLE T_ILI2DB_MODEL (a); CREATE TABLE T_KEY_OBJECT (a)",
            False,
        ),
        ("CREATE VIRTUAL TABLE search USING fts5 (name)", False),
    ],
)
def test_other_layers_forbids_all_but_housekeeping(altered, script, forbidden):
    assert list(blocking(check(altered(script), ONLY_SITES, workers=1))) == ["file.layers"] * forbidden


def test_an_extensions_table_may_go_but_nigeria_may_not(send):
    send(listed("nga_notes") + registered("nga_notes", "nga_notes") + listed("nga_admbnda_adm2"))
    assert blocking(send("")) == {"drift.layers": "layer nga_admbnda_adm2 is gone; it had 0 features"}


def test_an_unlisted_view_that_cannot_be_read_only_warns(altered):
    report = check(altered("CREATE VIEW stale AS SELECT * FROM dropped"), workers=1)
    assert report.passed
    assert "For GDAL: 'stale' is a layer" in report.record("file.conformance").message


def test_an_unlisted_view_needs_no_key(altered):
    report = check(altered("CREATE VIEW halves AS SELECT number / 2 AS half FROM sites"), workers=1)
    assert (report.passed, report.manifest.layers["halves"].count) == (True, 4)


def test_a_hidden_column_is_an_error_and_a_removed_column(send):
    send("ALTER TABLE sites ADD name TEXT")
    found = blocking(send("ALTER TABLE sites ADD name VARCHAR(32)"))
    assert "hides name, which is declared VARCHAR(32); declare it TEXT" in found["column.visible"]
    assert "column name was removed for GDAL" in found["drift.schema"]


def test_a_contract_can_accept_a_column_that_was_always_hidden(send):
    contract = {"name": "sites", "layers": {"sites": {"columns": {"ref": {"visible": False}}}}}
    for number in (1, 2):
        report = send(f"ALTER TABLE sites ADD ref BIGINT; UPDATE sites SET ref = {number}", contract)
        assert report.publication.status == "published"


def test_without_geometry_an_unknown_type_is_read_as_text(send):
    table = listed("owners") + "ALTER TABLE owners ADD name {}; ALTER TABLE owners ADD ref {}"
    send(table.format("TEXT", "INTEGER"))
    assert blocking(send(table.format("VARCHAR(9)", "BIGINT"))) == {
        "drift.schema": "column ref changed from INTEGER to BIGINT, which GDAL reads as text"
    }


@pytest.mark.parametrize(("table", "data_type"), [("notes", "private"), ("sites", "attributes")])
def test_a_data_type_that_hides_a_layer_or_its_geometry_blocks(send, table, data_type):
    send(listed("notes"))
    change = f"UPDATE gpkg_contents SET data_type = '{data_type}' WHERE table_name = '{table}'"
    report = send(listed("notes") + change)
    assert "GDAL no longer" in blocking(report)["drift.schema"]
    assert data_type in report.record("file.conformance").message
