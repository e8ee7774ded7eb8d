"""What a new delivery is compared with."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from airflow_gpkg_quality.manifest import Manifest, Run
from airflow_gpkg_quality.publication.log import HISTORY_LENGTH, Entry, PublicationLog, has_measures
from airflow_gpkg_quality.publication.sidecars import has_manifest
from airflow_gpkg_quality.publication.state import State
from airflow_gpkg_quality.storage import Address


@dataclass(frozen=True)
class Baseline:
    # Of the file now published or, if it has gone, of the last one. `publish` wants it back.
    sha256: str | None
    # What to compare with. If it is None, measure `file`; if that fails too, `earlier[0]` serves.
    manifest: Manifest | None
    # Where the baseline came from, in words for the log.
    source: str
    # Recent publications, newest first, starting with the baseline's own. None that was rolled back.
    earlier: tuple[Manifest, ...] = ()
    # The bytes to compare with: the destination or, for a retry, the kept file that the run replaced.
    file: Address | None = None
    # Nothing was published before this run. A retry of the first run is still the first run.
    first_run: bool = False
    # All that the destination has held, which shows what a rollback has withdrawn.
    ledger: PublicationLog = field(default_factory=PublicationLog)
    # If someone has edited `file`: the manifest of the publication that they started from.
    before_edit: Manifest | None = None

    def without_additions(self, measured: Manifest) -> Manifest:
        """Drop the layers and columns that an edit added to `file`, since no delivery has lost them."""
        published = self.before_edit.layers if self.before_edit else {}
        layers = {}
        for name, layer in measured.layers.items():
            if name in published:
                columns = {key: kind for key, kind in layer.columns.items() if key in published[name].columns}
                layers[name] = layer.model_copy(update={"columns": columns})
        # With no layer in common it is another file altogether, and all of it counts.
        return measured.model_copy(update={"layers": layers}) if layers else measured


def find_baseline(state: State, hint: Manifest | None, run: Run | None) -> Baseline:
    backend, sha256, lineage = state.backend, state.last_sha256, state.ledger.lineage()
    afresh = f"To start afresh, delete {backend.sidecars[-1].name} and {backend.state.name} too"
    lost = f"{backend.file} has gone, and no manifest of it can be read. {afresh}"
    if not lineage:
        if any(map(has_manifest, backend.sidecars)):
            return Baseline(None, None, lost)
        nothing = (
            f"nothing is published at {backend.file}, and no sidecar or state folder records a publication"
        )
        return Baseline(None, None, nothing, first_run=True)

    file = backend.file if state.sha256 else None
    which = "the published file" if file else "the last publication"
    advice = "" if file else f". {backend.file} itself has been moved or deleted. {afresh}"
    if (replaced := _replaced_by(run, lineage)) is not None:
        if not replaced:
            return Baseline(sha256, None, "nothing was published before this run", first_run=True)
        kept = file if replaced[0].sha256 == state.sha256 else state.kept_files().get(replaced[0].sha256)
        if kept or any(_measured(state, entry) for entry in replaced):
            lineage, file, which, advice = replaced, kept, "the file that this run replaced", ""

    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda entry: _measured(state, entry), lineage[:HISTORY_LENGTH]))
    if hint and hint.sha256 == lineage[0].sha256 and has_measures(hint):
        found[0] = hint, "XCom"
    earlier = tuple(item[0] for item in found if item)
    if found[0] is None and file:
        pairs = zip(lineage, found, strict=False)
        last = next((item for entry, item in pairs if entry.judged or entry.rollback), None)
        source = f"{which}, measured because no manifest matches it"
        return Baseline(sha256, None, source, earlier, file, before_edit=last[0] if last else None)
    if (newest := next(filter(None, found), None)) is None:
        return Baseline(sha256, None, lost)
    which = which if found[0] else "an earlier publication"
    return Baseline(sha256, newest[0], f"the manifest of {which}, from {newest[1]}{advice}", earlier, file)


def _replaced_by(run: Run | None, lineage: list[Entry]) -> list[Entry] | None:
    """Return the lineage from before `run` published, or None if the published file is not that run's."""
    earlier = None
    for position, entry in enumerate(lineage):
        if entry.rollback or not entry.made_by(run):
            break
        before = lineage[position + 1 :]
        # With nothing replaced, this was the first file, or the one before it had been taken away.
        if entry.replaced and (not before or before[0].sha256 != entry.replaced):
            break  # The state folder was lost, and with it what came before.
        earlier = before
    return earlier


def _measured(state: State, entry: Entry) -> tuple[Manifest, str] | None:
    found = state.manifest_of(entry)
    if not found or not has_measures(found[0]):
        return None
    return found[0], "the state folder" if found[1].parent == state.backend.manifests else str(found[1])
