from airflow_gpkg_quality.gate.deliveries import JudgedDeliveries, signature_of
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
