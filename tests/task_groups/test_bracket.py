import json
import shutil

import pytest

from airflow_gpkg_quality.history import History
from airflow_gpkg_quality.history.deltas import step_deltas
from fixtures.districts import write_districts
from tests.brackets.test_blame import PARTITION, cells
from tests.builder import build, contract
from tests.steps.test_coverage import damaged_fabric, write

pytestmark = pytest.mark.usefixtures("unforked")

NOTIFY = """
def notify(context):
    alert = context["gpkg"]
    Path(alerts).write_text(f"{alert.subject}\\n{alert.text}")
"""


@pytest.fixture
def files(tmp_path):
    """A step that copies `worse` to `out` fills three gaps and opens two."""
    return {
        "source": build(tmp_path / "source.gpkg", cells(1, 3, 5)),
        "worse": build(tmp_path / "worse.gpkg", cells(7, 9)),
        "out": tmp_path / "out.gpkg",
        "published": tmp_path / "published" / "parcels.gpkg",
        "alerts": tmp_path / "alert.txt",
        "terms": PARTITION,
    }


def counts(run, step, rule="gaps"):
    found = run.xcom(f"{step}_after", "gpkg_bracket")["rules"][f"topology.{rule} parcels"]
    return found["before"], found["after"], found["new"]


def test_the_example_pipeline_blames_simplifying_by_feature_and_passes_by_default(
    airflow, tmp_path, monkeypatch
):
    monkeypatch.setenv("GPKG_QUALITY_DATA", str(tmp_path))
    write_districts(tmp_path / "inbox" / "parcels_by_district.gpkg")
    dag, published = airflow.example("districts.py"), tmp_path / "published" / "districts.gpkg"

    run = airflow.run(dag, {"method": "feature"})
    assert run.state == "failed"
    assert [task for task, state in run.states.items() if state == "failed"] == ["simplify_after"]
    assert not published.exists()
    before, after, new = counts(run, "simplify", "overlaps")
    assert (before, new) == (0, after)
    assert after > 10
    assert "Reusing" not in run.log("clip_before")
    assert "Reusing" in run.log("dissolve_before")
    assert "Reusing" in run.log("simplify_before")
    deltas = step_deltas(History(tmp_path / "work" / "history").read("districts"))
    overlaps = {one.step: one.delta for one in deltas if one.rule == "topology.overlaps"}
    assert overlaps == {"clip": 0, "dissolve": 0, "simplify": after}

    run = airflow.run(airflow.example("districts.py"))
    assert (run.state, published.exists()) == ("success", True)
    assert counts(run, "simplify", "overlaps") == (0, 0, 0)

    first = published.read_bytes()
    run = airflow.run(airflow.example("districts.py"))
    assert (tmp_path / "staging" / "simplified.gpkg").read_bytes() != first == published.read_bytes()
    assert (run.xcom("quality_gate.publish")["status"], run.events) == ("unchanged", [])


def test_a_bash_step_is_blamed_and_no_trigger_rule_gets_past_it(airflow, files):
    body = """
from airflow.providers.standard.operators.bash import BashOperator
step = BashOperator(task_id="tidy", bash_command=f"cp {worse} {out}")
bracket = topology_bracket(step, before=source, after=out, contract=terms, notify=notify, retries=3)
bracket >> quality_gate(path=out, destination=published, trigger_rule="all_done", level_tasks=False)
"""
    run = airflow.run(airflow.dag(NOTIFY + body, **files))
    assert (run.state, run.tries["tidy_after"], files["published"].exists()) == ("failed", 1, False)
    assert counts(run, "tidy") == (3, 2, 2)
    alert = files["alerts"].read_text()
    assert alert.startswith("parcels failed at step tidy of ")
    assert "topology.gaps parcels: 3 before step tidy and 2 gaps after: 2 new" in alert
    assert "new: borders a gap of 100 m²" in alert
    assert "450075" in alert
    assert run.xcom("tidy_after", "gpkg_report") in alert


def test_a_step_that_must_keep_its_ids_is_blamed_for_a_lost_one(airflow, files):
    files["source"] = build(files["out"].with_name("a.gpkg"), 3, columns={"ref TEXT": "abc"})
    files["worse"] = build(files["out"].with_name("b.gpkg"), 3, columns={"ref TEXT": "abd"})
    body = """
from airflow.providers.standard.operators.bash import BashOperator
step = BashOperator(task_id="tidy", bash_command=f"cp {worse} {out}")
topology_bracket(step, before=source, after=out, layer="parcels", keeps_ids="ref", notify=notify)
"""
    run = airflow.run(airflow.dag(NOTIFY + body, **files))
    assert run.state == "failed" and run.xcom("tidy_after", "gpkg_report")
    assert "step.keeps_ids parcels: step tidy lost 1 of 3 ids: c" in files["alerts"].read_text()


def test_a_taskflow_step_in_place_warns_without_blocking(airflow, files):
    body = """
@task
def fetch():
    import shutil
    return shutil.copy(source, out)

@task
def tidy(path):
    import shutil
    return shutil.copy(worse, path)

@task_group
def staging():
    path = fetch()
    return topology_bracket(tidy(path), before=path, contract=terms, notify=notify, dataset="plots").output

quality_gate(path=staging(), destination=published, level_tasks=False)
"""
    run = airflow.run(airflow.dag(NOTIFY + body, **files | {"terms": contract(topology={"gaps": "warning"})}))
    assert (run.state, files["published"].exists()) == ("success", True)
    assert counts(run, "staging.tidy") == (3, 2, 2)
    assert files["alerts"].read_text().startswith("plots has new topology warnings")


