import pytest

from tests.builder import edit

BODY = "quality_gate(**gate, level_tasks=False, approval=timedelta(hours=4))"


def test_an_approval_publishes_and_the_manifest_has_the_name_and_the_reason(site):
    site.publish()
    site.deliver(800)
    run, ((subject, body),) = site.airflow.answer(site.dag(BODY), "Approve", "A new district")
    assert (run.state, len(run.events)) == ("success", 1)
    assert "parcels" in subject
    assert "drift.feature_count" in body
    assert all(line.startswith("    ") for line in body.splitlines() if line)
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
        ("Approve", "  ", "an approval needs one"),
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
