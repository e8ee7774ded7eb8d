"""Rules about attribute values, judged as they are stored."""

from airflow_gpkg_quality.rules.column.readers import Portable, Visible
from airflow_gpkg_quality.rules.column.schema import Present, StoredType
from airflow_gpkg_quality.rules.column.sql import Sql
from airflow_gpkg_quality.rules.column.values import Allowed, Pattern, Range, Required
from airflow_gpkg_quality.rules.column.whole import Fresh, Unique

RULES = (Present, Visible, StoredType, Portable, Required, Unique, Range, Pattern, Allowed, Fresh, Sql)
