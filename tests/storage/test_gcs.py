import random

import pytest

from airflow_gpkg_quality import api
from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.gate.rollback import roll_back
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.storage import locate
from tests.builder import build


@pytest.mark.parametrize("size", [0, 300_000, 11 << 20, (16 << 20) + 5])
def test_an_object_is_read_whole(gcs, size):
    gcs.put("a", data := random.Random(size).randbytes(size))
    assert b"".join(locate("gs://maps/a").chunks()) == data


@pytest.mark.parametrize("lost", [1, 1000])
def test_every_short_read_is_an_error(gcs, lost):
    gcs.put("a", bytes(1000))
    gcs.lost_bytes, file = lost, locate("gs://maps/a")
    for read in (file.sha256, file.read_bytes, lambda: file.read_range(0, 2000), file.local_file().__enter__):
        with pytest.raises(StorageError, match=f"only {1000 - lost} of 1,000 bytes"):
            read()


def test_a_rollback_restores_the_file_that_was_there_first(gcs, tmp_path):
    gcs.put("p.gpkg", first := build(tmp_path / "a.gpkg", 100).read_bytes())
    api.publish(build(tmp_path / "b.gpkg", 101), "gs://maps/p.gpkg")
    assert gcs.data["p.gpkg"] == (tmp_path / "b.gpkg").read_bytes()
    destination = Destination("gs://maps/p.gpkg")
    roll_back(destination, destination.versions()[-1].sha256)
    assert gcs.data["p.gpkg"] == first


@pytest.mark.parametrize("copies_allowed", [True, False])
def test_the_owners_headers_stay_and_the_suppliers_do_not_arrive(gcs, tmp_path, copies_allowed):
    gcs.copies_allowed = copies_allowed
    owners = {"cacheControl": "no-cache", "metadata": {"licence": "open"}}
    gcs.put("p.gpkg", build(tmp_path / "a.gpkg", 100).read_bytes(), **owners)
    data = build(tmp_path / "b.gpkg", 101).read_bytes()
    gcs.put("in/p.gpkg", data, contentType="text/html", metadata={"uploader": "jo@supplier.example"})
    api.publish("gs://maps/in/p.gpkg", "gs://maps/p.gpkg")
    assert gcs.data["p.gpkg"] == data
    assert gcs.facts["p.gpkg"].items() >= (owners | {"contentType": "application/octet-stream"}).items()
