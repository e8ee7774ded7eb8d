"""Choose the publication that a delivery is compared with: its destination's, or an earlier release."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.gate.naming import DatasetNames
from airflow_gpkg_quality.manifest import Run, utc_now
from airflow_gpkg_quality.publication import Baseline, Destination
from airflow_gpkg_quality.publication.log import HISTORY_LENGTH
from airflow_gpkg_quality.publication.releases import dated_releases, manifests_of, named_releases
from airflow_gpkg_quality.storage import Address, Location


@dataclass(frozen=True)
class Series:
    """What makes other destinations releases of the same dataset, besides a date in their addresses."""

    # The name that the user gave the dataset, and the history that knows which files had it.
    name: str | None = None
    history: Location | None = None

    def baseline(
        self, destination: Destination, own: Baseline, run: Run | None
    ) -> tuple[Destination, Baseline]:
        """Return the destination to compare with and its baseline, given the delivery's `own` destination's.

        That is the nearest earlier release if nothing was published at `destination` before.
        """
        if not own.first_run:
            with suppress(StorageError):  # Earlier releases only add to what is known to be usual.
                own = _with_earlier(own, dated_releases(destination.address))
            return destination, own
        for releases in self._releases(destination.address, run):
            for address in releases:
                release = Destination(address)
                if not (found := release.baseline()).first_run:
                    source = f"the earlier release {release}, by {found.source}"
                    return release, _with_earlier(replace(found, source=source), releases)
        return destination, own

    def _releases(self, file: Address, run: Run | None) -> Iterator[Iterator[Address]]:
        """Yield each way to find the earlier releases, nearest first. The next serves if one finds none."""
        yield dated_releases(file)
        if self.name:
            recorded = []
            with suppress(StorageError):  # A history that is out of reach stops no publication.
                recorded = DatasetNames(self.history).files_called(self.name, file) if self.history else []
            yield iter(named_releases(file, self.name, recorded, run.at if run else utc_now()))


def _with_earlier(baseline: Baseline, releases: Iterator[Address]) -> Baseline:
    """Add the manifests of the releases before a baseline, from which the drift rules learn what is usual."""
    if not baseline.earlier:
        return baseline
    more = manifests_of(islice(releases, max(0, HISTORY_LENGTH - len(baseline.earlier))))
    return replace(baseline, earlier=(*baseline.earlier, *more))
