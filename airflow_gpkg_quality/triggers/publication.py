"""Whether a destination holds a publication that a consumer can use."""

from __future__ import annotations

import time
from dataclasses import dataclass

from airflow_gpkg_quality.triggers.watch import Watch, WatchResult


@dataclass(frozen=True)
class PublicationWatch(Watch):
    destination: str
    max_age_seconds: float | None = None
    # In seconds since 1970.
    since: float | None = None
    full_only: bool = False

    def look(self) -> WatchResult:
        from airflow_gpkg_quality.publication import Destination

        found = Destination(self.destination).verify(rehash=False)
        manifest = found.manifest
        if not (found.ok and manifest):
            return WatchResult(waiting=(found.message,))
        publication = manifest.publication
        # A rollback does not make old data new, but a new export of it does.
        at = publication.at if publication and not publication.rollback else manifest.created_at
        if found.entry and found.entry.last_export:
            at = max(at, found.entry.last_export.at)
        too_old = self.max_age_seconds is not None and time.time() - at.timestamp() > self.max_age_seconds
        if too_old or at.timestamp() < (self.since or 0):
            return WatchResult(waiting=(f"{self.destination} is too old: it dates from {at:%F %T %Z}",))
        if self.full_only and manifest.scope != "full":
            return WatchResult(
                waiting=(f"{self.destination} has had no full check: it was {manifest.scope}",)
            )
        return WatchResult(
            {
                "destination": self.destination,
                "sha256": manifest.sha256,
                "bytes": manifest.bytes,
                "scope": manifest.scope,
                "published_at": at.isoformat(),
                "rollback": bool(publication and publication.rollback),
            }
        )
