"""Recognise a delivery that is the very file which is already published."""

from __future__ import annotations

from dataclasses import dataclass

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.gate.override import refusal
from airflow_gpkg_quality.manifest import Override
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.results import Report


@dataclass(frozen=True)
class InPlace:
    found: bool = False
    # The override by which it was published, if that passed every failure that it has now.
    override: Override | None = None


def find_in_place(report: Report, destination: Destination) -> InPlace:
    try:
        held = destination.verify(rehash=False)
    except StorageError:
        return InPlace()  # It must not hide the verdict, and this answer opens no gate.
    if held.sha256 is None or held.sha256 != report.manifest.sha256:
        return InPlace()
    manifest = held.manifest if held.ok else None
    override = manifest.publication.override if manifest and manifest.publication else None
    if not (manifest and override and override.rules) or refusal(report, override):
        return InPlace(found=True)
    # More offenders in the same bytes, as when a waiver has expired, were never shown to anyone.
    then, now = manifest.violations, report.manifest.violations
    same = all(then.get(record.key) == now.get(record.key) for record in report.blocking)
    return InPlace(found=True, override=override if same else None)
