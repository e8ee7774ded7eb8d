"""Decide what becomes of a scanned delivery, without changing anything."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.gate.override import ROLLBACK, beyond_override, refusal
from airflow_gpkg_quality.gate.verdict import ScanResult
from airflow_gpkg_quality.manifest import Manifest, Override
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.results import Report


@dataclass(frozen=True)
class Decision:
    # A delivery that is "approvable" is blocked too, but a person's override could pass it.
    action: Literal["publish", "approvable", "block"]
    # The override that passes the delivery, naming the rules that it passes.
    override: Override | None = None
    # A sentence on why the override that was asked for does not pass it.
    refusal: str = ""


def decide(scan: ScanResult, destination: Destination | None, override: Override | None = None) -> Decision:
    """Choose whether to publish, from the verdict, the override and what the destination holds."""
    report, refused = scan.report, ""
    # Without the second test, the next scheduled run would undo a rollback with the file in the inbox.
    if report.passed and not scan.rolled_back:
        return Decision("publish")
    if override:
        if not (reason := refusal(report, override, rolled_back=scan.rolled_back)):
            rules = (
                *dict.fromkeys(record.rule for record in report.blocking),
                *[ROLLBACK] * scan.rolled_back,
            )
            return Decision("publish", override.model_copy(update={"rules": rules}))
        refused = f"The override was refused: {reason}."
    is_published, manifest = find_published(report, destination)
    if manifest and (earlier := _earlier_override(report, manifest)):
        return Decision("publish", earlier)
    return Decision("block" if is_published or beyond_override(report) else "approvable", refusal=refused)


def find_published(report: Report, destination: Destination | None) -> tuple[bool, Manifest | None]:
    """Return whether the destination holds the delivery's data already, and its manifest if it is sound."""
    try:
        found = destination.verify(rehash=False) if destination else None
    except StorageError:
        found = None  # The fault must not hide the verdict, and this answer opens no gate.
    if found is None or found.sha256 is None:
        return False, None
    if found.entry and found.entry.holds(report.manifest.sha256, report.manifest.content):
        return True, found.manifest
    return found.sha256 == report.manifest.sha256, None


def _earlier_override(report: Report, published: Manifest) -> Override | None:
    """Return the override by which this data was published, if it passed every failure that it has now."""
    override = published.publication.override if published.publication else None
    if not (override and override.rules) or refusal(report, override.model_copy(update={"sha256": None})):
        return None
    # More offenders in the same data, as when a waiver has expired, were never shown to anyone.
    then, now = published.violations, report.manifest.violations
    return (
        override if all(then.get(record.key) == now.get(record.key) for record in report.blocking) else None
    )
