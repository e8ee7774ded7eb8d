"""Read a file without dropping the SQLite locks that our caller holds on it.

Closing any descriptor of a file drops all the locks that the process has on that file.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.workers import run_isolated

T = TypeVar("T")


def may_hold_locks(path: Path | str) -> bool:
    """Return whether this process has the file open, or cannot tell."""
    try:
        file, descriptors = os.stat(path), os.listdir("/proc/self/fd")
    except OSError:
        return True
    for descriptor in descriptors:
        with suppress(OSError):  # The listing's own descriptor is closed by now.
            if os.path.samestat(file, os.fstat(int(descriptor))):
                return True
    return False


def read_keeping_locks(path: Path | str, read: Callable[[], T]) -> T:
    """Call `read`, which opens the file and soon closes it, in another process if this one has it open."""
    return run_isolated(read, limits.job_seconds(0)) if may_hold_locks(path) else read()
