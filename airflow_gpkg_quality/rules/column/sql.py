"""The rule for a layer's SQL, until this package's list of rules drops it."""

from airflow_gpkg_quality.rules.sql.rules import LayerSql

Sql = LayerSql
