"""Kept files that hold someone's own work. Only their owner discards them."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.publication.state import State
from airflow_gpkg_quality.publication.versions import hash_prefix, short
from airflow_gpkg_quality.storage import Address


@dataclass(frozen=True)
class UnjudgedCopy:
    """An edited, damaged or older file that a publication replaced, or an altered sidecar."""

    sha256: str
    # The room that it takes, with its journal.
    bytes: int
    modified: datetime
    file: Address


def list_unjudged(state: State) -> list[UnjudgedCopy]:
    """Newest first."""
    copies = []
    for file in state.unjudged_files():
        if found := file.stat():
            wal = file.beside("-wal").stat()
            copies.append(
                UnjudgedCopy(file.name[:64], found.size + (wal.size if wal else 0), found.modified, file)
            )
    return sorted(copies, key=lambda copy: copy.modified, reverse=True)


def discard_unjudged(state: State, start: str) -> list[UnjudgedCopy]:
    """Delete the copies of the one file whose hash starts with `start`. The caller holds the lock."""
    copies, wanted = list_unjudged(state), hash_prefix(start)
    chosen = [copy for copy in copies if copy.sha256.startswith(wanted)]
    if len({copy.sha256 for copy in chosen}) != 1:
        names = ", ".join(short(copy.sha256) for copy in copies) or "none"
        raise UsageError(
            f"{start!r} does not name exactly one unjudged copy of {state.site.file}, "
            f"so nothing was discarded. Kept: {names}."
        )
    for copy in chosen:
        for suffix in ("-shm", "-wal", ""):
            copy.file.beside(suffix).delete()
    return chosen
