"""The way back from a file that should not have been published."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from airflow.sdk import Asset, Context

from airflow_gpkg_quality.operators.assets import announce, outlet_for
from airflow_gpkg_quality.operators.base import GpkgOperator, current_run, given, history_folder, templatable
from airflow_gpkg_quality.text import log_safe


class GpkgRollbackOperator(GpkgOperator):
    """Restore a kept version, with the guarantees of a publication. A retry does not go back a second time.

    :param destination: The published file.
    :param to: The start of a kept version's hash. By default, the last judged one before the published one.
    :param reason: Recorded in the manifest and the history, with the user who triggered the run.
    :param asset: The Asset that gets the event, if the gate was given one.
    :param history: The gate's, if it was given one. It names the dataset, and records the rollback.
    """

    template_fields: Sequence[str] = ("destination", "to", "reason", "history", *GpkgOperator.template_fields)

    def __init__(
        self,
        *,
        destination: Any,
        to: Any = None,
        reason: Any = None,
        asset: Asset | None = None,
        history: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.destination = templatable(destination)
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

        destination = Destination(
            given("destination", self.destination),
            keep=None,
            before_commit=lambda: self.require_running(context),
        )
        history = history_folder(self.history, self.work_dir)
        dataset = self.dataset or DatasetNames(history).of(destination.address)
        self.remember(dataset=dataset)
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
        return {"dataset": dataset, "destination": where, "status": restored.outcome, "sha256": sha256}
