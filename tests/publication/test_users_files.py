"""What belongs to users outlives every publication, and a publication that was made is not called failed."""

import fcntl
import hashlib
import json
import os
import sqlite3
from contextlib import closing, contextmanager

import pytest

from airflow_gpkg_quality import api
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.publication.backend import LocalBackend
from airflow_gpkg_quality.publication.names import state_folder_of
from airflow_gpkg_quality.publication.state import State
from airflow_gpkg_quality.workers import run_isolated
from tests.builder import build, contract, edit


def edited(destination, note="fieldwork"):
    edit(destination.address.path, f"CREATE TABLE {note} (id INTEGER PRIMARY KEY)")
    return destination.address.read_bytes()


@pytest.mark.parametrize(
    "text",
    [
        b'{"licence": "OGL"}',
        '{"licence": "OGL"}'.encode("utf-16"),
        b'{"format": "GPKG", "sha256": "abc", "bytes": 3}',
        b"{licence: OGL}\n",
        b"licence: OGL\n",
        b"[]",
    ],
)
def test_someone_elses_manifest_is_left_alone(local, deliver, text):
    local.sidecar.write_bytes(text)
    assert local.baseline().first_run and not local.has_manifest()
    for count in (1, 2):
        assert list(deliver(count).publish(local).warnings) == ["publication.sidecar"]
    local.rollback()
    assert local.sidecar.read_bytes() == text and local.verify().ok


def test_what_was_added_to_our_manifest_is_kept(local, deliver):
    deliver(1).publish(local)
    added = json.dumps(json.loads(local.sidecar.read_bytes()) | {"licence": "OGL"}).encode()
    local.sidecar.write_bytes(added)
    for count in (2, 3):
        deliver(count).publish(local)
    assert [copy.file.read_bytes() for copy in local.unjudged_copies()] == [added]


@pytest.mark.parametrize("mishap", [None, "ledger lost", "ledger outgrown"])
def test_an_edited_file_is_kept_until_it_is_discarded(local, deliver, monkeypatch, capsys, mishap):
    local = Destination(local.address, keep=0)
    deliver(1).publish(local)
    work = edited(local)
    name = hashlib.sha256(work).hexdigest()[:12]
    second = deliver(2)
    for _ in ("first try", "retry"):
        assert f"--discard {name}" in second.publish(local).warnings["publication.edited"]
    if mishap == "ledger lost":
        (state_folder_of(local.address) / "ledger").delete_folder()
    if mishap == "ledger outgrown":
        monkeypatch.setattr("airflow_gpkg_quality.publication.state.HISTORY_LENGTH", 1)
    for count in (3, 4, 5):
        assert not deliver(count).publish(local).warnings
    assert [copy.file.read_bytes() for copy in local.unjudged_copies()] == [work]
    assert [(one.sha256[:12], one.judged) for one in local.versions()[1:]] == [(name, False)]

    assert main(["copies", str(local), "--json", "-"]) == 0
    assert [copy["bytes"] for copy in json.loads(capsys.readouterr().out)["kept"]] == [len(work)]
    assert main(["copies", str(local), "--discard", local.current().sha256]) == 2
    assert main(["copies", str(local), "--discard", name]) == 0
    assert not (state_folder_of(local.address) / "versions").children() and local.verify().ok


def test_a_rollback_keeps_an_edit_too_and_the_file_from_before_the_gate_is_no_edit(local, deliver):
    local.address.write_bytes(older := deliver(9).data)
    assert not deliver(1).publish(local).warnings
    work = edited(local)
    deliver(2).publish(local)
    later = edited(local, "later")
    assert (
        "publication.edited"
        in local.rollback(to=local.versions()[1].sha256, find_damage=lambda _: None).warnings
    )
    deliver(3).by(None).publish(Destination(local.address, keep=0))
    assert sorted(copy.file.read_bytes() for copy in local.unjudged_copies()) == sorted([older, work, later])


def test_what_an_edit_added_is_not_asked_of_the_next_delivery(local, tmp_path):
    def send(name, **options):
        return api.publish(build(tmp_path / name, 20, **options), local.address, workers=1)

    send("first.gpkg", columns={"ref INTEGER": list(range(20))})
    edited(local)
    edit(local.address.path, "ALTER TABLE parcels ADD COLUMN remark TEXT")
    assert [record.message for record in send("poorer.gpkg").blocking] == ["column ref was removed"]
    report = send("next.gpkg", columns={"ref INTEGER": list(range(20))})
    assert report.publication.status == "published"
    assert [record.rule for record in report.warnings] == ["publication.edited"]


