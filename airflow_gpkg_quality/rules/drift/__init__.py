"""Rules that compare a delivery with the published file."""

from typing import Any

from pydantic import JsonValue

from airflow_gpkg_quality.rules.base import Aggregator, Target
from airflow_gpkg_quality.rules.drift.area import Area, SizeAggregator
from airflow_gpkg_quality.rules.drift.base import DriftRule
from airflow_gpkg_quality.rules.drift.counts import FeatureCount, Layers, Size
from airflow_gpkg_quality.rules.drift.distribution import Distribution
from airflow_gpkg_quality.rules.drift.extent import ExtentDrift
from airflow_gpkg_quality.rules.drift.form import FormAggregator
from airflow_gpkg_quality.rules.drift.grid import GridAggregator
from airflow_gpkg_quality.rules.drift.id_sample import IdAggregator
from airflow_gpkg_quality.rules.drift.identity import Identity
from airflow_gpkg_quality.rules.drift.lost import Lost
from airflow_gpkg_quality.rules.drift.nulls import NullAggregator, Nulls
from airflow_gpkg_quality.rules.drift.rates import ViolationRate
from airflow_gpkg_quality.rules.drift.structure import CrsDrift, Schema
from airflow_gpkg_quality.rules.drift.values import Values

RULES: tuple[type[DriftRule[Any]], ...] = (
    *(Layers, FeatureCount, Schema, CrsDrift, Distribution, ExtentDrift),
    *(Area, Identity, Nulls, Values, Lost, Size, ViolationRate),
)


def profile_aggregators(target: Target) -> dict[str, Aggregator[Any, JsonValue]]:
    """Return the aggregators whose totals the manifest keeps, by name. A new method needs a new name."""
    aggregators: dict[str, Aggregator[Any, JsonValue]] = {
        "nulls": NullAggregator(target.layer),
        "form": FormAggregator(),
    }
    if target.layer.geometry:
        aggregators |= {"grid": GridAggregator(), "sizes": SizeAggregator()}
    if target.id_columns:
        aggregators["ids"] = IdAggregator(",".join(target.id_columns))
    return aggregators
