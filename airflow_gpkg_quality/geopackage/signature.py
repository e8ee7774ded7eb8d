"""A short text that tells whether a local file or its journals have changed, the same on every machine.

It holds no inode number, because each machine that mounts a bucket makes up its own. A sample of the
content shows instead that other bytes were put in place with the same size and time, as `rsync -t` can.
"""

from __future__ import annotations

import hashlib
import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from airflow_gpkg_quality.geopackage.locks import read_keeping_locks
from airflow_gpkg_quality.storage.address import JOURNAL_SUFFIXES

# A file of up to 4 MB is read whole. The first block holds SQLite's count of changes.
BLOCKS, BLOCK_BYTES = 16, 256 << 10
# Earlier releases stored `suffix:inode:size:time`.
_INODE = re.compile(r":\d+(?=:\d+:-?\d+(?: |$))")


def signature(path: Path, *, keep_locks: bool = True) -> str:
    """Return the size, time and sample of the file and of each journal that is not empty.

    Without `keep_locks` this process reads the file, even if that drops its locks on it.
    """
    states = []
    for suffix in ("", *JOURNAL_SUFFIXES):
        with suppress(FileNotFoundError):
            state = os.stat(f"{path}{suffix}")
            if state.st_size:
                seen_as = (state.st_ino, state.st_mtime_ns, state.st_ctime_ns)
                sample = _remembered_sample(f"{path}{suffix}", state.st_size, seen_as, keep_locks)
                states.append(f"{suffix}:{state.st_size}:{state.st_mtime_ns}/{sample}")
    return " ".join(states)


def is_same_state(stored: str, current: str) -> bool:
    """Compare two signatures. For one that an earlier release stored, only sizes and times count."""
    return stored == current or _INODE.sub("", stored) == re.sub(r"/\w*", "", current)


@lru_cache(maxsize=4096)
def _remembered_sample(file: str, size: int, seen_as: tuple[int, ...], keep_locks: bool) -> str:
    """Hash a sample of the file once for each state, `seen_as`, so that a sensor does not reread it."""
    if keep_locks:
        return read_keeping_locks(file, lambda: _sample(file, size))
    return _sample(file, size)


def _sample(file: str, size: int) -> str:
    digest, last = hashlib.sha256(), max(0, size - BLOCK_BYTES)
    try:
        with open(file, "rb") as content:
            for start in sorted({last * block // (BLOCKS - 1) for block in range(BLOCKS)}):
                content.seek(start)
                digest.update(content.read(BLOCK_BYTES))
    except (PermissionError, IsADirectoryError):
        return ""  # The check says what is wrong.
    return digest.hexdigest()[:16]
