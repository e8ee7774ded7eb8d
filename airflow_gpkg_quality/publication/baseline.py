"""What a new delivery is compared with."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from airflow_gpkg_quality.manifest import Manifest, Run
from airflow_gpkg_quality.publication.ledger import HISTORY_LENGTH, Entry
from airflow_gpkg_quality.publication.state import State
from airflow_gpkg_quality.storage import Address


@dataclass(frozen=True)
class Baseline:
    # Of the file now published, or None when there is none. `publish` wants it back.
    sha256: str | None
    # What to compare with. If it is None and this is no first run, measure `file`.
    manifest: Manifest | None
    # Where the baseline came from, in words for the log.
    source: str
    # Recent publications, newest first, starting with the baseline's own. None that was rolled back.
    earlier: tuple[Manifest, ...] = ()
    # The bytes to compare with: the destination or, for a retry, the kept file that the run replaced.
    file: Address | None = None

    @property
    def first_run(self) -> bool:
        """Nothing was published before this run. A retry of the first run is still the first run."""
        return self.manifest is None and self.file is None


def find_baseline(state: State, hint: Manifest | None, run: Run | None) -> Baseline:
    if state.sha256 is None:
        return Baseline(None, None, f"nothing is published at {state.site.file}")
    lineage = state.ledger.lineage()
    file: Address | None = state.site.file
    which = "the published file"
    if (replaced := _replaced_by(run, lineage)) is not None:
        if not replaced:
            return Baseline(state.sha256, None, "nothing was published before this run")
        kept = {**state.kept_files(), state.sha256: file}.get(replaced[0].sha256)
        if kept or _measured(state, replaced[0]):
            lineage, file, which = replaced, kept, "the file that this run replaced"

    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda entry: _measured(state, entry), lineage[:HISTORY_LENGTH]))
    if hint and hint.sha256 == lineage[0].sha256 and _has_measures(hint):
        found[0] = hint, "XCom"
    earlier = tuple(item[0] for item in found if item)
    if found[0] is None:
        return Baseline(
            state.sha256, None, f"{which}, measured because no manifest matches it", earlier, file
        )
    return Baseline(state.sha256, found[0][0], f"the manifest of {which}, from {found[0][1]}", earlier, file)


def _replaced_by(run: Run | None, lineage: list[Entry]) -> list[Entry] | None:
    """The lineage as it was before `run` published. None unless the published file is that run's."""
    earlier = None
    for position, entry in enumerate(lineage):
        if entry.rollback or not entry.made_by(run):
            break
        if entry.replaced is None:
            return []
        if position + 1 == len(lineage) or lineage[position + 1].sha256 != entry.replaced:
            break  # The state folder was lost, and with it what came before.
        earlier = lineage[position + 1 :]
    return earlier


def _measured(state: State, entry: Entry) -> tuple[Manifest, str] | None:
    found = state.manifest_of(entry)
    if not found or not _has_measures(found[0]):
        return None
    return found[0], "the state folder" if found[1].parent == state.site.manifests else str(found[1])


def _has_measures(manifest: Manifest) -> bool:
    """The manifest of a rollback to a file that never had one says nothing about its layers."""
    return bool(manifest.layers) or not (manifest.publication and manifest.publication.rollback)
