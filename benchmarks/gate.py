"""The whole `quality_gate` against `gpkg-quality publish`, and what our imports add to parsing a DAG.

python -m benchmarks.gate

The gate's time is what its tasks spend in our code, imports included, in a fresh process. There they share
one interpreter, so the import that each later task would repeat on a worker is measured and added.
"""

import argparse
import json
import os
import shutil
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import ROOT, ours, python, run

CONTRACT = ROOT / "benchmarks" / "contract.yaml"
DAG_FILE = """
from airflow.sdk import DAG
from airflow_gpkg_quality.task_groups import quality_gate

with DAG("benchmark"):
    quality_gate(path={path!r}, contract={contract!r}, destination={destination!r})
"""


def run_gate(path: Path, folder: Path) -> dict[str, float]:
    from fixtures.local_airflow import load_dag, start_airflow

    os.environ["GPKG_QUALITY_WORK_DIR"] = str(folder / "work")
    file = folder / "dags" / "gate.py"
    file.parent.mkdir(parents=True)
    file.write_text(DAG_FILE.format(path=str(path), contract=str(CONTRACT), destination=f"{folder}/out.gpkg"))
    start_airflow(folder / "airflow", file.parent)
    from airflow.sdk import DAG, Asset, BaseOperator, Param  # noqa: F401 - any DAG file pays for these.

    started = time.perf_counter()
    from airflow_gpkg_quality.task_groups import quality_gate  # noqa: F401

    parsing, started = time.perf_counter() - started, time.perf_counter()
    from airflow_gpkg_quality.operators import base, gate_run  # noqa: F401

    importing, tasks, execute = time.perf_counter() - started, [], base.GpkgOperator.execute

    def timed(operator, context, **options):
        started = time.perf_counter()
        try:
            return execute(operator, context, **options)
        finally:
            tasks.append(time.perf_counter() - started + importing)

    base.GpkgOperator.execute = timed
    if load_dag(file).test().state != "success":
        raise RuntimeError("the gate did not publish")
    return {"parsing": parsing, "gate": sum(tasks), "scan": tasks[0], "publish": tasks[-1]}


def main(features: int, repeats: int) -> None:
    from benchmarks.shapes import parcels

    path, rounds = parcels(features), []
    for _ in range(repeats):
        with TemporaryDirectory() as scratch:
            folder = Path(scratch, "run")
            times = json.loads(
                run(python("benchmarks.gate", "--inner", path, folder)).output.splitlines()[-1]
            )
            publish = ours("publish", path, folder / "out.gpkg", "--contract", CONTRACT)
            kept = ("--report", folder / "report", "--history", folder / "history")
            for name, command in {"cli": publish, "cli_kept": [*publish, *kept]}.items():
                shutil.rmtree(folder)
                times[name] = run(command).seconds
            rounds.append(times)
    took = {name: statistics.median(times[name] for times in rounds) for name in rounds[0]}
    print(f"\n{features:,} parcels: the gate takes {took['gate']:.2f} s", end=" ")
    print(f"(scan {took['scan']:.2f} s, publish {took['publish']:.2f} s)")
    for name, label in {"cli": "publish", "cli_kept": "publish --report --history"}.items():
        print(f"  {label:28}{took[name]:7.2f} s; the gate is {took['gate'] / took[name]:.2f}x that")
    print(f"  our imports add {took['parsing']:.3f} s to parsing a DAG")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--features", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--inner", nargs=2, type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inner:
        print(json.dumps(run_gate(*arguments.inner)))
    else:
        main(arguments.features, arguments.repeats)
