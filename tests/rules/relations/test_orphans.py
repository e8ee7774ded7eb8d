import random
import sqlite3
from contextlib import closing

import pytest

from airflow_gpkg_quality import check, publish
from airflow_gpkg_quality.cli.main import main
from tests.builder import build, contract

RULE = "reference.declared"


def run(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


@pytest.fixture
def linked(tmp_path):
    path = build(tmp_path / "a.gpkg", 3)
    columns = {"ref TEXT": [*"abcd"], "parcel INTEGER REFERENCES parcels (fid)": [1, 99, None, 3]}
    return build(path, 4, layer="owners", geometry_type=None, columns=columns)


def test_an_orphan_is_a_fault_of_its_row(linked):
    report = check(linked, contract("owners", id_column="ref"))
    (record,) = report.blocking
    assert (record.key, record.fids, record.ids, record.checked) == (f"{RULE} owners.parcel", (2,), ("b",), 3)
    assert "parcel is 99, which matches no row of parcels" in record.message


@pytest.mark.parametrize(
    ("terms", "passes"),
    [
        (contract("owners", foreign_keys={"max_count": 1}), True),
        (contract("owners", foreign_keys={"mostly": 0.9}), False),
        (contract("owners", foreign_keys={"where": "ref != 'b'"}), True),
        ({"file": {"foreign_keys": {"severity": "warning"}}}, True),
        ({"file": {"conformance": False}}, True),
        ({"file": {"conformance": False, "foreign_keys": True}}, False),
    ],
)
def test_the_contract_says_how_many_orphans_may_pass(linked, terms, passes):
    assert check(linked, terms).passed is passes


def test_an_orphan_can_be_overridden(linked, tmp_path):
    assert main(["publish", str(linked), str(tmp_path / "out/a.gpkg"), "--override", "Known"]) == 0


def test_a_layer_without_foreign_keys_cannot_meet_a_rule_on_them(linked):
    assert check(linked, contract(foreign_keys=True)).record(RULE, "parcels").status == "errored"


@pytest.fixture
def related(tmp_path):
    return run(
        build(tmp_path / "a.gpkg", 3),
        """
        CREATE TABLE photos (id INTEGER PRIMARY KEY, data BLOB);
        INSERT INTO photos VALUES (1, x'00'), (2, x'01');
        CREATE TABLE gpkgext_relations (id INTEGER PRIMARY KEY, base_table_name, base_primary_column,
            related_table_name, related_primary_column, relation_name, mapping_table_name);
        INSERT INTO gpkgext_relations VALUES (1, 'parcels', 'fid', 'photos', 'id', 'media', 'shots');
        CREATE TABLE shots (base_id INTEGER NOT NULL, related_id INTEGER NOT NULL);
        INSERT INTO gpkg_extensions VALUES ('shots', NULL, 'gpkg_related_tables', '18-000', 'read-write');
        INSERT INTO shots VALUES (1, 1), (16, 2), (3, 7);""",
    )


def test_both_ends_of_a_related_tables_link_are_checked(related, tmp_path):
    report = publish(related, tmp_path / "out/a.gpkg")
    assert {record.key: record.fids for record in report.blocking} == {
        f"{RULE} shots.base_id": (2,),
        f"{RULE} shots.related_id": (3,),
    }


def test_a_waived_orphan_covers_no_other(related, tmp_path):
    (terms := tmp_path / "c.yaml").write_text("name: a\n")
    assert (
        main(
            ["waive", str(related), "--contract", str(terms), "--reason", "r", "-o", str(tmp_path / "w.yaml")]
        )
        == 0
    )
    terms.write_text("name: a\nwaivers: w.yaml\n")
    assert check(related, terms).passed
    run(related, "UPDATE shots SET base_id = 17 WHERE base_id = 16")
    assert [record.key for record in check(related, terms).blocking] == [f"{RULE} shots.base_id"]


def test_orphans_are_those_that_sqlite_finds(tmp_path):
    path, chance = build(tmp_path / "a.gpkg", 1), random.Random(1)
    kinds, values = (
        ["INTEGER", "TEXT", "REAL", "BLOB", "TEXT COLLATE NOCASE"],
        [1, 2, 1.0, "1", "01", "a", "A", None],
    )
    with closing(sqlite3.connect(path)) as db, db:
        for n in range(12):
            a, b, c, d = chance.choices(kinds, k=4)
            db.execute(f"CREATE TABLE p{n} (a {a}, b {b}, PRIMARY KEY (a, b))")
            parent = f"p{n}" if n else "gone"
            db.execute(f"CREATE TABLE c{n} (a {c}, b {d}, FOREIGN KEY (a, b) REFERENCES {parent})")
            for table, rows in ((f"p{n}", 25), (f"c{n}", 20)):
                cells = [chance.choices(values, k=2) for _ in range(rows)]
                db.executemany(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", cells)
        expected = {(table, row) for table, row, *_ in db.execute("PRAGMA foreign_key_check")}
    records = [record for record in check(path).results if record.rule == RULE]
    assert len(records) == 12
    assert {(record.layer, fid) for record in records for fid in record.fids} == expected
