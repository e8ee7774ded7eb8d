"""Values that must be in a code list."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from airflow_gpkg_quality.contract.code_lists import AllowedSetting
from airflow_gpkg_quality.contract.ranges import parse_number
from airflow_gpkg_quality.contract.relations import OtherLayer
from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.values import parse_instant
from airflow_gpkg_quality.rules.base import Tally, Target
from airflow_gpkg_quality.rules.base.repeated import with_distinct_ids
from airflow_gpkg_quality.rules.column.base import ValueRule, stated_on_columns
from airflow_gpkg_quality.rules.relations.reference import Reference

TRUTHS = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}


class Allowed(ValueRule[tuple[str, ...]]):
    """Each value is one of a list. Text must match exactly; numbers, booleans and dates match by meaning."""

    id = "column.allowed"
    offence = "are not in the allowed list"
    options: AllowedSetting

    @classmethod
    def plan(cls, target: Target) -> Iterable[Any]:
        return with_distinct_ids(
            (AllowedByLayer if setting.is_from_layer else cls)(target, setting, column)
            for column, setting in stated_on_columns(target, "allowed")
        )

    @property
    def expectation(self) -> str:
        if self.options.file:
            return f"{self.column} is one of the {len(self.value):,} codes in {self.options.file}"
        more = f" and {len(self.value) - 12:,} more" if len(self.value) > 12 else ""
        return f"{self.column} is one of {', '.join(map(show, self.value[:12]))}{more}"

    @cached_property
    def accepted(self) -> frozenset[object]:
        column = self.target.layer.column(self.column)
        meanings: list[object] = [*self.value, *map(parse_number, self.value)]
        meanings += (TRUTHS.get(text.lower()) for text in self.value)
        if column and column.type in ("date", "datetime"):
            meanings += map(parse_instant, self.value)
        return frozenset(meanings) - {None}

    def measure(self, batch: Batch) -> Tally:
        values, accepted = batch.values(self.column), self.accepted
        refused = {value for value in set(values.present) - accepted if parse_instant(value) not in accepted}
        if not refused:
            return Tally(len(values.present))
        return self.tally(batch, values.rows_failing(lambda value: value not in refused))


class AllowedByLayer(Reference):
    """The form of `Allowed` whose list is a column of another layer, by default one called `code`."""

    id = "column.allowed"

    def __init__(self, target: Target, setting: AllowedSetting, column: str) -> None:
        file = setting.file and str(setting.list_address)
        other = OtherLayer(layer=setting.layer, file=file)
        super().__init__(target, setting, other, {column: setting.code_column})
