"""A task that is stopped publishes nothing, and the event of one that had published is not lost."""

import os
import signal
from unittest.mock import patch

import pytest

from airflow_gpkg_quality.publication.backend import LocalBackend
from tests.gates import outcomes

PUBLISH = "quality_gate.publish"


def terminate():
    os.kill(os.getpid(), signal.SIGTERM)


def mark_failed():
    from airflow.models.taskinstance import TaskInstance
    from airflow.utils.session import create_session

    with create_session(scoped=False) as session:
        session.query(TaskInstance).filter_by(state="running").update({"state": "failed"})


def after(step, mishap):
    real = getattr(LocalBackend, step)

    def followed(*arguments):
        result = real(*arguments)
        mishap()
        return result

    return patch.object(LocalBackend, step, followed)


@pytest.mark.parametrize("mishap", [terminate, mark_failed])
def test_a_task_that_is_stopped_before_its_commit_publishes_nothing(site, mishap):
    published = site.publish()
    site.deliver(390)
    with after("keep", mishap):
        run = site.airflow.run(site.dag())
    assert (run.states[PUBLISH], run.events, site.out.read_bytes()) == ("failed", [], published)


@pytest.mark.parametrize(("next_count", "state"), [(None, "success"), (20, "failed")])
def test_the_next_run_sends_the_event_that_is_owed_and_only_once(site, next_count, state):
    site.deliver(400)
    dag = site.dag()
    with after("commit", terminate):
        killed = site.airflow.run(dag)
    assert (killed.state, killed.events, site.out.exists()) == ("failed", [], True)
    if next_count:
        site.deliver(next_count)
    run = site.airflow.run(dag)
    ((uri, facts),) = run.events
    assert (run.state, uri, facts["sha256"]) == (state, site.out.as_uri(), site.manifest()["sha256"])
    assert outcomes(site.folder / "work/history", "parcels")[0] == "published"
    assert site.airflow.run(dag).events == []


def test_a_history_that_cannot_be_written_does_not_fail_a_publication(site):
    site.deliver(400)
    history = site.folder / "history"
    with after("commit", (history / "dataset=parcels").touch):
        run = site.airflow.run(
            site.dag("quality_gate(**gate, level_tasks=False, history=kept)", kept=history)
        )
    assert (run.state, len(run.events)) == ("success", 1)
    assert "The history could not be written" in run.log(PUBLISH)


def test_a_rollback_task_is_in_the_history_once(site):
    site.publish()
    site.publish(390)
    dag = site.dag("GpkgRollbackOperator(task_id='back', destination=out, reason='Wrong district')")
    run = site.airflow.clear(site.airflow.run(dag))
    assert (run.state, len(run.events)) == ("success", 1)
    assert site.manifest()["publication"]["rollback_by"] == "dag_test"
    assert outcomes(site.folder / "work" / "history", "parcels") == ["rolled back"]
