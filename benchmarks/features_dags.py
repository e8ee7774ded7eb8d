"""A DAG of one task for each feature that `benchmarks.features` times."""

import json
import os

from airflow.sdk import DAG, task

from airflow_gpkg_quality import operators

for name, (operator, arguments) in json.loads(os.environ["BENCHMARK_TASKS"]).items():
    arguments.pop("report_dir", None)  # A task's report goes to the work folder.
    with DAG(name):
        getattr(operators, operator)(task_id=name, **arguments)


@task
def nothing():
    """What Airflow itself takes to run one task."""


with DAG("nothing"):
    nothing()
