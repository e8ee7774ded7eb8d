"""Real DAG runs for tests, through the `airflow` fixture. One Airflow serves the whole process.

    def test_it(airflow, tmp_path):
        dag = airflow.dag("quality_gate(path=path, destination=out)", path=..., out=...)
        run = airflow.run(dag, conf={...})
        assert run.state == "success" and run.states["quality_gate.publish"] == "success"

Import `airflow` itself, and our operators, only inside a test that has the fixture.
"""

import os
import re
import shutil
import textwrap
import uuid
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pytest

from fixtures.local_airflow import ROOT, load_dag, start_airflow

_DAG_FILE = """\
from datetime import timedelta
from pathlib import Path, PosixPath
from airflow.sdk import DAG, Asset, ObjectStoragePath, task, task_group
{imports}
{values}
with DAG({dag_id!r}, **{options}):
{body}
"""


@dataclass
class DagRunResult:
    """Tasks are named `task_id`, or `task_id[map index]`."""

    dag: object
    run_id: str
    state: str
    states: dict[str, str]
    tries: dict[str, int]
    # By task, and then by key.
    xcoms: dict[str, dict[str, object]]
    # The run's Asset events, as (uri, extra).
    events: list[tuple[str, dict]]
    lines: list

    def xcom(self, task, key="return_value"):
        return self.xcoms.get(task, {}).get(key)

    def log(self, task=None):
        """One task's log, or everything. Secrets are not masked in it."""
        return "\n".join(line.text for line in self.lines if task in (None, line.task))


def _new_run(*, dag, start_date, **facts):
    from airflow.utils.types import DagRunType

    started = start_date or facts["run_after"]
    return dag.create_dagrun(run_type=DagRunType.MANUAL, state="running", start_date=started, **facts)


