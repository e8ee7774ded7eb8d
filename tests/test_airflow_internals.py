"""If one of these fails, Airflow has changed something private that `airflow_internals.py` relies on."""

import pytest

pytestmark = pytest.mark.airflow

PROBE = """
from unittest.mock import patch
from airflow.sdk import BaseOperator
from airflow_gpkg_quality import airflow_internals as internals

class Probe(BaseOperator):
    template_fields = ("item",)

    def __init__(self, item=None, **kwargs):
        super().__init__(**kwargs)
        self.item, self.by_expand = item, internals.is_built_by_expand(self)

    def execute(self, context):
        return [self.by_expand, self.render_template(internals.expanded_over(self), context)]

@task_group
def group(item):
    Probe(task_id="inside", item=item)

@task.branch(outlets=[Asset("probed")])
def branch():
    return "look"

@task
def look(**context):
    context["ti"].xcom_push("states", sorted(map(list, internals.task_states(context, "mapped").items())))
    context["ti"].xcom_push("second", list(internals.task_states(context, "mapped", 1)))
    context["ti"].xcom_push("plain", internals.task_state(context, "plain", -1))
    outputs = context["task"].dag.get_task("mapped").output
    lazy = [outputs, outputs.map(len), outputs.zip(outputs), outputs.concat(outputs)]
    fetched = [internals.fetched(one.resolve(context)) for one in lazy]
    with patch("airflow.sdk.execution_time.task_runner.SUPERVISOR_COMMS", None):
        lengths = [len(list(one)) for one in fetched]
    context["ti"].xcom_push("fetched", lengths)
    choice = context["ti"].xcom_pull(task_ids="branch", key=internals.BRANCH_XCOM)
    context["ti"].xcom_push("chosen", choice[internals.BRANCH_CHOSEN])
    events = internals.events_of(Asset("probed")).after("2000-01-01T00:00:00+00:00").limit(1)
    context["ti"].xcom_push("events", [event.source_task_id for event in events])
    raise internals.VerdictFailure("The data is bad")

group.expand(item=["c"])
[Probe.partial(task_id="mapped").expand(item=["a", "b"]), Probe(task_id="plain")] >> branch() >> look()
"""


def test_what_a_running_task_reads(airflow):
    from airflow_gpkg_quality.airflow_internals import xcoms_of_run

    run = airflow.run(airflow.dag(PROBE))
    assert run.xcom("plain") == [False, None]
    assert run.xcom("mapped[1]") == [True, {"item": ["a", "b"]}]
    assert run.xcom("group.inside[0]") == [False, {"item": ["c"]}]
    assert run.xcom("look", "states") == [[0, "success"], [1, "success"]]
    assert (run.xcom("look", "second"), run.xcom("look", "plain")) == ([1], "success")
    assert run.xcom("look", "fetched") == [2, 2, 2, 4]
    assert (run.xcom("look", "chosen"), run.xcom("look", "events")) == (["look"], ["branch"])
    assert xcoms_of_run(run.dag.dag_id, run.run_id, "chosen") == [("look", -1, ["look"])]
    assert run.states["look"] == "failed"
    assert "The data is bad" in run.log() and "Task failed with exception" not in run.log()


def test_a_task_moves_into_a_group_and_keeps_its_id(airflow):
    from airflow.sdk import DAG, BaseOperator, TaskGroup

    from airflow_gpkg_quality.airflow_internals import move_into

    with DAG("moving") as dag:
        task, group = BaseOperator(task_id="step"), TaskGroup("around", prefix_group_id=False)
    move_into(group, task)
    assert (list(dag.task_group.children), list(group.children)) == (["around"], ["step"])
    assert task.task_group.group_id == "around"
