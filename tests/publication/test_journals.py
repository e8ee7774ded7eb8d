import shutil
import sqlite3
from contextlib import closing

import pytest

from airflow_gpkg_quality.errors import PublicationError


def count(connection):
    return connection.execute("SELECT count(*) FROM parcels").fetchone()[0]


def connect(destination):
    return closing(sqlite3.connect(destination.address.local_path, isolation_level=None))


def test_a_reader_keeps_the_old_file(local, deliver):
    deliver(1).publish(local)
    with connect(local) as reader:
        reader.execute("BEGIN")
        assert count(reader) == 1
        for number in range(2, 7):
            deliver(number).publish(local)
        assert (count(reader), reader.execute("PRAGMA integrity_check").fetchone()) == (1, ("ok",))


def test_commits_in_a_leftover_wal_stop_the_publication_until_they_are_folded_in(local, deliver, tmp_path):
    deliver(1).publish(local)
    path, wal = local.address.local_path, local.address.beside("-wal")
    with closing(sqlite3.connect(shutil.copy(path, tmp_path / "edited"), isolation_level=None)) as editor:
        editor.executescript("PRAGMA journal_mode=WAL; CREATE TABLE notes AS SELECT 'mine' AS note")
        shutil.copy(tmp_path / "edited", path)
        wal.upload(tmp_path / "edited-wal")
    commits, second = wal.read_bytes(), deliver(2)
    with pytest.raises(PublicationError, match="gpkg-wal holds changes"):
        second.publish(local)
    assert wal.read_bytes() == commits

    with connect(local) as owner:
        owner.execute("PRAGMA journal_mode=DELETE")
    second.publish(local)
    assert path.read_bytes() == second.data
    with closing(sqlite3.connect(local.versions()[1].file.local_path)) as kept:
        assert kept.execute("SELECT note FROM notes").fetchall() == [("mine",)]


def test_a_wal_beside_untouched_bytes_fails_verification(destination, deliver):
    first = deliver(1)
    first.publish(destination)
    destination.address.beside("-wal").write_bytes(b"\x37\x7f\x06\x82" + bytes(5000))
    assert destination.verify().status == "changed"
    with pytest.raises(PublicationError, match="holds changes"):
        first.publish(destination)


def test_a_write_in_progress_stops_the_publication(local, deliver):
    deliver(1).publish(local)
    with connect(local) as editor:
        editor.executescript("BEGIN; CREATE TABLE notes (note)")
        with pytest.raises(PublicationError, match="gpkg-journal holds changes"):
            deliver(2).publish(local)
        editor.execute("COMMIT")


def test_a_viewer_in_wal_mode_that_commits_later_cannot_touch_the_new_file(local, deliver):
    deliver(1).publish(local)
    second = deliver(2)
    with connect(local) as viewer:
        viewer.execute("PRAGMA journal_mode=WAL")
        assert count(viewer) == 1
        second.publish(local)
        viewer.execute("CREATE TABLE notes AS SELECT 'mine' AS note")
        with connect(local) as consumer:
            assert count(consumer) == 2
        assert count(viewer) == 1
    assert local.verify().ok
    with closing(sqlite3.connect(local.versions()[1].file.local_path)) as kept:
        assert kept.execute("SELECT note FROM notes").fetchall() == [("mine",)]


def test_the_journal_of_a_finished_transaction_is_cleared(local, deliver):
    deliver(1).publish(local)
    with connect(local) as editor:
        editor.executescript("PRAGMA journal_mode=PERSIST; CREATE TABLE notes (note)")
    assert local.address.beside("-journal").exists()
    deliver(2).publish(local)
    assert not local.address.beside("-journal").exists()
