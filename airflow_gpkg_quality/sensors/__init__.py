"""Airflow sensors: for a delivery before the gate, and for a publication after it."""

from airflow_gpkg_quality.sensors.published import GpkgPublishedSensor
from airflow_gpkg_quality.sensors.ready import GpkgReadySensor

__all__ = ["GpkgPublishedSensor", "GpkgReadySensor"]
