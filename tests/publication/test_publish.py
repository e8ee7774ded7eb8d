import json
import os
import shutil

import pytest

from airflow_gpkg_quality.errors import PublicationError, StorageError, UsageError
from airflow_gpkg_quality.manifest import Manifest, Override
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.storage import Address, locate
from tests.publication.deliveries import counts, day, files_under


def state_of(destination):
    return destination.address.parent / ".parcels.gpkg.state"


def test_each_publication_is_the_next_baseline(destination, deliver):
    assert destination.baseline().first_run
    assert destination.verify().status == "missing"
    first, second = deliver(1), deliver(2)
    first.publish(destination)
    result = second.publish(destination, override=Override(reason="Agreed", rules=("drift.layers",)))

    assert (result.outcome, destination.address.read_bytes()) == ("published", second.data)
    sidecar = json.loads((destination.address.parent / "parcels.manifest.json").read_bytes())
    assert (sidecar["sha256"], sidecar["publication"]["replaced"]) == (second.sha256, first.sha256)
    assert sidecar["publication"]["override"]["reason"] == "Agreed"
    baseline = destination.baseline()
    assert (baseline.sha256, baseline.manifest, baseline.first_run) == (second.sha256, result.manifest, False)
    assert counts(baseline.earlier) == [2, 1]
    assert destination.verify().ok


def test_a_retry_is_published_again_and_another_run_is_unchanged(destination, deliver):
    first, second = deliver(1), deliver(2)
    first.publish(destination)
    assert destination.baseline(run=day(1)).first_run
    stored = second.publish(destination).manifest
    written = destination.address.stat()

    baseline = destination.baseline(hint=stored, run=day(2))
    assert (baseline.sha256, counts([baseline.manifest, *baseline.earlier])) == (second.sha256, [1, 1])
    assert baseline.file.read_bytes() == first.data
    retry = second.publish(destination, baseline_sha256=first.sha256)
    assert (retry.outcome, retry.repeated, retry.manifest) == ("published", True, stored)
    assert second.by(day(3)).publish(destination).outcome == "unchanged"
    assert destination.address.stat() == written


def test_a_cleared_run_with_a_corrected_file_keeps_its_first_baseline(local, deliver):
    deliver(1).publish(local)
    deliver(2).publish(local)
    assert deliver(3).by(day(2)).publish(local).outcome == "published"
    assert counts(local.baseline(run=day(2)).earlier) == [1]


def test_a_verdict_against_a_replaced_baseline_does_not_publish(destination, deliver):
    first = deliver(1)
    first.publish(destination)
    with pytest.raises(PublicationError, match="compared with no file"):
        deliver(2).publish(destination, baseline_sha256=None)
    assert destination.address.read_bytes() == first.data


def test_an_older_run_does_not_replace_a_newer_one_even_an_unchanged_one(destination, deliver):
    third = deliver(3)
    third.publish(destination)
    with pytest.raises(PublicationError, match="later delivery"):
        deliver(2).publish(destination)
    third.by(day(9)).publish(destination)
    with pytest.raises(PublicationError, match="later delivery"):
        deliver(5).publish(destination)
    assert destination.address.read_bytes() == third.data


@pytest.mark.parametrize("change", [lambda path: os.truncate(path, 4096), os.unlink])
def test_an_input_that_changed_since_the_check_is_not_published(destination, deliver, change):
    first, second = deliver(1), deliver(2)
    first.publish(destination)
    before = files_under(destination.address.parent)
    change(second.path)
    with pytest.raises(PublicationError, match=r"(changed|gone) since it was checked"):
        second.publish(destination)
    assert (destination.address.read_bytes(), files_under(destination.address.parent)) == (first.data, before)


def test_a_hint_counts_only_for_the_published_bytes(local, deliver):
    first, second = deliver(1), deliver(2)
    first.publish(local)
    second.publish(local)
    assert local.baseline(hint=second.manifest).source.endswith("XCom")
    stale = local.baseline(hint=first.manifest)
    assert (stale.manifest.sha256, stale.source.endswith("state folder")) == (second.sha256, True)


