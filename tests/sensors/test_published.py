import threading

import pytest

WAIT = "GpkgPublishedSensor(task_id='wait', destination=out, poke_interval=0.1, **options)"


@pytest.mark.parametrize("deferrable", [False, True])
def test_it_waits_for_the_manifest_of_the_file(site, deferrable):
    whole = site.publish()
    site.out.write_bytes(whole + b"edited")
    dag = site.dag(WAIT, options={"deferrable": deferrable, "timeout": 60, "max_age": 3600})
    mend = threading.Timer(2, site.out.write_bytes, (whole,))
    mend.start()
    run = site.airflow.run(dag)
    mend.join()
    assert run.xcom("wait")["sha256"] == site.manifest()["sha256"]


@pytest.mark.parametrize(
    ("since", "cause"), [("{{ dag_run.run_after }}", "is too old"), ("{{ None }}", "since must be a time")]
)
def test_an_earlier_publication_does_not_do(site, since, cause):
    site.publish()
    run = site.airflow.run(site.dag(WAIT, options={"deferrable": True, "timeout": 0.5, "since": since}))
    assert run.state == "failed"
    assert cause in run.log("wait")


def test_the_example_consumer(site, monkeypatch):
    monkeypatch.setenv("GPKG_QUALITY_DATA", str(site.folder))
    site.out = site.folder / "published" / "parcels.gpkg"
    site.publish()
    run = site.airflow.run(site.airflow.example("tiles.py"))
    assert (run.states["build"], run.xcom("wait")["sha256"]) == ("success", site.manifest()["sha256"])
