"""The way back from a file that should not have been published."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_gpkg_quality.operators.assets import announce, outlet_for, stay_silent
from airflow_gpkg_quality.operators.base import GpkgOperator, current_run, given, history_folder, templatable

if TYPE_CHECKING:
    from airflow.sdk import Asset, Context


class GpkgRollbackOperator(GpkgOperator):
    """Restore a kept version, with the guarantees of a publication. A retry does not go back a second time.

    :param destination: The published file.
    :param to: The start of a kept version's hash. By default, the last judged one before the published one.
    :param reason: Recorded in the manifest.
    :param asset: The Asset that gets the event, if the gate was given one.
    :param history: The gate's, if it was given one. It knows what the dataset is called.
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
        from airflow_gpkg_quality.gate.verdict import dataset_name
        from airflow_gpkg_quality.publication import Destination

        destination = Destination(given("destination", self.destination), keep=None)
        names = DatasetNames(history_folder(self.history, self.work_dir))
        self.dataset = (
            self.dataset or names.recorded(destination.address) or dataset_name(destination.address)
        )
        to, reason = (str(value) if value else None for value in (self.to, self.reason))
        restored = roll_back(destination, to, reason, current_run(context))
        sha256 = restored.manifest.sha256
        if restored.outcome == "published":
            self.log.info("Rolled %s back to the version with hash %s", destination, sha256)
            announce(self, context, self.outlet, str(destination), restored.manifest, self.dataset)
        else:
            self.log.info("Unchanged: %s already is the version with hash %s", destination, sha256)
            stay_silent(self)
        return {
            "dataset": self.dataset,
            "destination": str(destination),
            "status": restored.outcome,
            "sha256": sha256,
        }
