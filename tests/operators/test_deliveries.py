"""A sensor hands each delivery on once, whatever lies between it and the verdict."""

import shutil

import pytest

from tests.brackets.test_blame import PARTITION, cells
from tests.builder import build, contract

pytestmark = pytest.mark.usefixtures("unforked")

WAIT = """
at_once = {"settle": 0, "timeout": 0, "soft_fail": True}
wait = GpkgReadySensor(task_id="wait", path=inbox + "/*.gpkg", limit=limit, **at_once)
"""
PIPELINES = {
    "a step before the gate": """
step = GpkgRepairOperator(task_id="repair", source=wait.output, target=staged)
GpkgPublishOperator(task_id="gate", path=step.output, destination=out)
""",
    "a step that is blamed": """
import shutil
step = task(lambda: shutil.copy(worse, staged), task_id="spoil")()
topology_bracket(step, before=wait.output, contract=terms)
""",
    "one level that passes": "GpkgFileCheckOperator(task_id='check', path=wait.output)",
    "one level that fails": "GpkgLayerCheckOperator(task_id='check', path=wait.output, contract=in_degrees)",
}


@pytest.fixture
def deliveries(tmp_path):
    (tmp_path / "in box").mkdir()
    return [str(build(tmp_path / "in box" / f"day {day}.gpkg", cells(1))) for day in (1, 2)]


@pytest.fixture
def pipeline(airflow, deliveries, tmp_path):
    places = {name: tmp_path / f"{name}.gpkg" for name in ("staged", "out")}
    values = {"inbox": tmp_path / "in box", "worse": build(tmp_path / "worse.gpkg", cells(7, 9))}
    values |= {"terms": PARTITION, "in_degrees": contract(crs=4326)}
    return lambda body, limit=1: airflow.dag(WAIT + body, limit=limit, **places, **values)


@pytest.mark.parametrize("name", PIPELINES)
def test_each_delivery_has_one_turn(airflow, pipeline, deliveries, name):
    dag = pipeline(PIPELINES[name])
    assert [airflow.run(dag).xcom("wait") for _ in range(3)] == [deliveries[:1], deliveries[1:], None]


def test_a_mapped_gate_answers_only_for_its_own_delivery(airflow, pipeline, deliveries):
    body = """
@task
def fetch(path):
    import shutil
    assert "day 1" in path
    return shutil.copy(path, staged)

@task_group
def each(path):
    GpkgVerdictOperator(task_id="gate", path=fetch(path))

each.expand(path=wait.output)
"""
    dag = pipeline(body, limit=None)
    assert [airflow.run(dag).xcom("wait") for _ in range(2)] == [deliveries, deliveries[1:]]


def test_a_gate_does_not_answer_for_the_delivery_of_another(airflow, pipeline, deliveries):
    body = """
wait >> GpkgVerdictOperator(task_id="other", path=worse)
wait >> GpkgVerdictOperator(task_id="own", path=inbox + "/day 1.gpkg", contract="missing.yaml")
"""
    dag = pipeline(body)
    assert [airflow.run(dag).xcom("wait") for _ in range(2)] == [deliveries[:1]] * 2


def test_a_pass_is_no_verdict_while_a_later_check_has_none(airflow, pipeline, deliveries, tmp_path):
    body = """
quick = GpkgVerdictOperator(task_id="quick", path=wait.output, sample=5)
quick >> GpkgPublishOperator(task_id="gate", path=wait.output, destination=out, contract=staged + ".yaml")
"""
    dag = pipeline(body)
    assert airflow.run(dag).states == {"wait": "success", "quick": "success", "gate": "failed"}
    (tmp_path / "staged.gpkg.yaml").write_text("layers: {parcels: {crs: 'EPSG:27700'}}")
    assert airflow.run(dag).xcom("gate")["path"] == deliveries[0]


def test_an_override_reaches_the_delivery_behind_a_step(airflow, pipeline, deliveries, tmp_path):
    shutil.copy(build(tmp_path / "few.gpkg", cells()[:5]), deliveries[1])
    dag = pipeline(PIPELINES["a step before the gate"])
    assert [airflow.run(dag).state for _ in range(2)] == ["success", "failed"]
    run = airflow.run(dag, {"gpkg_override": {"gate": "out", "reason": "Handed over"}})
    assert (run.xcom("wait"), run.xcom("gate")["status"]) == (deliveries[1:], "published")
