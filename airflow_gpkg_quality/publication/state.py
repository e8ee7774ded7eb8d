"""What a destination holds now, worked out from its bytes and from what is stored beside it."""

from __future__ import annotations

import hashlib
import json
import logging
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress

from airflow_gpkg_quality.errors import StorageError, UsageError
from airflow_gpkg_quality.geopackage.archive import is_zip_name
from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.publication.backend import DestinationBackend
from airflow_gpkg_quality.publication.journals import live_journal
from airflow_gpkg_quality.publication.log import HISTORY_LENGTH, SHA256, Entry, PublicationLog
from airflow_gpkg_quality.publication.reading import read_by_worker
from airflow_gpkg_quality.publication.sidecars import origin_of, parse_manifest, read_if_there, read_manifest
from airflow_gpkg_quality.publication.versioned_record import VersionedRecord
from airflow_gpkg_quality.storage import Address, Stat

log = logging.getLogger(__name__)

# A local file this small can be written twice within one tick of the clock, and costs little to hash.
ALWAYS_HASH_BYTES = 16 << 20
READ_ATTEMPTS = 5
_KEPT_NAME = re.compile(rf"{SHA256}-[0-9a-f]+\.(gpkg|zip|json)")


class State:
    """One consistent reading of a destination. The methods that write need its lock; the others do not."""

    def __init__(self, backend: DestinationBackend, *, rehash: bool = False, is_input: bool = False) -> None:
        """With `is_input`, the published file is the one being checked, and the caller may have it open."""
        self.backend = backend
        self._content = read_by_worker(backend.file) if is_input else backend.file
        # What the last `tidy` found under a sidecar's name, and left alone.
        self.foreign_sidecars: list[Address] = []
        self._kept_suffix = ".zip" if is_zip_name(backend.file.name) else ".gpkg"
        self._record = VersionedRecord(backend.ledger)
        for _ in range(READ_ATTEMPTS):
            self.stat = backend.file.stat()
            if self.stat and self.stat.is_folder:
                raise UsageError(f"The destination {backend.file} is a folder. Give the file's own name.")
            self._generation, self._stored = self._read_ledger()
            self.ledger = self._stored or self._rebuilt_ledger()
            self._adopted = None if self.ledger.entries or self.ledger.pending else self._adopt_sidecar()
            try:
                self.sha256 = self._hash(self.stat, rehash) if self.stat else None
            except StorageError:
                if backend.file.stat() == self.stat:
                    raise
            else:
                if backend.file.stat() == self.stat:
                    self._settle()
                    return
        raise StorageError(f"{backend.file} keeps changing: something else is writing to it")

    @property
    def entry(self) -> Entry | None:
        """The entry of the published file. There is one whenever there is a file, even a stranger's."""
        return self.ledger.entries[0] if self.sha256 else None

    @property
    def last_sha256(self) -> str | None:
        """The hash of the published file or, if it has been taken away, of the last one that was here."""
        return self.ledger.entries[0].sha256 if self.ledger.entries else None

    def manifest_file(self, entry: Entry) -> Address:
        return self.backend.manifests / f"{entry.name}.json"

    def file_kept_by(self, entry: Entry) -> Address:
        return self.backend.versions / f"{entry.name_for_replaced}{self._kept_suffix}"

    def kept_files(self) -> dict[str, Address]:
        """The earlier files that are still there, by hash."""
        present, judged = self.backend.versions.children(), self.ledger.judged()
        kept = {file.name[:64]: file for file in _kept(present, self._kept_suffix)}
        return {sha256: file for sha256, file in kept.items() if sha256 not in judged} | self._listed(present)

    def _listed(self, present: list[Address]) -> dict[str, Address]:
        files = ((str(entry.replaced), self.file_kept_by(entry)) for entry in reversed(self.ledger.entries))
        there = set(present)
        return {sha256: file for sha256, file in files if file in there}

    def unjudged_files(self) -> list[Address]:
        """The kept files that only their owner may discard."""
        return self._unjudged(self.backend.versions.children(), self.ledger.judged())

    def _unjudged(self, present: list[Address], judged: set[str]) -> list[Address]:
        """Pick the kept files that are not known to have passed the gate, so that none of them is deleted."""
        listed, there = self._listed(present), set(present)
        # A publisher that stopped before its commit leaves a copy of what is still published, or kept anew.
        still_published = self.sha256 if self.entry and not self.entry.rollback else None

        def is_only_copy(file: Address) -> bool:
            sha256 = file.name[:64]
            if file.beside("-wal") in there and live_journal(file):
                return True
            if sha256 in judged:
                return False
            if sha256 in listed:
                return listed[sha256] == file
            return sha256 != still_published and not (
                file.local_path and file.is_same_file(self.backend.file)
            )

        return [*filter(is_only_copy, _kept(present, self._kept_suffix)), *_kept(present, ".json")]

    def manifest_of(self, entry: Entry, *, borrow: bool = True) -> tuple[Manifest, Address] | None:
        """Find a manifest of the entry's bytes, and its address. With `borrow`, any entry's may serve."""
        twins = [self.manifest_file(twin) for twin in self.ledger.entries if twin.sha256 == entry.sha256]
        addresses = [self.manifest_file(entry), *self.backend.sidecars, *(twins if borrow else ())]
        for address in dict.fromkeys(addresses):
            manifest = read_manifest(address)
            if manifest and manifest.sha256 == entry.sha256:
                return manifest, address
        return None

    def manifest(self) -> Manifest | None:
        """Return the published file's manifest. A version that someone copied back by hand has none."""
        found = self.manifest_of(self.entry, borrow=False) if self.entry else None
        return found[0] if found else None

    def last_manifest(self) -> Manifest | None:
        """The manifest last published here, whatever has become of its file."""
        addresses = [*map(self.manifest_file, self.ledger.entries), *self.backend.sidecars]
        return next(filter(None, map(read_manifest, addresses)), None)

    def save(self, ledger: PublicationLog) -> None:
        self.ledger = ledger
        if ledger == self._stored:
            self._record.drop_before(self._generation)
            return
        text = ledger.model_copy(update={"nonce": secrets.token_hex(8)}).model_dump_json(indent=1)
        if not self._record.advance(self._generation, text.encode()):
            raise StorageError(f"Another publisher changed {self.backend.ledger} while this one stalled")
        self._generation, self._stored = self._generation + 1, ledger

    def write_manifest(self, manifest: Manifest, target: Address) -> None:
        text = (manifest.model_dump_json(indent=2) + "\n").encode()
        if read_manifest(target) != manifest:
            with self.backend.writer(target) as write:
                write(text)

    def tidy(self, keep: int | None) -> None:
        """Bring the ledger and sidecar in line with the file, and delete what nothing refers to.

        With `keep`, also let go of the versions and manifests that are too old.
        """
        ledger, manifest, judged = self.ledger, self.manifest(), self.ledger.judged()
        if keep is not None:
            last_needed = max((ledger.entries.index(e) for e in ledger.worth_keeping(keep)), default=0)
            # Twice the history, since rollbacks take publications out of it.
            length = max(2 * HISTORY_LENGTH, last_needed + 1)
            ledger = ledger.model_copy(update={"entries": ledger.entries[:length]})
        if self._adopted:
            self.write_manifest(*self._adopted)
            self._adopted = None
        if self.entry and manifest:
            self.write_manifest(manifest, self.manifest_file(self.entry))
        if ledger.entries or self._stored:
            self.save(ledger)
        if manifest:
            self.foreign_sidecars = [
                one for one in self.backend.sidecars if not self._write_sidecar(manifest, one)
            ]
        self._sweep(ledger.worth_keeping(len(ledger.entries) if keep is None else keep), judged)

    def _write_sidecar(self, manifest: Manifest, sidecar: Address) -> bool:
        """Write the sidecar, keeping one of ours that was altered. False if the name is someone else's."""
        text = read_if_there(sidecar)
        if text is None and sidecar.exists():
            return False  # What cannot be read may be anyone's.
        text = text or b""
        if (origin := origin_of(text)) == "foreign":
            return False
        if parse_manifest(text) != manifest:
            if origin == "altered" and text:
                with self.backend.writer(
                    self.backend.versions / f"{hashlib.sha256(text).hexdigest()}-0.json"
                ) as write:
                    write(text)
            self.write_manifest(manifest, sidecar)
        return True

    def _sweep(self, kept: list[Entry], judged: set[str]) -> None:
        present = self.backend.versions.children()
        listed = self._listed(present)
        files = [
            *(listed[one.sha256] for one in kept if one.sha256 in listed),
            *self._unjudged(present, judged),
        ]
        unwanted = [
            *_others(self.backend.manifests.children(), {entry.name for entry in self.ledger.entries}),
            *_others(present, {file.name.partition(".")[0] for file in files}),
            *_others(
                self.backend.fingerprints.children(), {str(self.last_sha256), *(one.sha256 for one in kept)}
            ),
        ]
        if unwanted:
            self.backend.confirm_lock()  # After the listing, so that none of these can be a successor's.
        for file in unwanted:
            file.delete()

    def _hash(self, stat: Stat, rehash: bool) -> str:
        small = self.backend.file.local_path is not None and stat.size < ALWAYS_HASH_BYTES
        newest = self.ledger.entries[0] if self.ledger.entries else None
        if newest and newest.version == stat.version and stat.exact and not (rehash or small):
            return newest.sha256
        return self._content.sha256()

    def _settle(self) -> None:
        """Let the bytes decide whether a pending publication happened, or someone else put a file here."""
        ledger = self.ledger.model_copy(update={"pending": None})
        if self.stat and self.sha256:
            if self.ledger.pending and self.ledger.pending.sha256 == self.sha256:
                ledger = ledger.with_entry(self.ledger.pending)
            elif not ledger.entries or ledger.entries[0].sha256 != self.sha256:
                beside = (read_manifest(sidecar) for sidecar in self.backend.sidecars)
                manifest = next((m for m in beside if m and m.sha256 == self.sha256), None)
                ledger = ledger.with_entry(Entry.new(self.sha256, self.stat.size, manifest))
            ledger = ledger.with_newest(version=self.stat.version)
        self.ledger = ledger

    def _adopt_sidecar(self) -> tuple[Manifest, Address] | None:
        """Without a state folder, the sidecar alone tells of the last publication. `tidy` stores a copy."""
        for manifest in map(read_manifest, self.backend.sidecars):
            if manifest and re.fullmatch(SHA256, manifest.sha256 or ""):
                entry = Entry.new(str(manifest.sha256), manifest.bytes, manifest)
                self.ledger = self.ledger.with_entry(entry)
                return manifest, self.manifest_file(entry)
        return None

    def _read_ledger(self) -> tuple[int, PublicationLog | None]:
        generation, text = self._record.read()
        if text is None:
            return generation, None
        try:
            return generation, PublicationLog.from_json(text, str(self._record.file(generation)))
        except StorageError as error:
            with suppress(ValueError, TypeError, KeyError):
                if json.loads(text)["format"] > 1:
                    raise  # A later release wrote it, and would not want it rebuilt.
            log.warning("%s. The manifests serve instead.", error)
            return generation, None

    def _rebuilt_ledger(self) -> PublicationLog:
        """A lost ledger must not cost the kept versions, so they are listed again from their manifests."""
        entries = []
        for file in self.backend.manifests.glob("[0-9a-f]" * 64 + "-" + "[0-9a-f]" * 8 + ".json"):
            manifest = read_manifest(file)
            if manifest and manifest.sha256 == file.name[:64]:
                entry = Entry.new(file.name[:64], manifest.bytes, manifest)
                entries.append(entry.model_copy(update={"name": file.name.removesuffix(".json")}))
        ledger = PublicationLog()
        for entry in sorted(entries, key=lambda entry: entry.at):
            ledger = ledger.with_entry(entry)
        return ledger


def _kept(files: list[Address], suffix: str) -> Iterator[Address]:
    return (file for file in files if file.name.endswith(suffix) and _KEPT_NAME.fullmatch(file.name))


def _others(files: list[Address], names: set[str]) -> Iterator[Address]:
    return (file for file in files if file.name.partition(".")[0] not in names)
