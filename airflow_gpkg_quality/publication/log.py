"""The stored list of what a destination has held."""

from __future__ import annotations

import re
import secrets
from datetime import timedelta
from typing import Literal

from pydantic import AwareDatetime, Field

from airflow_gpkg_quality.manifest import Manifest, Run, Stored, utc_now

HISTORY_LENGTH = 30
SHA256 = "[0-9a-f]{64}"


def has_measures(manifest: Manifest) -> bool:
    """Whether a manifest describes its layers. After a rollback to a file without one, it does not."""
    return bool(manifest.layers) or not (manifest.publication and manifest.publication.rollback)


class Entry(Stored):
    """One time that a file became the published one."""

    # Names its manifest. It starts with the hash, and is never used twice.
    name: str = Field(pattern=f"^{SHA256}-[0-9a-f]+$")
    bytes: int
    at: AwareDatetime
    run: Run | None = None
    replaced: str | None = Field(default=None, pattern=f"^{SHA256}$")
    rollback: bool = False
    # False for bytes that were found at the destination: an older file, an edit, or damage.
    judged: bool = True
    # Its `Stat.version` at the destination: while that stands, so does the hash.
    version: str | None = None

    @property
    def sha256(self) -> str:
        return self.name[:64]

    @property
    def name_for_replaced(self) -> str:
        """The name under which the replaced file is kept. No other publisher could write to it."""
        return f"{self.replaced}{self.name[64:]}"

    @classmethod
    def new(cls, sha256: str, size: int, manifest: Manifest | None) -> Entry:
        publication = manifest.publication if manifest else None
        replaced = publication.replaced if publication else None
        return cls(
            name=f"{sha256}-{secrets.token_hex(4)}",
            bytes=size,
            at=publication.at if publication else utc_now(),
            run=manifest.run if manifest else None,
            replaced=replaced if replaced and re.fullmatch(SHA256, replaced) else None,
            rollback=bool(publication and publication.rollback),
            judged=manifest is not None and has_measures(manifest),
        )

    def made_by(self, run: Run | None) -> bool:
        return bool(run and self.run and (run.id, run.dag_id) == (self.run.id, self.run.dag_id))


class PublicationLog(Stored):
    format: Literal[1] = 1
    # Makes each write unique, which a `VersionedRecord` needs.
    nonce: str = ""
    # Newest first.
    entries: tuple[Entry, ...] = ()
    # Written before the file is replaced. It counts from the moment that the destination has its bytes.
    pending: Entry | None = None
    # A run from before this time would put old data over new.
    not_before: AwareDatetime | None = None

    def with_entry(self, entry: Entry) -> PublicationLog:
        if entry.sha256 in self.judged():
            entry = entry.model_copy(update={"judged": True})
        ledger = self.model_copy(update={"entries": (entry, *self.entries), "pending": None})
        if entry.rollback:
            # Later than every run so far, even one dated ahead of this machine's clock.
            latest = max(entry.at, (self.not_before or entry.at) + timedelta(microseconds=1))
            return ledger.model_copy(update={"not_before": latest})
        return ledger.with_run(entry.run)

    def with_run(self, run: Run | None) -> PublicationLog:
        if run is None or (self.not_before and self.not_before >= run.at):
            return self
        return self.model_copy(update={"not_before": run.at})

    def with_newest(self, **facts: object) -> PublicationLog:
        newest = self.entries[0].model_copy(update=facts)
        return self.model_copy(update={"entries": (newest, *self.entries[1:])})

    def judged(self) -> set[str]:
        """The hashes of the files that the gate let through."""
        return {entry.sha256 for entry in self.entries if entry.judged}

    def lineage(self) -> list[Entry]:
        """List the entries that no rollback has undone, newest first."""
        standing: list[Entry] = []
        restored: str | None = None
        for entry in self.entries:
            if restored is None:
                standing.append(entry)
            if restored in (None, entry.sha256):
                restored = entry.sha256 if entry.rollback else None
        return standing

    def worth_keeping(self, keep: int) -> list[Entry]:
        """List the last `keep` judged files other than the newest."""
        distinct: dict[str, Entry] = {}
        for entry in self.entries:
            distinct.setdefault(entry.sha256, entry)
        judged = self.judged()
        return [entry for entry in list(distinct.values())[1:] if entry.sha256 in judged][:keep]
