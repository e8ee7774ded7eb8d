"""The whole gate, after something else has damaged, replaced or taken away the published file."""

import hashlib
import json

import pytest

from airflow_gpkg_quality import api
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.errors import PublicationError, UsageError
from airflow_gpkg_quality.manifest import Run
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.publication.names import file_of, sidecar_of, state_folder_of
from airflow_gpkg_quality.storage import locate
from tests.builder import build

local_and_s3 = pytest.mark.parametrize("store", ["local", "moto"], indirect=True)
PAGE = 4096


def zeroed(data):
    """The last pages of the rows. The file still opens."""
    start = data.rindex(b"GP\0") // PAGE * PAGE - 3 * PAGE
    return data[:start] + bytes(4 * PAGE) + data[start + 4 * PAGE :]


def truncated(data):
    return data[:5000]


def version(data):
    return hashlib.sha256(data).hexdigest()[:12]


@pytest.fixture
def parcels(tmp_path):
    def parcels(count):
        path = tmp_path / f"{count}.gpkg"
        return path if path.exists() else build(path, count)

    return parcels


@pytest.fixture
def send(parcels):
    return lambda count, to, **options: api.publish(parcels(count), to.address, workers=1, **options)


def blockers(report):
    return {record.rule for record in report.blocking}


def damage(destination, how):
    data = how(destination.address.read_bytes())
    destination.address.write_bytes(data)
    return data


@local_and_s3
@pytest.mark.parametrize(("how", "cause"), [(zeroed, "damaged"), (truncated, "truncated")])
def test_damage_is_mended_and_never_restored(destination, send, parcels, capsys, how, cause):
    for count in (300, 301):
        send(count, destination, keep=1)
    damaged = damage(destination, how)
    assert "drift.feature_count" in blockers(send(0, destination))
    mended = send(301, destination, keep=1)
    assert (mended.publication.status, mended.baseline.layers["parcels"].count) == ("published", 301)
    assert "the last published manifest" in mended.notes[0]

    assert main(["rollback", str(destination), "--to", version(damaged)]) == 2
    assert cause in capsys.readouterr().err
    assert destination.address.read_bytes() == parcels(301).read_bytes()
    assert main(["rollback", str(destination)]) == 0
    assert destination.address.read_bytes() == parcels(300).read_bytes()


@pytest.mark.parametrize("how", [zeroed, truncated, lambda data: b""])
def test_a_damaged_file_is_no_baseline_and_the_sidecar_alone_serves(local, send, how):
    send(300, local)
    damage(local, how)
    state_folder_of(local.address).delete_folder()
    sidecar = local.sidecar.read_bytes()
    local.sidecar.delete()
    assert "cannot be measured" in send(300, local).record("drift.layers").message
    local.sidecar.write_bytes(sidecar)
    assert send(300, local).publication.status == "published"


def test_files_that_were_never_judged_are_all_kept_and_take_no_slot(local, send):
    for count in (10, 11, 12):
        send(count, local, keep=2)
    for size in range(4):
        local.address.write_bytes(bytes(size))
        send(12, local, keep=2)
    assert [one.judged for one in local.versions()] == [True, *[False] * 4, True, True]
    for count in (13, 14):
        send(count, local, keep=2)
    assert [one.manifest.layers["parcels"].count for one in local.versions()[:3]] == [14, 13, 12]
    assert sorted(copy.bytes for copy in local.unjudged_copies()) == [0, 1, 2, 3]


@local_and_s3
def test_the_file_from_before_the_gate_comes_back_by_name(destination, send, parcels, capsys):
    theirs = parcels(10).read_bytes()
    destination.address.write_bytes(theirs)
    send(11, destination)
    assert main(["rollback", str(destination)]) == 2
    assert f"--to {version(theirs)}" in capsys.readouterr().err
    assert main(["rollback", str(destination), "--list"]) == 0
    assert "kept, never judged" in capsys.readouterr().out
    with pytest.raises(PublicationError, match="never judged"):
        destination.rollback(version(theirs))
    assert main(["rollback", str(destination), "--to", version(theirs)]) == 0
    assert destination.address.read_bytes() == theirs


