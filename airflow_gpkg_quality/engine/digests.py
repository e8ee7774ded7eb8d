"""The digests by which a destination recognises the same data in other bytes."""

from __future__ import annotations

import hashlib
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.comparison.content import describe_content
from airflow_gpkg_quality.comparison.store import read_fingerprints
from airflow_gpkg_quality.errors import CannotJudge
from airflow_gpkg_quality.geopackage.archive import Archive
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.manifest import Content, Manifest
from airflow_gpkg_quality.workers import run_isolated


def content_of(package: Package, manifest: Manifest, fingerprints: Path | None) -> Content | None:
    """Return the digests of a file whose rows were just scanned, or None if a part of it cannot be read."""

    def describe() -> Content:
        layers = read_fingerprints(fingerprints) if fingerprints and fingerprints.exists() else None
        content = describe_content(package, manifest.layers, layers or {})
        return with_attachments(content, package.snapshot.zip) if package.snapshot.zip else content

    with suppress(sqlite3.Error, CannotJudge):
        return run_isolated(describe, limits.job_seconds(package.snapshot.bytes))
    return None


def with_attachments(content: Content, zipped: Path) -> Content:
    """Add a zip's other files to the digests, so that a new photo under an old name is new data."""
    with closing(Archive(zipped)) as archive:
        if (others := archive.digest_of_others()) is None:
            return content
    digests = {name: hashlib.sha256(f"{own} {others}".encode()).hexdigest()[:32] for name, own in content}
    return Content(**digests)
