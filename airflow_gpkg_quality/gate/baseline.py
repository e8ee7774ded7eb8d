"""Give a check what it compares with: a manifest and, where they can be had, the features' fingerprints."""

from __future__ import annotations

import json
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from airflow_gpkg_quality.comparison.files import PublishedFeatures
from airflow_gpkg_quality.comparison.fingerprints import Fingerprints
from airflow_gpkg_quality.comparison.store import read_fingerprints
from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.engine.run import check_package
from airflow_gpkg_quality.errors import GpkgQualityError, StorageError
from airflow_gpkg_quality.gate.opening import find_damage, opened
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.storage import Address, Location, NotFoundError, locate

if TYPE_CHECKING:
    from airflow_gpkg_quality.publication import Destination
    from airflow_gpkg_quality.publication.baseline import Baseline


def with_baseline(request: Request, baseline: Location | Manifest, stack: ExitStack) -> Request:
    """Return the request with a baseline: a manifest, a report that holds one, or a GeoPackage to measure.

    `stack` holds the files that the check needs, and must stay open until it is over.
    """
    if isinstance(baseline, Manifest):
        manifest = baseline
    elif not (address := locate(baseline)).name.lower().endswith(".gpkg"):
        manifest = _read_manifest(address)
    else:
        file = _EarlierFile(address, request, stack)
        measured, fault = file.measure()
        if measured is None:
            raise StorageError(str(fault))
        manifest, request = (
            measured,
            replace(request, published=file.features(), fingerprints=_scratch(stack)),
        )
    return replace(request, baseline=manifest, earlier=(manifest,))


def with_published(
    request: Request, destination: Destination, found: Baseline, stack: ExitStack
) -> tuple[Request, str]:
    """Return the request with a destination's baseline, and a note that says where it came from."""
    manifest, fault, note = found.manifest, None, f"Baseline: {found.source}."
    if found.first_run:
        note = f"First run: {found.source}, so there is nothing to compare with."
    file = _EarlierFile(found.file, request, stack)
    if manifest and manifest.sha256:
        file.load(destination.fingerprints_of(manifest.sha256))
    reads_all = request.sample is None and not request.incremental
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
        fingerprints=_scratch(stack),
    )
    return request, note


def _completed(manifest: Manifest | None, measured: Manifest) -> Manifest:
    """Return the manifest to compare with. One made from some of the rows has no extent or profile."""
    if manifest is None:
        return measured
    return manifest if manifest.scope == "full" else manifest.model_copy(update={"layers": measured.layers})


def _scratch(stack: ExitStack) -> Path:
    """Return the path for a file of fingerprints, in a new temporary folder."""
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpkg-quality-")), "fingerprints")


def _read_manifest(address: Address) -> Manifest:
    try:
        document = json.loads(address.read_bytes())
    except ValueError as error:
        raise StorageError(f"the baseline {address} is not a manifest: {error}") from error
    inner = document.get("manifest", document) if isinstance(document, dict) else document
    return Manifest.from_json(json.dumps(inner), str(address))


class _EarlierFile:
    """The file that a delivery is compared with. It is opened, and so downloaded, at most once."""

    def __init__(self, address: Address | None, request: Request, stack: ExitStack) -> None:
        self.address, self.stack = address, stack
        self.request = Request(
            request.contract, levels=(), now=request.now, workers=request.workers, progress=request.progress
        )
        self.layers: dict[str, Fingerprints] | None = None
        self._package: Package | None = None

    @cached_property
    def scratch(self) -> Path:
        return _scratch(self.stack)

    def load(self, stored: Address) -> None:
        """Use stored fingerprints, unless they are missing or damaged. They can be taken again."""
        with suppress(StorageError, OSError):
            # A copy, since a rival publisher may delete them.
            stored.copy_to(locate(self.scratch))
            self.layers = read_fingerprints(self.scratch)

    def measure(self) -> tuple[Manifest | None, str | None]:
        """Take the file's fingerprints, and return its manifest or else why it cannot be made."""
        assert self.address
        self.layers = None
        try:
            package = self._open(self.address)
        except NotFoundError as error:
            return None, str(error)
        report = check_package(package, self.address, replace(self.request, fingerprints=self.scratch))
        faults = [
            package.damage,
            *(record.message for record in report.blocking),
            *(
                f"the rows of layer {layer.name!r} cannot be read"
                for layer in package.catalogue.layers
                if not layer.fault and layer.name not in report.manifest.layers
            ),
        ]
        if fault := next(filter(None, faults), None):
            return None, f"{self.address} has no manifest and cannot be measured: {fault}"
        self.layers = read_fingerprints(self.scratch) if self.scratch.exists() else None
        if self.layers is None:
            raise StorageError(f"the fingerprints of {self.address} could not be written to {self.scratch}")
        return report.manifest.model_copy(update={"contract": None}), None

    def features(self) -> PublishedFeatures | None:
        if self.layers is None:
            return None
        is_at_hand = bool(self._package or (self.address and self.address.local_path))
        return PublishedFeatures(self.layers, lambda: self._package_for_examples, is_at_hand)

    @cached_property
    def _package_for_examples(self) -> Package | None:
        with suppress(GpkgQualityError):
            return self._open(self.address) if self.address else None
        return None

    def _open(self, address: Address) -> Package:
        self._package = self._package or self.stack.enter_context(opened(address, self.request))[0]
        return self._package
