"""One forked worker: how it starts, serves jobs, calls on its parent and ends."""

from __future__ import annotations

import fcntl
import gc
import os
import pickle
import select
import signal
import socket
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from airflow_gpkg_quality.errors import LimitError
from airflow_gpkg_quality.workers.time_limits import killed_after, time_limit, too_slow

T = TypeVar("T")
_GRACE_SECONDS = 3
_KEPT_MEMORY_BYTES = 24 * 1024 * 1024
# What `Worker.receive` gives when the job has not ended.
STILL_RUNNING = object()

# A worker's pipe to the process that forked it.
_parent: socket.socket | None = None
# The functions that `in_parent` made, by their ids, which a fork keeps.
_callable_by_workers = WeakValueDictionary[int, Callable[..., Any]]()


@dataclass(frozen=True)
class Job(Generic[T]):
    run: Callable[[], T]
    seconds: float

    def outcome(self, kill_after: float) -> T | Exception:
        """Run the job in this process, which must be a worker, and return its result or exception."""
        try:
            with killed_after(kill_after), time_limit(self.seconds):
                return self.run()
        except Exception as error:
            return portable(error)


class _Call(NamedTuple):
    function: int
    arguments: tuple[Any, ...]


class Worker:
    """A forked process that runs any of `jobs` when asked. `others` are the workers that are alive."""

    def __init__(self, jobs: Sequence[Job[Any]], others: Iterable[Worker] = ()) -> None:
        self._jobs, self.index, self.is_alive = jobs, 0, True
        self._pipe, theirs = socket.socketpair()
        for end in (self._pipe, theirs):
            end.settimeout(None)  # The caller may have set a default.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # Python warns if any other thread exists.
            self._process = os.fork()
        if self._process:
            theirs.close()
            return
        try:
            # With these closed, the worker sees the end of its pipe when the parent dies.
            for worker in (self, *others):
                worker._pipe.close()
            _serve(jobs, theirs)
        finally:
            os._exit(1)

    def fileno(self) -> int:
        return self._pipe.fileno()

    def start(self, index: int, *, is_last: bool = False) -> None:
        """Hand out a job. After its last, the worker ends by itself."""
        self.index = index
        self._tell((index, is_last))

    def receive(self) -> Any:
        """Wait for the job's result or exception, or else answer its call and return `STILL_RUNNING`."""
        try:
            message = _receive(self._pipe)
        except (EOFError, OSError, pickle.UnpicklingError):
            return _cause_of_death(self.stop(), self._jobs[self.index])
        if type(message) is not _Call:
            return message
        self._tell(_callable_by_workers[message.function](*message.arguments))
        return STILL_RUNNING

    def stop(self) -> int:
        """End the process, unless that has been done, and return its exit code."""
        if not self.is_alive:
            return 0
        self.is_alive = False
        self._pipe.close()
        os.kill(self._process, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(self._process, 0)[1])

    def _tell(self, message: object) -> None:
        with suppress(ConnectionError):  # A dead worker shows on the next read.
            _send(self._pipe, message)


def is_worker() -> bool:
    return _parent is not None


def in_parent(function: Callable[..., T]) -> Callable[..., T]:
    """Return a function through which workers that are forked later can call `function` in this process.

    Its arguments and result are pickled. What it raises is raised here, and stops the workers.
    """
    home = os.getpid()

    def call(*arguments: object) -> T:
        if _parent is None or os.getpid() == home:
            return function(*arguments)
        _send(_parent, _Call(key, arguments))
        result: T = _receive(_parent)
        return result

    key = id(call)
    _callable_by_workers[key] = call
    return call


def _send(pipe: socket.socket, message: object) -> None:
    # Streamed, because a result may hold millions of findings, which `dumps` would copy.
    with open(pipe.fileno(), "wb", closefd=False) as stream:
        pickle.dump(message, stream, protocol=5)


def _receive(pipe: socket.socket) -> Any:
    with open(pipe.fileno(), "rb", closefd=False) as stream:
        return pickle.load(stream)


def _cause_of_death(exit_code: int, job: Job[Any]) -> Exception:
    if exit_code == -signal.SIGVTALRM:
        return LimitError(too_slow(job.seconds))
    if exit_code == -signal.SIGKILL:
        return ChildProcessError("its process was killed, perhaps for lack of memory")
    cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
    return ChildProcessError(f"its process crashed ({cause})")


def _serve(jobs: Sequence[Job[Any]], pipe: socket.socket) -> None:
    global _parent
    _parent = pipe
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
    is_last = False
    while not is_last:
        index, is_last = _receive(pipe)
        _send(pipe, jobs[index].outcome(kill_after=jobs[index].seconds + _GRACE_SECONDS))
        gc.collect()


def portable(error: Exception) -> Exception:
    """`error`, or a stand-in if it might not survive the trip between processes."""
    if isinstance(error, MemoryError):
        return LimitError("it ran out of memory")
    if type(error).__module__.partition(".")[0] in ("builtins", "sqlite3", __name__.partition(".")[0]):
        return error.with_traceback(None)
    return RuntimeError(f"{type(error).__name__}: {error}")
