"""Give a check what it compares with: a manifest and, where they can be had, the features' fingerprints."""

from __future__ import annotations

import json
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.gate.measuring import EarlierFile, scratch_file
from airflow_gpkg_quality.gate.opening import find_damage
from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.storage import Address, Location, locate

if TYPE_CHECKING:
    from airflow_gpkg_quality.publication import Destination
    from airflow_gpkg_quality.publication.baseline import Baseline

# What a user may name as the baseline. False says that no other destination is one.
BaselineSource = Location | Manifest | Literal[False] | None


def with_baseline(request: Request, baseline: Location | Manifest, stack: ExitStack) -> Request:
    """Return the request with a baseline: a manifest, a report that holds one, or a GeoPackage to measure.

    `stack` holds the files that the check needs, and must stay open until it is over.
    """
    if isinstance(baseline, Manifest):
        manifest = baseline
    elif not (address := locate(baseline)).name.lower().endswith((".gpkg", ".zip")):
        manifest = _read_manifest(address)
    else:
        file = EarlierFile(address, request, stack)
        measured, fault = file.measure()
        if measured is None:
            raise StorageError(str(fault))
        manifest, request = (
            measured,
            replace(request, published=file.features(), fingerprints=scratch_file(stack)),
        )
    return replace(request, baseline=manifest, earlier=(manifest,))


def with_published(
    request: Request, destination: Destination, found: Baseline, stack: ExitStack
) -> tuple[Request, str]:
    """Return the request with a destination's baseline, and a note that says where it came from."""
    manifest, fault, note = found.manifest, None, f"Baseline: {found.source}."
    if found.first_run:
        note = f"First run: {found.source}, so there is nothing to compare with."
    file = EarlierFile(found.file, request, stack)
    if manifest and manifest.sha256:
        file.load(destination.fingerprints_of(manifest.sha256))
    reads_all = request.sample is None
    if found.file and (manifest is None or (reads_all and (file.layers is None or manifest.scope != "full"))):
        # What can still be counted in a damaged file is no measure of what was published.
        fault = find_damage(found.file, request.workers) if found.earlier and not manifest else None
        measured, fault = (None, fault) if fault else file.measure()
        if measured:
            manifest = _completed(manifest, found.without_additions(measured))
            if found.file.local_path is None and measured.sha256:
                # Now, so that a run that is blocked does not leave the download to be repeated.
                destination.keep_fingerprints(measured.sha256, locate(file.scratch))
        elif found.earlier and not manifest:
            manifest = found.earlier[0]
            note = f"Baseline: the last published manifest, since {found.file} is unsound: {fault}."
    elif manifest is None and not found.first_run:
        fault, note = found.source, f"No baseline: {found.source}."
    request = replace(
        request,
        baseline=manifest,
        earlier=found.earlier or ((manifest,) if manifest else ()),
        baseline_fault=None if manifest else fault,
        first_run=found.first_run,
        published=file.features(),
        fingerprints=scratch_file(stack),
    )
    return request, note


def _completed(manifest: Manifest | None, measured: Manifest) -> Manifest:
    """Return the manifest to compare with. One made from some of the rows has no extent or profile."""
    if manifest is None:
        return measured
    layers = manifest.layers if manifest.scope == "full" else measured.layers
    content = measured.content if measured.sha256 == manifest.sha256 else manifest.content
    return manifest.model_copy(update={"layers": layers, "content": content})


def _read_manifest(address: Address) -> Manifest:
    try:
        document = json.loads(address.read_bytes())
    except ValueError as error:
        raise StorageError(f"the baseline {address} is not a manifest: {error}") from error
    inner = document.get("manifest", document) if isinstance(document, dict) else document
    return Manifest.from_json(json.dumps(inner), str(address))
