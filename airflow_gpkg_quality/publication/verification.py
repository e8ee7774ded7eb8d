"""Whether consumers get what was published."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.publication.journals import live_journal
from airflow_gpkg_quality.publication.log import Entry
from airflow_gpkg_quality.publication.state import State
from airflow_gpkg_quality.publication.versions import short


@dataclass(frozen=True)
class Verification:
    status: Literal["intact", "missing", "no_manifest", "changed"]
    message: str
    sha256: str | None = None
    # The file's manifest or, if it has changed or gone, the one last published.
    manifest: Manifest | None = None
    # What the ledger says of an intact file.
    entry: Entry | None = None

    @property
    def ok(self) -> bool:
        return self.status == "intact"


def verify_state(state: State, name: str) -> Verification:
    """Compare the published file with its manifest. `name` is what the message calls the file."""
    manifest = state.manifest()
    if manifest and (journal := live_journal(state.backend.file)):
        return Verification("changed", f"{name} has been edited: see {journal}", state.sha256, manifest)
    if manifest:
        return Verification("intact", f"{name} matches its manifest", state.sha256, manifest, state.entry)
    last = state.last_manifest()
    if state.sha256 is None:
        return Verification("missing", f"Nothing is published at {name}", None, last)
    if last is None or last.sha256 == state.sha256:
        return Verification("no_manifest", f"{name} has no readable manifest", state.sha256)
    message = (
        f"{name} no longer matches its manifest: "
        f"its SHA-256 is {short(state.sha256)}, and {short(last.sha256)} was published"
    )
    return Verification("changed", message, state.sha256, last)
