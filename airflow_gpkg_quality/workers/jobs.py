"""Share jobs among workers."""

from __future__ import annotations

import math
import os
import selectors
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.workers.process import STILL_RUNNING, Job, Worker, is_worker

T = TypeVar("T")
WORKERS_VARIABLE = "GPKG_QUALITY_WORKERS"
_MOST_DEFAULT_WORKERS = 16
# The CPU time of `run_together`'s worker: before it forks, for one job that it does itself, and in all.
_UNFORKED_SECONDS, _QUICK_JOB_SECONDS, _TOGETHER_SECONDS = 0.25, 2, 600

# The process that does its own jobs, for `run_together`.
_self_reliant: int | None = None


def worker_count(asked: int | None = None) -> int:
    """What was asked for, or else the cores that affinity and a container's quota leave to us."""
    setting = str(asked) if asked is not None else os.environ.get(WORKERS_VARIABLE)
    if setting:
        if not setting.isdecimal() or int(setting) < 1:
            raise UsageError(f"the number of workers must be 1 or more, not {setting!r}")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            text = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files)
            quota, period = map(int, text.split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return min(cores, _MOST_DEFAULT_WORKERS)


def run_isolated(run: Callable[[], T], seconds: float) -> T:
    """Run one job in a process of its own, and raise what it raised."""
    (result,) = run_jobs([Job(run, seconds)], workers=1)
    if isinstance(result, Exception):
        raise result
    return result


def run_together(run: Callable[[], T]) -> T:
    """Call `run` in one worker, which saves forks by doing the jobs that `run` starts, while they are quick.

    If that fails, `run` is called again in this process, where a job that crashes or hangs costs only itself.
    So it must be safe to repeat, and give all that it learns in its result.
    """

    def attempt() -> T:
        global _self_reliant
        _self_reliant = os.getpid() if is_worker() else None
        return run()

    (result,) = run_jobs([Job(attempt, _TOGETHER_SECONDS)], workers=1)
    return run() if isinstance(result, Exception) else result


@contextmanager
def head_start(job: Job[T], workers: int) -> Iterator[Callable[[], T | Exception]]:
    """Start one job now, if a core is free. The yielded function waits for its result or exception."""
    if workers == 1:
        yield lambda: run_jobs([job], 1)[0]
        return
    worker = Worker([job])
    try:
        worker.start(0, is_last=True)
        yield cache(worker.receive)
    finally:
        worker.stop()


def run_jobs(
    jobs: Sequence[Job[T]],
    workers: int,
    progress: Callable[[int], None] | None = None,
    *,
    alone_for: float = 0,
) -> list[T | Exception]:
    """Each job's result or exception, in order. `progress` gets the number of jobs finished.

    One worker is left `alone_for` that many seconds, in case it finishes before more are worth their forks.
    """
    results: dict[int, T | Exception] = {}
    for index, result in _stream_jobs(jobs, workers, alone_for):
        results[index] = result
        if progress:
            progress(len(results))
    return [results[index] for index in range(len(jobs))]


def in_order(tasks: Sequence[Callable[[], T]], seconds: float, workers: int | None = None) -> Iterator[T]:
    """The tasks' results one by one, while later ones are worked on. Raises what a task raised."""
    early: dict[int, T] = {}
    due = 0
    for index, result in _stream_jobs([Job(task, seconds) for task in tasks], worker_count(workers)):
        if isinstance(result, Exception):
            raise result
        early[index] = result
        while due in early:
            yield early.pop(due)
            due += 1


def _stream_jobs(
    jobs: Sequence[Job[T]], workers: int, alone_for: float = 0
) -> Iterator[tuple[int, T | Exception]]:
    """Start the jobs in order, and yield each one's index and result or exception as it ends."""
    waiting = list(reversed(range(len(jobs))))
    while waiting and _self_reliant == os.getpid() and time.process_time() < _UNFORKED_SECONDS:
        index = waiting.pop()
        yield index, jobs[index].outcome(kill_after=_QUICK_JOB_SECONDS)
    running: list[Worker] = []
    alone_until = time.monotonic() + alone_for
    try:
        while waiting or running:
            patience = alone_until - time.monotonic()
            while waiting and len(running) < (1 if patience > 0 else workers):
                running.append(Worker(jobs, running))
                running[-1].start(waiting.pop())
            for worker in _ready(running, patience if patience > 0 else None):
                index, result = worker.index, worker.receive()
                if result is STILL_RUNNING:
                    continue
                if waiting and worker.is_alive:
                    worker.start(waiting.pop())
                else:
                    worker.stop()
                    running.remove(worker)
                yield index, result
    finally:
        for worker in running:
            worker.stop()


def _ready(workers: list[Worker], seconds: float | None) -> list[Worker]:
    """Wait, for at most `seconds` if given, until some of the workers have something to say."""
    with selectors.PollSelector() as selector:
        for worker in workers:
            selector.register(worker, selectors.EVENT_READ)
        return [cast(Worker, key.fileobj) for key, _ in selector.select(seconds)]