def test_a_file_from_before_the_gate_counts_as_judged_once_it_has_passed(local, send, parcels):
    local.address.write_bytes(parcels(10).read_bytes())
    assert send(10, local).publication.status == "unchanged"
    send(11, local)
    assert local.rollback().manifest.layers["parcels"].count == 10


@local_and_s3
@pytest.mark.parametrize("lost", ["nothing", "sidecar", "state"])
def test_a_file_that_was_picked_up_is_still_the_baseline(destination, send, lost):
    send(10, destination)
    destination.address.delete()
    if lost == "sidecar":
        destination.sidecar.delete()
    elif lost == "state":
        state_folder_of(destination.address).delete_folder()
    report = send(0, destination)
    assert "drift.feature_count" in blockers(report) and not destination.address.exists()
    assert "To start afresh, delete parcels.manifest.json and .parcels.gpkg.state" in report.notes[0]

    run = Run(id="retried")
    assert send(11, destination, run=run).publication.status == "published"
    assert destination.baseline(run=run).manifest.layers["parcels"].count == 10
    destination.address.delete()
    assert destination.baseline(run=run).manifest.layers["parcels"].count == 10
    assert destination.baseline().manifest.layers["parcels"].count == 11


@local_and_s3
def test_only_deleting_every_record_starts_afresh(destination, send):
    send(10, destination)
    destination.address.delete()
    state_folder_of(destination.address).delete_folder()
    destination.sidecar.write_bytes(b"{ torn")
    assert "To start afresh" in send(0, destination).record("drift.layers").message
    destination.sidecar.delete()
    report = send(0, destination)
    assert report.publication.status == "published"
    assert report.notes[0].startswith("First run") and "no sidecar or state folder" in report.notes[0]


def test_a_pick_up_neither_voids_a_verdict_nor_hides_a_replaced_baseline(local, deliver):
    deliver(1).publish(local)
    compared_with = local.baseline().sha256
    local.address.delete()
    assert deliver(2).publish(local, baseline_sha256=compared_with).outcome == "published"
    local.address.delete()
    compared_with = local.baseline().sha256
    deliver(3).publish(local)
    local.address.delete()
    with pytest.raises(PublicationError, match="last held"):
        deliver(4).publish(local, baseline_sha256=compared_with)


@local_and_s3
@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("m.manifest.json", "m.gpkg", "overwrites or deletes"),
        ("m.v1-manifest.json", "m.v1", "overwrites or deletes"),
        ("m.gpkg-shm", "m.gpkg", "overwrites or deletes"),
        (".m.gpkg.state/versions/old.gpkg", "m.gpkg", "overwrites or deletes"),
        ("m.gpkg", "n.manifest.json", "manifest or journal of another"),
        ("m.gpkg", "m.gpkg-wal", "manifest or journal of another"),
    ],
)
def test_a_publication_harms_neither_its_input_nor_a_neighbour(store, parcels, source, target, cause):
    delivery = locate(f"{store}/{source}")
    delivery.upload(parcels(3))
    with pytest.raises(UsageError, match=cause):
        api.publish(delivery, f"{store}/{target}")
    assert delivery.read_bytes() == parcels(3).read_bytes()


def test_a_link_does_not_hide_that_the_input_is_the_sidecar(tmp_path, parcels):
    parcels(3).rename(tmp_path / "m.manifest.json")
    (tmp_path / "in.gpkg").symlink_to("m.manifest.json")
    (tmp_path / "latest.gpkg").symlink_to("m.gpkg")
    with pytest.raises(UsageError, match="overwrites or deletes"):
        api.publish(tmp_path / "in.gpkg", tmp_path / "latest.gpkg")


@local_and_s3
def test_files_with_like_names_share_nothing(store, deliver):
    names = ("q.gpkg", "q.GPKG", "q", "q.v1", "q.v2", "q.v1.gpkg")
    published = {}
    for count, name in enumerate(names, 1):
        destination = Destination(f"{store}/{name}")
        published[destination.address] = deliver(count).publish(destination, baseline_sha256=None).manifest
    for file, manifest in published.items():
        assert json.loads(sidecar_of(file).read_bytes())["sha256"] == manifest.sha256
        assert file_of(sidecar_of(file)) == file
