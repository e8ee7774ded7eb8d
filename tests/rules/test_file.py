import os
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pytest

from airflow_gpkg_quality import check, publish
from airflow_gpkg_quality.errors import InputBusyError, InputError, UsageError
from tests.builder import build, contract, edit


def plain_database(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE notes (text)")


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("parcels.gpkg", "x")


def folder_state(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.touch(), "empty"),
        (lambda path: os.truncate(build(path), 20_000), "truncated"),
        (lambda path: os.truncate(build(path), 50), "truncated"),
        (zipped, "zip archive"),
        (plain_database, "plain SQLite database"),
        (lambda path: path.write_text("<html>502</html>"), "HTML"),
        (lambda path: path.write_bytes(b"SQLite format 3\0" + bytes(range(256)) * 40), "SQLite cannot read"),
    ],
)
def test_an_unreadable_file_is_one_failure_that_names_the_cause(path, make, cause):
    make(path)
    report = check(path, contract(crs=27700, columns={"id": {"unique": True}}))
    (failure,) = report.blocking
    assert failure.rule == "file.readable" and cause in failure.message
    others = [record for record in report.results if record is not failure]
    assert {"column.unique", "geometry.valid", "file.integrity"} <= {record.rule for record in others}
    assert {(r.status, r.count, r.cause) for r in others} == {("skipped", None, "file.readable")}


