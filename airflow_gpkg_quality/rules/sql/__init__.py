"""Rules that a contract writes in SQL."""

from airflow_gpkg_quality.rules.sql.rules import FileSql, LayerSql

RULES = (FileSql, LayerSql)
