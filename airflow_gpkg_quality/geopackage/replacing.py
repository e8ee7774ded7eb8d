"""Build a database in a temporary folder, and then replace its target in one step."""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.geopackage.archive import Member, is_zip_name, write_archive
from airflow_gpkg_quality.storage import Address, locate
from airflow_gpkg_quality.storage.address import JOURNAL_SUFFIXES


@contextmanager
def replacing(target: Address) -> Iterator[Path]:
    """Yield a path at which to build a database, which replaces `target` if the block does not raise."""
    with tempfile.TemporaryDirectory(prefix="gpkg-quality-") as folder:
        staged = Path(folder, "output.gpkg")
        _require_no_journal(target)
        try:
            yield staged
        except sqlite3.Error as error:
            raise StorageError(f"cannot build {target} in {folder}: {error}") from error
        if is_zip_name(target.name):
            database, staged = (
                Member(staged.stat().st_size, locate(staged).chunks),
                Path(folder, "output.zip"),
            )
            write_archive(staged, target.name, database, {})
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
