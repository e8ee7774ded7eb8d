import pytest

from airflow_gpkg_quality.cli.main import main
from tests.builder import edit
from tests.gates import outcomes

pytestmark = pytest.mark.usefixtures("unforked")

BODY = "quality_gate(**gate, level_tasks=False, approval=timedelta(hours=4))"


def test_an_approval_publishes_and_the_manifest_has_the_name_and_the_reason(site):
    site.publish()
    site.deliver(800)
    run, ((subject, body),) = site.airflow.answer(site.dag(BODY), "Approve", "A new district")
    assert (run.state, len(run.events)) == ("success", 1)
    assert "parcels" in subject
    assert "drift.feature_count" in body
    link, *lines = body.splitlines()
    assert link.startswith(f"[Open the report](/gpkg-quality/dags/{run.dag.dag_id}/runs/")
    assert all(line.startswith("    ") for line in lines if line)
    override = site.manifest()["publication"]["override"]
    assert (override["by"], override["reason"]) == ("Duty steward", "A new district")

    approved = site.out.read_bytes()
    site.deliver(20)
    site.airflow.clear(run, "quality_gate.scan")
    assert site.airflow.clear(run, "quality_gate.publish").state == "failed"
    assert site.out.read_bytes() == approved


@pytest.mark.parametrize(
    ("option", "reason", "why"),
    [
        ("Reject", "Ask the supplier", "Duty steward rejected it: Ask the supplier"),
        (None, "", "Nobody approved it in time"),
    ],
)
def test_anything_else_leaves_the_run_red(site, option, reason, why):
    published = site.publish()
    site.deliver(800)
    run, _ = site.airflow.answer(site.dag(BODY), option, reason)
    assert (run.state, run.states["quality_gate.approval"], run.events) == ("failed", "failed", [])
    assert why in run.log("quality_gate.approval")
    assert site.out.read_bytes() == published


def test_a_blank_reason_is_asked_again(site):
    site.publish()
    site.deliver(800)
    run, questions = site.airflow.answer(site.dag(BODY), "Approve", ["  ", "A new district"])
    assert (run.state, len(questions), len(run.events)) == ("success", 2, 1)
    assert site.manifest()["publication"]["override"]["reason"] == "A new district"


def test_a_rolled_back_file_that_passes_can_be_approved_by_one_who_sees_the_rollback(site):
    site.publish()
    withdrawn = site.publish(390)
    assert main(["rollback", str(site.out), "--reason", "Wrong district", "--by", "GIS desk"]) == 0
    dag = site.dag(BODY)
    conf = {"gpkg_override": {"gate": "parcels", "reason": "Growth", "rules": ["drift.*"]}}
    run, ((subject, body),) = site.airflow.answer(dag, "Approve", "It was right", conf=conf)
    assert "its rollback" in subject
    assert "by GIS desk. Reason: Wrong district" in body
    assert "The override was refused: it does not name rollback" in body
    assert (run.state, site.out.read_bytes()) == ("success", withdrawn)
    assert site.manifest()["publication"]["override"]["rules"] == ["rollback"]
    assert outcomes(site.folder / "work" / "history", "parcels") == ["rolled back", "published"]


def test_nobody_is_asked_about_the_bytes_that_are_published(site):
    site.deliver(400)
    rows = {
        "name": "parcels",
        "version": 1,
        "layers": {"parcels": {"columns": {"area_m2": {"range": [0, 1]}}}},
    }
    dag = site.dag("quality_gate(**gate | {'contract': rows}, level_tasks=False, approval=True)", rows=rows)
    assert len(site.airflow.answer(dag, "Approve", "Large lots")[1]) == 1
    run, questions = site.airflow.answer(dag, "Reject")
    assert (run.state, questions, run.events) == ("success", [], [])
    assert run.xcom("quality_gate.publish")["status"] == "unchanged"

    rows["layers"]["parcels"]["columns"]["uprn"] = {"pattern": "^X"}
    dag = site.dag("quality_gate(**gate | {'contract': rows}, level_tasks=False, approval=True)", rows=rows)
    run, questions = site.airflow.answer(dag, "Reject")
    assert (run.state, questions) == ("failed", [])
    log = run.log("quality_gate.blocked")
    assert "Already published" in log
    assert "Not published" not in log
    assert "Traceback" not in log


def test_a_cleared_run_asks_again_only_about_the_same_file(site):
    published = site.publish()
    site.deliver(800)
    run, _ = site.airflow.answer(site.dag(BODY), "Reject")
    assert len(site.airflow.answer(run, "Reject")[1]) == 1
    site.deliver(20)
    run, questions = site.airflow.answer(run, "Approve", "A new district")
    assert (run.state, questions, site.out.read_bytes()) == ("failed", [], published)
    assert "Start a new run" in run.log("quality_gate.approval")


def test_nobody_is_asked_about_a_damaged_file_or_a_good_one(site):
    dag = site.dag(BODY)
    edit(site.deliver(400), "DROP TABLE gpkg_geometry_columns")
    run, questions = site.airflow.answer(dag, "Approve", "Please")
    assert (run.state, questions, site.out.exists()) == ("failed", [], False)
    site.deliver(400)
    run, questions = site.airflow.answer(dag, "Reject")
    assert (run.state, questions) == ("success", [])
