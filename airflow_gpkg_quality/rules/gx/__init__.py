"""Rules that Great Expectations runs. It is imported only for a layer that has one."""

from airflow_gpkg_quality.rules.base import Rule
from airflow_gpkg_quality.rules.gx.rule import Expectation

RULES: tuple[type[Rule], ...] = (Expectation,)
