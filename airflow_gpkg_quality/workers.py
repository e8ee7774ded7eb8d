"""Run jobs in forked processes, each under a CPU time limit.

Processes rather than threads: reading rows holds the GIL, and only a process can be stopped for
certain or survive a crash in C. `os.fork` rather than a pool from the standard library: jobs are
closures that need no pickling, and it works inside the daemon processes of Airflow's executors.
"""

from __future__ import annotations

import fcntl
import gc
import math
import os
import pickle
import select
import signal
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any, Generic, NoReturn, TypeVar, cast

from airflow_gpkg_quality.errors import LimitError, UsageError

T = TypeVar("T")
WORKERS_VARIABLE = "GPKG_QUALITY_WORKERS"
_MOST_DEFAULT_WORKERS = 16
_GRACE_SECONDS = 3
_KEPT_MEMORY_BYTES = 24 * 1024 * 1024
_CUT_OFF = (EOFError, OSError, pickle.UnpicklingError)


@dataclass(frozen=True)
class Job(Generic[T]):
    run: Callable[[], T]
    seconds: float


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


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `LimitError` in the block after that much CPU time. Only for use inside a job."""

    expired = False

    def expire(*_: object) -> NoReturn:
        nonlocal expired
        expired = True
        raise LimitError(_too_slow(seconds))

    handler = signal.signal(signal.SIGPROF, expire)
    outer, _ = signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    except Exception:
        if expired:  # SQLite swallows our exception and raises one of its own.
            raise LimitError(_too_slow(seconds)) from None
        raise
    finally:
        left, _ = signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        if outer:
            signal.setitimer(signal.ITIMER_PROF, max(outer - (seconds - left), 0.001))


def _too_slow(seconds: float) -> str:
    return f"it ran past its time limit of {seconds:.3g} s"


def run_isolated(run: Callable[[], T], seconds: float) -> T:
    """Run one job in a process of its own, and raise what it raised."""
    (result,) = run_jobs([Job(run, seconds)], workers=1)
    if isinstance(result, Exception):
        raise result
    return result


@contextmanager
def head_start(job: Job[T], workers: int) -> Iterator[Callable[[], T | Exception]]:
    """Start one job now, if a core is free. The yielded function waits for its result or exception."""
    if workers == 1:
        yield lambda: run_jobs([job], 1)[0]
        return
    pipe, process = _fork([job], [])

    @cache
    def result() -> T | Exception:
        try:
            return cast(T | Exception, _receive(pipe))
        except _CUT_OFF:
            return _cause_of_death(_reap(pipe, process), job)

    try:
        with suppress(BrokenPipeError):
            pipe.send(0)
            pipe.send(None)
        yield result
    finally:
        if not pipe.closed:
            _reap(pipe, process)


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
    processes: dict[Connection, int] = {}
    running: dict[Connection, int] = {}
    alone_until = time.monotonic() + alone_for

    def hand_out(pipe: Connection) -> None:
        running[pipe] = waiting.pop()
        with suppress(BrokenPipeError):  # A dead worker shows on the next read.
            pipe.send(running[pipe])

    try:
        while waiting or running:
            patience = alone_until - time.monotonic()
            while waiting and len(running) < (1 if patience > 0 else workers):
                pipe, process = _fork(jobs, list(processes))
                processes[pipe] = process
                hand_out(pipe)
            for pipe in cast(list[Connection], wait(list(running), patience if patience > 0 else None)):
                index = running.pop(pipe)
                try:
                    result = _receive(pipe)
                except _CUT_OFF:
                    result = _cause_of_death(_reap(pipe, processes.pop(pipe)), jobs[index])
                else:
                    if waiting:
                        hand_out(pipe)
                    else:
                        _reap(pipe, processes.pop(pipe))
                yield index, result
    finally:
        for pipe, process in processes.items():
            _reap(pipe, process)


def _receive(pipe: Connection) -> Any:
    with open(pipe.fileno(), "rb", closefd=False) as stream:
        return pickle.load(stream)


def _reap(pipe: Connection, process: int) -> int:
    pipe.close()
    os.kill(process, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])


def _cause_of_death(exit_code: int, job: Job[Any]) -> Exception:
    if exit_code == -signal.SIGVTALRM:
        return LimitError(_too_slow(job.seconds))
    if exit_code == -signal.SIGKILL:
        return ChildProcessError("its process was killed, perhaps for lack of memory")
    cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
    return ChildProcessError(f"its process crashed ({cause})")


def _fork(jobs: Sequence[Job[Any]], inherited: list[Connection]) -> tuple[Connection, int]:
    ours, theirs = Pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Python warns if any other thread exists.
        process = os.fork()
    if process:
        theirs.close()
        return ours, process
    try:
        # With these closed, the worker sees the end of its pipe when the parent dies.
        for pipe in (ours, *inherited):
            pipe.close()
        _serve(jobs, theirs)
    finally:
        os._exit(1)


def _serve(jobs: Sequence[Job[Any]], pipe: Connection) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGVTALRM):
        signal.signal(number, signal.SIG_DFL)
    # The end of the pipe raises SIGIO, so a busy worker learns that its parent has died.
    watch = select.poll()
    watch.register(pipe, select.POLLHUP)
    signal.signal(signal.SIGIO, lambda *_: watch.poll(0) and os._exit(1))
    signal.siginterrupt(signal.SIGIO, False)
    fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
    # Rows are millions of short-lived tuples; collecting between jobs is enough.
    gc.freeze()
    gc.disable()
    # After freeing a block this large, glibc keeps each batch's memory for the next, saving page faults.
    bytes(_KEPT_MEMORY_BYTES)
    for index in iter(pipe.recv, None):
        job = jobs[index]
        # The kernel ends a job that is stuck in C, where no Python handler can run.
        signal.setitimer(signal.ITIMER_VIRTUAL, job.seconds + _GRACE_SECONDS)
        try:
            with time_limit(job.seconds):
                result = job.run()
        except Exception as error:
            result = portable(error)
        # Streamed, because a result may hold millions of findings and `send` would copy them.
        with open(pipe.fileno(), "wb", closefd=False) as stream:
            pickle.dump(result, stream, protocol=5)
        del result
        gc.collect()


def portable(error: Exception) -> Exception:
    """`error`, or a stand-in if it might not survive the trip between processes."""
    if isinstance(error, MemoryError):
        return LimitError("it ran out of memory")
    if type(error).__module__.partition(".")[0] in ("builtins", "sqlite3", __package__):
        return error.with_traceback(None)
    return RuntimeError(f"{type(error).__name__}: {error}")
