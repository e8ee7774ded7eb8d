"""Real publishers that are killed, stalled, starved of space or racing."""

import itertools
import json
import os
import resource
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.manifest import Run
from airflow_gpkg_quality.publication import Destination, lease
from airflow_gpkg_quality.publication.backend import backend_of
from tests.publication.deliveries import (
    SHORT_LEASE,
    Child,
    counts,
    files_under,
    publish,
    roll_back,
    signal_at_step,
    wait_until,
)

# The publishers under test are processes of their own. This spares only the set-up its forks.
pytestmark = pytest.mark.usefixtures("unforked")

CEPH = pytest.param("ceph", marks=pytest.mark.services)


def tidy_folder(versions, manifests):
    files = ["parcels.gpkg", "parcels.manifest.json", "ledger", "lock"]
    return sorted(files + ["versions"] * versions + ["manifests"] * manifests)


def each_step(store, *published, stride=1):
    """For each step, a new destination that has had those deliveries."""
    for step in itertools.count(1, stride):
        destination = Destination(f"{store}/{step}/parcels.gpkg")
        for delivery in published:
            delivery.publish(destination)
        yield step, destination


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", SHORT_LEASE)


@pytest.mark.usefixtures("short_lease")
@pytest.mark.parametrize("store", ["local", CEPH], indirect=True)
def test_a_publisher_killed_at_any_step(store, deliver):
    old, new = deliver(1), deliver(2)
    seen = set()
    # Steps on S3 are slow, and the stalled publisher stops at each of them. `seen` proves that none of the
    # states which a consumer can meet is skipped.
    for step, destination in each_step(store, old, stride=2 if store.startswith("s3:") else 1):
        kill = partial(signal_at_step, step, signal.SIGKILL)
        if Child(partial(publish, new, str(destination), old.sha256), kill).outcome() == "published":
            break
        left = {old.data: old, new.data: new}[destination.address.read_bytes()]
        seen.add((left.sha256, json.loads(destination.sidecar.read_bytes())["sha256"]))
        baseline = destination.baseline()
        assert (baseline.sha256, baseline.manifest.sha256) == (left.sha256, left.sha256)
        assert counts(baseline.earlier) == ([1] if left is old else [2, 1])
        assert counts(destination.baseline(run=new.manifest.run).earlier) == [1]

        assert new.publish(destination, baseline_sha256=old.sha256).outcome == "published"
        assert json.loads(destination.sidecar.read_bytes())["sha256"] == new.sha256
        assert files_under(destination.address.parent) == tidy_folder(versions=1, manifests=2)
        assert destination.versions()[1].file.read_bytes() == old.data
    assert seen == {(old.sha256, old.sha256), (new.sha256, old.sha256), (new.sha256, new.sha256)}


def test_a_first_publisher_killed_at_any_step(tmp_path, deliver):
    new = deliver(1)
    for step, destination in each_step(tmp_path):
        kill = partial(signal_at_step, step, signal.SIGKILL)
        if Child(partial(publish, new, str(destination), None), kill).outcome() == "published":
            break
        assert counts(destination.baseline().earlier) == [1] * destination.address.exists()
        assert new.publish(destination, baseline_sha256=None).outcome == "published"
        assert files_under(destination.address.parent) == tidy_folder(versions=0, manifests=1)
    assert step > 10


def test_a_rollback_killed_at_any_step(tmp_path, deliver):
    first, second, third, run = deliver(1), deliver(2), deliver(3), Run(id="back")
    for step, destination in each_step(tmp_path, first, second, third):
        kill = partial(signal_at_step, step, signal.SIGKILL)
        if Child(partial(roll_back, str(destination), run), kill).outcome() == "published":
            break
        expected = {third.data: [3, 2, 1], second.data: [2, 1]}[destination.address.read_bytes()]
        assert counts(destination.baseline().earlier) == expected
        destination.rollback(run=run)
        assert destination.address.read_bytes() == second.data
        assert files_under(destination.address.parent) == tidy_folder(versions=2, manifests=4)
    assert step > 10


