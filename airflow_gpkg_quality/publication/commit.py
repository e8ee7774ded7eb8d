"""The steps that replace a published file, in the order that makes a stop after any of them harmless."""

from __future__ import annotations

import logging
import secrets
from contextlib import suppress

from airflow_gpkg_quality.errors import PublicationError, StorageError
from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.publication.journals import retire_journals
from airflow_gpkg_quality.publication.ledger import Entry
from airflow_gpkg_quality.publication.state import State
from airflow_gpkg_quality.storage import Address, NotFoundError
from airflow_gpkg_quality.storage.remote import RemoteAddress

log = logging.getLogger(__name__)


def replace_file(
    state: State, source: Address, manifest: Manifest, *, keep: int | None, source_version: str | None = None
) -> None:
    """Publish `source`, which must be what `manifest` describes. The caller holds the lock."""
    site = state.site
    entry = Entry.new(str(manifest.sha256), manifest.bytes, manifest)
    staged = site.staging / f"{secrets.token_hex(8)}.gpkg"
    kept = state.file_kept_by(entry) if state.sha256 and keep != 0 else None
    try:
        if not _copy_within_store(source, staged, source_version):
            _copy_verified(state, source, staged, entry)
        site.confirm_lock()
        state.save(state.ledger.model_copy(update={"pending": entry}))
        state.write_manifest(manifest, state.manifest_file(entry))
        now = site.file.stat()
        if now != state.stat and not (now and now.looks_like(state.stat)):
            raise PublicationError(f"Nothing was published: something else has just changed {site.file}")
        if kept:
            site.keep(kept)
        retire_journals(site.file, kept)
        site.confirm_lock()
        stat = site.commit(staged)
    except StorageError as error:
        raise StorageError(f"The publication to {site.file} failed. {error}") from error
    finally:
        with suppress(StorageError):
            staged.delete()

    state.sha256, state.stat = entry.sha256, stat
    state.ledger = state.ledger.with_entry(entry).with_newest(version=stat.version if stat else None)
    try:
        state.tidy(keep)
    except StorageError as error:
        # Consumers have the new file, so to report a failure would be false.
        log.warning("%s is published, but the next run must repair its manifest: %s", site.file, error)


def _copy_within_store(source: Address, staged: Address, version: str | None) -> bool:
    """Spare a download when the store vouches that the object is still the one that was judged."""

    def unchanged() -> bool:
        found = source.stat()
        return found is not None and found.exact and found.version == version

    if version and isinstance(source, RemoteAddress) and source.shares_store_with(staged) and unchanged():
        source.copy_to(staged)
        return unchanged()
    return False


def _copy_verified(state: State, source: Address, staged: Address, entry: Entry) -> None:
    since = "it was kept" if entry.rollback else "it was checked"
    try:
        with state.site.writer(staged) as write:
            found = source.sha256(copy_to=write)
            if found != entry.sha256:
                raise PublicationError(
                    f"Nothing was published: {source} has changed since {since}, or is still being written. "
                    f"Its SHA-256 was {entry.sha256[:12]} and is now {found[:12]}."
                )
    except NotFoundError as error:
        if source.exists():
            raise
        raise PublicationError(f"Nothing was published: {source} has gone since {since}") from error
