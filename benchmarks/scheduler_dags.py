"""The DAGs that `benchmarks.scheduler` times. Each has the same name as its line in the results."""

import os
import runpy
import shutil
import sys
from pathlib import Path

from airflow.sdk import DAG, task, task_group

from airflow_gpkg_quality.operators import GpkgPublishOperator, GpkgRepairOperator
from airflow_gpkg_quality.task_groups import quality_gate, topology_bracket

HERE, OUTPUT = Path(__file__).parent, os.environ["BENCHMARK_OUTPUT"]
DESTINATION = f"{OUTPUT}/parcels.gpkg"


@task
def geopandas_gx(path):
    sys.argv[1:] = [path]
    runpy.run_module("benchmarks.peers.geopandas_gx")
    shutil.copyfile(path, DESTINATION)


@task
def nothing():
    """What Airflow itself takes to run one task."""


for size in ("small", "large"):
    path = os.environ[f"BENCHMARK_{size.upper()}"]
    gate = {"path": path, "contract": str(HERE / "contract.yaml"), "destination": DESTINATION}
    with DAG(f"{size}_one_operator"):
        GpkgPublishOperator(task_id="publish", **gate)
    with DAG(f"{size}_gate_without_levels"):
        quality_gate(**gate, level_tasks=False)
    with DAG(f"{size}_gate"):
        quality_gate(**gate)
    with DAG(f"{size}_geopandas_gx"):
        geopandas_gx(path)

with DAG("small_bracketed_step"):
    step = GpkgRepairOperator(task_id="repair", source=os.environ["BENCHMARK_SMALL"], target=DESTINATION)
    topology_bracket(step, contract=str(HERE / "partition.yaml"))

with DAG("one_empty_task"):
    nothing()

with DAG("empty_tasks_shaped_as_a_gate"):
    nothing() >> [nothing() for _ in range(6)] >> nothing() >> nothing()


@task_group
def gates(destination):
    small = {"path": os.environ["BENCHMARK_SMALL"], "contract": str(HERE / "contract.yaml")}
    quality_gate(**small, destination=destination, level_tasks=False)


@task_group
def empty(destination):
    nothing() >> nothing() >> nothing()


for count in (20, 200):
    for name, group in {"gates": gates, "empty": empty}.items():
        with DAG(f"mapped_{name}_{count}"):
            group.expand(destination=[f"{OUTPUT}/parcels_{number}.gpkg" for number in range(count)])
