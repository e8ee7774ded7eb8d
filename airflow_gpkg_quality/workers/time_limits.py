"""Limits on a worker's CPU time."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from airflow_gpkg_quality.errors import LimitError


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `LimitError` in the block after that much CPU time. Only for use inside a job."""

    expired = False

    def expire(*_: object) -> NoReturn:
        nonlocal expired
        expired = True
        raise LimitError(too_slow(seconds))

    handler = signal.signal(signal.SIGPROF, expire)
    outer, _ = signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    except Exception:
        if expired:  # SQLite swallows our exception and raises one of its own.
            raise LimitError(too_slow(seconds)) from None
        raise
    finally:
        left, _ = signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        if outer:
            signal.setitimer(signal.ITIMER_PROF, max(outer - (seconds - left), 0.001))


def too_slow(seconds: float) -> str:
    return f"it ran past its time limit of {seconds:.3g} s"


@contextmanager
def killed_after(seconds: float) -> Iterator[None]:
    """Have the kernel end this process after that much CPU time in the block, even if it is stuck in C."""
    outer, _ = signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, outer)
