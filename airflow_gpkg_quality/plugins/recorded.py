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
from airflow_gpkg_quality.plugins.receipt import WAITING, Receipt, findings_beside, read_page, read_receipt
from airflow_gpkg_quality.reports.wording import Standing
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
    def task(self) -> str:
        return self.task_id if self.map_index < 0 else f"{self.task_id}[{self.map_index}]"

    @property
    def label(self) -> str:
        return (self.receipt and self.receipt.dataset) or self.task

    @property
    def rank(self) -> int:
        """The place in the list: a summary of the others, then what waits, then the rest, worst first."""
        if self.receipt is None:
            return len(Standing)
        if self.receipt.status in (None, WAITING):
            return -1 if self.receipt.status else -2
        return list(Standing).index(self.receipt.tone)

    def is_of_gate(self, task_id: str) -> bool:
        """Whether it is the report of the gate that has this task. Only a gate's last task writes one."""
        if self.receipt and self.receipt.gate_tasks is not None:
            return task_id in self.receipt.gate_tasks
        # An old or lost receipt names no tasks, but `quality_gate` puts them in a group.
        group = task_id.rpartition(".")[0]
        return bool(group) and group == self.task_id.rpartition(".")[0]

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
        reports = [one for one in reports if one.map_index == map_index]
        reports = [one for one in reports if one.task_id == task_id] or reports

    def confirmed(report: TaskReport) -> TaskReport:
        with _refusal_logged(report):
            return replace(report, receipt=read_receipt(report.address, dag_id, run_id))
        return report

    latest = {one.address: one for one in reports}
    with ThreadPoolExecutor(_READERS) as readers:
        reports = sorted(readers.map(confirmed, latest.values()), key=lambda one: (one.rank, one.label))
    return [one for one in reports if task_id is None or task_id == one.task_id or one.is_of_gate(task_id)]


@contextmanager
def _refusal_logged(report: TaskReport) -> Iterator[None]:
    """The viewer is not told the cause, or a forged XCom would show which files exist."""
    try:
        yield
    except GpkgQualityError as error:
        log.warning("The report of %s is not served: %s", report.task_id, log_safe(error))
