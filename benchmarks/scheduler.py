"""What an Airflow user waits for: whole DAG runs under a real scheduler with the local executor.

python -m benchmarks.scheduler [--repeat 1] [--features 1000000] [--tasks] [DAG ...]
python -m benchmarks.scheduler mapped_gates_20 mapped_gates_200 mapped_empty_20 mapped_empty_200

The peer is one task that runs GeoPandas and GX. The DAGs of empty tasks show how much is Airflow's own.
"""

import argparse
import os
import shutil
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.shapes import parcels
from fixtures.services import RunningAirflow, running_airflow

SMALL = 1600
DAGS = (
    "one_empty_task",
    "empty_tasks_shaped_as_a_gate",
    "small_one_operator",
    "small_gate_without_levels",
    "small_gate",
    "small_bracketed_step",
    "small_geopandas_gx",
    "large_one_operator",
    "large_gate_without_levels",
    "large_gate",
    "large_geopandas_gx",
)
# These take minutes, and run only when they are named.
MAPPED = tuple(f"mapped_{kind}_{count}" for kind in ("gates", "empty") for count in (20, 200))


@dataclass(frozen=True)
class TimedRun:
    seconds: float
    # For each task that ran: when it was queued, started and ended, in seconds from the start of the run.
    tasks: dict[str, list[float]]


def time_run(airflow: RunningAirflow, dag_id: str) -> TimedRun:
    """Run a DAG. The times are those that Airflow recorded."""
    run = airflow.start_run(dag_id)
    if run.wait() != "success":
        raise RuntimeError(f"{dag_id} failed: { ({one['task_id']: one['state'] for one in run.tasks()}) }")
    record = airflow.call("GET", run.path)

    def elapsed(moment: Any) -> float:
        return (datetime.fromisoformat(moment) - datetime.fromisoformat(record["start_date"])).total_seconds()

    tasks = {
        task["task_id"]: [elapsed(task[event]) for event in ("queued_when", "start_date", "end_date")]
        for task in run.tasks("state=success&order_by=start_date")
    }
    return TimedRun(elapsed(record["end_date"]), tasks)


def print_results(runs: dict[str, list[TimedRun]], *, with_tasks: bool) -> None:
    took = {name: statistics.median(run.seconds for run in timed) for name, timed in runs.items()}
    print(f"\n  {'':34}{'tasks':>6}{'seconds':>9}{'peer/ours':>11}")
    for name, timed in runs.items():
        peer = took.get(f"{name.partition('_')[0]}_geopandas_gx") if "step" not in name else None
        ratio = f"{peer / took[name]:10.2f}x" if peer else ""
        print(f"  {name:34}{len(timed[-1].tasks):6}{took[name]:9.2f}{ratio}")
        for task_id, (queued, started, ended) in timed[-1].tasks.items() if with_tasks else ():
            print(f"      {task_id:24} queued {queued:5.2f}  started {started:5.2f}  ended {ended:5.2f}")


def main(dags: Sequence[str], features: int, repeat: int, *, with_tasks: bool) -> None:
    # An installed package is compiled once. Without this, each task would compile ours again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with TemporaryDirectory() as scratch:
        output = Path(scratch, "output")
        settings = {
            "AIRFLOW__CORE__PARALLELISM": "32",  # Airflow's default.
            "BENCHMARK_SMALL": str(parcels(SMALL)),
            "BENCHMARK_LARGE": str(parcels(features)),
            "BENCHMARK_OUTPUT": str(output),
            "GPKG_QUALITY_WORK_DIR": str(output / "work"),
        }
        file = Path(__file__).with_name("scheduler_dags.py")
        with running_airflow(Path(scratch, "airflow"), file, settings) as airflow:

            def with_nothing_published(name: str) -> TimedRun:
                shutil.rmtree(output, ignore_errors=True)
                output.mkdir()
                return time_run(airflow, name)

            with_nothing_published("small_gate_without_levels")  # Warms the API server and the caches.
            runs: dict[str, list[TimedRun]] = {name: [] for name in dags}
            for _ in range(repeat):
                for name in dags:
                    runs[name].append(with_nothing_published(name))
    print(f"\nSmall is {SMALL:,} parcels, and large is {features:,}.")
    print_results(runs, with_tasks=with_tasks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dags", nargs="*", metavar="DAG", help=f"any of {', '.join((*DAGS, *MAPPED))}")
    parser.add_argument("--features", type=int, default=1_000_000, help="in the large file")
    parser.add_argument("--repeat", type=int, default=1, help="report the median of this many runs")
    parser.add_argument("--tasks", action="store_true", help="show when each task was queued and ran")
    arguments = parser.parse_args()
    if unknown := set(arguments.dags) - {*DAGS, *MAPPED}:
        parser.error(f"there is no DAG called {min(unknown)}")
    main(arguments.dags or DAGS, arguments.features, arguments.repeat, with_tasks=arguments.tasks)
