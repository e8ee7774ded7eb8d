"""Small checks and publications from a process that has GeoPandas loaded, as a notebook or a task has.

python -m benchmarks.small_files
"""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import geopandas

from airflow_gpkg_quality import check, publish
from benchmarks.harness import ROOT
from fixtures.parcels import write_parcels

CONTRACT = ROOT / "benchmarks" / "contract.yaml"
CALLS = 20


def time_calls(name: str, call: Callable[[Path], object], files: list[Path]) -> None:
    """Print the mean cost of a call, workers included, after a first one that loads what it needs."""
    call(files[0])
    cpu, started = sum(os.times()[:4]), time.perf_counter()
    for file in files[1:]:
        call(file)
    seconds, cpu = time.perf_counter() - started, sum(os.times()[:4]) - cpu
    print(f"  {name:34}{1000 * seconds / CALLS:9.0f}{1000 * cpu / CALLS:9.0f}")


def main() -> None:
    print(f"Two parcels, with GeoPandas loaded\n  {'':34}{'ms':>9}{'CPU ms':>9}")
    with tempfile.TemporaryDirectory() as folder:
        files = [write_parcels(Path(folder, f"{seed}.gpkg"), 2, seed=seed) for seed in range(CALLS + 1)]
        published = Path(folder, "published", "parcels.gpkg")
        time_calls("check()", lambda file: check(file, CONTRACT), files)
        time_calls("publish()", lambda file: publish(file, published, CONTRACT), files)
        time_calls(
            "GeoPandas, only read and is_valid", lambda file: geopandas.read_file(file).is_valid, files
        )


if __name__ == "__main__":
    main()
