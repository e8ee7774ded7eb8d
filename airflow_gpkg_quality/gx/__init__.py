"""Great Expectations on GeoPackages. Importing this imports GX, and registers the geometry expectations."""

from airflow_gpkg_quality.gx.column_expectations import (
    ExpectColumnGeometriesToBeOfType,
    ExpectColumnGeometriesToBePresent,
    ExpectColumnGeometriesToBeReadable,
    ExpectColumnGeometriesToBeUnique,
    ExpectColumnGeometriesToBeValid,
    ExpectColumnGeometriesToBeWithinExtent,
    ExpectColumnGeometriesToHaveDimensions,
    ExpectColumnGeometriesToHavePrecision,
)
from airflow_gpkg_quality.gx.export import contract_suite
from airflow_gpkg_quality.gx.frames import read_layer
from airflow_gpkg_quality.gx.results import business_ids, escape_results
from airflow_gpkg_quality.gx.table_expectations import (
    ExpectTableCrsToBe,
    ExpectTableTopologyCountToBeBetween,
)
from airflow_gpkg_quality.gx.workflow import add_checkpoint, load_batch

__all__ = [
    "ExpectColumnGeometriesToBeOfType",
    "ExpectColumnGeometriesToBePresent",
    "ExpectColumnGeometriesToBeReadable",
    "ExpectColumnGeometriesToBeUnique",
    "ExpectColumnGeometriesToBeValid",
    "ExpectColumnGeometriesToBeWithinExtent",
    "ExpectColumnGeometriesToHaveDimensions",
    "ExpectColumnGeometriesToHavePrecision",
    "ExpectTableCrsToBe",
    "ExpectTableTopologyCountToBeBetween",
    "add_checkpoint",
    "business_ids",
    "contract_suite",
    "escape_results",
    "load_batch",
    "read_layer",
]
