"""Take the fingerprints and digests of a file that has none stored."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from airflow_gpkg_quality.comparison.files import PublishedFeatures
from airflow_gpkg_quality.comparison.fingerprints import Fingerprints
from airflow_gpkg_quality.comparison.store import read_fingerprints
from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.engine.run import check_package
from airflow_gpkg_quality.errors import GpkgQualityError, StorageError
from airflow_gpkg_quality.gate.opening import opened
from airflow_gpkg_quality.geopackage.package import Package, load_package
from airflow_gpkg_quality.geopackage.snapshot import Snapshot, take_snapshot
from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.storage import Address, NotFoundError, locate
from airflow_gpkg_quality.workers import in_parent


def scratch_file(stack: ExitStack) -> Path:
    """Return the path for a file of fingerprints, in a new temporary folder."""
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpkg-quality-")), "fingerprints")


class EarlierFile:
    """A file that a delivery is compared with. It is opened, and so downloaded, at most once.

    :param package: The file, if it is open already.
    """

    def __init__(
        self, address: Address | None, request: Request, stack: ExitStack, package: Package | None = None
    ) -> None:
        self.address, self.stack = address, stack
        self.request = Request(
            request.contract, levels=(), now=request.now, workers=request.workers, progress=request.progress
        )
        self.layers: dict[str, Fingerprints] | None = None
        self._package = package

    @cached_property
    def scratch(self) -> Path:
        return scratch_file(self.stack)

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
        report = check_package(
            package, self.address, replace(self.request, fingerprints=self.scratch, digests=True)
        )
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
        # Drift rules run in a worker, which has neither the storage's clients nor a way to clean up.
        fetch = in_parent(lambda: self._snapshot_for_examples)

        def package() -> Package | None:
            if self._package or (snapshot := fetch()) is None:
                return self._package
            return self.stack.enter_context(closing(load_package(snapshot)))

        is_at_hand = bool(self._package or (self.address and self.address.local_path))
        return PublishedFeatures(self.layers, cache(package), is_at_hand)

    @cached_property
    def _snapshot_for_examples(self) -> Snapshot | None:
        with suppress(GpkgQualityError, OSError):
            if self.address:
                path = self.stack.enter_context(self.address.local_file())
                return self.stack.enter_context(take_snapshot(path, self_contained=False))
        return None

    def _open(self, address: Address) -> Package:
        self._package = self._package or self.stack.enter_context(opened(address, self.request))[0]
        return self._package
