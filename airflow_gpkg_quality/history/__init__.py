"""A log of every run, in Parquet, and the signals that are read from it."""

from airflow_gpkg_quality.history.store import History

__all__ = ["History"]
