"""Add a run of the gate to the history, also when it was killed just after it had published."""

from __future__ import annotations

import json
from contextlib import suppress

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.manifest import Run
from airflow_gpkg_quality.results import Outcome, Report
from airflow_gpkg_quality.storage import Location, locate, safe_name

# The history holds counts, and no feature's id or value.
_NOT_IN_HISTORY = {"baseline": True, "results": {"__all__": {"fids", "ids", "examples"}}}


def add_to_history(history: Location, report: Report, step: str, page: str | None = None) -> None:
    """Record a run in place of its earlier try, unless that would erase the record of a publication."""
    from airflow_gpkg_quality.history import History  # Loads Arrow.

    outcome, run = report.publication, report.manifest.run
    pending = PendingRow(history, report, outcome.destination if outcome else None)
    pending.recover()
    repeated = report.manifest.sha256 if outcome and outcome.repeated else None
    if run and _published_by(run, history, str(report.dataset), step) - {repeated}:
        again = run.model_copy(update={"id": f"{run.id} (cleared)"})
        report = report.model_copy(update={"manifest": report.manifest.model_copy(update={"run": again})})
    History(history).append(report, step=step, page=page)
    if outcome and outcome.status == "published":
        pending.discard()


class PendingRow:
    """A run's results, left in the history's folder from just before its commit until they are recorded.

    A storage fault here stops no publication: it is reported when the run itself is recorded.
    """

    def __init__(self, history: Location, report: Report, destination: str | None) -> None:
        self._history, self._report, self._destination = history, report, destination or ""
        self._file = locate(history) / "pending" / f"{safe_name(self._destination)}.json"

    def write(self, step: str) -> None:
        results = self._report.model_dump(mode="json", exclude=_NOT_IN_HISTORY)  # type: ignore[arg-type]
        with suppress(StorageError):
            self._file.write_bytes(json.dumps({"format": 1, "step": step, "report": results}).encode())

    def discard(self) -> None:
        with suppress(StorageError):
            self._file.delete()

    def recover(self) -> None:
        """Record the earlier run that left its results here, if this run found that run's file published."""
        published = self._report.baseline
        if not (self._destination and published and published.run and published.publication):
            return
        with suppress(StorageError, ValueError, KeyError):
            stored = json.loads(self._file.read_bytes())
            earlier, step = Report.model_validate(stored["report"]), stored["step"]
            if (earlier.manifest.run, earlier.manifest.sha256) != (published.run, published.sha256):
                return
            if not _published_by(published.run, self._history, str(earlier.dataset), step):
                from airflow_gpkg_quality.history import History

                override = published.publication.override
                outcome = Outcome(
                    status="published", destination=self._destination, message="", override=override
                )
                History(self._history).append(earlier.model_copy(update={"publication": outcome}), step=step)
            self.discard()


def _published_by(run: Run, history: Location, dataset: str, step: str) -> set[str | None]:
    """Return the hashes of the files that the history says this run's step has published."""
    from airflow_gpkg_quality.history import History

    return {
        one.sha256
        for one in History(history).read(dataset, since=run.at).runs
        if (one.dag_id, one.run_id, one.step) == (run.dag_id, run.id, step) and one.outcome == "published"
    }
