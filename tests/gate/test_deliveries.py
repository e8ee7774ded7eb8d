import os

import pytest

from airflow_gpkg_quality.errors import InputBusyError
from airflow_gpkg_quality.gate.deliveries import JudgedDeliveries, signature_of
from airflow_gpkg_quality.geopackage.snapshot import require_unchanged
from airflow_gpkg_quality.storage import locate


def test_a_delivery_is_judged_for_one_pipeline_and_until_it_changes(store):
    delivery, work_dir = locate(store) / "inbox" / "parcels.gpkg", f"{store}/work"
    delivery.write_bytes(b"Monday")
    judged = JudgedDeliveries("fast", work_dir)
    assert delivery not in judged
    judged.add(delivery, signature_of(delivery), status="blocked", run_id="1")
    assert str(delivery) in JudgedDeliveries("fast", work_dir)
    assert delivery not in JudgedDeliveries("full", work_dir)

    delivery.beside("-wal").write_bytes(b"a commit")
    assert delivery not in judged
    delivery.beside("-wal").delete()
    delivery.write_bytes(b"Tuesday")
    assert delivery not in judged


@pytest.mark.parametrize("size", [100, 5 << 20])
def test_another_inode_is_a_new_delivery_only_if_its_bytes_differ(tmp_path, size):
    file, judged = tmp_path / "parcels.gpkg", JudgedDeliveries("fast", tmp_path / "work")

    def deliver(data):
        (tmp_path / "new").write_bytes(data)
        os.utime(tmp_path / "new", (1000, 1000))
        (tmp_path / "new").replace(file)

    deliver(bytes(size))
    judged.add(file, first := signature_of(locate(file)), status="passed", run_id="1")
    deliver(bytes(size))
    assert file in judged
    require_unchanged(file, first)
    deliver(bytes(size - 1) + b"x")
    assert file not in judged
    with pytest.raises(InputBusyError):
        require_unchanged(file, first)


def test_a_note_that_holds_an_inode_number_still_counts(tmp_path):
    file, judged = tmp_path / "parcels.gpkg", JudgedDeliveries("fast", tmp_path / "work")
    file.write_bytes(b"Monday")
    judged.add(file, f":123:6:{file.stat().st_mtime_ns}", status="blocked", run_id="1", gate_names=["gate"])
    assert (file in judged, judged.blocked_at("gate")) == (True, str(file))
    file.write_bytes(b"Tuesday")
    assert (file in judged, judged.blocked_at("gate")) == (False, None)
