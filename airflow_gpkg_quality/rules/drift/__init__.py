"""Rules that compare a delivery's manifest with the published one."""

from typing import Any

from pydantic import JsonValue

from airflow_gpkg_quality.rules.base import Aggregator, Rule, Target
from airflow_gpkg_quality.rules.drift.area import Area, SizeAggregator
from airflow_gpkg_quality.rules.drift.counts import FeatureCount, Layers, Size
from airflow_gpkg_quality.rules.drift.distribution import Distribution
from airflow_gpkg_quality.rules.drift.extent import ExtentDrift
from airflow_gpkg_quality.rules.drift.form import FormAggregator
from airflow_gpkg_quality.rules.drift.grid import GridAggregator
from airflow_gpkg_quality.rules.drift.identity import IdAggregator, Identity
from airflow_gpkg_quality.rules.drift.nulls import NullAggregator, Nulls
from airflow_gpkg_quality.rules.drift.rates import ViolationRate
from airflow_gpkg_quality.rules.drift.structure import CrsDrift, Schema

RULES: tuple[type[Rule], ...] = (
    *(Layers, FeatureCount, Schema, CrsDrift, Distribution, ExtentDrift),
    *(Area, Identity, Nulls, Size, ViolationRate),
)


def profile_aggregators(target: Target) -> dict[str, Aggregator[Any, JsonValue]]:
    """The surveys whose totals the manifest keeps of a layer, by name. A new method needs a new name."""
    aggregators: dict[str, Aggregator[Any, JsonValue]] = {
        "nulls": NullAggregator(target.layer),
        "form": FormAggregator(),
    }
    if target.layer.geometry:
        aggregators |= {"grid": GridAggregator(), "sizes": SizeAggregator()}
    if target.id_column:
        aggregators["ids"] = IdAggregator(target.id_column)
    return aggregators
