"""The example DAGs, as they stand."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_gpkg_quality import check, publish
from fixtures.local_airflow import ROOT
from fixtures.parcels import CONTRACT, write_parcels
from fixtures.suppliers import EXTENTS, deliver
from tests.builder import edit
from tests.gates import outcomes

pytestmark = pytest.mark.usefixtures("unforked")


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("GPKG_QUALITY_DATA", str(tmp_path))
    return tmp_path


def impatient(dag):
    """Take each file at once, and do not wait when there is none."""
    sensor = dag.get_task("wait")
    sensor.settle, sensor.timeout = 0, 0
    return dag


def test_one_bad_supplier_of_ten_keeps_its_file_and_nothing_is_judged_twice(airflow, data):
    dag, bad = impatient(airflow.example("suppliers.py")), "district_04"
    first = {name: deliver(data, name, "2027-01-01") for name in EXTENTS}
    run = airflow.run(dag)
    assert (run.state, len({uri for uri, _ in run.events})) == ("success", 10)

    second = {name: deliver(data, name, "2027-01-02", 16 if name == bad else 396) for name in EXTENTS}
    run = airflow.run(dag)
    assert run.state == "failed"
    assert run.xcom("summary") == {
        "datasets": 10,
        "statuses": {"published": 9, "blocked": 1},
        "failed": [bad],
    }
    assert sorted(facts["dataset"] for _, facts in run.events) == sorted(set(EXTENTS) - {bad})
    assert next(data.glob("quarantine/*/*/parcels_2027-01-02.gpkg")).read_bytes() == second[bad].read_bytes()

    idle = airflow.run(dag)
    assert (idle.state, idle.states["wait"]) == ("success", "skipped")
    for name in EXTENTS:
        expected = (first if name == bad else second)[name]
        assert (data / f"published/suppliers/{name}.gpkg").read_bytes() == expected.read_bytes()
        assert outcomes(data / "work/history", name) == [
            "published",
            "blocked" if name == bad else "published",
        ]


def test_an_override_and_an_extent_are_one_suppliers_own(airflow, data):
    names = list(EXTENTS)[:3]
    for name in names:
        variables = {"supplier": name, "extent": EXTENTS[name]}
        old = deliver(data, name, "2027-01-01").rename(data / "old.gpkg")
        publish(
            old,
            data / f"published/suppliers/{name}.gpkg",
            CONTRACT.parent / "supplier.yaml",
            variables=variables,
        )
        deliver(data, name, "2027-01-02", 200)
    misplaced = data / "inbox/suppliers" / names[2] / "parcels_2027-01-02.gpkg"
    deliver(data, names[0], "2027-01-03").replace(misplaced)
    overrides = [
        {"gate": name, "reason": "Half was handed over"} for name in (names[0], "supplier.quality_gate")
    ]
    run = airflow.run(impatient(airflow.example("suppliers.py")), {"gpkg_override": overrides})
    assert run.xcom("summary")["failed"] == names[1:]
    assert "geometry.extent parcels" in run.xcom("supplier.quality_gate.blocked[2]")["failed_rules"]


def test_the_nightly_run_finds_what_a_sample_missed_and_a_rollback_restores_the_baseline(airflow, data):
    inbox, out = data / "inbox/live_parcels.gpkg", data / "published/live_parcels.gpkg"
    fast = impatient(airflow.example("fast_gate.py", "fast_gate"))
    good = write_parcels(inbox, 20_000).read_bytes()
    assert airflow.run(fast).state == "success"
    edit(inbox, "UPDATE parcels SET area_m2 = -1 WHERE fid = 12345")
    assert check(inbox, CONTRACT, sample=1000).passed
    assert len(airflow.run(fast).events) == 1
    assert json.loads(out.with_suffix(".manifest.json").read_text())["scope"] == "sampled"

    for name in ("sound", "edited", "gone"):
        publish(write_parcels(data / "other.gpkg", 100), data / f"published/{name}.gpkg", CONTRACT)
    edit(data / "published/edited.gpkg", "UPDATE parcels SET uprn = '1' WHERE fid = 1")
    (data / "published/gone.gpkg").unlink()
    night = airflow.run(airflow.example("nightly.py"))
    assert night.state == "failed"
    assert night.xcom("integrity_summary")["failed"] == ["edited", "gone", "live_parcels"]
    assert night.xcom("integrity_summary")["statuses"] == {"failed": 2, "not checked": 1, "passed": 1}
    assert all(cause in night.log("integrity_summary") for cause in ("its manifest", "exist", "column.range"))
    page = Path(night.xcom("integrity_summary", "gpkg_report")).read_text()
    assert "gone.gpkg does not exist" in page
    assert outcomes(data / "work/history", "gone") == ["failed"]

    back = airflow.run(airflow.example("rollback.py"), {"dataset": "live_parcels", "reason": "Negative area"})
    ((uri, facts),) = airflow.clear(back).events
    assert (uri, facts["rollback"], out.read_bytes()) == (out.as_uri(), True, good)
    manifest = json.loads(out.with_suffix(".manifest.json").read_text())
    assert manifest["publication"]["rollback_reason"] == "Negative area"

    write_parcels(inbox, 19_900, total=20_000)
    folder = Path(airflow.run(fast).xcom("quality_gate.publish")["run_folder"])
    assert json.loads((folder / "report.json").read_text())["baseline"]["sha256"] == manifest["sha256"]


def test_the_nightly_run_is_red_when_it_finds_nothing_to_check(airflow, data):
    run = airflow.run(airflow.example("nightly.py"))
    assert (run.state, run.states["integrity_summary"]) == ("failed", "failed")


@pytest.mark.airflow
def test_the_demo_publishes_one_delivery_and_blocks_the_next(tmp_path):
    command = [sys.executable, "-m", "fixtures.demo", tmp_path / "demo"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Day 1 was published. Day 2 was blocked" in done.stdout
    assert "fell by 96%" in done.stdout
