"""Keys, of one column or several, that no two rows share."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import Self

import numpy as np

from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.contract.setting import Options, Switch
from airflow_gpkg_quality.findings import Finding, show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry.arrays import Hashes, Ints
from airflow_gpkg_quality.geopackage.values import Rows, as_integers
from airflow_gpkg_quality.rules.base import AggregatingRule, Sample, Scan, Tally, Target
from airflow_gpkg_quality.rules.base.repeated import with_distinct_ids
from airflow_gpkg_quality.rules.column.base import stated_on_columns
from airflow_gpkg_quality.rules.repeats import Repeats
from airflow_gpkg_quality.text import as_key

Hashed = tuple[Hashes, Ints]


class Unique(AggregatingRule[Hashed]):
    """No value, or key of several columns, occurs twice. A view's first column is checked by default."""

    id = "column.unique"
    shown_by_sample = Sample.ONLY_REFUTES
    unit, offence = "values", "are not unique"

    def __init__(self, target: Target, options: Options, *columns: str) -> None:
        names = tuple(map(target.column, columns))
        super().__init__(target, options, ",".join(names))
        self.columns = names

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        rules = [cls(target, setting, column) for column, setting in stated_on_columns(target, "unique")]
        rules += (cls(target, key, *key.value) for key in target.layer_contract.unique)
        # Readers take that column for the fid. The standard says so only of a view in gpkg_contents.
        first = target.layer.fid_column if target.layer.is_view and target.layer.is_listed else None
        stated = named(target.layer_contract.columns, first or "")
        if first and not (stated and stated.unique):
            rules.append(cls(target, Switch.model_construct(), first))
        return with_distinct_ids(rules)

    @property
    def expectation(self) -> str:
        return f"{as_key(self.columns)} is unique"

    def waived_columns(self, message: str) -> list[str]:
        return list(self.columns)

    def _keys(self, batch: Batch) -> tuple[Rows, Iterable[object]]:
        """Give the rows without a NULL in the key, and their keys."""
        filled = batch.filled(self.columns)
        cells = [_comparable(batch, name) for name in self.columns]
        keys = cells[0] if len(cells) == 1 else zip(*cells, strict=True)
        return np.flatnonzero(filled), keys if filled.all() else compress(keys, filled.tolist())

    def measure(self, batch: Batch) -> Hashed:
        values = batch.values(self.columns[0])
        if len(self.columns) == 1 and values.kinds == {int}:
            numbers = values.integers.view(np.uint64)
            if numbers.max() < sys.hash_info.modulus:  # Then each number is its own hash.
                return numbers, batch.fids[values.rows]
        rows, keys = self._keys(batch)
        # Workers are forks of one process, so they agree on the hash of a text.
        return as_integers([*map(hash, keys)]).view(np.uint64), batch.fids[rows]

    def merge(self, partials: list[Hashed], scan: Scan) -> Tally:
        checked = sum(len(hashes) for hashes, _ in partials)
        repeats = Repeats([hashes for hashes, _ in partials])
        if not len(repeats):
            return Tally(checked)
        suspects = np.concatenate([fids[repeats.among(hashes)[0]] for hashes, fids in partials])
        return Tally(checked, self._confirmed(suspects))

    def _confirmed(self, suspects: Ints) -> Iterator[Finding]:
        """Read the rows with repeated hashes again, and find those whose keys really are equal."""
        counts: Counter[object] = Counter()
        for batch in self.target.batches(self.columns, fids=suspects, where=[self.where], geometry=False):
            counts.update(self._keys(batch)[1])
        for batch in self.target.batches(self.columns, fids=suspects, where=[self.where]):
            rows, keys = self._keys(batch)
            times = zip(rows.tolist(), map(counts.__getitem__, keys), strict=True)
            repeats = {row: count for row, count in times if count > 1}
            name, cells = as_key(self.columns), list(map(batch.stored, self.columns))
            messages = (
                f"{name} {as_key([show(column[row]) for column in cells])} occurs {count:,} times"
                for row, count in repeats.items()
            )
            yield from batch.findings(list(repeats), messages)


def _comparable(batch: Batch, name: str) -> Sequence[object]:
    """Give a column's cells, in which two spellings of one instant are one value."""
    values, column = batch.values(name), batch.layer.column(name)
    if not (column and column.type == "datetime"):
        return values.stored
    instants = iter(values.instants)
    return [None if value is None else next(instants) or value for value in values.stored]