def test_lost_manifests_never_make_a_first_run(destination, deliver):
    first = deliver(1)
    first.publish(destination)
    destination.sidecar.write_bytes(b"{ torn")
    assert counts([destination.baseline().manifest]) == [1]
    destination.repair()
    state_of(destination).delete_folder()
    assert destination.baseline().source.endswith("parcels.manifest.json")

    destination.sidecar.delete()
    baseline = destination.baseline()
    assert (baseline.first_run, baseline.manifest, baseline.file) == (False, None, destination.address)
    assert destination.verify().status == "no_manifest"
    assert first.by(day(2)).publish(destination).outcome == "unchanged"
    assert destination.verify().ok


def test_a_file_that_someone_else_put_there_has_no_manifest(destination, deliver):
    first, theirs = deliver(1), deliver(2)
    stored = first.publish(destination).manifest
    destination.address.write_bytes(theirs.data)
    baseline = destination.baseline(hint=stored)
    assert (baseline.sha256, baseline.manifest, destination.current()) == (theirs.sha256, None, None)
    assert (destination.verify().status, destination.verify().manifest) == ("changed", stored)
    deliver(3).publish(destination)
    retry = destination.baseline(run=day(3))
    assert (retry.manifest, retry.first_run, retry.file.read_bytes()) == (None, False, theirs.data)


def test_an_old_version_copied_back_by_hand_is_noticed_and_still_a_baseline(local, deliver):
    first = deliver(1)
    first.publish(local)
    deliver(2).publish(local)
    local.address.write_bytes(first.data)
    local.repair()
    assert (local.verify().status, counts([local.baseline().manifest])) == ("changed", [1])


def test_an_untouched_file_is_not_hashed_again_but_a_disguised_edit_is_seen(
    destination, deliver, monkeypatch
):
    monkeypatch.setattr("airflow_gpkg_quality.publication.state.ALWAYS_HASH_BYTES", 0)
    first = deliver(1)
    first.publish(destination)
    with monkeypatch.context() as patch:
        patch.setattr(Address, "sha256", None)
        assert destination.baseline().sha256 == first.sha256

    edited = first.data[:-1] + bytes([first.data[-1] ^ 1])
    if path := destination.address.local_path:
        times = path.stat()
        path.write_bytes(edited)
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    else:
        destination.address.write_bytes(edited)
    assert destination.baseline().manifest is None


def test_the_same_delivery_mends_a_file_that_rotted_unseen(local, deliver, monkeypatch):
    monkeypatch.setattr("airflow_gpkg_quality.publication.state.ALWAYS_HASH_BYTES", 0)
    first = deliver(1)
    first.publish(local)
    sound = local.address.stat().version
    local.address.local_path.write_bytes(bytes(len(first.data)))
    (ledger,) = (state_of(local) / "ledger").children()
    ledger.write_bytes(ledger.read_bytes().replace(sound.encode(), local.address.stat().version.encode()))
    assert (local.verify(rehash=False).ok, local.verify().ok) == (True, False)
    assert first.by(day(2)).publish(local).outcome == "published"
    assert local.address.read_bytes() == first.data


def test_a_repair_that_fails_is_only_a_warning(local, deliver, caplog):
    deliver(1).publish(local)
    (state_of(local) / "manifests" / "stray").local_path.mkdir()
    local.repair()
    assert "was not tidied" in caplog.text


def test_manifests_outlast_files_and_both_are_bounded(local, deliver):
    for count in range(1, 66):
        deliver(count).publish(local, baseline_sha256=local.verify().sha256)
    assert counts(local.baseline().earlier) == list(range(65, 35, -1))
    files = files_under(state_of(local))
    assert (files.count("versions"), files.count("manifests"), files.count("ledger")) == (3, 60, 1)


@pytest.mark.parametrize("damage", [b"", b'{"entries": 7}', None])
def test_a_lost_ledger_costs_no_version(local, deliver, damage):
    for count in (1, 2, 3):
        deliver(count).publish(local)
    (ledger,) = (state_of(local) / "ledger").children()
    ledger.delete() if damage is None else ledger.write_bytes(damage)
    deliver(4).publish(local)
    assert counts(version.manifest for version in local.versions()) == [4, 3, 2, 1]


