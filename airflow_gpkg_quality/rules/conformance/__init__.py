"""`file.conformance`: the file against the numbered requirements of the GeoPackage standard."""

from airflow_gpkg_quality.rules.conformance.rule import Conformance

RULES = (Conformance,)
