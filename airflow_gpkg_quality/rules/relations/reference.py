"""Values that must exist in another layer."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Self

from airflow_gpkg_quality.contract.relations import OtherLayer
from airflow_gpkg_quality.contract.setting import Options, each_of
from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.rules.base import Scan, Tally, Target
from airflow_gpkg_quality.rules.base.repeated import with_distinct_ids
from airflow_gpkg_quality.rules.relations.base import CrossLayerRule
from airflow_gpkg_quality.rules.relations.keys import keys_of
from airflow_gpkg_quality.text import as_key


class Reference(CrossLayerRule[frozenset[Hashable], Tally]):
    """Each value, or key of several columns, that has no NULL exists in another layer."""

    id = "reference.exists"
    unit = "values"

    def __init__(self, target: Target, options: Options, other: OtherLayer, key: Mapping[str, str]) -> None:
        """`key` gives the other layer's column for each of ours."""
        self.other, self.their_columns = other, list(key.values())
        self.offence = f"are no {as_key(self.their_columns)} in {other}"
        super().__init__(target, options, key, ",".join(map(target.column, key)))

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        return with_distinct_ids(
            cls(target, setting, setting.to, setting.key or {name: setting.to.column or name})
            for name, settings in target.layer_contract.references.items()
            for setting in each_of(settings)
        )

    @property
    def expectation(self) -> str:
        return f"Each {as_key(self.columns)} exists as {as_key(self.their_columns)} in {self.other}"

    def waived_columns(self, message: str) -> list[str]:
        return list(self.columns)

    def fetch(self) -> frozenset[Hashable]:
        from airflow_gpkg_quality.rules.relations.other_layer import read_other

        cells = read_other(self.target, self.other, self.their_columns).cells
        return frozenset(keys_of(*(cells[name] for name in self.their_columns)))

    def measure(self, batch: Batch) -> Tally:
        cells, known = list(map(batch.stored, self.columns)), self.fetched
        # Keys repeat, so each distinct one is looked up once.
        stored = cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))
        distinct = list(set(stored) - known)
        keys = keys_of(distinct) if len(cells) == 1 else keys_of(*zip(*distinct, strict=True))
        strangers = {
            one for one, key in zip(distinct, keys, strict=True) if key is not None and key not in known
        }
        rows = [row for row, one in enumerate(stored) if one in strangers] if strangers else []
        name = as_key(self.columns)
        messages = (f"{name} is {as_key([show(column[row]) for column in cells])}" for row in rows)
        return Tally(int(batch.filled(self.columns).sum()), batch.findings(rows, messages))

    def merge(self, partials: list[Tally], scan: Scan) -> Tally:
        return Tally.merged(partials)
