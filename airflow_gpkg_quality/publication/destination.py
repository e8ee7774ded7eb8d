"""One published file: its baseline, its next version and the way back."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime

from airflow_gpkg_quality.errors import PublicationError, StorageError, UsageError
from airflow_gpkg_quality.manifest import Content, Manifest, Override, Publication, Run
from airflow_gpkg_quality.publication.backend import DestinationBackend, backend_of
from airflow_gpkg_quality.publication.baseline import Baseline, find_baseline
from airflow_gpkg_quality.publication.commit import Published, finish, replace_file
from airflow_gpkg_quality.publication.journals import refuse_live_journal
from airflow_gpkg_quality.publication.names import refuse_clash, sidecar_of
from airflow_gpkg_quality.publication.sidecars import has_manifest
from airflow_gpkg_quality.publication.state import State
from airflow_gpkg_quality.publication.unchanged import entry_holding, leave_unchanged
from airflow_gpkg_quality.publication.verification import Verification, verify_state
from airflow_gpkg_quality.publication.versions import (
    UnjudgedCopy,
    Version,
    choose_version,
    discard_unjudged,
    list_unjudged,
    list_versions,
    short,
)
from airflow_gpkg_quality.storage import Address, Location, locate

log = logging.getLogger(__name__)


class Destination:
    """A published file, with its manifest and earlier versions. Making the object does no I/O.

    :param address: The file's path or URL.
    :param keep: How many earlier versions to keep for a rollback. With None, none is deleted.
    :param before_commit: Called just before the file is replaced. It may raise, to call that off.
    """

    def __init__(
        self, address: Location, keep: int | None = 3, *, before_commit: Callable[[], None] = lambda: None
    ) -> None:
        if keep is not None and keep < 0:
            raise UsageError(f"The number of versions to keep cannot be negative: {keep}")
        self.address = locate(address)
        if (isinstance(address, str) and address.endswith("/")) or self.address.parent == self.address:
            raise UsageError(f"The destination {self.address} is a folder. Give the file's own name.")
        self.sidecar = sidecar_of(self.address)
        self.keep = keep
        self._before_commit = before_commit

    def __str__(self) -> str:
        return str(self.address)

    def baseline(self, hint: Manifest | None = None, run: Run | None = None) -> Baseline:
        """Find what to compare a delivery with. `hint` is used only if it describes the right bytes."""
        state = State(backend_of(self.address))
        return replace(find_baseline(state, hint, run), ledger=state.ledger)

    def record_contents(self, contents: Mapping[str, Content]) -> None:
        """Store the digests of files that were published without any, by hash, so that they are read once."""
        try:
            with self._locked() as state:
                state.ledger = state.ledger.with_contents(contents)
                state.tidy(keep=None)
        except StorageError as error:
            log.warning("The digests of %s were not stored: %s", self, error)

    def fingerprints_of(self, sha256: str) -> Address:
        """Return where the fingerprints of a published or kept file are, if they were stored."""
        return backend_of(self.address).fingerprints / sha256

    def keep_fingerprints(self, sha256: str, source: Address) -> None:
        """Store the fingerprints of the file with that hash. Without them, the next run reads that file."""
        try:
            with backend_of(self.address).writer(self.fingerprints_of(sha256)) as write:
                for chunk in source.chunks():
                    write(chunk)
        except StorageError as error:
            log.warning("The fingerprints of %s were not stored: %s", self, error)

    def current(self) -> Manifest | None:
        """Return the manifest of the file that is published now, or None if either is missing."""
        return State(backend_of(self.address)).manifest()

    def verify(self, *, rehash: bool = True, is_input: bool = False) -> Verification:
        """Whether consumers get what was published. Without `rehash`, an untouched large file is not read.

        With `is_input`, another process reads the file, so that the caller's SQLite locks on it stand.
        """
        return verify_state(State(backend_of(self.address), rehash=rehash, is_input=is_input), str(self))

    def versions(self) -> list[Version]:
        """List the published file and those that a rollback can restore, newest first."""
        return list_versions(State(backend_of(self.address)))

    def unjudged_copies(self) -> list[UnjudgedCopy]:
        """List the edited and other unjudged files that publications replaced, newest first."""
        return list_unjudged(State(self._used_backend()))

    def discard(self, sha256: str) -> list[UnjudgedCopy]:
        """Delete for good the unjudged copy whose hash starts with `sha256`, and return what was deleted."""
        self._used_backend()
        with self._locked() as state:
            return discard_unjudged(state, sha256)

    def _used_backend(self) -> DestinationBackend:
        backend = backend_of(self.address)
        if not (backend.file.exists() or backend.state.exists()):
            raise UsageError(f"Nothing is published at {self}")
        return backend

    def has_manifest(self) -> bool:
        """Whether a sidecar that the gate wrote lies beside the file."""
        return has_manifest(self.sidecar)

    def refuse_as_input(self, source: Location) -> None:
        refuse_clash(locate(source), self.address)

    def repair(self) -> None:
        """Finish or undo what a killed publisher left. `publish` does it too; this is for a blocked run."""
        try:
            if backend_of(self.address).state.exists():
                with self._locked() as state:
                    state.tidy(keep=None)
        except StorageError as error:
            log.warning("%s was not tidied: %s", self, error)  # It must not hide the run's verdict.

    def publish(
        self,
        source: Location,
        manifest: Manifest,
        *,
        baseline_sha256: str | None,
        override: Override | None = None,
        source_version: str | None = None,
        fingerprints: Location | None = None,
    ) -> Published:
        """Make `source`, a self-contained file that was judged as `manifest`, the published file.

        `source_version` is the `Stat.version` that a remote source had from before it was downloaded until
        after. If it still has it, the store copies the object and nothing is downloaded again.
        `fingerprints` are those of `source`, and are kept for the next comparison.
        """
        if manifest.sha256 is None:
            raise UsageError("A file cannot be published without the hash of the bytes that were judged")
        if override and not override.reason.strip():
            raise UsageError("An override needs a reason")
        self.refuse_as_input(source)
        with self._locked() as state:
            refuse_live_journal(state.backend.file)
            if (entry := entry_holding(state, manifest)) and self.address.local_path:
                # A failing disk leaves timestamps alone, and sending the same data again must mend it.
                state = State(state.backend, rehash=True)
                if baseline_sha256 == entry.sha256:
                    baseline_sha256 = state.sha256
                entry = entry_holding(state, manifest)
            if entry:
                if fingerprints and not self.fingerprints_of(entry.sha256).exists():
                    self.keep_fingerprints(entry.sha256, locate(fingerprints))
                return leave_unchanged(state, entry, manifest, override)
            state.tidy(keep=None)
            self._refuse_older(manifest.run, state.ledger.not_before, state)
            if state.last_sha256 != baseline_sha256:
                raise PublicationError(
                    f"Nothing was published: the delivery was compared with {short(baseline_sha256)}, but "
                    f"{self} {'now holds' if state.sha256 else 'last held'} {short(state.last_sha256)}. "
                    "Check it again, against the new baseline."
                )
            if fingerprints:
                self.keep_fingerprints(manifest.sha256, locate(fingerprints))
            publication = Publication(replaced=state.sha256, override=override)
            stored = manifest.model_copy(update={"publication": publication})
            warnings = replace_file(
                state,
                locate(source),
                stored,
                keep=self.keep,
                before_commit=self._before_commit,
                source_version=source_version,
            )
            return Published("published", stored, warnings=warnings)

    def rollback(
        self,
        to: str | None = None,
        reason: str | None = None,
        run: Run | None = None,
        *,
        by: str | None = None,
        find_damage: Callable[[Address], str | None] = lambda file: (
            "only gate.rollback.roll_back can check it"
        ),
    ) -> Published:
        """Restore the last judged version before the published one, or the one whose hash starts with `to`.

        A file that was never judged is restored only if `find_damage` has nothing to say about it.
        """
        backend = backend_of(self.address)
        if not (backend.file.exists() or backend.state.exists()):
            raise PublicationError(f"Nothing is published at {self}, so there is nothing to roll back")
        with self._locked() as state:
            refuse_live_journal(state.backend.file)
            entry, manifest = state.entry, state.manifest()
            if (
                entry
                and manifest
                and entry.rollback
                and entry.made_by(run)
                and entry.sha256.startswith(to or "")
            ):
                warnings = finish(state, lambda: state.tidy(keep=None))
                return Published("published", manifest, repeated=True, warnings=warnings)
            state.tidy(keep=None)
            if entry:
                self._refuse_older(run, entry.run.at if entry.run and not entry.rollback else entry.at, state)
            version = choose_version(state, to)
            restored = version.manifest or Manifest(sha256=version.sha256, bytes=version.bytes)
            if version.current:
                return Published("unchanged", restored)
            if not version.judged and (damage := find_damage(version.file)):
                raise PublicationError(
                    f"{self} was not rolled back: the gate never judged {short(version.sha256)}, and "
                    f"{damage}. Its bytes are in {version.file}."
                )
            publication = Publication(
                replaced=state.sha256,
                override=restored.publication.override if restored.publication else None,
                rollback=True,
                rollback_reason=reason,
                rollback_by=by,
            )
            stored = restored.model_copy(update={"publication": publication, "run": run})
            warnings = replace_file(
                state, version.file, stored, keep=self.keep, before_commit=self._before_commit
            )
            return Published("published", stored, warnings=warnings)

    @contextmanager
    def _locked(self) -> Iterator[State]:
        backend = backend_of(self.address)
        if (found := backend.file.stat()) and found.is_folder:
            raise UsageError(f"The destination {self} is a folder. Give the file's own name.")
        with ExitStack() as lock:
            lock.enter_context(backend.locked())
            yield State(backend)
            try:
                lock.close()
            except Exception as error:  # The work is done, and a lock that is left runs out by itself.
                log.warning("The lock on %s was not released: %s", self, error)

    def _refuse_older(self, run: Run | None, not_before: datetime | None, state: State) -> None:
        if run and not_before and run.at < not_before:
            event = "was rolled back" if state.entry and state.entry.rollback else "holds a later delivery"
            raise PublicationError(
                f"Nothing was published: run {run.id!r} dates from {run.at:%Y-%m-%d %H:%M:%S %Z}, and {self} "
                f"{event} as of {not_before:%Y-%m-%d %H:%M:%S %Z}. If this is meant, start a new run."
            )
