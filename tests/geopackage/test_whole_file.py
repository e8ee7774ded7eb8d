"""Shortcuts around the passes over a whole file must change no verdict, and drop no lock."""

import hashlib
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from airflow_gpkg_quality import check, publish
from airflow_gpkg_quality.geopackage import whole_file
from airflow_gpkg_quality.rules import file as file_rules
from tests.builder import build, edit


@pytest.fixture
def any_file_is_large(monkeypatch):
    monkeypatch.setattr(whole_file, "_SMALL_BYTES", 0)
    monkeypatch.setenv("GPKG_QUALITY_WORKERS", "2")


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def break_a_constraint(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "CREATE TABLE notes (size INTEGER); INSERT INTO notes VALUES (NULL);"
            "PRAGMA writable_schema = ON;"
            "UPDATE sqlite_master SET sql = 'CREATE TABLE notes (size INTEGER NOT NULL)' WHERE name = 'notes'"
        )


def test_a_check_uses_what_was_read_ahead(path, any_file_is_large, monkeypatch):
    build(path)
    with whole_file.reading_ahead(path):
        with monkeypatch.context() as patch:
            patch.setattr(whole_file, "_is_intact", None)
            patch.setattr(file_rules, "_problems", None)
            first = check(path)
        second = check(path)
    assert first.passed and second.passed
    assert first.manifest.sha256 == second.manifest.sha256 == sha256(path)


@pytest.mark.parametrize("damaged_first", [True, False])
def test_damage_is_found_whenever_it_was_done(path, any_file_is_large, damaged_first):
    build(path)
    if damaged_first:
        break_a_constraint(path)
    with whole_file.reading_ahead(path):
        (started,) = whole_file._started.values()
        assert started.intact() is not damaged_first
        if not damaged_first:
            break_a_constraint(path)
        report = check(path)
    assert "NULL value in notes.size" in report.record("file.integrity").message
    assert report.manifest.sha256 == sha256(path)


def test_a_missing_file_is_left_for_the_check_to_report(path, any_file_is_large):
    with whole_file.reading_ahead(path):
        assert not whole_file._started


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a process cannot list its open files")
def test_a_small_file_takes_few_forks(path, tmp_path, monkeypatch):
    build(path)
    fork, forks = os.fork, []
    monkeypatch.setattr(os, "fork", lambda: forks.append(1) or fork())
    assert check(path, workers=1).passed
    assert len(forks) == 2
    for number in (1, 2):
        edit(path, f"UPDATE gpkg_contents SET description = 'version {number}'")
        assert publish(path, tmp_path / "out" / "parcels.gpkg", workers=1).outcome == "published"
    assert len(forks) == 3 * 2


def test_the_callers_lock_on_the_file_survives_a_publication(path, tmp_path):
    build(path, columns={"name TEXT": "abc"})
    edit(path, "CREATE TABLE notes (text)")
    assert publish(path, tmp_path / "out" / "parcels.gpkg").passed
    edit(path, "UPDATE parcels SET name = 'z' WHERE fid = 1")
    write = f"import sqlite3; sqlite3.connect({str(path)!r}, timeout=0).execute('BEGIN EXCLUSIVE')"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("BEGIN").execute("SELECT * FROM notes")
        assert publish(path, tmp_path / "out" / "parcels.gpkg").passed
        assert (
            b"database is locked" in subprocess.run([sys.executable, "-c", write], capture_output=True).stderr
        )
