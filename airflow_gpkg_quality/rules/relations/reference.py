"""Values that must exist in another layer."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Self

from airflow_gpkg_quality.contract.relations import ReferenceSetting
from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.rules.base import Scan, Tally, Target
from airflow_gpkg_quality.rules.relations.base import CrossLayerRule
from airflow_gpkg_quality.rules.relations.keys import key_of, keys_of


class Reference(CrossLayerRule[frozenset[Hashable], Tally]):
    """Each value that is not NULL exists in a column of another layer."""

    id = "reference.exists"
    unit = "values"
    column: str

    def __init__(self, target: Target, column: str, setting: ReferenceSetting) -> None:
        self.other, self.their_column = setting.to, setting.to.column or column
        self.offence = f"are no {self.their_column} in {self.other}"
        super().__init__(target, setting, [column], target.column(column))

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        return [cls(target, *entry) for entry in target.layer_contract.references.items()]

    @property
    def expectation(self) -> str:
        return f"Each {self.column} exists as {self.their_column} in {self.other}"

    def fetch(self) -> frozenset[Hashable]:
        from airflow_gpkg_quality.rules.relations.other_layer import read_other

        rows = read_other(self.target, self.other, [self.their_column])
        return frozenset(keys_of(rows.cells[self.their_column]))

    def measure(self, batch: Batch) -> Tally:
        values, known = batch.values(self.column), self.fetched
        strangers = {value for value in set(values.present) - known if key_of(value) not in known}
        if not strangers:
            return Tally(len(values.present))
        rows = values.rows_failing(lambda value: value not in strangers)
        messages = (f"{self.column} is {show(values.stored[row])}" for row in rows.tolist())
        return Tally(len(values.present), batch.findings(rows, messages))

    def merge(self, partials: list[Tally], scan: Scan) -> Tally:
        return Tally.merged(partials)
