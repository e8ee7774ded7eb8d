"""Topology rules. `measures.find_defects` runs the same measures on shapes in memory."""

from airflow_gpkg_quality.rules.topology.rules import RULES

__all__ = ["RULES"]
