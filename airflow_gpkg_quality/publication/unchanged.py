"""A delivery that the destination holds already, in the same bytes or as another export of the same data."""

from __future__ import annotations

from airflow_gpkg_quality.manifest import Manifest, Override, Publication
from airflow_gpkg_quality.publication.commit import Published, finish
from airflow_gpkg_quality.publication.log import Entry, Export
from airflow_gpkg_quality.publication.state import State


def entry_holding(state: State, manifest: Manifest) -> Entry | None:
    """Return the published file's entry, if a reader could not tell that file from the delivery."""
    entry = state.entry
    if not (entry and entry.holds(manifest.sha256, manifest.content)):
        return None
    return entry if entry.sha256 == manifest.sha256 or state.manifest() else None


def leave_unchanged(state: State, entry: Entry, manifest: Manifest, override: Override | None) -> Published:
    """Record that the published data was delivered again. The caller holds the lock."""
    is_export = manifest.sha256 != entry.sha256
    found = stored = state.manifest()
    if stored is None or (manifest.layers and not stored.layers and not is_export):
        publication = (
            stored.publication if stored else Publication(replaced=entry.replaced, override=override)
        )
        stored = manifest.model_copy(update={"publication": publication})
    elif is_export and manifest.scope == "full" and stored.scope != "full":
        checked = ("scope", "contract", "layers", "violations", "content")
        stored = stored.model_copy(update={name: getattr(manifest, name) for name in checked})
    ledger = state.ledger.with_newest(judged=True, content=entry.content or manifest.content)
    is_known = entry.last_export and entry.last_export.sha256 == manifest.sha256
    is_late = manifest.run and ledger.not_before and manifest.run.at < ledger.not_before
    if is_export and not (is_known or is_late):
        ledger = ledger.with_newest(last_export=Export(sha256=str(manifest.sha256)))
    # The file is as new as this run, so an older run with other data must not replace it.
    state.ledger = ledger.with_run(manifest.run)

    def tidy() -> None:
        if stored is not found:
            state.write_manifest(stored, state.manifest_file(entry))
        state.tidy(keep=None)

    warnings = finish(state, tidy)
    repeated = entry.made_by(manifest.run) and not (entry.rollback or is_export)
    if not repeated:
        warnings.pop("publication.edited", None)  # This run replaced nothing.
    return Published("published" if repeated else "unchanged", stored, repeated, warnings)
