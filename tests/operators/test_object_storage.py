import json
import uuid
from unittest.mock import patch

import pytest

from airflow_gpkg_quality.storage.remote import RemoteAddress
from fixtures.parcels import CONTRACT

BODY = """
    root = ObjectStoragePath(bucket, conn_id=connection)
    quality_gate(
        path=root / "inbox" / "{{ params.name }}.gpkg", contract=f"{root}/parcels.yaml",
        destination=root / "out" / "parcels.gpkg", work_dir=f"{root}/work", quarantine=root / "quarantine",
    )
"""


def test_a_gate_runs_wholly_in_a_bucket_that_only_a_connection_opens(site, moto, monkeypatch):
    pytest.importorskip("airflow.providers.amazon")
    bucket, files, connection = (
        moto.use(monkeypatch) + "/gis",
        moto.filesystem(),
        f"store{uuid.uuid4().hex[:6]}",
    )
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    settings = {"conn_type": "aws", "login": moto.key, "password": moto.secret}
    settings["extra"] = {"endpoint_url": moto.endpoint, "region_name": "us-east-1"}
    monkeypatch.setenv(f"AIRFLOW_CONN_{connection.upper()}", json.dumps(settings))
    good = site.deliver(400).read_bytes()
    files.pipe({f"{bucket}/inbox/good.gpkg": good, f"{bucket}/parcels.yaml": CONTRACT.read_bytes()})
    files.pipe(f"{bucket}/inbox/bad.gpkg", site.deliver(20).read_bytes())
    dag = site.dag(BODY, "{'params': {'name': 'good'}}", bucket=bucket, connection=connection)

    with (
        patch.object(
            RemoteAddress, "local_file", autospec=True, side_effect=RemoteAddress.local_file
        ) as fetch,
        patch.object(RemoteAddress, "chunks", autospec=True, side_effect=RemoteAddress.chunks) as stream,
    ):
        first = site.airflow.run(dag)
    read = [call.args[0].name for call in fetch.call_args_list + stream.call_args_list]
    assert [name for name in read if name.endswith(".gpkg")] == ["good.gpkg"]
    assert [uri for uri, _ in first.events] == [f"{bucket}/out/parcels.gpkg"]

    second = site.airflow.run(dag, {"name": "bad"})
    assert (first.state, second.state) == ("success", "failed")
    files.invalidate_cache()
    assert files.cat(f"{bucket}/out/parcels.gpkg") == good
    assert len(files.glob(f"{bucket}/work/*/*/report.html")) == 2
    assert files.glob(f"{bucket}/quarantine/*/*/bad.gpkg")
    assert files.glob(f"{bucket}/work/history/dataset=parcels/*")
    assert not (site.folder / "work").exists()
    seen = str([(run.log(), run.xcoms, run.events) for run in (first, second)]).encode()
    seen += b"".join(files.cat(files.find(bucket)).values())
    assert moto.secret.encode() not in seen
    assert moto.key.encode() not in seen
