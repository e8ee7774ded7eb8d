import os
import signal
import subprocess
import sys

import pytest

from airflow_gpkg_quality import check, limits, publish
from airflow_gpkg_quality.comparison.rows import LayerRows
from airflow_gpkg_quality.errors import LimitError, UsageError
from airflow_gpkg_quality.rules.column.values import Required
from airflow_gpkg_quality.workers import Job, in_parent, run_isolated, run_jobs, run_together, worker_count
from tests.builder import build, contract, edit


def spin():
    while True:
        pass


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_job_that_raises_spins_or_dies_costs_only_itself():
    jobs = [Job(lambda: 1, 5), Job(lambda: 1 / 0, 5), Job(spin, 0.05), Job(die, 5), Job(lambda: 2, 5)]
    results = run_jobs(jobs, 2)
    assert list(map(type, results)) == [int, ZeroDivisionError, LimitError, ChildProcessError, int]
    assert results[::4] == [1, 2]


def test_the_worker_count_can_be_set_and_follows_affinity(monkeypatch):
    monkeypatch.delenv("GPKG_QUALITY_WORKERS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    assert (worker_count(), worker_count(5)) == (1, 5)
    monkeypatch.setenv("GPKG_QUALITY_WORKERS", "3")
    assert worker_count() == 3
    with pytest.raises(UsageError):
        worker_count(0)


@pytest.mark.parametrize("crash", [lambda *_: 1 / 0, lambda *_: die()], ids=["raises", "dies"])
def test_a_rule_that_crashes_shuts_the_gate_even_as_a_warning(path, monkeypatch, crash):
    monkeypatch.setattr(Required, "measure", crash)
    build(path, columns={"v TEXT": "abc"})
    report = check(path, contract(columns={"v": {"required": {"severity": "warning"}}}))
    assert not report.passed
    assert (report.record("column.required").status, report.record("column.required").count) == (
        "errored",
        None,
    )


def test_a_busy_worker_ends_with_its_parent():
    script = (
        "from airflow_gpkg_quality.workers import run_isolated\n"
        "run_isolated(lambda: print('busy', flush=True) or sum(n for n in range(10**12)), 300)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"busy\n"
        parent.kill()
        # The output ends only when the worker has closed it too.
        assert parent.communicate(timeout=60)[0] == b""


def test_a_second_worker_joins_one_that_is_slow():
    reader, writer = os.pipe()
    jobs = [Job(lambda: os.read(reader, 1), 5), Job(lambda: os.write(writer, b"x"), 5)]
    assert run_jobs(jobs, 2, alone_for=0.05) == [b"x", 1]
    os.close(reader)
    os.close(writer)


def test_quick_jobs_that_run_together_share_one_worker_and_keep_their_limits():
    def run():
        return run_jobs([Job(os.getpid, 5), Job(spin, 0.02), Job(os.getpid, 5)], 2)

    first, slow, last = run_together(run)
    assert first == last != os.getpid()
    assert isinstance(slow, LimitError)


def test_jobs_that_ran_together_are_run_apart_if_one_dies():
    results = run_together(lambda: run_jobs([Job(lambda: 1, 5), Job(die, 5), Job(lambda: 2, 5)], 1))
    assert list(map(type, results)) == [int, ChildProcessError, int]


def test_a_workers_own_worker_can_call_a_function_in_the_first_process():
    heard = []
    tell = in_parent(lambda word: heard.append(word) or os.getpid())
    assert run_isolated(lambda: run_isolated(lambda: tell("hello"), 5), 5) == os.getpid()
    assert heard == ["hello"]


@pytest.mark.parametrize(("fault", "says"), [(spin, "time limit"), (die, "killed")])
def test_a_drift_rule_that_hangs_or_dies_while_reading_rows_shuts_the_gate(path, monkeypatch, fault, says):
    published = path.parent / "out" / path.name
    build(path, columns={"v TEXT": "abc"})
    assert publish(path, published).passed
    edit(path, "UPDATE parcels SET v = 'z' WHERE fid = 1")
    faults = iter([fault])
    monkeypatch.setattr(LayerRows, "_batches", lambda *_, **__: next(faults, tuple)() or ())
    monkeypatch.setattr(limits, "job_seconds", lambda _: 0.5)
    report = publish(path, published)
    assert report.blocking
    assert all(record.level == "drift" and says in record.message for record in report.blocking)