def test_a_folder_or_a_missing_path_cannot_be_checked(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        check(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        check(tmp_path / "none.gpkg")


@pytest.mark.parametrize(
    ("mode", "lock"), [("DELETE", "IMMEDIATE"), ("DELETE", "EXCLUSIVE"), ("WAL", "IMMEDIATE")]
)
def test_a_file_that_is_being_written_cannot_be_checked(path, mode, lock):
    with closing(sqlite3.connect(build(path), isolation_level=None)) as writer:
        writer.execute(f"PRAGMA journal_mode = {mode}")
        writer.execute(f"BEGIN {lock}")
        for _ in range(2):  # The first try must not have released the writer's lock.
            with pytest.raises(InputBusyError, match="locked"):
                check(path)
        writer.execute("COMMIT")
        assert check(path).passed


def test_a_file_that_changes_during_the_check_gets_no_verdict(path):
    build(path)
    with pytest.raises(InputBusyError, match="changed"):
        check(path, progress=lambda *_: edit(path, "UPDATE gpkg_contents SET description = random()"))


def test_damaged_pages_fail_integrity_and_no_rule_is_blamed_for_crashing(path):
    build(path, 2000, index=False)
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2 // 4096 * 4096)
        file.write(b"\xff" * 8192)
    report = check(path)
    assert [record.rule for record in report.blocking] == ["file.integrity"]
    assert report.record("geometry.valid").cause == "file.integrity"


def with_commits_in_a_wal(tmp_path):
    (tmp_path / "in").mkdir()
    live = build(tmp_path / "live.gpkg", 3, columns={"name TEXT": ["a", "b", "c"]})
    with closing(sqlite3.connect(live, isolation_level=None)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        writer.execute("DELETE FROM parcels WHERE fid = 3")
        writer.execute("UPDATE gpkg_ogr_contents SET feature_count = 2")
        for suffix in ("", "-wal"):
            shutil.copy(f"{live}{suffix}", tmp_path / "in" / f"parcels.gpkg{suffix}")
    return tmp_path / "in" / "parcels.gpkg"


def test_commits_in_a_wal_are_judged_and_published_and_the_input_keeps_its_bytes(tmp_path):
    delivery = with_commits_in_a_wal(tmp_path)
    before, destination = folder_state(delivery.parent), tmp_path / "out" / "parcels.gpkg"
    report = publish(delivery, destination)
    assert report.record("file.sidecar").warns and report.manifest.layers["parcels"].count == 2
    assert folder_state(delivery.parent) == before
    assert destination.read_bytes()[18:20] == b"\1\1"
    assert check(destination).manifest.layers["parcels"].count == 2
    assert publish(delivery, destination).publication.status == "unchanged"


def test_a_wal_header_alone_leaves_nothing_behind(path):
    with closing(sqlite3.connect(build(path))) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    before = folder_state(path.parent)
    path.parent.chmod(0o555)
    for options in ({}, {"sample": 2}):
        assert check(path, **options).record("file.sidecar").status == "passed"
    assert folder_state(path.parent) == before


def test_the_journal_of_a_crashed_writer_is_rolled_back_in_a_copy(tmp_path):
    live = build(tmp_path / "live.gpkg", 500, geometry_type=None, columns={"note TEXT": ["x" * 500] * 500})
    with closing(sqlite3.connect(live, isolation_level=None)) as writer:
        writer.executescript("PRAGMA cache_size = 1; BEGIN; UPDATE parcels SET note = NULL")
        for suffix in ("", "-journal"):
            shutil.copy(f"{live}{suffix}", tmp_path / f"crashed.gpkg{suffix}")
    report = check(tmp_path / "crashed.gpkg", contract(columns={"note": {"required": True}}))
    assert report.passed and report.record("file.sidecar").warns


def test_a_missing_layer_names_the_nearest_and_its_rules_are_skipped(path):
    report = check(build(path, layer="parcel"), contract(feature_count=[1, None]))
    assert [r.message for r in report.blocking] == ["layer 'parcels' is missing; did you mean 'parcel'?"]
    assert report.record("layer.feature_count").cause == "file.layers"
    assert report.record("geometry.valid", "parcel").status == "passed"
    assert check(path, contract(required=False, feature_count=[1, None])).passed


def test_other_layers_can_be_forbidden_but_housekeeping_is_not_one(path):
    for layer in ("parcels", "layer_styles"):
        build(path, layer=layer, geometry_type=None)
    strict = contract() | {"other_layers": False}
    assert check(path, strict).passed
    build(path, layer="scratch")
    assert check(path, contract()).passed
    assert "'scratch'" in check(path, strict).blocking[0].message


def test_leniency_about_other_layers_does_not_excuse_a_missing_one(path):
    lenient = contract() | {"other_layers": {"severity": "warning", "max_count": 5}}
    assert check(build(path, layer="roads"), lenient).record("file.layers").blocks


def test_without_gpkg_geometry_columns_geometry_is_skipped_and_columns_are_still_checked(path):
    edit(build(path, columns={"id INTEGER": [1, 1, 2]}), "DROP TABLE gpkg_geometry_columns")
    report = check(path, contract(columns={"id": {"unique": True}}))
    assert report.record("file.conformance").blocks
    assert report.record("geometry.valid").status == "skipped"
    assert report.record("column.unique").fids == (1, 2)


def test_a_file_without_layers_is_valid(path):
    build(path, geometry_type=None)
    for statement in ("DROP TABLE parcels", "DELETE FROM gpkg_contents", "DELETE FROM gpkg_ogr_contents"):
        edit(path, statement)
    assert check(path).passed


@pytest.mark.parametrize("name", ["with space.gpkg", "what?.gpkg", "a#b.gpkg", "100%41.gpkg", "pâté.gpkg"])
def test_any_file_name_is_ordinary(path, name):
    delivery = build(path).rename(path.with_name(name))
    assert publish(str(delivery), str(path.parent / "out" / name)).publication.status == "published"


def test_an_index_with_the_writers_own_collation_is_no_damage(path):
    with closing(sqlite3.connect(build(path, columns={"name TEXT": "cab"}))) as connection:
        connection.create_collation("backwards", lambda first, second: (first < second) - (first > second))
        connection.execute("CREATE UNIQUE INDEX by_name ON parcels (name COLLATE backwards)")
    report = check(path)
    assert report.passed and "quick_check" in report.record("file.integrity").message


def test_the_contract_can_make_a_departure_from_the_standard_block(path):
    edit(build(path), "PRAGMA application_id = 0")
    assert check(path).passed
    assert not check(path, {"file": {"conformance": {"severity": "error"}}}).passed


def test_a_name_that_is_not_utf8_is_refused(path):
    with pytest.raises(UsageError, match="not UTF-8"):
        check(build(path).rename(path.with_name("l\udce4tin.gpkg")))


def test_the_wal_of_an_earlier_delivery_is_not_mixed_into_a_new_one(tmp_path, path):
    delivery = with_commits_in_a_wal(tmp_path)
    shutil.copy(build(path, 5), delivery)
    assert "belongs to an earlier file" in check(delivery).blocking[0].message


def test_commits_lost_in_a_damaged_wal_block(tmp_path):
    delivery = with_commits_in_a_wal(tmp_path)
    with open(f"{delivery}-wal", "r+b") as wal:
        wal.seek(-100, os.SEEK_END)
        wal.write(b"rust")
    assert "commits in it cannot be read" in check(delivery).blocking[0].message


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_a_damaged_schema_is_data_that_failed(path, mode):
    with closing(sqlite3.connect(build(path))) as connection:
        connection.execute(f"PRAGMA journal_mode = {mode}")
    path.write_bytes(
        path.read_bytes().replace(b"CREATE TABLE gpkg_contents", b"CREATE T\xffBLE gpkg_contents")
    )
    assert "schema is damaged" in check(path).blocking[0].message


def test_a_column_name_that_is_not_utf8_is_one_finding(path):
    path.write_bytes(build(path, columns={"nXme TEXT": "abc"}).read_bytes().replace(b"nXme", b"n\xe4me"))
    assert ["not UTF-8" in record.message for record in check(path).blocking] == [True]
