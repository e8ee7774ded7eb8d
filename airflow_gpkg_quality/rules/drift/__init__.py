"""Rules that compare a delivery's manifest with the published one."""

from typing import Any

from pydantic import JsonValue

from airflow_gpkg_quality.rules.base import Rule, Survey, Target
from airflow_gpkg_quality.rules.drift.area import Area, SizeSurvey
from airflow_gpkg_quality.rules.drift.counts import FeatureCount, Layers, Size
from airflow_gpkg_quality.rules.drift.distribution import Distribution
from airflow_gpkg_quality.rules.drift.extent import ExtentDrift
from airflow_gpkg_quality.rules.drift.form import FormSurvey
from airflow_gpkg_quality.rules.drift.grid import GridSurvey
from airflow_gpkg_quality.rules.drift.identity import Identity, IdSurvey
from airflow_gpkg_quality.rules.drift.nulls import Nulls, NullSurvey
from airflow_gpkg_quality.rules.drift.rates import ViolationRate
from airflow_gpkg_quality.rules.drift.structure import CrsDrift, Schema

RULES: tuple[type[Rule], ...] = (
    *(Layers, FeatureCount, Schema, CrsDrift, Distribution, ExtentDrift),
    *(Area, Identity, Nulls, Size, ViolationRate),
)


def profile_surveys(target: Target) -> dict[str, Survey[Any, JsonValue]]:
    """The surveys whose totals the manifest keeps of a layer, by name. A new method needs a new name."""
    surveys: dict[str, Survey[Any, JsonValue]] = {"nulls": NullSurvey(target.layer), "form": FormSurvey()}
    if target.layer.geometry:
        surveys |= {"grid": GridSurvey(), "sizes": SizeSurvey()}
    if target.id_column:
        surveys["ids"] = IdSurvey(target.id_column)
    return surveys
