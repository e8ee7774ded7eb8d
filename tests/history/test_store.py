import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.history import History, store

MANUAL = Path(__file__).parents[2] / "docs" / "reference" / "history.md"


@pytest.fixture(autouse=True)
def _merge_early(monkeypatch):
    monkeypatch.setattr(store, "MERGED_AT", 3)


def gaps(log):
    results = log.results(log.runs)
    return [results[run.attempt]["topology.gaps parcels"].count for run in log.runs]


def by_duckdb(history):
    view = re.search(r"```sql\n(.*?;)", MANUAL.read_text(), re.DOTALL)[1]
    with duckdb.connect() as connection:
        connection.execute(view.replace("'history/", f"'{history}/"))
        query = "SELECT dataset, count FROM results WHERE rule = 'topology.gaps' ORDER BY checked_at"
        return connection.execute(query).fetchall()


@pytest.mark.parametrize("where", ["tmp_path", "s3"])
def test_runs_come_back_in_order_through_merges(where, request, report):
    history = History(f"{request.getfixturevalue(where)}/history")
    for hour in [*range(1, 14), 0]:
        history.append(report(hour, hour))
    assert gaps(history.read("parcels")) == list(range(14))
    assert gaps(history.read("parcels", last=2)) == [12, 13]
    since, until = (datetime(2026, 1, 1, hour, tzinfo=UTC) for hour in (3, 6))
    assert gaps(history.read("parcels", since=since, until=until)) == [3, 4, 5]
    assert gaps(history.read("parcels", until=until, last=1)) == [5]
    assert len(history.address.glob("*/*.parquet")) < 7


def test_a_retry_counts_once_even_after_a_merge(history, report):
    for hour, count in [(0, 9), (1, 1), (2, 2), (3, 3), (4, 9), (4, 4), (0, 0)]:
        history.append(report(hour, count))
    assert gaps(history.read("parcels")) == [0, 1, 2, 3, 4]
    assert [count for _, count in by_duckdb(history)] == [0, 1, 2, 3, 4]


def test_concurrent_runs_lose_nothing_and_readers_see_whole_runs(history, report):
    def work(hour):
        history.append(report(hour, hour))
        return hour in gaps(history.read("parcels"))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(60)))
    assert gaps(history.read("parcels")) == list(range(60))
    assert [count for _, count in by_duckdb(history)] == list(range(60))


@pytest.mark.parametrize("name", ["../up/and out", "007", "Flurstücke 50%=x"])
def test_any_dataset_name_stays_inside_and_comes_back(history, report, name):
    history.append(report(0, dataset=name))
    assert history.datasets() == [name] and by_duckdb(history) == [(name, 0)]


def test_a_damaged_file_is_named_and_stops_no_append(history, report):
    damaged = history.append(report(0))
    damaged.write_bytes(b"PAR1")
    for hour in range(1, 6):
        history.append(report(hour, hour))
    with pytest.raises(StorageError, match=re.escape(damaged.name)):
        history.read("parcels")
    damaged.delete()
    assert gaps(history.read("parcels")) == [1, 2, 3, 4, 5]


def test_appending_and_merging_do_not_import_pandas(history, report):
    code = f"""
import sys
from airflow_gpkg_quality.history import History, store
from airflow_gpkg_quality.results import Report
store.MERGED_AT = 2
for step in "abcd":
    History({str(history)!r}).append(Report.from_json({report(0).model_dump_json()!r}, ""), step=step)
sys.exit("pandas" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len(history.read("parcels").runs) == 4


def test_a_file_without_rows_is_no_run_and_one_without_a_column_is_named(history, report):
    file = history.append(report(1, 1)).local_path
    table = pq.ParquetFile(file).read()
    pq.write_table(table[:0], file.with_name("empty.parquet"))
    assert gaps(history.read("parcels")) == [1]
    pq.write_table(table.drop_columns(["steward"]), file.with_name("cut.parquet"))
    with pytest.raises(StorageError, match=r"cut\.parquet .* has no column steward"):
        history.read("parcels")
