"""Rules that compare a delivery's manifest with the published one."""

from typing import Any

from pydantic import JsonValue

from airflow_gpkg_quality.rules.base import Rule, Survey, Target
from airflow_gpkg_quality.rules.drift.counts import FeatureCount, Layers

RULES: tuple[type[Rule], ...] = (Layers, FeatureCount)


def profile_surveys(target: Target) -> dict[str, Survey[Any, JsonValue]]:
    """The surveys whose totals the manifest keeps of a layer, by name."""
    return {}
