"""The built-in rules, listed once in the order of the report, and those that extensions add."""

from inspect import isabstract, isclass

from airflow_gpkg_quality.contract.extensions import unusable
from airflow_gpkg_quality.contract.model import Contract
from airflow_gpkg_quality.rules import (
    column,
    conditions,
    conformance,
    drift,
    file,
    geometry,
    layer,
    names,
    relations,
    sql,
    topology,
)
from airflow_gpkg_quality.rules.base import Rule

RULES: tuple[type[Rule], ...] = (
    *file.RULES,
    *conformance.RULES,
    *layer.RULES,
    conditions.Conditions,
    *names.RULES,
    *column.RULES,
    *sql.RULES,
    *relations.RULES,
    *geometry.RULES,
    *topology.RULES,
    *drift.RULES,
)


def rules_for(contract: Contract) -> tuple[type[Rule], ...]:
    """The built-in rules, and those of the extensions that the contract uses. Raises `ContractError`."""
    by_id = {rule.id.casefold(): rule for rule in RULES}
    for name, extension in contract.extensions.items():
        for rule in extension.rules:
            if not (isclass(rule) and issubclass(rule, Rule) and hasattr(rule, "id")) or isabstract(rule):
                raise unusable(name, f"{rule!r} must be a Rule with an id, plan, expectation and evaluate")
            if (first := by_id.setdefault(rule.id.casefold(), rule)) is not rule:
                raise unusable(name, f"the rule id {rule.id!r} is taken by {first.__module__}")
    return tuple(by_id.values())
