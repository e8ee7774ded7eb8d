"""Putting a judged file in front of its consumers, and taking it back."""

from airflow_gpkg_quality.publication.baseline import Baseline
from airflow_gpkg_quality.publication.destination import Destination, Published, Verification, Version
from airflow_gpkg_quality.publication.quarantine import quarantine

__all__ = ["Baseline", "Destination", "Published", "Verification", "Version", "quarantine"]