class Airflow:
    def __init__(self, home):
        self.home, self.folder = home, home / "dags"
        self.folder.mkdir()
        self._lines = start_airflow(home, self.folder)

    def forget_dags(self):
        """Each run parses the whole folder."""
        shutil.rmtree(self.folder)
        self.folder.mkdir()

    def dag(self, body, dag_options="{}", **values):
        """A DAG with `body` in its `with` block, where `values` and our public names are at hand."""
        dag_id = f"test_{uuid.uuid4().hex[:8]}"
        packages = {r"Gpkg\w+Operator|published_asset": "operators", r"Gpkg\w+Sensor": "sensors"}
        packages["quality_gate|topology_bracket"] = "task_groups"
        imports = [
            f"from airflow_gpkg_quality.{package} import {name}"
            for pattern, package in packages.items()
            for name in set(re.findall(rf"\b(?:{pattern})\b", body + dag_options))
        ]
        plain = {name: str(value) if isinstance(value, Path) else value for name, value in values.items()}
        source = _DAG_FILE.format(
            imports="\n".join(imports),
            values="\n".join(f"{name} = {value!r}" for name, value in plain.items()),
            dag_id=dag_id,
            options=dag_options,
            body=textwrap.indent(textwrap.dedent(body), "    "),
        )
        file = self.folder / f"{dag_id}.py"
        file.write_text(source)
        return load_dag(file)

    def example(self, name, dag_id=None):
        """A DAG from `dags/`. Set the environment that it reads first."""
        shutil.copytree(ROOT / "dags" / "contracts", self.folder / "contracts", dirs_exist_ok=True)
        return load_dag(shutil.copy(ROOT / "dags" / name, self.folder), dag_id)

    def run(self, dag, conf=None, *, opened_by=_new_run, **options):
        """`options` go to `dag.test`."""
        self._lines.clear()
        # In Airflow 3.3, `dag.test` clears and deletes earlier runs that have no logical date either.
        with (
            patch("airflow.serialization.definitions.dag.SerializedDAG.clear_dags"),
            patch("airflow.models.dagrun.get_or_create_dagrun", opened_by),
        ):
            run = dag.test(run_conf=conf, **({"logical_date": None} | options))
        result = self._result(dag, run.run_id)
        # pytest shows it if the test fails.
        print(f"--- {result.run_id}: {result.states}")
        for line in result.lines:
            if line.ours or "Traceback" in line.text:
                print(f"{line.task}: {line.text}")
        return result

    def clear(self, result, *tasks):
        """Clear those tasks of a finished run, or all of them, and run it on."""
        from airflow.models.dagrun import DagRun
        from airflow.models.taskinstance import clear_task_instances

        def reopen(*, dag, session, **_):
            run = session.query(DagRun).filter_by(dag_id=dag.dag_id, run_id=result.run_id).one()
            chosen = [
                ti for ti in run.get_task_instances(session=session) if not tasks or ti.task_id in tasks
            ]
            clear_task_instances(chosen, session=session)
            run.state, run.dag = "running", dag
            session.commit()
            return run

        return self.run(result.dag, opened_by=reopen)

    def answer(self, dag, option=None, reason="", user="Duty steward", **options):
        """Run a DAG, or clear a run, and answer as Airflow's API does. Without `option`, let it time out.

        `reason` may be a list, with one for each time that the question is asked.
        """
        from airflow.models.hitl import HITLDetail
        from airflow.models.taskinstance import TaskInstance
        from airflow.models.trigger import handle_event_submit
        from airflow.sdk.definitions import dag as dag_module
        from airflow.sdk.timezone import utcnow
        from airflow.triggers.base import TriggerEvent
        from airflow.utils.session import create_session

        run_task, questions = dag_module._run_task, []

        def run_and_answer(*, ti, **options):
            result = run_task(ti=ti, **options)
            if ti.state == "awaiting_input":
                with create_session(scoped=False) as session:
                    detail = session.get(HITLDetail, ti.id)
                    questions.append((detail.subject, detail.body))
                    detail.responded_at = utcnow()
                    detail.responded_by = option and {"id": "1", "name": user}
                    detail.chosen_options = [option] if option else detail.defaults
                    detail.params_input = {
                        "reason": reason if isinstance(reason, str) else reason[len(questions) - 1]
                    }
                    event = TriggerEvent(detail.as_resume_event_payload(timedout=not option))
                    handle_event_submit(
                        event, task_instance=session.get(TaskInstance, ti.id), session=session
                    )
            return result

        with patch.object(dag_module, "_run_task", run_and_answer):
            return (self.clear if isinstance(dag, DagRunResult) else self.run)(dag, **options), questions

    def _result(self, dag, run_id):
        from airflow.models.asset import AssetEvent
        from airflow.models.dagrun import DagRun
        from airflow.models.xcom import XComModel
        from airflow.utils.session import create_session

        def name(row):
            return row.task_id if row.map_index < 0 else f"{row.task_id}[{row.map_index}]"

        with create_session() as session:
            session.expire_all()
            run = session.query(DagRun).filter_by(dag_id=dag.dag_id, run_id=run_id).one()
            tasks = run.get_task_instances(session=session)
            xcoms = {}
            for row in session.scalars(XComModel.get_many(run_id=run_id, dag_ids=dag.dag_id)):
                xcoms.setdefault(name(row), {})[row.key] = row.value
            events = session.query(AssetEvent).filter_by(source_dag_id=dag.dag_id, source_run_id=run_id)
            return DagRunResult(
                dag,
                run_id,
                str(run.state),
                {name(ti): str(ti.state) for ti in tasks},
                {name(ti): ti.try_number for ti in tasks},
                xcoms,
                [(event.asset.uri, event.extra) for event in events],
                list(self._lines),
            )


@pytest.fixture(scope="session")
def airflow_process(tmp_path_factory):
    return Airflow(tmp_path_factory.mktemp("airflow"))


@pytest.fixture
def airflow(airflow_process, tmp_path):
    """The default work folder is `tmp_path / "work"`."""
    airflow_process.forget_dags()
    with patch.dict(os.environ, GPKG_QUALITY_WORK_DIR=str(tmp_path / "work")):
        yield airflow_process
