"""What the column rules share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Generic, Self, TypeVar

from airflow_gpkg_quality.contract.setting import Setting
from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.values import Rows
from airflow_gpkg_quality.rules.base import RowRule, Rule, Tally, Target

T = TypeVar("T")


class ColumnRule(Rule, Generic[T]):
    """A rule that runs on each column whose contract has the key that ends the rule's id."""

    column: str
    value: T

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        for name, column in target.layer_contract.columns.items():
            setting: Setting[Any] | None = getattr(column, cls.id.partition(".")[2])
            if setting and not setting.is_off:
                yield cls(target, setting, target.column(name))


class ValueRule(ColumnRule[T], RowRule):
    """A rule that judges each value that is not NULL."""

    unit = "values"

    def tally(self, batch: Batch, offenders: Rows) -> Tally:
        values = batch.values(self.column)
        messages = (f"{self.column} is {show(values.stored[row])}" for row in offenders.tolist())
        return Tally(values.count, batch.findings(offenders, messages))
