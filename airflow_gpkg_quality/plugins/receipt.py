"""The proof, kept beside a page, that a run wrote it. An XCom is no proof: users can edit those."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING, Any, Literal

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.manifest import Stored
from airflow_gpkg_quality.reports.page_data import FINDINGS_FILE
from airflow_gpkg_quality.reports.summary import RunSummary
from airflow_gpkg_quality.reports.wording import Standing
from airflow_gpkg_quality.storage import Address, NotFoundError, locate
from airflow_gpkg_quality.storage.locating import URL

if TYPE_CHECKING:
    from airflow_gpkg_quality.results import Report

WAITING = "waiting"
_QUALIFIERS = {
    Standing.OVERRIDDEN: " by override",
    Standing.WARNING: " with warnings",
    Standing.SAMPLED: ", checked in part",
}
_SUFFIX = ".receipt.json"
_APPLICATION_ID_OFFSET = 68
_LARGEST_RECEIPT_BYTES = 64_000
_LARGEST_PAGE_BYTES = 50_000_000
# With any other scheme, an address could make the API server call a host of the forger's choice.
_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "abfs", "abfss", "az")


class Receipt(Stored):
    format: Literal[1] = 1
    dag_id: str
    run_id: str
    sha256: str
    # Neither is known for a page on many datasets.
    dataset: str | None = None
    status: str | None = None
    # The rest is missing from the receipts of version 0.1.0.
    standing: Standing | None = None
    task_id: str | None = None
    map_index: int = -1
    # All the tasks of the gate that the page is about.
    gate_tasks: tuple[str, ...] | None = None

    @property
    def has_failed(self) -> bool:
        return self.status in ("blocked", "failed")

    @property
    def tone(self) -> Standing:
        return self.standing or (Standing.FAILED if self.has_failed else Standing.PASSED)

    @property
    def words(self) -> str:
        """The status, with whatever keeps it from being a clean pass."""
        if self.status == WAITING:
            return "waiting for approval"
        is_pass = self.status in ("passed", "published", "unchanged")
        return f"{self.status}{_QUALIFIERS.get(self.tone, '') if is_pass else ''}"


def write_receipt(page: Address, dag_id: str, run_id: str, report: Report | None, **facts: Any) -> None:
    """Write the page's receipt. `facts` are other fields of it, and win over what the report says."""
    if report is not None:
        verdict = "passed" if report.passed else "failed"
        status = report.publication.status if report.publication else verdict
        facts = {
            "dataset": report.dataset,
            "status": status,
            "standing": RunSummary.of(report).standing,
        } | facts
    sha256 = hashlib.sha256(page.read_bytes()).hexdigest()
    receipt = Receipt(dag_id=dag_id, run_id=run_id, sha256=sha256, **facts)
    page.beside(_SUFFIX).write_bytes(receipt.model_dump_json().encode())


def receipt_beside(address: str) -> Receipt:
    """Raises a `GpkgQualityError` unless some run left a page at `address`."""
    if (url := URL.fullmatch(address)) and url["scheme"] not in _OBJECT_STORES:
        raise StorageError(f"Reports are not served from {url['scheme']}:// addresses")
    file = locate(address).beside(_SUFFIX)
    return Receipt.from_json(_read(file, _LARGEST_RECEIPT_BYTES), str(file))


def read_receipt(address: str, dag_id: str, run_id: str) -> Receipt:
    """Raises a `GpkgQualityError` unless that run left a page at `address`."""
    receipt = receipt_beside(address)
    if (receipt.dag_id, receipt.run_id) != (dag_id, run_id):
        raise StorageError(f"{address} was written by another run")
    return receipt


def read_page(address: str, receipt: Receipt) -> bytes:
    page = _read(locate(address), _LARGEST_PAGE_BYTES)
    if hashlib.sha256(page).hexdigest() != receipt.sha256:
        raise StorageError(f"{address} has changed since the run wrote it")
    return page


def findings_beside(page: str) -> Address:
    """Return the `findings.gpkg` of a page that has a receipt. Raises a `GpkgQualityError` if it has none."""
    file = locate(page).parent / FINDINGS_FILE
    found, is_link = file.stat(), bool(file.local_path and file.local_path.is_symlink())
    # No hash vouches for this file, so it must not stand for another one of the API server's.
    if is_link or not (found and found.size) or file.read_range(_APPLICATION_ID_OFFSET, 4) != b"GPKG":
        raise NotFoundError(f"There is no GeoPackage at {file}")
    return file


def _read(file: Address, most_bytes: int) -> bytes:
    found = file.stat()
    # A pipe or a device has no size, and reading it might never end.
    if found is None or not 0 < found.size <= most_bytes:
        raise NotFoundError(f"There is no file of 1 to {most_bytes:,} bytes at {file}")
    return file.read_bytes()
