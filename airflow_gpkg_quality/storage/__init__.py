"""Every address that we read or write, local or remote."""

from airflow_gpkg_quality.storage.address import Address, NotFoundError, Stat
from airflow_gpkg_quality.storage.locating import Location, locate, resolve_urls_with
from airflow_gpkg_quality.storage.run_folder import WorkFolder, safe_name

__all__ = [
    "Address",
    "Location",
    "NotFoundError",
    "Stat",
    "WorkFolder",
    "locate",
    "resolve_urls_with",
    "safe_name",
]
