"""Build the zip for a destination that ends in `.zip`, from the bytes that were judged."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from airflow_gpkg_quality.contract.model import Contract
from airflow_gpkg_quality.engine.digests import with_attachments
from airflow_gpkg_quality.errors import InputBusyError, InputError, UnreadableError, UsageError
from airflow_gpkg_quality.geopackage.archive import Member, is_zip_name, write_archive
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.publication.reading import read_by_worker
from airflow_gpkg_quality.storage import Address, locate


def require_room_for_attachments(contract: Contract, destination: Address) -> None:
    """Refuse a destination that cannot carry the attachments which the contract publishes."""
    for layer in (*contract.layers.values(), *contract.every_layer):
        for column, setting in layer.attachments.items():
            if setting.publish and not setting.is_off and not is_zip_name(destination.name):
                raise UsageError(
                    f"The contract publishes the attachments in {column}, and only a zip can carry them. "
                    f"Give the destination {destination} a name that ends in .zip, or drop `publish: true`."
                )


def zip_judged(package: Package, manifest: Manifest, zip_name: str, path: Path) -> Manifest:
    """Zip the package and its attachments to `path`, and return the manifest that describes that zip."""
    snapshot = package.snapshot

    def judged_chunks() -> Iterator[bytes]:
        digest = hashlib.sha256()
        for chunk in read_by_worker(locate(snapshot.path)).chunks():
            digest.update(chunk)
            yield chunk
        if digest.hexdigest() != manifest.sha256:
            raise InputBusyError(f"{snapshot.input} was changed after its check began")

    attachments = {name: find() for name, find in package.attachments.items()}
    try:
        write_archive(path, zip_name, Member(snapshot.bytes, judged_chunks), attachments)
    except UnreadableError as error:
        raise InputError(f"Nothing was published: {error}") from error
    package.snapshot = zipped = replace(snapshot, zip=path)
    facts = {
        "sha256": zipped.sha256(),
        "bytes": path.stat().st_size,
        "unzipped_bytes": snapshot.bytes,
        "content": manifest.content and with_attachments(manifest.content, path),
    }
    return manifest.model_copy(update=facts)
