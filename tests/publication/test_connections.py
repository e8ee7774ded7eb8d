import json

import pytest

from airflow_gpkg_quality.publication import Destination
from tests.builder import build
from tests.s3 import free_port


@pytest.mark.airflow
def test_a_gate_on_s3_uses_the_connection_and_leaks_none_of_it(airflow, moto, monkeypatch, tmp_path):
    pytest.importorskip("airflow.providers.amazon")
    from upath import UPath

    from airflow_gpkg_quality.storage import locate, resolve_urls_with

    bucket = moto.new_bucket()
    # Only the connection knows the server's address and keys.
    for name, value in moto.environment.items():
        if name.startswith("AWS_ENDPOINT"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
        else:
            monkeypatch.setenv(name, "unused" if "KEY" in name else value)
    extra = {"endpoint_url": moto.endpoint, "region_name": "us-east-1"}
    connection = {"conn_type": "aws", "login": moto.key, "password": moto.secret, "extra": extra}
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps(connection))
    root = locate(UPath(bucket, **moto.options))
    dag = airflow.dag(
        """
        quality_gate(
            path=ObjectStoragePath(f"{bucket}/in/parcels.gpkg", conn_id="lake"),
            destination=f"{url}/out/parcels.gpkg",
            work_dir=f"{url}/work",
        )
        """,
        bucket=bucket,
        url=bucket.replace("://", "://lake@"),
    )
    runs, good = [], build(tmp_path / "good.gpkg", 100)
    try:
        for delivery in (good, build(tmp_path / "bad.gpkg", 4)):
            (root / "in" / "parcels.gpkg").upload(delivery)
            runs.append(airflow.run(dag))
    finally:
        resolve_urls_with(None)

    destination = Destination(root / "out" / "parcels.gpkg")
    assert [run.state for run in runs] == ["success", "failed"]
    assert (destination.address.read_bytes(), destination.verify().ok) == (good.read_bytes(), True)
    stored = [moto.filesystem().cat_file(name) for name in moto.filesystem().find(bucket)]
    everything = repr([stored, *((run.xcoms, run.events, run.log()) for run in runs)])
    assert moto.secret not in everything
    assert moto.key not in everything
