"""What a destination adds to a scan: the baseline before it, and afterwards whether the data is known."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.gate.baseline import BaselineSource, with_published
from airflow_gpkg_quality.gate.measuring import scratch_file
from airflow_gpkg_quality.gate.old_faults import with_old_faults
from airflow_gpkg_quality.gate.releases import Series
from airflow_gpkg_quality.gate.sameness import recognise, without_size_drift
from airflow_gpkg_quality.gate.zipping import require_room_for_attachments, zip_judged
from airflow_gpkg_quality.geopackage.archive import is_zip_name
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.manifest import Manifest, Run
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.results import Report


class PublicationTarget:
    """What a destination holds for one scan. Call `prepare` before the check, and `recognise` after."""

    def __init__(
        self,
        destination: Destination,
        baseline: BaselineSource,
        series: Series | None,
        hint: Manifest | None,
        run: Run | None,
    ) -> None:
        self._destination, self._own = destination, destination.baseline(hint, run)
        self._is_baseline_given = baseline is not None and baseline is not False
        # The destination to compare with, which may be an earlier release, and what it holds.
        self._compared, self._found = destination, self._own
        if baseline is None:
            self._compared, self._found = (series or Series()).baseline(destination, self._own, run)

    def prepare(self, request: Request, stack: ExitStack) -> tuple[Request, list[str]]:
        """Return the request for a check that may publish, and the notes for its report."""
        require_room_for_attachments(request.contract, self._destination.address)
        notes, request = [], replace(request, digests=request.sample is None)
        if request.incremental:
            # The comparison reads every row anyway, and an old row may fail today or have been overridden.
            request = replace(request, incremental=False)
            notes.append("Every row was checked, as it is in an incremental run that has a destination.")
        if self._is_baseline_given:
            request = replace(request, fingerprints=request.fingerprints or scratch_file(stack))
            return request, ["Baseline: the one that was given, in place of the published file.", *notes]
        request, note = with_published(request, self._compared, self._found, stack)
        return request, [note, *notes]

    def recognise(
        self, package: Package, report: Report, request: Request, dataset: str, stack: ExitStack
    ) -> tuple[Report, dict[str, Any]]:
        """Return the report with its manifest completed, and the destination's fields of `ScanResult`."""
        name, can_be_published = self._destination.address.name, report.manifest.sha256 and not package.damage
        if is_zip_name(name) and can_be_published:
            zipped = zip_judged(
                package, report.manifest, name, scratch_file(stack).with_name("published.zip")
            )
            report = report.model_copy(update={"manifest": zipped})
        known = recognise(package, report, request, self._compared, self._found.ledger)
        if known.is_published and not self._is_baseline_given:
            report = without_size_drift(report)
        if self._found.file and not self._is_baseline_given:
            report = with_old_faults(report, request, self._found.file)
        manifest = report.manifest.model_copy(update={"dataset": dataset, "content": known.content})
        return report.model_copy(update={"manifest": manifest}), {
            "fingerprints": str(request.fingerprints) if report.scope == "full" else None,
            "destination": str(self._destination),
            "baseline_sha256": self._own.sha256,
            "earlier_release": None if self._compared is self._destination else str(self._compared),
            "rolled_back": known.withdrawn_sha256 is not None,
            "withdrawn_sha256": known.withdrawn_sha256,
            "rollback": known.rollback,
        }
