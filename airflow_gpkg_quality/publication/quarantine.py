"""Keeping a blocked delivery, so that the next one does not destroy the evidence."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from datetime import timedelta

from airflow_gpkg_quality.errors import InputBusyError
from airflow_gpkg_quality.publication.names import resolved
from airflow_gpkg_quality.publication.privacy import restrict_like
from airflow_gpkg_quality.publication.reading import read_by_worker
from airflow_gpkg_quality.storage import Address, Location, NotFoundError, WorkFolder, locate
from airflow_gpkg_quality.storage.address import JOURNAL_SUFFIXES


def quarantine(
    delivery: Location,
    into: Location,
    *,
    dataset: str,
    run_id: str,
    results: Mapping[str, bytes | Address],
    sha256: str | None,
    signature: str,
    signature_of: Callable[[Address], str],
    retention: timedelta | None = None,
) -> Address:
    """Copy the delivery, its journals and `results` (by file name) to a folder of their own, and return it.

    `sha256` is the hash of the delivery's own bytes when it was judged. Where that is not known, it must
    still have its `signature`. If it has changed, the results are kept, the file is not, and
    `InputBusyError` says so. Without `retention` nothing in quarantine is ever deleted.
    """
    source = locate(delivery)
    # A cleared run may have judged another file, which must not replace the first.
    judged = sha256 or hashlib.sha256(signature.encode()).hexdigest()
    folder = WorkFolder(into).create_run_folder(dataset, f"{run_id}-{judged[:12]}", retention)
    # The folder first, so that nothing in it can be opened while it is written.
    restrict_like(source, folder)
    for name, result in results.items():
        if isinstance(result, bytes):
            (folder / name).write_bytes(result)
        else:
            result.copy_to(folder / name)
        restrict_like(source, folder / name)

    copy = folder / (f"{source.name}.gpkg" if source.name in results else source.name)
    if copy.exists():
        return folder
    changed = InputBusyError(f"{source} has changed since it was checked, so {folder} holds only the results")
    try:
        with copy.writer() as write:
            found = read_by_worker(source).sha256(copy_to=write)
            for suffix in JOURNAL_SUFFIXES:
                if (journal := resolved(source).beside(suffix)).exists():
                    journal.copy_to(copy.beside(suffix))
                    restrict_like(journal, copy.beside(suffix))
            if not (untouched := signature_of(source) == signature):
                _delete_journals(copy)
            if not (found == sha256 if sha256 else untouched):
                raise changed
    except (InputBusyError, NotFoundError):
        _delete_journals(copy)
        raise changed from None
    restrict_like(source, copy)
    return folder


def _delete_journals(file: Address) -> None:
    for suffix in JOURNAL_SUFFIXES:
        file.beside(suffix).delete()
