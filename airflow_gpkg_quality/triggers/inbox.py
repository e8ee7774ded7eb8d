"""Which deliveries are finished and have not been judged."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from airflow_gpkg_quality.errors import InputBusyError, StorageError, UsageError
from airflow_gpkg_quality.gate.deliveries import JudgedDeliveries
from airflow_gpkg_quality.geopackage import archive, snapshot
from airflow_gpkg_quality.storage import Address, NotFoundError, locate
from airflow_gpkg_quality.storage.address import JOURNAL_SUFFIXES
from airflow_gpkg_quality.triggers.watch import Watch, WatchResult

_WILDCARD = re.compile(r"[*?\[]")
_ENDING = re.compile(r"(\.gpkg|\.zip)+$", re.IGNORECASE)
_NO_DELIVERY = (*JOURNAL_SUFFIXES, "-shm", ".manifest.json", "-manifest.json")
_HEADER_BYTES = 100


@dataclass(frozen=True)
class InboxWatch(Watch):
    path: str
    settle_seconds: float
    stalled_seconds: float
    limit: int | None = None
    one_per_folder: bool = False
    # The DAG whose judged deliveries are left out, and where it keeps its notes.
    pipeline: str | None = None
    work_dir: str | None = None
    # The gates that this run has an override for.
    overridden: Sequence[str] = ()

    def look(self) -> WatchResult:
        judged = JudgedDeliveries(self.pipeline, self.work_dir) if self.pipeline else None
        files = _matches(locate(self.path))
        blocked = set(map(judged.blocked_at, self.overridden)) if judged else set()
        # These alone, or a newer delivery could get the override that was meant for the blocked one.
        if again := [str(file) for file in files if str(file) in blocked]:
            return WatchResult(again)
        ready, waiting, taken_folders = list[str](), list[str](), set[Address]()
        for file in files:
            # A file that is not ready keeps its turn, or it would later be published over a newer one.
            if len(ready) + len(waiting) == self.limit:
                break
            if self.one_per_folder and file.parent in taken_folders:
                continue
            # It may be renamed or removed at any moment.
            with suppress(NotFoundError, FileNotFoundError):
                if judged and file in judged:
                    continue
                if cause := self._why_not_ready(file):
                    waiting.append(f"{file} is not ready: {cause}")
                else:
                    ready.append(str(file))
                taken_folders.add(file.parent)
        if not ready and not waiting:
            waiting.append(f"There is {'nothing new' if files else 'no file'} at {self.path}")
        return WatchResult(ready or None, tuple(waiting))

    def _why_not_ready(self, file: Address) -> str | None:
        if file.local_path:
            file = locate(file.local_path.resolve())
        changed_at = _changed_at(file)
        quiet_seconds = time.time() - changed_at
        if quiet_seconds < self.settle_seconds:
            return f"it has changed within the last {self.settle_seconds:g} s"
        if quiet_seconds >= self.stalled_seconds:
            return None  # Whole or not, nobody is going to finish it. The gate says what is wrong.
        return _unfinished(file) or (None if _changed_at(file) == changed_at else "it has just changed")


def _matches(pattern: Address) -> list[Address]:
    if found := pattern.stat():
        if found.is_folder:
            raise UsageError(f"{pattern} is a folder. Give a file, or a pattern such as {pattern}/*.gpkg")
        return [pattern]
    folder, names = pattern, list[str]()
    while _WILDCARD.search(str(folder)) and folder != folder.parent and not folder.exists():
        folder, names = folder.parent, [folder.name, *names]
    if "**" in names:
        raise UsageError(f"{pattern} has **, which is not supported. Write one */ for each level of folders")
    if not names:
        return []
    either_case = _ENDING.sub(_in_either_case, "/".join(names))
    return [file for file in folder.glob(either_case) if not file.name.endswith(_NO_DELIVERY)]


def _in_either_case(ending: re.Match[str]) -> str:
    return "".join(f"[{letter.lower()}{letter.upper()}]" for letter in ending[0])


def _changed_at(file: Address) -> float:
    found = file.stat()
    if found is None or found.is_folder:
        raise NotFoundError(f"There is no file at {file}")
    journals = {journal: state for journal in map(file.beside, JOURNAL_SUFFIXES) if (state := journal.stat())}
    return max(
        # Copying programs set the modification time to the original's, but cannot set this one.
        part.local_path.stat().st_ctime if part.local_path else state.modified.timestamp()
        for part, state in ({file: found} | journals).items()
    )


def _unfinished(file: Address) -> str | None:
    try:
        if file.local_path:
            snapshot.refuse_if_locked(file.local_path)
        return _damage(file)
    except InputBusyError:
        return "another program is still writing it"
    except StorageError as error:
        return str(error)  # Such as an upload that gets its permissions last.


def _damage(file: Address) -> str | None:
    found, wal, journal = (file.beside(suffix).stat() for suffix in ("", *JOURNAL_SUFFIXES))
    size = found.size if found else 0
    header = file.read_range(0, _HEADER_BYTES) if size else b""
    if archive.is_zip(file.name, header):
        tail = file.read_range(max(0, size - archive.END_BYTES), archive.END_BYTES)
        return None if archive.has_end_record(tail) else archive.CUT_SHORT
    if fault := snapshot.wrong_format(header):
        return fault
    if journal and journal.size and any(file.beside("-journal").read_range(0, 8)):
        return "its journal shows a write that has not ended"
    if wal and wal.size:
        return None  # The rest of its pages may be in there.
    if fault := snapshot.truncation(header, size):
        return fault
    # Windows and download managers give a copy its full size first. Free pages may be zeros too.
    page_bytes, has_free_pages = int.from_bytes(header[16:18]), any(header[36:40])
    page_bytes = min(size, page_bytes if page_bytes > 1 else 65536)
    if not has_free_pages and not any(file.read_range(size - page_bytes, page_bytes)):
        return "its end has not been written yet"
    return None
