"""The stored list of what a destination has held."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Literal

from pydantic import AwareDatetime, Field

from airflow_gpkg_quality.manifest import Content, Manifest, Run, Stored, utc_now

HISTORY_LENGTH = 30
SHA256 = "[0-9a-f]{64}"


def has_measures(manifest: Manifest) -> bool:
    """Whether a manifest describes its layers. After a rollback to a file without one, it does not."""
    return bool(manifest.layers) or not (manifest.publication and manifest.publication.rollback)


class Export(Stored):
    """A later delivery of the published data in other bytes, which shows that the data is still current."""

    sha256: str
    at: AwareDatetime = Field(default_factory=utc_now)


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
    content: Content | None = None
    last_export: Export | None = None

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
            content=manifest.content if manifest else None,
        )

    def holds(self, sha256: str | None, content: Content | None) -> bool:
        """Return whether a reader could not tell this file from the one with that hash and those digests."""
        return sha256 == self.sha256 or bool(
            content and self.content and content.visible == self.content.visible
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
            contents = (one.content for one in (entry, *self.entries) if one.sha256 == entry.sha256)
            entry = entry.model_copy(update={"judged": True, "content": next(filter(None, contents), None)})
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

    def with_contents(self, contents: Mapping[str, Content]) -> PublicationLog:
        """Add digests, by the hash of their file, to the judged entries that have none."""
        entries = (
            entry.model_copy(update={"content": entry.content or contents.get(entry.sha256)})
            if entry.judged
            else entry
            for entry in self.entries
        )
        return self.model_copy(update={"entries": tuple(entries)})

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

    def withdrawn(self) -> Iterator[Entry]:
        """Yield the judged entries that a rollback undid, and whose files have not been published since."""
        standing, published_since = {entry.name for entry in self.lineage()}, set()
        for entry in self.entries:
            if entry.name in standing:
                published_since.add(entry.sha256)
            elif entry.judged and entry.sha256 not in published_since:
                yield entry

    def comparable(self) -> list[Entry]:
        """List the entries that a delivery may repeat: the newest, if it was judged, and those withdrawn."""
        return [*(entry for entry in self.entries[:1] if entry.judged), *self.withdrawn()]

    def withdrawal(self, sha256: str | None, content: Content | None) -> Entry | None:
        """Return the entry at which a rollback withdrew this data, unless it has been published since."""
        withdrawn = {entry.name for entry in self.withdrawn()}
        for entry in (entry for entry in self.entries if entry.judged):
            is_same_data = content and entry.content and content.data == entry.content.data
            # To restore a file does not approve its data under the fids that were just withdrawn.
            if entry.holds(sha256, content) or (is_same_data and not entry.rollback):
                return entry if entry.name in withdrawn else None
        return None

    def worth_keeping(self, keep: int) -> list[Entry]:
        """List the last `keep` judged files other than the newest."""
        distinct: dict[str, Entry] = {}
        for entry in self.entries:
            distinct.setdefault(entry.sha256, entry)
        judged = self.judged()
        return [entry for entry in list(distinct.values())[1:] if entry.sha256 in judged][:keep]