@pytest.mark.usefixtures("short_lease")
@pytest.mark.parametrize("store", [CEPH], indirect=True)
def test_a_publisher_that_stalls_past_its_lease_cannot_undo_its_successor(store, deliver):
    old, slow, new = deliver(1), deliver(2), deliver(3)
    for step, destination in each_step(store, old):
        stall = partial(signal_at_step, step, signal.SIGSTOP)
        child = Child(partial(publish, slow, str(destination), old.sha256), stall)
        if not child.stopped():
            assert child.outcome() == "published"
            break
        try:
            new.publish(destination)
        finally:
            os.kill(child.process.pid, signal.SIGCONT)
            expected = [3, 2, 1] if child.outcome() == "published" else [3, 1]
        assert destination.address.read_bytes() == new.data
        assert counts(destination.baseline().earlier) == expected
        for version in destination.versions():
            assert version.file.sha256() == version.sha256
    assert step > 8


def test_of_racing_publishers_one_wins_whole(destination, deliver):
    old, rivals = deliver(1), [deliver(count) for count in range(2, 6)]
    old.publish(destination)
    start = partial(wait_until, time.time() + 0.5)
    children = [Child(partial(publish, rival, str(destination), old.sha256), start) for rival in rivals]
    outcomes = [child.outcome() for child in children]
    assert sum(outcome.startswith("Nothing was published") for outcome in outcomes) == 3, outcomes
    winner = rivals[outcomes.index("published")]
    assert (destination.address.read_bytes(), destination.current().sha256) == (winner.data, winner.sha256)
    assert files_under(destination.address.parent) == tidy_folder(versions=1, manifests=2)


def test_a_live_holder_keeps_the_lock(destination, deliver, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1.5)
    monkeypatch.setattr("airflow_gpkg_quality.publication.backend.LOCK_WAIT_SECONDS", 2)
    with (
        backend_of(destination.address).locked(),
        pytest.raises(StorageError, match="Another publisher has held"),
    ):
        deliver(1).publish(destination)


def test_a_store_that_ignores_conditions_is_refused(s3, deliver, monkeypatch):
    import fsspec

    filesystem = fsspec.filesystem("s3")
    pipe_file = filesystem.pipe_file
    monkeypatch.setattr(filesystem, "pipe_file", lambda path, data, mode=None: pipe_file(path, data))
    with pytest.raises(StorageError, match="ignores conditional writes"):
        deliver(1).publish(Destination(f"{s3}/parcels.gpkg"))


def test_a_file_size_limit_leaves_the_old_file(local, deliver):
    old, new = deliver(1), deliver(2)
    old.publish(local)
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (8192, 8192))
    assert "File too large" in Child(partial(publish, new, str(local), old.sha256), limit).outcome()
    assert (local.address.read_bytes(), local.verify().ok) == (old.data, True)
    assert files_under(local.address.parent) == tidy_folder(versions=0, manifests=1)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=1m", "none", disk], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", disk], check=True)


def test_a_disk_that_fills_at_any_step(small_disk, deliver):
    old, new = deliver(1), deliver(2)
    refusals = 0
    for spare_pages in range(len(new.data) // 4096 - 1, len(new.data) // 4096 + 6):
        destination = Destination(small_disk / "out" / "parcels.gpkg")
        old.publish(destination)
        disk = os.statvfs(small_disk)
        Path(small_disk, "filler").write_bytes(bytes(disk.f_bavail * disk.f_frsize - spare_pages * 4096))
        try:
            new.publish(destination)
            left = new
        except StorageError as error:
            assert "No space left" in str(error)
            left, refusals = old, refusals + 1
        assert (destination.address.read_bytes(), destination.current().sha256) == (left.data, left.sha256)

        Path(small_disk, "filler").unlink()
        assert new.publish(destination).outcome == "published"
        assert files_under(destination.address.parent) == tidy_folder(versions=1, manifests=2)
        destination.address.parent.delete_folder()
    assert 2 <= refusals < 7


def test_the_file_is_synced_before_the_rename_and_its_folder_after(local, deliver, monkeypatch):
    events, fsync, replace = [], os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda fd: (events.append(os.fstat(fd).st_ino), fsync(fd)))
    monkeypatch.setattr(os, "replace", lambda old, new: (events.append(new), replace(old, new)))
    deliver(1).publish(local)
    path = local.address.local_path
    assert events.index(path.stat().st_ino) < events.index(path)
    assert events[events.index(path) + 1] == path.parent.stat().st_ino
