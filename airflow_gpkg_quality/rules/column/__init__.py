"""Rules about attribute values, judged as they are stored."""

from airflow_gpkg_quality.rules.column.allowed import Allowed
from airflow_gpkg_quality.rules.column.readers import Portable, Visible
from airflow_gpkg_quality.rules.column.schema import Present, StoredType
from airflow_gpkg_quality.rules.column.stored_measures import Equals
from airflow_gpkg_quality.rules.column.unique import Unique
from airflow_gpkg_quality.rules.column.values import Length, Pattern, Range, Required
from airflow_gpkg_quality.rules.column.whole import Fresh

RULES = (
    *(Present, Visible, StoredType, Portable, Required, Unique),
    *(Range, Length, Pattern, Allowed, Equals, Fresh),
)
