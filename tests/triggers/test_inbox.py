import os
import subprocess
import sys
import time

import pytest

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.gate.deliveries import JudgedDeliveries, signature_of
from airflow_gpkg_quality.storage import locate
from airflow_gpkg_quality.triggers.inbox import InboxWatch
from fixtures.parcels import write_parcels

WRITER = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.executescript(f"PRAGMA journal_mode = {sys.argv[2]}; BEGIN IMMEDIATE; CREATE TABLE notes (text)")
print(flush=True)
input()
connection.execute("COMMIT")
"""


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return write_parcels(tmp_path_factory.mktemp("made") / "parcels.gpkg", 100).read_bytes()


def look(path, settle=0, stalled=3600, **options):
    return InboxWatch(str(path), settle, stalled, **options).look()


def test_one_half_copied_file_does_not_hold_up_nine_whole_ones(store, whole):
    files = [locate(f"{store}/supplier_{number}/day_1.gpkg") for number in range(10)]
    for file in files:
        file.write_bytes(whole[:-1] if file is files[3] else whole)
    seen = look(f"{store}/*/day_*.gpkg")
    assert seen.found == [str(file) for file in files if file is not files[3]]
    assert seen.describe().startswith(f"{files[3]} is not ready: the file is truncated")
    assert look(f"{store}/*/day_*.gpkg", limit=2).found == seen.found[:2]


def test_a_later_delivery_does_not_overtake_a_half_copied_one(tmp_path, whole):
    for name in ("north/1.gpkg", "north/2.gpkg", "south/1.gpkg", "south/2.gpkg"):
        locate(tmp_path / name).write_bytes(whole[:-1] if name == "north/1.gpkg" else whole)
    assert look(tmp_path / "north/*.gpkg", limit=1).found is None
    assert look(tmp_path / "*/*.gpkg", one_per_folder=True).found == [f"{tmp_path}/south/1.gpkg"]


def test_an_override_gets_only_the_last_delivery_of_its_own_gate(store, whole):
    notes = {"pipeline": "daily", "work_dir": f"{store}/work"}

    def judge(gate, day, status):
        (file := locate(f"{store}/in/{gate}_{day}.gpkg")).write_bytes(whole)
        JudgedDeliveries(**notes).add(file, signature_of(file), status=status, run_id=day, gate_names=[gate])
        return str(file)

    judge("south", "1", "blocked")
    judge("north", "1", "blocked")
    last = judge("north", "2", "blocked")
    locate(f"{store}/in/north_3.gpkg").write_bytes(whole)
    assert look(f"{store}/in/*", overridden=["north"], **notes).found == [last]
    judge("north", "3", "published")
    assert look(f"{store}/in/*", overridden=["north"], **notes).found is None


def test_a_judged_delivery_is_left_out_until_it_changes(store, whole):
    file, notes = locate(f"{store}/in.gpkg"), {"pipeline": "daily", "work_dir": f"{store}/work"}
    assert look(file, **notes).waiting == (f"There is no file at {file}",)
    file.write_bytes(whole)
    JudgedDeliveries(**notes).add(file, signature_of(file), status="blocked", run_id="first")
    assert look(file, **notes).waiting == (f"There is nothing new at {file}",)
    assert look(file).found == [str(file)]
    file.write_bytes(whole[:-1] + b"!")
    assert look(file, **notes).found == [str(file)]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda whole: b"", "empty"),
        (lambda whole: whole[:50], "truncated"),
        (lambda whole: whole[:-4096], "truncated"),
        (lambda whole: whole[:8192].ljust(len(whole), b"\0"), "its end has not been written"),
        (lambda whole: b"<html>Not found</html>", "not a GeoPackage"),
    ],
)
def test_a_file_that_is_not_whole_waits_until_it_has_stalled(path, whole, spoil, cause):
    path.write_bytes(spoil(whole))
    assert look(path).found is None
    assert cause in look(path).describe()
    time.sleep(0.05)
    assert look(path, stalled=0.01).found == [str(path)]


@pytest.mark.parametrize("modified", [0, 2**32])
def test_a_copy_that_keeps_the_originals_time_settles_like_any_other(path, whole, modified):
    path.write_bytes(whole)
    os.utime(path, (modified, modified))
    assert "has changed within the last 60 s" in look(path, settle=60).describe()
    assert look(path).found


@pytest.mark.parametrize("journal_mode", ["DELETE", "WAL", "OFF"])
def test_an_open_write_is_not_ready_and_looking_does_not_fork(path, whole, journal_mode, monkeypatch):
    path.write_bytes(whole)
    command = [sys.executable, "-c", WRITER, path, journal_mode]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        monkeypatch.delattr(os, "fork")
        assert "still writing it" in look(path).describe()
        writer.communicate(b"\n")
    assert look(path).found == [str(path)]
    assert os.listdir(path.parent) == [path.name]


def test_the_journal_of_a_writer_elsewhere_is_an_open_write(store, whole):
    locate(f"{store}/in.gpkg").write_bytes(whole)
    locate(f"{store}/in.gpkg-journal").write_bytes(bytes.fromhex("d9d505f920a163d7") + bytes(504))
    assert look(f"{store}/*").waiting == (
        f"{store}/in.gpkg is not ready: its journal shows a write that has not ended",
    )


def test_what_a_pattern_matches(tmp_path, whole):
    inbox = tmp_path / "inbox [2027]"
    (inbox / "folder.gpkg").mkdir(parents=True)
    (inbox / "dangling.gpkg").symlink_to("nowhere")
    for name in ("a [1].gpkg", "b.GPKG", ".b.gpkg", "c.gpkg.part"):
        (inbox / name).write_bytes(whole)
    assert look(inbox / "*.gpkg").found == [f"{inbox}/a [1].gpkg", f"{inbox}/b.GPKG"]
    assert look(inbox / "a [1].gpkg").found == [f"{inbox}/a [1].gpkg"]
    for mistake, cause in ((inbox, "is a folder"), (inbox / "**/*.gpkg", "not supported")):
        with pytest.raises(UsageError, match=cause):
            look(mistake)
