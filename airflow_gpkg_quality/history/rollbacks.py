"""Record a rollback in the history of its dataset."""

from __future__ import annotations

import logging

from airflow_gpkg_quality.gate.naming import DatasetNames
from airflow_gpkg_quality.gate.verdict import dataset_name
from airflow_gpkg_quality.history.store import History
from airflow_gpkg_quality.publication import Destination, Published
from airflow_gpkg_quality.reports.text import log_safe
from airflow_gpkg_quality.storage import Location

log = logging.getLogger(__name__)


def record_rollback(
    history: Location, destination: Destination, restored: Published, dataset: str | None = None
) -> None:
    """Add what `roll_back` returned to the history, under the name that the gate gave the dataset."""
    try:
        name = dataset or DatasetNames(history).recorded(destination.address)
        History(history).append_rollback(name or dataset_name(destination.address), restored.manifest)
    except Exception as error:
        # Consumers have the restored file, so to report a failure would be false.
        log.warning("The rollback is done, but not yet in the history: %s", log_safe(error))
