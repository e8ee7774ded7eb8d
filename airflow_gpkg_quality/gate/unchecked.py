"""Record a run that could not check its file, so that no page or history goes on showing the run before."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from airflow_gpkg_quality.contract.files import contract_files
from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.gate.verdict import dataset_name
from airflow_gpkg_quality.manifest import Manifest, Run, utc_now
from airflow_gpkg_quality.publication.outputs import require_apart
from airflow_gpkg_quality.results import VERIFICATION, Record, Report, Status
from airflow_gpkg_quality.storage import Address, Location, locate

if TYPE_CHECKING:
    from airflow_gpkg_quality.contract.model import Contract


def new_run(now: datetime) -> Run:
    """Identify a run that its caller gave no id."""
    return Run(id=f"{now:%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}")


def unchecked_report(
    error: Exception, path: str, manifest: Manifest, dataset: str | None, steward: str | None, verify: bool
) -> Report:
    """Describe a run that `error` ended before it had a verdict."""
    cause = error if isinstance(error, GpkgQualityError | OSError) else f"{type(error).__name__}: {error}"
    unreadable = Record(
        rule="file.readable",
        status=Status.ERRORED,
        severity=Severity.ERROR,
        message=f"could not be checked: {cause}",
        expectation="The check runs to its end",
    )
    unverified = Record(rule=VERIFICATION, status=Status.SKIPPED, severity=Severity.ERROR, message="not run")
    results = (unreadable, unverified) if verify else (unreadable,)
    return Report(path=path, dataset=dataset, steward=steward, results=results, manifest=manifest)


def report_files(report_dir: Location | None) -> dict[str, Address]:
    """The files that a report folder gets."""
    names = {"report page": "report.html", "findings file": "findings.gpkg", "JUnit file": "junit.xml"}
    return {role: locate(report_dir) / name for role, name in names.items()} if report_dir else {}


@dataclass
class RunOutputs:
    """The report folder and the history that a check or a publication owes an account to."""

    path: Location
    report_dir: Location | None
    history: Location | None
    dataset: str | None
    destination: Location | None = None
    verify: bool = False
    run: Run | None = None
    now: datetime | None = None
    steward: str | None = None
    # The other files that the run reads, by their roles. No report may replace one.
    inputs: dict[str, Location | None] = field(default_factory=dict)
    # What the run has written for itself.
    has_history: bool = False
    has_report: bool = False

    @property
    def step(self) -> str:
        return "check" if self.destination is None else "gate"

    @property
    def page(self) -> str | None:
        return str(report_files(self.report_dir)["report page"]) if self.report_dir else None

    def note_contract(self, contract: Contract) -> None:
        self.steward = contract.steward
        self.inputs |= contract_files(contract)

    def require_apart(self) -> None:
        """Raise `UsageError` if the report would replace a file that the run reads or publishes."""
        if self.report_dir:
            inputs = {"input": self.path, "destination": self.destination, **self.inputs}
            require_apart(inputs, report_files(self.report_dir))

    @contextmanager
    def recording_errors(self) -> Iterator[None]:
        """If the block raises, say so in the report and the history. The error goes on unchanged."""
        try:
            yield
        except Exception as error:
            if self.report_dir or self.history:
                report = self._report(error)
                for write in (self._write_history, self._write_report):
                    with suppress(GpkgQualityError, OSError):
                        write(report)
            raise

    def _report(self, error: Exception) -> Report:
        from airflow_gpkg_quality.gate.naming import DatasetNames

        path, dataset = "", self.dataset
        with suppress(GpkgQualityError):  # An address may be the very thing that is wrong.
            path = str(locate(self.path))
        with suppress(GpkgQualityError):
            file = locate(self.destination or self.path)
            dataset = dataset or (DatasetNames(self.history).of(file) if self.history else dataset_name(file))
        now = self.now or utc_now()
        manifest = Manifest(sha256=None, bytes=0, created_at=now, run=self.run or new_run(now))
        return unchecked_report(error, path, manifest, dataset, self.steward, self.verify)

    def _write_history(self, report: Report) -> None:
        if self.has_history or not (self.history and report.dataset):
            return
        from airflow_gpkg_quality.gate.recording import add_to_history
        from airflow_gpkg_quality.history import History  # Loads Arrow.

        # A mistyped name must not become a dataset that fails for ever.
        if report.dataset in History(self.history).datasets():
            add_to_history(self.history, report, self.step, self.page)

    def _write_report(self, report: Report) -> None:
        if self.report_dir and not self.has_report:
            from airflow_gpkg_quality.reports.directory import replace_report_directory  # Slow to load.

            self.require_apart()
            replace_report_directory(report, self.report_dir)
