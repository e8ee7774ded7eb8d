"""Reading a delivery without dropping the SQLite locks that our caller holds on it."""

from __future__ import annotations

from collections.abc import Generator
from functools import partial

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.geopackage.locks import may_hold_locks
from airflow_gpkg_quality.storage import Address, NotFoundError
from airflow_gpkg_quality.storage.address import CHUNK_BYTES
from airflow_gpkg_quality.storage.local import LocalAddress
from airflow_gpkg_quality.workers import in_order


class _ReadByWorker(LocalAddress):
    def chunks(self) -> Generator[bytes, None, None]:
        if not may_hold_locks(str(self.local_path)):
            yield from super().chunks()
            return
        if (found := self.stat()) is None:
            raise NotFoundError(f"Cannot read {self}: No such file or directory")
        reads = [partial(self.read_range, start, CHUNK_BYTES) for start in range(0, found.size, CHUNK_BYTES)]
        with self.explained("read"):
            yield from in_order(reads, limits.job_seconds(CHUNK_BYTES), workers=1)


def read_by_worker(file: Address) -> Address:
    """Return the same file, with its `chunks` read by another process if this one has it open."""
    return _ReadByWorker(file.local_path) if file.local_path else file
