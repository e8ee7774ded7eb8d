from airflow_gpkg_quality.rules.base import Rule

RULES: tuple[type[Rule], ...] = ()
