"""The sensor in real DAG runs. tests/triggers has the states that a file can be in."""

import threading
from zipfile import ZipFile

import pytest

from fixtures.parcels import write_parcels

WAIT = "GpkgReadySensor(task_id='wait', path=path, settle=0.2, poke_interval=0.1, **options)"
GATE = "quality_gate(path=" + WAIT + ".output, destination=out, level_tasks=False, work_dir=work)"
both_ways = pytest.mark.parametrize("deferrable", [False, True])


def half_deliver(site):
    whole = site.deliver(400).read_bytes()
    site.path.write_bytes(whole[: len(whole) // 2])
    return whole


@both_ways
def test_a_delivery_is_judged_once_it_is_whole_and_only_once(site, tmp_path, deferrable):
    whole = half_deliver(site)
    options = {"deferrable": deferrable, "timeout": 1, "soft_fail": True}
    dag = site.dag(GATE, options=options, work=str(tmp_path / "{{ dag.dag_id }}"))
    run = site.airflow.run(dag)
    assert set(run.states.values()) == {"skipped"}
    assert "the file is truncated" in run.log("wait")

    site.path.write_bytes(whole)
    assert site.airflow.run(dag).xcom("wait") == [str(site.path)]
    assert site.out.read_bytes() == whole
    again = site.airflow.run(dag)
    assert again.states["wait"] == "skipped"
    assert "nothing new" in again.log("wait")


def test_a_zip_goes_from_the_inbox_to_a_published_zip(site, tmp_path):
    from airflow_gpkg_quality.operators.listing import published_files  # Imports Airflow.

    judged, out = site.deliver(400).read_bytes(), site.out.with_suffix(".zip")
    with ZipFile(site.path.with_suffix(".zip"), "w") as delivery:
        delivery.writestr("export/layers.gpkg", judged)
        delivery.writestr("export/invoice.pdf", "private")
    dag = site.dag(
        GATE, path=f"{site.path.parent}/*.zip", out=str(out), options={}, work=str(tmp_path / "work")
    )
    assert site.airflow.run(dag).state == "success"
    with ZipFile(out) as published:
        assert {name: published.read(name) for name in published.namelist()} == {"parcels.gpkg": judged}
    out.with_name("shapefiles.zip").touch()
    assert published_files(out.parent) == [str(out)]


@both_ways
def test_a_timeout_is_red_and_names_the_cause(site, deferrable):
    half_deliver(site)
    run = site.airflow.run(site.dag(WAIT, options={"deferrable": deferrable, "timeout": 1}))
    assert run.state == "failed"
    assert f"Gave up after 1 s. {site.path} is not ready: the file is truncated" in run.log("wait")


def test_an_override_reaches_the_delivery_that_was_blocked(site, tmp_path):
    site.publish()
    blocked = site.deliver(100).read_bytes()
    dag = site.dag(GATE, options={"timeout": 1, "soft_fail": True}, work=tmp_path / "work")
    assert site.airflow.run(dag).state == "failed"
    override = {"gpkg_override": {"gate": "parcels", "reason": "Boundary review"}}
    assert site.airflow.run(dag, override).xcom("quality_gate.publish")["status"] == "published"
    assert site.out.read_bytes() == blocked
    assert site.airflow.run(dag, override).states["wait"] == "skipped"


def test_a_rescheduled_sensor_needs_no_memory(site):
    site.deliver(20)
    body = "GpkgReadySensor(task_id='wait', path=path, settle=3, poke_interval=1, mode='reschedule')"
    assert site.airflow.run(site.dag(body)).xcom("wait") == [str(site.path)]


def test_a_corrupt_delivery_reaches_the_gate_which_names_the_cause(site, tmp_path):
    half_deliver(site)
    options = {"deferrable": True, "stalled_after": 4, "timeout": 60}
    run = site.airflow.run(site.dag(GATE, options=options, work=tmp_path / "work"))
    assert run.state == "failed"
    assert "truncated" in run.xcom("quality_gate.blocked")["cause"]
    assert not site.out.exists()


def test_a_pattern_in_object_storage(airflow, s3, moto, tmp_path):
    file = str(write_parcels(tmp_path / "made.gpkg", 20))
    dag = airflow.dag(WAIT, path=f"{s3}/*/day_*.gpkg", options={"deferrable": True, "timeout": 60})
    upload = threading.Timer(2, moto.filesystem().put_file, (file, f"{s3}/north/day_1.gpkg"))
    upload.start()
    run = airflow.run(dag)
    upload.join()
    assert run.xcom("wait") == [f"{s3}/north/day_1.gpkg"]


@pytest.mark.parametrize("options", [{"limit": 0}, {"stalled_after": 0.1}, {"stalled_after": "1h"}])
def test_bad_arguments_are_refused_when_the_dag_is_parsed(site, options):
    with pytest.raises(ImportError, match=f"{next(iter(options))} must be"):
        site.dag(WAIT, options=options)


def test_soft_fail_does_not_hide_a_path_that_can_never_be_ready(site):
    run = site.airflow.run(site.dag(WAIT, path=site.deliver(20).parent, options={"soft_fail": True}))
    assert run.state == "failed"
    assert "is a folder" in run.log("wait")
