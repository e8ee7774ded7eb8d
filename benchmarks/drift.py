"""Publishing over yesterday's file, with the comparison, against a plain check of the same delivery.

python -m benchmarks.drift [ROWS]

Today's file lacks one parcel in 1,000, and all its timestamps have moved on by a day.
"""

import shutil
import sys
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import ROOT, cached, ours, race, run
from fixtures.parcels import parcel_table, write_tables

CONTRACT = ROOT / "benchmarks" / "contract.yaml"


def write_day(path: Path, rows: int, day: int) -> None:
    numbers = np.arange(rows)
    numbers = numbers[numbers % 1000 != 7] if day > 1 else numbers
    parts = np.array_split(numbers, 1 + rows // 100_000)
    newest = datetime(2027, 1, day, tzinfo=UTC)
    write_tables(path, (parcel_table(part, rows, newest=newest) for part in parts))


def main(rows: int) -> None:
    yesterday, today = (
        cached(f"day_{day}_{rows}.gpkg", partial(write_day, rows=rows, day=day)) for day in (1, 2)
    )
    with TemporaryDirectory() as folder:
        out = Path(folder, "out")

        def restore() -> None:
            shutil.rmtree(out, ignore_errors=True)
            run(ours("publish", yesterday, out / "parcels.gpkg", "--contract", CONTRACT))

        commands = {
            "publish over yesterday's": ours("publish", today, out / "parcels.gpkg", "--contract", CONTRACT),
            "check": ours("check", today, "--contract", CONTRACT),
        }
        race(f"{rows:,} parcels", commands, repeats=1, prepare=restore)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
