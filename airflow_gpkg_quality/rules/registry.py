"""Every rule, listed once, in the order of the report."""

from airflow_gpkg_quality.contract.model import Contract
from airflow_gpkg_quality.rules import (
    column,
    conditions,
    conformance,
    drift,
    file,
    geometry,
    gx,
    layer,
    relations,
    topology,
)
from airflow_gpkg_quality.rules.base import Rule

RULES: tuple[type[Rule], ...] = (
    *file.RULES,
    *conformance.RULES,
    *layer.RULES,
    conditions.Conditions,
    *column.RULES,
    *gx.RULES,
    *relations.RULES,
    *geometry.RULES,
    *topology.RULES,
    *drift.RULES,
)


def rules_for(contract: Contract) -> tuple[type[Rule], ...]:
    """The rules that a check with this contract plans."""
    return RULES
