"""Open a file so that it can be judged, and see whether it is damaged."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager

from airflow_gpkg_quality.contract.model import no_contract
from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.engine.run import check_package
from airflow_gpkg_quality.errors import InputBusyError, InputError
from airflow_gpkg_quality.gate.deliveries import signature_of
from airflow_gpkg_quality.geopackage.package import Package, load_package
from airflow_gpkg_quality.geopackage.snapshot import take_snapshot
from airflow_gpkg_quality.results import Status
from airflow_gpkg_quality.storage import Address


@contextmanager
def opened(source: Address, request: Request) -> Iterator[tuple[Package, str]]:
    """Yield a snapshot of the file with its catalogue, and a signature of the state that it was in."""
    signature = None if source.local_path else signature_of(source)
    if signature == "":
        raise InputError(f"{source} does not exist")
    whole = request.sample is None or request.always_hash
    with source.local_file() as path, take_snapshot(path, self_contained=whole) as snapshot:
        if signature and signature != signature_of(source):
            raise InputBusyError(f"{source} was replaced while it was being downloaded")
        with closing(load_package(snapshot, request.workers)) as package:
            yield package, signature or snapshot.signature


def find_damage(file: Address, workers: int = 1) -> str | None:
    """Return why the file fails `file.readable` or `file.integrity`, if it does."""
    request = Request(no_contract(), levels=("file",), workers=workers)
    with opened(file, request) as (package, _):
        report = check_package(package, file, request)
    records = (report.record(rule) for rule in ("file.readable", "file.integrity"))
    return next((record.message for record in records if record.status is not Status.PASSED), None)
