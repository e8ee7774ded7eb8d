import os
import signal
import subprocess
import sys

import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.errors import LimitError, UsageError
from airflow_gpkg_quality.rules.column.values import Required
from airflow_gpkg_quality.workers import Job, run_jobs, worker_count
from tests.builder import build, contract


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
