"""The reports that one DAG run recorded."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from airflow_gpkg_quality.airflow_internals import xcoms_of_run
from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.plugins.link import REPORT_KEY
from airflow_gpkg_quality.plugins.receipt import Receipt, read_page, read_receipt
from airflow_gpkg_quality.reports.text import log_safe

log = logging.getLogger(__name__)

_READERS = 8


@dataclass(frozen=True)
class Claim:
    """An XCom, which says that a task left a report at `address`."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    address: str


@dataclass(frozen=True)
class Recorded:
    claim: Claim
    # None if the storage does not bear the claim out.
    receipt: Receipt | None

    @property
    def label(self) -> str:
        task, index = self.claim.task_id, self.claim.map_index
        return (self.receipt and self.receipt.dataset) or (task if index < 0 else f"{task}[{index}]")

    @property
    def rank(self) -> int:
        """A summary of the others, then failures, then the rest."""
        if self.receipt is None:
            return 3
        return 0 if self.receipt.status is None else 1 if self.receipt.has_failed else 2

    def page(self) -> bytes | None:
        try:
            return read_page(self.claim.address, self.receipt) if self.receipt else None
        except GpkgQualityError as error:
            _log_refusal(self.claim, error)
            return None


def claims_of(dag_id: str, run_id: str) -> list[Claim]:
    """The reports that the run's tasks say they wrote, oldest first."""
    xcoms = xcoms_of_run(dag_id, run_id, REPORT_KEY)
    return [Claim(dag_id, run_id, task_id, map_index, str(value)) for task_id, map_index, value in xcoms]


def of_task(claims: list[Claim], task_id: str, map_index: int) -> list[Claim]:
    """The task's own or, since only a gate's last task writes the report, those of its group."""
    alongside = [claim for claim in claims if claim.map_index == map_index]
    own = [claim for claim in alongside if claim.task_id == task_id]
    group = task_id.rpartition(".")[0]
    return own or [claim for claim in alongside if claim.task_id.rpartition(".")[0] == group]


def verified(claims: Iterable[Claim]) -> list[Recorded]:
    """One for each address, in the order in which a reader wants them."""
    latest = {claim.address: claim for claim in claims}
    with ThreadPoolExecutor(_READERS) as readers:
        return sorted(readers.map(_verified, latest.values()), key=lambda one: (one.rank, one.label))


def _verified(claim: Claim) -> Recorded:
    try:
        return Recorded(claim, read_receipt(claim.address, claim.dag_id, claim.run_id))
    except GpkgQualityError as error:
        _log_refusal(claim, error)
        return Recorded(claim, None)


def _log_refusal(claim: Claim, error: GpkgQualityError) -> None:
    """The viewer is not told, or a forged XCom would show which files exist."""
    log.warning("The report of %s %s is not served: %s", claim.dag_id, claim.task_id, log_safe(error))
