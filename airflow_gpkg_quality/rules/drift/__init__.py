"""Rules that compare a delivery's manifest with the published one."""

from typing import Any

from pydantic import JsonValue

from airflow_gpkg_quality.rules.base import Rule, Survey, Target

RULES: tuple[type[Rule], ...] = ()


def profile_surveys(target: Target) -> dict[str, Survey[Any, JsonValue]]:
    """The surveys whose totals the manifest keeps of a layer, by name."""
    return {}
