"""Who published a destination's file, and which files a rollback took away."""

from __future__ import annotations

from dataclasses import dataclass

from airflow_gpkg_quality.manifest import Content, Manifest, Publication
from airflow_gpkg_quality.publication.backend import backend_of
from airflow_gpkg_quality.publication.log import PublicationLog
from airflow_gpkg_quality.publication.state import State
from airflow_gpkg_quality.storage import Address


@dataclass(frozen=True)
class PastFile:
    """The published file or a withdrawn one, either of which a delivery may repeat."""

    sha256: str
    is_withdrawn: bool
    content: Content | None
    manifest: Manifest | None
    # None if it is no longer kept.
    file: Address | None


def past_files(destination: Address) -> list[PastFile]:
    """List the published file, if the gate judged it, and each file that a rollback withdrew."""
    state = State(backend_of(destination))
    files = state.kept_files() | ({state.sha256: state.backend.file} if state.sha256 else {})
    past = []
    for sha256, entry in {entry.sha256: entry for entry in state.ledger.comparable()}.items():
        manifest, _ = state.manifest_of(entry) or (None, None)
        past.append(PastFile(sha256, sha256 != state.last_sha256, entry.content, manifest, files.get(sha256)))
    return past


def published_by_a_dag(destination: Address) -> Manifest | None:
    """The manifest of the published file, if a DAG run put that file there."""
    state = State(backend_of(destination))
    return state.manifest() if state.entry and state.entry.run and state.entry.run.dag_id else None


def rollback_of(destination: Address, sha256: str) -> Publication | None:
    """The rollback that undid the last publication of these bytes, if it is still on record."""
    state = State(backend_of(destination))
    entries = state.ledger.entries
    latest = next((at for at, entry in enumerate(entries) if entry.sha256 == sha256), 0)
    for at in reversed(range(latest)):
        if entries[latest] not in PublicationLog(entries=entries[at:]).lineage():
            found = state.manifest_of(entries[at], borrow=False)
            return found[0].publication if found else None
    return None
