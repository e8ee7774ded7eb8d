"""Rules that look beyond one layer. What only they need is imported when a contract uses them."""

from airflow_gpkg_quality.rules.base import Rule
from airflow_gpkg_quality.rules.relations.attachment import Attachment
from airflow_gpkg_quality.rules.relations.count import Count
from airflow_gpkg_quality.rules.relations.named import NamedRelations
from airflow_gpkg_quality.rules.relations.orphans import Orphans
from airflow_gpkg_quality.rules.relations.reference import Reference

RULES: tuple[type[Rule], ...] = (Reference, Orphans, Attachment, NamedRelations, Count)
