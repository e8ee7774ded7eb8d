"""The steps that replace a published file, in the order that makes a stop after any of them harmless."""

from __future__ import annotations

import secrets
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from airflow_gpkg_quality.errors import PublicationError, StorageError
from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.publication.journals import retire_journals
from airflow_gpkg_quality.publication.log import Entry
from airflow_gpkg_quality.publication.reading import read_by_worker
from airflow_gpkg_quality.publication.state import State
from airflow_gpkg_quality.storage import Address, NotFoundError
from airflow_gpkg_quality.storage.remote import RemoteAddress


@dataclass(frozen=True)
class Published:
    outcome: Literal["published", "unchanged"]
    # As stored beside the file.
    manifest: Manifest
    # An earlier try of the same run had already done it.
    repeated: bool = False
    # What its owner should know, although the file is published, by rule.
    warnings: dict[str, str] = field(default_factory=dict)


def replace_file(
    state: State,
    source: Address,
    manifest: Manifest,
    *,
    keep: int | None,
    before_commit: Callable[[], None],
    source_version: str | None = None,
) -> dict[str, str]:
    """Publish `source`, which must be what `manifest` describes, and return the warnings by rule.

    The caller holds the lock. An exception means that the file was not replaced.
    """
    backend = state.backend
    entry = Entry.new(str(manifest.sha256), manifest.bytes, manifest)
    staged = backend.staging / f"{secrets.token_hex(8)}.gpkg"
    is_wanted = keep != 0 or state.sha256 not in state.ledger.judged()
    kept = state.file_kept_by(entry) if state.sha256 and is_wanted else None
    try:
        if not _copy_within_store(source, staged, source_version):
            _copy_verified(state, source, staged, entry)
        backend.confirm_lock()
        state.save(state.ledger.model_copy(update={"pending": entry}))
        state.write_manifest(manifest, state.manifest_file(entry))
        now = backend.file.stat()
        if now != state.stat and not (now and now.looks_like(state.stat)):
            raise PublicationError(f"Nothing was published: something else has just changed {backend.file}")
        if kept:
            backend.keep(kept)
        before_commit()
        retire_journals(backend.file, kept)
        backend.confirm_lock()
        stat = backend.commit(staged)
    except StorageError as error:
        raise StorageError(f"The publication to {backend.file} failed. {error}") from error
    finally:
        with suppress(Exception):
            staged.delete()

    state.sha256, state.stat = entry.sha256, stat
    state.ledger = state.ledger.with_entry(entry).with_newest(version=stat.version if stat else None)
    return finish(state, lambda: state.tidy(keep))


def finish(state: State, tidy: Callable[[], None]) -> dict[str, str]:
    """Run `tidy` after a commit, and return the warnings by rule. A failure of `tidy` is one of them."""
    warnings, file, entry = {}, state.backend.file, state.entry
    try:
        tidy()
    except Exception as error:
        warnings["publication.state"] = f"The next run must repair its manifest and kept versions: {error}."
    if state.foreign_sidecars:
        warnings["publication.sidecar"] = (
            f"{state.foreign_sidecars[0]} is someone else's file, so it was left as it is, and consumers "
            "get no manifest there. Rename it to make room for ours."
        )
    # With nothing before it, the replaced file is one from before the gate, and no edit.
    if entry and entry.replaced and entry.replaced not in state.ledger.judged() and state.ledger.entries[2:]:
        warnings["publication.edited"] = (
            f"The replaced file had been edited, or put there by something other than the gate. "
            f"It is kept as {state.file_kept_by(entry)} until you discard it with "
            f"`gpkg-quality copies {shlex.quote(str(file))} --discard {entry.replaced[:12]}`."
        )
    return warnings


def _copy_within_store(source: Address, staged: Address, version: str | None) -> bool:
    """Let the store copy the object if it is still the one that was judged, and say whether it did."""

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
        with state.backend.writer(staged) as write:
            found = read_by_worker(source).sha256(copy_to=write)
            if found != entry.sha256:
                raise PublicationError(
                    f"Nothing was published: {source} has changed since {since}, or is still being written. "
                    f"Its SHA-256 was {entry.sha256[:12]} and is now {found[:12]}."
                )
    except NotFoundError as error:
        if source.exists():
            raise
        raise PublicationError(f"Nothing was published: {source} has gone since {since}") from error
