"""Rules that look beyond one layer. What only they need is imported when a contract uses them."""

from airflow_gpkg_quality.rules.base import Rule
from airflow_gpkg_quality.rules.relations.attachment import Attachment
from airflow_gpkg_quality.rules.relations.orphans import Orphans
from airflow_gpkg_quality.rules.relations.reference import Reference
from airflow_gpkg_quality.rules.relations.spatial import Count, Relation

RULES: tuple[type[Rule], ...] = (Reference, Orphans, Attachment, Relation, Count)
