"""Putting a judged file in front of its consumers, and taking it back."""

from airflow_gpkg_quality.publication.baseline import Baseline
from airflow_gpkg_quality.publication.commit import Published
from airflow_gpkg_quality.publication.destination import Destination
from airflow_gpkg_quality.publication.quarantine import quarantine
from airflow_gpkg_quality.publication.verification import Verification
from airflow_gpkg_quality.publication.versions import Version

__all__ = ["Baseline", "Destination", "Published", "Verification", "Version", "quarantine"]
