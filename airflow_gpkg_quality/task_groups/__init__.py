"""Ready-made groups of tasks: the gate, and the topology checks around a step."""

from airflow_gpkg_quality.task_groups.bracket import topology_bracket
from airflow_gpkg_quality.task_groups.gate import quality_gate

__all__ = ["quality_gate", "topology_bracket"]