def test_a_ledger_from_a_later_release_is_left_alone(local, deliver):
    deliver(1).publish(local)
    (state_of(local) / "ledger").children()[0].write_bytes(b'{"format": 2}')
    with pytest.raises(StorageError, match="this version reads"):
        deliver(2).publish(local)


def test_the_input_may_not_be_the_destination(destination, deliver):
    first = deliver(1)
    first.publish(destination)
    names = [destination.address]
    if path := destination.address.local_path:
        names += [path.with_name("soft"), path.with_name("hard")]
        names[1].symlink_to(path)
        names[2].hardlink_to(path)
    for name in names:
        with pytest.raises(UsageError, match="destination itself"):
            destination.publish(name, first.manifest, baseline_sha256=first.sha256)


def test_bad_arguments_name_their_cause(tmp_path, local, deliver):
    first = deliver(1)
    with pytest.raises(UsageError, match="is a folder"):
        first.publish(Destination(tmp_path), baseline_sha256=None)
    with pytest.raises(UsageError, match="is a folder"):
        Destination(f"{tmp_path}/new/")
    with pytest.raises(UsageError, match="replaced in one step"):
        Destination("memory://out/parcels.gpkg").baseline()
    with pytest.raises(UsageError, match="negative"):
        Destination(local.address, keep=-1)
    with pytest.raises(UsageError, match="needs a reason"):
        first.publish(local, override=Override(reason=" "))
    with pytest.raises(UsageError, match="without the hash"):
        local.publish(first.path, Manifest(sha256=None, bytes=1), baseline_sha256=None)
    with pytest.raises(StorageError, match=r"1\.gpkg"):
        first.publish(Destination(first.path / "under a file.gpkg"))


def test_a_symlinked_destination_stays_a_link(tmp_path, local, deliver):
    deliver(1).publish(local)
    link = tmp_path / "latest.gpkg"
    link.symlink_to(local.address.local_path)
    second = deliver(2)
    second.publish(Destination(link))
    assert (link.is_symlink(), local.address.read_bytes()) == (True, second.data)
    assert (tmp_path / "latest.manifest.json").read_bytes() == local.sidecar.read_bytes()
    assert counts(local.baseline().earlier) == [2, 1]


def test_permissions_come_from_the_old_file_and_never_from_the_input(local, deliver):
    first, second, path = deliver(1), deliver(2), local.address.local_path
    first.path.chmod(0o400)
    umask = os.umask(0o022)
    try:
        first.publish(local)
        assert path.stat().st_mode & 0o777 == 0o644
        group = 4321 if os.geteuid() == 0 else os.getgroups()[-1]
        os.chown(path, -1, group)
        path.chmod(0o640)
        os.umask(0o077)
        second.publish(local)
    finally:
        os.umask(umask)
    for file in (path, local.sidecar.local_path):
        assert (file.stat().st_mode & 0o777, file.stat().st_gid) == (0o640, group)
    # Or the next publisher, if it is another user, could not read it.
    assert (state_of(local) / "ledger").children()[0].local_path.stat().st_mode & 0o777 == 0o644


def test_a_kept_version_shares_no_bytes_with_another_name(tmp_path, local, deliver):
    first = deliver(1)
    first.publish(local)
    (tmp_path / "theirs").hardlink_to(local.address.local_path)
    deliver(2).publish(local)
    shutil.copyfile(deliver(3).path, tmp_path / "theirs")
    assert local.versions()[1].file.read_bytes() == first.data


def test_the_store_copies_an_object_that_is_still_the_one_judged(s3, deliver, monkeypatch):
    first, second = deliver(1), deliver(2)
    source, destination = locate(f"{s3}/in.gpkg"), Destination(f"{s3}/parcels.gpkg")
    source.write_bytes(first.data)
    version = source.stat().version
    with monkeypatch.context() as patch:
        patch.setattr(type(source), "chunks", None)
        destination.publish(source, first.manifest, baseline_sha256=None, source_version=version)
    assert destination.address.read_bytes() == first.data

    source.write_bytes(second.data)
    version = source.stat().version
    source.write_bytes(deliver(3).data)
    with pytest.raises(PublicationError, match="changed since it was checked"):
        destination.publish(source, second.manifest, baseline_sha256=first.sha256, source_version=version)
