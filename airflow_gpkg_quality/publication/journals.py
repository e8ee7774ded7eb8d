"""A `-wal` or `-journal` beside a published file, which SQLite would replay over that file's successor."""

from __future__ import annotations

import os
from contextlib import suppress

from airflow_gpkg_quality.errors import PublicationError
from airflow_gpkg_quality.storage import Address, NotFoundError
from airflow_gpkg_quality.storage.address import JOURNAL_SUFFIXES
from airflow_gpkg_quality.storage.local import LocalAddress

WAL_HEADER_BYTES = 32


def live_journal(file: Address) -> Address | None:
    """Return the file's journal if it holds changes, which readers see in place of the file's own bytes."""
    wal, journal = map(file.beside, JOURNAL_SUFFIXES)
    if (found := wal.stat()) and found.size > WAL_HEADER_BYTES:
        return wal
    # A journal whose header is zeroed is left over from a finished transaction.
    with suppress(NotFoundError):
        if journal.exists() and any(next(journal.chunks(), b"")[:28]):
            return journal
    return None


def refuse_live_journal(file: Address) -> None:
    """Refuse to replace a file whose journal holds changes, since the two cannot be renamed in one step."""
    if journal := live_journal(file):
        raise PublicationError(
            f"Nothing was published: {journal} holds changes that someone made to the published file. "
            "They would corrupt a new file, and are not ours to discard. Close the program that has it open. "
            f"If none is, fold the changes in by running PRAGMA journal_mode=DELETE on {file.name}, "
            f"or move {journal.name} away."
        )


def retire_journals(file: Address, kept: Address | None) -> None:
    """Clear away empty journals. A program that has the old file open may yet commit to its `-wal`."""
    refuse_live_journal(file)
    wal = file.beside("-wal")
    if kept and isinstance(wal, LocalAddress):
        with wal.explained("move"), suppress(FileNotFoundError):
            os.replace(wal.path, str(kept.beside("-wal")))
    for leftover in map(file.beside, (*JOURNAL_SUFFIXES, "-shm")):
        if leftover.exists():
            leftover.delete()
