"""The reports that one DAG run recorded."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace

from airflow_gpkg_quality.airflow_internals import xcoms_of_run
from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.plugins.link import REPORT_KEY
from airflow_gpkg_quality.plugins.receipt import Receipt, findings_beside, read_page, read_receipt
from airflow_gpkg_quality.storage import Address
from airflow_gpkg_quality.text import log_safe

log = logging.getLogger(__name__)

_READERS = 8


@dataclass(frozen=True)
class TaskReport:
    """A report that a task's XCom names."""

    task_id: str
    map_index: int
    address: str
    # None until the receipt in storage has confirmed the XCom.
    receipt: Receipt | None = None

    @property
    def label(self) -> str:
        task, index = self.task_id, self.map_index
        return (self.receipt and self.receipt.dataset) or (task if index < 0 else f"{task}[{index}]")

    @property
    def rank(self) -> int:
        """The place in the list: a summary of the others, then failures, then the rest."""
        if self.receipt is None:
            return 3
        return 0 if self.receipt.status is None else 1 if self.receipt.has_failed else 2

    def page(self) -> bytes | None:
        with _refusal_logged(self):
            return read_page(self.address, self.receipt) if self.receipt else None
        return None

    def findings(self) -> Address | None:
        with _refusal_logged(self):
            return findings_beside(self.address) if self.receipt else None
        return None


def reports_of(dag_id: str, run_id: str, task_id: str | None, map_index: int) -> list[TaskReport]:
    """List the reports of a run, or of one task of it, in the order in which a reader wants them."""
    reports = [
        TaskReport(task, index, str(value)) for task, index, value in xcoms_of_run(dag_id, run_id, REPORT_KEY)
    ]
    if task_id is not None:
        # Only a gate's last task writes the report, so its other tasks show that of their group.
        alongside, group = [one for one in reports if one.map_index == map_index], task_id.rpartition(".")[0]
        own = [one for one in alongside if one.task_id == task_id]
        reports = own or [one for one in alongside if one.task_id.rpartition(".")[0] == group]

    def confirmed(report: TaskReport) -> TaskReport:
        with _refusal_logged(report):
            return replace(report, receipt=read_receipt(report.address, dag_id, run_id))
        return report

    latest = {one.address: one for one in reports}
    with ThreadPoolExecutor(_READERS) as readers:
        return sorted(readers.map(confirmed, latest.values()), key=lambda one: (one.rank, one.label))


@contextmanager
def _refusal_logged(report: TaskReport) -> Iterator[None]:
    """The viewer is not told the cause, or a forged XCom would show which files exist."""
    try:
        yield
    except GpkgQualityError as error:
        log.warning("The report of %s is not served: %s", report.task_id, log_safe(error))
