"""Count what each mapped gate asks of Airflow and of storage, among few gates and among many.

python -m benchmarks.mapped [GATES ...]

Counts do not depend on the machine. Each gate has a sensor and a mapped task before it, and publishes a dated
release into a folder that all share: the arrangement in which a gate needs to know most about the others.
"""

import argparse
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from airflow_gpkg_quality.storage.local import LocalAddress
from fixtures.local_airflow import LogLine, load_dag, start_airflow
from fixtures.parcels import write_parcels

DAG_FILE = """
from airflow.sdk import DAG, task, task_group
from airflow_gpkg_quality.sensors import GpkgReadySensor
from airflow_gpkg_quality.task_groups import quality_gate

with DAG("gates_{gates}", default_args={{"work_dir": "{folder}/work"}}):
    wait = GpkgReadySensor(task_id="wait", path="{folder}/inbox/*.gpkg", settle=0, poke_interval=0.1)

    @task
    def plan(path):
        return {{"path": path, "destination": path.replace("/inbox/", "/published/")}}

    @task_group
    def supplier(path, destination):
        quality_gate(path=path, destination=destination, level_tasks=False, workers=1)

    supplier.expand_kwargs(plan.expand(path=wait.output))
"""
STORAGE_REQUESTS = ("stat", "listing", "read_bytes", "write_bytes", "create", "delete")


@contextmanager
def counting() -> Iterator[Counter[str]]:
    """Count the requests that are made while one of a gate's tasks runs our code."""
    from airflow.sdk.execution_time.supervisor import InProcessSupervisorComms

    from airflow_gpkg_quality.operators.judging import GpkgJudgingOperator

    counts: Counter[str] = Counter()

    def count(owner: type, name: str, measure: Callable[[Any], dict[str, int]]) -> Any:
        original = getattr(owner, name)

        def counted(*arguments: Any, **options: Any) -> Any:
            answer = original(*arguments, **options)
            counts.update(measure(answer))
            return answer

        return patch.object(owner, name, counted)

    def of_airflow(answer: Any) -> dict[str, int]:
        states = sum(map(len, getattr(answer, "task_states", {}).values()))
        return {"API calls": 1, "XCom pulls": "XCom" in type(answer).__name__, "task states read": states}

    def execute(*arguments: Any, original: Any = GpkgJudgingOperator.execute, **options: Any) -> Any:
        with ExitStack() as patches:
            patches.enter_context(count(InProcessSupervisorComms, "send", of_airflow))
            for name in STORAGE_REQUESTS:
                patches.enter_context(count(LocalAddress, name, lambda _: {"storage requests": 1}))
            patches.enter_context(
                count(LocalAddress, "listing", lambda found: {"names listed": sum(map(len, found))})
            )
            return original(*arguments, **options)

    with patch.object(GpkgJudgingOperator, "execute", execute):
        yield counts


def count_two_nights(scratch: Path, gates: int, log: list[LogLine]) -> Iterator[Counter[str]]:
    """Yield the counts of a first run, which names the datasets, and of one that finds earlier releases."""
    folder, file = scratch / str(gates), scratch / "dags" / f"gates_{gates}.py"
    file.write_text(DAG_FILE.format(gates=gates, folder=folder))
    delivery = write_parcels(folder / "delivery.gpkg", 20)
    (folder / "inbox").mkdir()
    for night in (1, 2):
        for number in range(gates):
            shutil.copyfile(delivery, folder / "inbox" / f"supplier{number}_2026-03-0{night}.gpkg")
        with counting() as counts:
            if load_dag(file).test().state != "success":
                raise RuntimeError(
                    "\n".join(line.text for line in log if line.ours or "Traceback" in line.text)
                )
        yield counts


def main(sizes: list[int]) -> None:
    with TemporaryDirectory() as scratch:
        os.mkdir(dags := Path(scratch, "dags"))
        log = start_airflow(Path(scratch, "airflow"), dags)
        found = {gates: list(count_two_nights(Path(scratch), gates, log)) for gates in sizes}
    for night, title in enumerate(("First night", "Second night")):
        print(f"\n{title + ', for each gate':32}" + "".join(f"{f'among {gates}':>12}" for gates in sizes))
        for name in sorted(found[sizes[0]][night]):
            print(f"  {name:30}" + "".join(f"{found[gates][night][name] / gates:12.1f}" for gates in sizes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("gates", nargs="*", type=int, default=[2, 10], metavar="GATES")
    main(parser.parse_args().gates)