def test_each_instance_in_a_mapped_group_has_its_own_counts(airflow, files, tmp_path):
    body = """
@task_group
def each(path):
    clip = GpkgClipOperator(
        task_id="clip", source=path, target=out + "{{ ti.map_index }}", layer="parcels",
        box="450000, 200000, 450085, 200030",
    )
    topology_bracket(clip, layer_class="partition", dataset="plots")

each.expand(path=[source, worse])
"""
    run = airflow.run(airflow.dag(body, **files))
    assert run.state == "success"
    deltas = step_deltas(History(tmp_path / "work" / "history").read("plots"))
    gaps = {one.step: (one.before, one.after) for one in deltas if one.rule == "topology.gaps"}
    assert gaps == {"each.clip[0]": (3, 3), "each.clip[1]": (2, 1)}


def test_the_summary_names_the_dataset_whose_step_was_blamed(airflow, files):
    body = """
@task
def tidy(made):
    return made

@task_group
def each(made, name):
    bracket = topology_bracket(tidy(made), before=source, contract=terms)
    quality_gate(path=bracket.output, dataset=name, level_tasks=False)

items = [{"made": source, "name": "north"}, {"made": worse, "name": "south"}]
each.expand_kwargs(items) >> GpkgSummaryOperator(task_id="summary")
"""
    run = airflow.run(airflow.dag(body, **files))
    assert run.xcom("summary")["failed"] == ["south"]
    assert "south: topology.gaps parcels: 3 before step each.tidy" in run.log("summary")


@pytest.mark.parametrize(
    ("wiring", "advice"),
    [
        ("quality_gate(path=step.output, destination=published, level_tasks=False)", "bracket >> gate"),
        ("task(lambda: None, task_id='fetch')() >> step", "task >> bracket"),
    ],
)
def test_wiring_that_goes_round_the_bracket_is_refused(airflow, files, wiring, advice):
    body = f"""
step = GpkgRepairOperator(task_id="repair", source=source, target=out)
topology_bracket(step, contract=terms)
{wiring}
"""
    run = airflow.run(airflow.dag(body, **files))
    assert (run.states["repair_before"], files["out"].exists()) == ("failed", False)
    assert advice in run.log("repair_before")


def test_a_step_that_writes_rubbish_blocks(airflow, files):
    body = """
from airflow.providers.standard.operators.bash import BashOperator
step = BashOperator(task_id="tidy", bash_command=f"echo rubbish > {out}")
topology_bracket(step, before=source, after=out, contract=terms)
"""
    run = airflow.run(airflow.dag(body, **files))
    assert run.states["tidy_after"] == "failed"
    assert "file.readable" in run.log("tidy_after")


def test_a_cleared_step_is_measured_again(airflow, files):
    body = """
@task
def tidy():
    import shutil
    return shutil.copy(worse, out)

topology_bracket(tidy(), before=source, contract=terms)
"""
    run = airflow.run(airflow.dag(body, **files))
    assert run.state == "failed"
    shutil.copy(files["source"], files["worse"])
    run = airflow.clear(run, "tidy", "tidy_after")
    assert (run.state, counts(run, "tidy")) == ("success", (3, 3, 0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            "topology_bracket(task(lambda: 1), before=source, after=out, contract=terms)",
            "Call a TaskFlow function",
        ),
        ("topology_bracket(task(lambda: 1, task_id='a')(), contract=terms)", "needs before= and after="),
        ("topology_bracket(task(lambda: 1, task_id='a')(), before=source)", "needs a contract="),
    ],
)
def test_a_bracket_that_cannot_work_is_refused_when_the_dag_is_parsed(airflow, files, call, message):
    with pytest.raises(ImportError, match=message):
        airflow.dag(call, **files)


def test_repair_records_every_id_that_it_changed(airflow, files, tmp_path):
    bowties = [f"MULTIPOLYGON ((({x} 0, {x + 1} 1, {x + 1} 0, {x} 1, {x} 0)))" for x in range(0, 60, 2)]
    source = build(
        tmp_path / "b.gpkg", bowties, columns={"id INTEGER": range(30)}, geometry_type="MULTIPOLYGON"
    )
    body = """
step = GpkgRepairOperator(task_id="repair", source=source, target=out, id_column="id")
topology_bracket(step, contract=terms)
"""
    run = airflow.run(airflow.dag(body, **files | {"source": source}))
    assert (run.state, counts(run, "repair", "self_intersections")) == ("success", (30, 0, 0))
    result = run.xcom("repair", "gpkg_step")
    with open(result["ledger"]) as ledger:
        assert (len(result["changed"]["ids"]), json.load(ledger)["changed"]["ids"]) == (20, list(range(30)))


def test_a_coverage_repair_passes_its_own_bracket(airflow, files, tmp_path):
    body = """
step = GpkgRepairOperator(task_id="clean", source=source, target=out, method="coverage", tolerance_m="0.5")
topology_bracket(step, contract=terms)
"""
    run = airflow.run(airflow.dag(body, **files | {"source": write(tmp_path, damaged_fabric(1))}))
    assert run.state == "success"
    for rule in ("overlaps", "gaps"):
        before, *after = counts(run, "clean", rule)
        assert before > 0 and after == [0, 0]
