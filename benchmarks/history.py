"""Query five years of hourly runs, beside DuckDB reading the same files.

python -m benchmarks.history [--years 5]
"""

import argparse
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

from airflow_gpkg_quality import publish
from airflow_gpkg_quality.history.parts import write_part
from airflow_gpkg_quality.history.rows import table_of
from airflow_gpkg_quality.history.store import MERGED_AT
from airflow_gpkg_quality.storage import locate
from benchmarks.harness import cached, ours, race
from fixtures.nights import parcel_nights

PEER = """
import duckdb, sys
print(duckdb.sql(f'''
SELECT checked_at::VARCHAR, count / checked FROM (
  SELECT * FROM read_parquet('{sys.argv[1]}/dataset=*/*.parquet', filename = true, hive_partitioning = true)
  WHERE rule = 'column.pattern'
  QUALIFY dense_rank() OVER (PARTITION BY dataset, dag_id, run_id, step, point
                             ORDER BY attempt DESC, filename) = 1)
ORDER BY 1''').fetchall())
"""
IN_PYTHON = """
import sys
from airflow_gpkg_quality.history import History
from airflow_gpkg_quality.history.trend import trends
(series,) = trends(History(sys.argv[1]).read("parcels"), "column.pattern")
print([point.rate for point in series.points])
"""


def build(folder: Path, runs: int) -> None:
    """The files that so many appends would leave, from one real run's rows with new names and times."""
    with tempfile.TemporaryDirectory() as scratch:
        nights = parcel_nights(Path(scratch))
        for night in (next(nights), next(nights)):
            report = publish(night.path, Path(scratch) / "out" / "parcels.gpkg", night.contract)
    rows = table_of(report, step="gate", point="delivery")
    random, done = np.random.default_rng(0), 0
    for tier in (2, 1, 0):
        while runs - done >= (size := MERGED_AT**tier):
            times = [datetime(2021, 1, 1, tzinfo=UTC) + timedelta(hours=done + at) for at in range(size)]
            table = rows.take(np.tile(np.arange(len(rows)), size))
            columns = {
                "checked_at": times,
                "run_id": [f"scheduled__{time.isoformat()}" for time in times],
                "attempt": [f"{time:%Y%m%dT%H%M%S%f}-{random.bytes(4).hex()}" for time in times],
                "sha256": [random.bytes(32).hex() for _ in times],
            }
            for name, values in columns.items():
                column = pa.array(values, table[name].type).take(np.arange(size).repeat(len(rows)))
                table = table.set_column(table.schema.get_field_index(name), name, column)
            write_part(locate(folder) / "dataset=parcels", table, tier, times)
            done += size


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    runs = arguments.years * 365 * 24
    history = cached(f"history_{runs}", lambda folder: build(folder, runs))
    trend = ("history", "trend", history, "--rule", "column.pattern")
    commands = {
        "trend, all runs": ours(*trend, "--since", "2021-01-01"),
        "DuckDB: that trend": [sys.executable, "-c", PEER, history],
        "that trend in Python": [sys.executable, "-c", IN_PYTHON, history],
        "trend, last 30 runs": ours(*trend),
        "changes, all runs": ours("history", "changes", history),
        "coverage, all runs": ours("history", "coverage", history),
    }
    race(f"{runs:,} runs", commands, arguments.repeats)
