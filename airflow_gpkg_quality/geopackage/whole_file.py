"""The two passes over all of a file's bytes: its hash, and SQLite's integrity check.

Neither needs the contract or NumPy, so the command starts them before it loads those.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import apsw

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.geopackage.connection import cap_sqlite_memory, connect_quickly, read_only_uri
from airflow_gpkg_quality.geopackage.locks import may_hold_locks
from airflow_gpkg_quality.geopackage.snapshot import Snapshot, inspect_input
from airflow_gpkg_quality.workers import Job, head_start, worker_count

# A file of up to this size takes less time to read than a process takes to fork.
_SMALL_BYTES = 4 * limits.MEGABYTE
_NICENESS = 4

T = TypeVar("T")


class _Started(NamedTuple):
    """Functions that wait for the result of each pass."""

    sha256: Callable[[], str | Exception]
    intact: Callable[[], bool | Exception]


# By the path and signature of the file, so that a result never stands for other bytes.
_started: dict[tuple[Path, str], _Started] = {}


@contextmanager
def reading_ahead(path: Path) -> Iterator[None]:
    """Start both passes in other processes, for a check of `path` within the block, if that saves time."""
    with ExitStack() as stack:
        # The check itself says what is wrong with the file or with the number of workers.
        with suppress(GpkgQualityError, OSError):
            found, workers = inspect_input(path), worker_count()
            needs_copy = found.sidecars or found.wal_mode
            if workers > 1 and found.bytes > _SMALL_BYTES and not (found.damage or needs_copy):

                def start(read: Callable[[], T]) -> Callable[[], T | Exception]:
                    job = Job(partial(_giving_way, read), limits.job_seconds(found.bytes))
                    return stack.enter_context(head_start(job, workers))

                started = _Started(start(found.sha256), start(partial(_is_intact, found.path)))
                _started[found.path, found.signature] = started
                stack.callback(_started.clear)
        yield


def _giving_way(read: Callable[[], T]) -> T:
    """Run at a lower priority, since the scan cannot start until the parent has loaded its libraries."""
    with suppress(OSError):
        os.nice(_NICENESS)
    return read()


def hashing(snapshot: Snapshot, workers: int) -> AbstractContextManager[Callable[[], str | Exception]]:
    """Start on the SHA-256. The function that this yields waits for it, or for why there is none."""
    if started := _started.get((snapshot.path, snapshot.signature)):
        return nullcontext(started.sha256)
    if snapshot.bytes > _SMALL_BYTES or may_hold_locks(snapshot.path):
        return head_start(Job(snapshot.sha256, limits.job_seconds(snapshot.bytes)), workers)
    digest: str | Exception
    try:
        digest = snapshot.sha256()
    except OSError as error:
        digest = error
    return nullcontext(lambda: digest)


def proven_intact(snapshot: Snapshot) -> bool:
    """Return whether SQLite's integrity check passes the file, apart from its R-trees. Call it in a job.

    False says nothing more, since the check may only have lacked a function that an index uses.
    """
    if not (started := _started.get((snapshot.path, snapshot.signature))):
        return _is_intact(snapshot.path)
    # If that check's process has gone, a worker cannot ask why, since it is not the parent.
    with suppress(ChildProcessError):
        return started.intact() is True
    return False


def _is_intact(path: Path) -> bool:
    cap_sqlite_memory()
    with (
        suppress(apsw.Error, UnicodeDecodeError),
        closing(connect_quickly(read_only_uri(path))) as connection,
    ):
        # Checking an R-tree takes longer than all the rest, and `rtree.read_entries` does it faster.
        connection.create_module("rtree", None)
        return connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
    return False
