"""Where output may go, and how it gets there."""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from airflow_gpkg_quality.errors import StorageError, UsageError
from airflow_gpkg_quality.storage import Address, Location, locate
from airflow_gpkg_quality.storage.address import JOURNAL_SUFFIXES


def require_apart(inputs: Mapping[str, Location], outputs: Mapping[str, Location | None]) -> None:
    """Refuse an output that is an input, an input's journal or another output. Keys say what each is."""
    taken = [(role, locate(place)) for role, place in inputs.items()]
    taken += [
        (f"journal of the {role}", found.beside(end)) for role, found in taken for end in JOURNAL_SUFFIXES
    ]
    for role, place in outputs.items():
        if place is None:
            continue
        address = locate(place)
        if (found := address.stat()) and found.is_folder:
            raise UsageError(f"the {role} {address} is a folder; give a file name")
        for other_role, other in taken:
            if address == other or address.is_same_file(other):
                raise UsageError(f"the {role} {address} is also the {other_role}; give it another name")
        taken.append((role, address))


@contextmanager
def replacing(target: Address) -> Iterator[Path]:
    """A path at which to make a database. If the block ends well, it replaces `target` in one go."""
    with tempfile.TemporaryDirectory(prefix="gpkg-quality-") as folder:
        staged = Path(folder, "output.gpkg")
        _require_no_journal(target)
        try:
            yield staged
        except sqlite3.Error as error:
            raise StorageError(f"cannot build {target} in {folder}: {error}") from error
        target.upload(staged)


def _require_no_journal(target: Address) -> None:
    local = target.local_path
    real = locate(local.resolve()) if local else target
    for suffix in JOURNAL_SUFFIXES:
        if (found := real.beside(suffix).stat()) and found.size:
            raise StorageError(
                f"{real}{suffix} holds changes to the file that is there now, and SQLite would replay them "
                "over the new one. Close the program that has it open, or delete both files"
            )
