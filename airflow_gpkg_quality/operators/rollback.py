"""The way back from a file that should not have been published."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset, Context

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.operators.arguments import given, templatable
from airflow_gpkg_quality.operators.assets import announce, outlet_for
from airflow_gpkg_quality.operators.base import GpkgOperator, current_run, history_folder
from airflow_gpkg_quality.operators.listing import published_files
from airflow_gpkg_quality.storage import Address, locate
from airflow_gpkg_quality.text import log_safe

if TYPE_CHECKING:
    from airflow_gpkg_quality.gate.naming import DatasetNames
    from airflow_gpkg_quality.publication import Published

_MOST_NAMED = 50


class GpkgRollbackOperator(GpkgOperator):
    """Restore a kept version, with the guarantees of a publication. A retry does not go back a second time.

    :param destination: The published file.
    :param folder: In place of `destination`, the folder in which `dataset` is published.
    :param to: The start of a kept version's hash. By default, the last judged one before the published one.
    :param reason: Recorded in the manifest and the history, with the user who triggered the run.
    :param asset: The Asset that gets the event, if the gate was given one.
    :param history: The gate's, if it was given one. It names the dataset, and records the rollback.
    """

    template_fields: Sequence[str] = (
        "destination",
        "folder",
        "to",
        "reason",
        "history",
        *GpkgOperator.template_fields,
    )

    def __init__(
        self,
        *,
        destination: Any = None,
        folder: Any = None,
        to: Any = None,
        reason: Any = None,
        asset: Asset | None = None,
        history: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if (destination is None) == (folder is None or self.dataset is None):
            raise ValueError(f"{self.task_id} needs either destination=, or folder= and dataset=")
        self.destination = templatable(destination)
        self.folder = templatable(folder)
        self.to = to
        self.reason = reason
        self.asset = asset
        self.history = templatable(history)
        self.outlet = asset or outlet_for(self, self.destination)
        self.outlets = [*self.outlets, self.outlet]

    def perform(self, context: Context) -> dict[str, Any]:
        from airflow_gpkg_quality.gate.naming import DatasetNames
        from airflow_gpkg_quality.gate.rollback import roll_back
        from airflow_gpkg_quality.publication import Destination

        history = history_folder(self.history, self.work_dir)
        names = DatasetNames(history)
        if self.folder is None:
            file = locate(given("destination", self.destination))
            dataset = self.dataset or names.of(file)
        else:
            file = _file_called(str(self.dataset).strip(), locate(given("folder", self.folder)), names)
            dataset = names.of(file)
        destination = Destination(file, keep=None, before_commit=lambda: self.require_running(context))
        self.remember(dataset=dataset, destination=str(destination))
        to, reason = (str(value) if value else None for value in (self.to, self.reason))
        run: Any = context["dag_run"]
        by = run.triggering_user_name or f"DAG {self.dag_id}"
        kept = None if self.history is False else history
        restored = roll_back(
            destination, to, reason, current_run(context), by=by, history=kept, dataset=dataset
        )
        sha256, where = restored.manifest.sha256, str(destination)
        for warning in restored.warnings.values():
            self.log.warning("%s", log_safe(warning))
        if restored.outcome == "published":
            self.log.info("Rolled %s back to the version with hash %s", log_safe(where), sha256)
            announce(self, context, self.outlet, where, restored.manifest, is_repeated=restored.repeated)
        else:
            self.log.info("Unchanged: %s already is the version with hash %s", log_safe(where), sha256)
            announce(self, context, self.outlet, where)
        self._write_page(context, dataset, where, restored)
        return {"dataset": dataset, "destination": where, "status": restored.outcome, "sha256": sha256}

    def _write_page(self, context: Context, dataset: str, destination: str, restored: Published) -> None:
        from airflow_gpkg_quality.reports.pages import PAGE_FILE
        from airflow_gpkg_quality.reports.rollback_page import render_rollback
        from airflow_gpkg_quality.reports.wording import Standing

        with self.optional_output(PAGE_FILE):
            page = self.create_run_folder(context, dataset) / PAGE_FILE
            page.write_bytes(render_rollback(dataset, destination, restored))
            changed = restored.outcome == "published"
            status, standing = (
                ("rolled back", Standing.WARNING) if changed else ("unchanged", Standing.SKIPPED)
            )
            self.announce_report(context, page, dataset=dataset, status=status, standing=standing)

    def get_openlineage_facets_on_start(self, *, succeeded: bool = False) -> Any:
        from airflow_gpkg_quality.operators.lineage.tasks import rollback_lineage

        return rollback_lineage(self.result.destination if succeeded else None)


def _file_called(name: str, folder: Address, names: DatasetNames) -> Address:
    """Find the one published file with the name that reports give its dataset, or with that path."""
    files = list(map(locate, published_files(folder)))
    recorded = {file: names.recorded(file) for file in files}
    paths = {f"{folder}/{name}", f"{folder}/{name}.gpkg"}
    found = (
        [file for file in files if recorded[file] == name]
        or [file for file in files if str(file) in paths]
        or [file for file in files if names.of(file) == name]
    )
    if not found:
        known = ", ".join(sorted({recorded[file] or names.of(file) for file in files})[:_MOST_NAMED])
        raise UsageError(f"No dataset in {folder} is called {name!r}. The datasets are: {known}")
    if len(found) > 1:
        choices = ", ".join(str(file).removeprefix(f"{folder}/") for file in found[-_MOST_NAMED:])
        raise UsageError(f"{len(found):,} files are called {name!r}. Give the path of one: {choices}")
    return found[0]