def test_a_late_commit_to_a_kept_version_keeps_it(local, deliver):
    for count in (1, 2):
        deliver(count).publish(local)
    kept = local.versions()[1].file
    kept.beside("-wal").write_bytes(bytes(5000))
    deliver(3).publish(Destination(local.address, keep=0))
    assert [(one.file, one.bytes) for one in local.unjudged_copies()] == [(kept, kept.stat().size + 5000)]


def test_a_publication_that_is_called_off_changes_nothing(local, deliver):
    def call_off():
        raise UsageError("called off")

    deliver(1).publish(local)
    work = edited(local)
    with pytest.raises(UsageError, match="called off"):
        deliver(2).publish(Destination(local.address, before_commit=call_off))
    assert local.address.read_bytes() == work and not local.unjudged_copies()
    deliver(3).publish(local)
    assert len((state_folder_of(local.address) / "versions").children()) == 1


def is_read_locked(path):
    def probe():
        with path.open("r+b") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 510, 0x40000002)
            except (BlockingIOError, PermissionError):
                return True
        return False

    return run_isolated(probe, 10)


@pytest.mark.parametrize("mode", ["delete", "wal"])
@pytest.mark.parametrize("action", ["publish", "quarantine", "verify"])
def test_the_callers_lock_on_the_input_stands(tmp_path, mode, action):
    path, out = build(tmp_path / "in.gpkg"), tmp_path / "out.gpkg"
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript(f"PRAGMA journal_mode = {mode}; BEGIN; SELECT * FROM parcels")
        assert is_read_locked(path)
        if action == "verify":
            api.check(path, verify=True, workers=1, report_dir=tmp_path / "report")
        else:
            rules = contract(feature_count=3 if action == "publish" else 1)
            outcome = api.publish(path, out, rules, quarantine=tmp_path / "held", workers=1).publication
            assert outcome.quarantine if action == "quarantine" else outcome.status == "published"
        assert is_read_locked(path)


@pytest.mark.parametrize(
    ("inbox", "mode", "expected"),
    [(0o755, 0o600, 0o600), (0o755, 0o640, 0o640), (0o755, 0o666, 0o644), (0o700, 0o644, 0o600)],
)
def test_quarantine_lets_no_one_else_read(tmp_path, request, inbox, mode, expected):
    before = os.umask(0o022)
    request.addfinalizer(lambda: os.umask(before))
    (tmp_path / "inbox").mkdir(inbox)
    path = build(tmp_path / "inbox" / "in.gpkg")
    path.chmod(mode)
    api.publish(
        path, tmp_path / "out.gpkg", contract(feature_count=1), quarantine=tmp_path / "held", workers=1
    )
    (folder,) = tmp_path.glob("held/*/*")
    assert {(folder / name).stat().st_mode & 0o777 for name in ("in.gpkg", "report.json")} == {expected}
    assert bool(folder.stat().st_mode & 0o077) == (expected != 0o600)


def test_nothing_after_the_commit_fails_the_publication(local, deliver, monkeypatch):
    locked = LocalBackend.locked

    @contextmanager
    def stuck(site):
        with locked(site):
            yield
        raise OSError("cannot unlock")

    def sweep(state, *_):
        if state.sha256:
            raise RuntimeError("cannot list")

    monkeypatch.setattr(LocalBackend, "locked", stuck)
    monkeypatch.setattr(State, "_sweep", sweep)
    first = deliver(1)
    for _ in ("first try", "retry"):
        published = first.publish(local)
        assert published.outcome == "published" and "cannot list" in published.warnings["publication.state"]
    assert local.address.read_bytes() == first.data


def test_output_that_is_lost_does_not_fail_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path = build(tmp_path / "in.gpkg")
    (tmp_path / "file").touch()
    lost = ["--history", "file/history", "--report", "file/report", "--json", "file/report.json"]
    assert main(["publish", "in.gpkg", "out.gpkg", *lost]) == 0
    out, err = capsys.readouterr()
    assert "publication.history" in out and "publication.report" in out and "output was lost" in err
    assert (tmp_path / "out.gpkg").read_bytes() == path.read_bytes()
    assert main(["check", "in.gpkg", *lost]) == 2
