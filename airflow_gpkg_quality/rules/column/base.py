"""What the column rules share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Generic, Self, TypeVar

from airflow_gpkg_quality.contract.setting import each_of
from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.values import Rows
from airflow_gpkg_quality.rules.base import RowRule, Rule, Tally, Target
from airflow_gpkg_quality.rules.base.repeated import with_distinct_ids

T = TypeVar("T")


def stated_on_columns(target: Target, key: str) -> Iterator[tuple[str, Any]]:
    """Give each setting under that key that is not off, after its column as the file spells it."""
    for name, column in target.layer_contract.columns.items():
        for setting in each_of(getattr(column, key)):
            if not setting.is_off:
                yield target.column(name), setting


class ColumnRule(Rule, Generic[T]):
    """A rule that runs on each column whose contract has the key that ends the rule's id."""

    column: str
    value: T

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        stated = stated_on_columns(target, cls.id.partition(".")[2])
        return with_distinct_ids(cls(target, setting, column) for column, setting in stated)


class ValueRule(ColumnRule[T], RowRule):
    """A rule that judges each value that is not NULL."""

    unit = "values"

    def tally(self, batch: Batch, offenders: Rows) -> Tally:
        values = batch.values(self.column)
        messages = (f"{self.column} is {show(values.stored[row])}" for row in offenders.tolist())
        return Tally(values.count, batch.findings(offenders, messages))
