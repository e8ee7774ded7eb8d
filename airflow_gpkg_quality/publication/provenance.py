"""Who published a destination's file, and which rollback took an earlier one away."""

from __future__ import annotations

from airflow_gpkg_quality.manifest import Manifest, Publication
from airflow_gpkg_quality.publication.backend import backend_of
from airflow_gpkg_quality.publication.log import PublicationLog
from airflow_gpkg_quality.publication.state import State
from airflow_gpkg_quality.storage import Address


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
