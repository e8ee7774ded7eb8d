"""The earlier files that a destination keeps: versions to restore, and edited copies to discard."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from airflow_gpkg_quality.errors import PublicationError, UsageError
from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.publication.state import State
from airflow_gpkg_quality.storage import Address

SHORTEST_HASH = 6


@dataclass(frozen=True)
class Version:
    sha256: str
    bytes: int
    published_at: datetime
    current: bool
    rolled_back: bool
    # False for a file that something else put at the destination, edited or damaged.
    judged: bool
    manifest: Manifest | None
    file: Address


@dataclass(frozen=True)
class UnjudgedCopy:
    """An edited, damaged or older file that a publication replaced, or an altered sidecar."""

    sha256: str
    # The room that it takes, with its journal.
    bytes: int
    modified: datetime
    file: Address


def list_unjudged(state: State) -> list[UnjudgedCopy]:
    """List the kept files that hold someone's own work, newest first. Only their owner discards them."""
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
            f"{start!r} does not name exactly one unjudged copy of {state.backend.file}, "
            f"so nothing was discarded. Kept: {names}."
        )
    for copy in chosen:
        for suffix in ("-shm", "-wal", ""):
            copy.file.beside(suffix).delete()
    return chosen


def list_versions(state: State) -> list[Version]:
    kept = state.kept_files()
    standing = {entry.sha256 for entry in state.ledger.lineage()}
    versions: dict[str, Version] = {}
    for entry in state.ledger.entries:
        current = entry == state.entry
        if entry.sha256 not in versions and (current or entry.sha256 in kept):
            found = state.manifest_of(entry)
            versions[entry.sha256] = Version(
                sha256=entry.sha256,
                bytes=entry.bytes,
                published_at=entry.at,
                current=current,
                rolled_back=entry.sha256 not in standing,
                judged=entry.judged,
                manifest=found[0] if found else None,
                file=state.backend.file if current else kept[entry.sha256],
            )
    for sha256, file in kept.items():
        # An unjudged copy outlasts its entry in the ledger.
        if sha256 not in versions and sha256 not in state.ledger.judged() and (stat := file.stat()):
            versions[sha256] = Version(sha256, stat.size, stat.modified, False, False, False, None, file)
    return list(versions.values())


def choose_version(state: State, to: str | None) -> Version:
    """Choose the version to restore: the one that `to` names, or else the last earlier one that passed."""
    versions = list_versions(state)
    if to is None:
        candidates = state.ledger.judged() - {state.sha256}
        wanted = next((e.sha256 for e in state.ledger.lineage() if e.sha256 in candidates), None)
        gone = f"The last version that the gate judged before this one ({short(wanted)}) is not kept"
        problem = gone if wanted else "There is no earlier version that the gate judged"
    else:
        wanted = hash_prefix(to)
        problem = f"{to!r} does not name exactly one kept version"
    matches = [version for version in versions if wanted and version.sha256.startswith(wanted)]
    if len(matches) == 1:
        return matches[0]
    kept = [version for version in versions if not version.current]
    names = ", ".join(short(one.sha256) + ("" if one.judged else " (never judged)") for one in kept)
    message = f"{problem}, so {state.backend.file} was not rolled back. Kept: {names or 'none'}."
    if kept:
        example = short(max(kept, key=lambda version: version.judged).sha256)
        message += f" To restore a kept file, name it: --to {example} (in Airflow, the `to` parameter)."
    raise PublicationError(message)


def hash_prefix(written: str) -> str:
    if len(prefix := written.strip().lower()) < SHORTEST_HASH:
        raise UsageError(f"Give at least {SHORTEST_HASH} characters of the version's hash, not {written!r}")
    return prefix


def short(sha256: str | None) -> str:
    return sha256[:12] if sha256 else "no file"
