"""Keeping a blocked delivery, so that the next one does not destroy the evidence."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta

from airflow_gpkg_quality.errors import InputBusyError
from airflow_gpkg_quality.storage import Address, Location, RunFolder, locate
from airflow_gpkg_quality.storage.address import JOURNAL_SUFFIXES


def quarantine(
    delivery: Location,
    into: Location,
    *,
    dataset: str,
    run_id: str,
    results: Mapping[str, bytes | Address],
    sha256: str | None = None,
    retention: timedelta | None = None,
) -> Address:
    """Copy the delivery, its journals and `results` (by file name) to a folder of their own, and return it.

    `sha256` is the hash that was judged. If the delivery no longer has it, the results are kept, the file
    is not, and `InputBusyError` says so. Without `retention` nothing in quarantine is ever deleted.
    """
    source = locate(delivery)
    # A cleared run may have judged another file, which must not replace the first.
    judged = sha256 or source.sha256()
    folder = RunFolder(dataset, f"{run_id}-{judged[:12]}", into).create(retention)
    for name, result in results.items():
        if isinstance(result, bytes):
            (folder / name).write_bytes(result)
        else:
            result.copy_to(folder / name)

    copy = folder / source.name
    if copy.exists():
        return folder.address
    journals = [journal for journal in map(source.beside, JOURNAL_SUFFIXES) if journal.exists()]
    for journal in journals:
        journal.copy_to(folder / journal.name)
    with copy.writer() as write:
        # What was judged of a file in WAL mode is a folded copy, which has another hash.
        if source.sha256(copy_to=write) != judged and not _in_wal_mode(source) and not journals:
            raise InputBusyError(
                f"{source} has changed since it was checked, so {folder} holds only the results"
            )
    return folder.address


def _in_wal_mode(file: Address) -> bool:
    return next(file.chunks(), b"")[18:20] == b"\x02\x02"
