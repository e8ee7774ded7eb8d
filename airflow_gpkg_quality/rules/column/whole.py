"""Rules about a column as a whole."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Self

import numpy as np

from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.contract.setting import Setting, Switch
from airflow_gpkg_quality.findings import Finding, show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry.arrays import Hashes, Ints
from airflow_gpkg_quality.rules.base import AggregatingRule, Aggregator, Sample, Scan, Tally, Target
from airflow_gpkg_quality.rules.column.base import ColumnRule
from airflow_gpkg_quality.rules.repeats import among_repeats, repeated_hashes

Hashed = tuple[Hashes, Ints]
# Clocks differ, and a time without a zone may be up to 14 hours ahead of UTC.
_STILL_THE_PRESENT = timedelta(days=1)


class Unique(ColumnRule[bool], AggregatingRule[Hashed]):
    """No value occurs twice; every member of a group counts. A view's first column is checked by default."""

    id = "column.unique"
    shown_by_sample = Sample.ONLY_REFUTES
    unit, offence = "values", "are not unique"

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        rules = list(super().plan(target))
        # Readers take that column for the fid. The standard says so only of a view in gpkg_contents.
        first = target.layer.fid_column if target.layer.is_view and target.layer.is_listed else None
        stated = named(target.layer_contract.columns, first or "")
        if first and not (stated and stated.unique):
            rules.append(cls(target, Switch.model_construct(), first))
        return rules

    @property
    def expectation(self) -> str:
        return f"{self.column} is unique"

    def _keys(self, batch: Batch) -> Sequence[object]:
        """Give the values that must differ, without NULLs. Two spellings of one instant are one value."""
        values, column = batch.values(self.column), batch.layer.column(self.column)
        if column and column.type == "datetime":
            return [instant or value for instant, value in zip(values.instants, values.present, strict=True)]
        return values.present

    def measure(self, batch: Batch) -> Hashed:
        keys = self._keys(batch)
        # Workers are forks of one process, so they agree on the hash of a text.
        hashes = np.fromiter(map(hash, keys), np.int64, len(keys)).view(np.uint64)
        return hashes, batch.fids[batch.values(self.column).rows]

    def merge(self, partials: list[Hashed], scan: Scan) -> Tally:
        checked = sum(len(hashes) for hashes, _ in partials)
        repeats = repeated_hashes([hashes for hashes, _ in partials])
        if not len(repeats):
            return Tally(checked)
        suspects = np.concatenate([fids[among_repeats(repeats, hashes)[0]] for hashes, fids in partials])
        return Tally(checked, self._confirmed(suspects))

    def _confirmed(self, suspects: Ints) -> Iterator[Finding]:
        """Read the rows with repeated hashes again, and find those whose values really are equal."""
        counts: Counter[object] = Counter()
        for batch in self.target.batches(self.columns, fids=suspects, where=[self.where], geometry=False):
            counts.update(self._keys(batch))
        for batch in self.target.batches(self.columns, fids=suspects, where=[self.where]):
            values = batch.values(self.column)
            times = zip(values.rows.tolist(), map(counts.__getitem__, self._keys(batch)), strict=True)
            repeats = {row: count for row, count in times if count > 1}
            messages = (
                f"{self.column} {show(values.stored[row])} occurs {n:,} times" for row, n in repeats.items()
            )
            yield from batch.findings(list(repeats), messages)


class Fresh(ColumnRule[timedelta], Aggregator[datetime | None, datetime | None]):
    """The newest date is no older than the limit. Dates in the future do not count, so they hide no stall."""

    id = "column.fresh"
    shown_by_sample = Sample.IGNORED

    def __init__(self, target: Target, setting: Setting[timedelta], column: str) -> None:
        super().__init__(target, setting, column)
        self.columns, self.where, self.aggregators = (column,), setting.where, (self,)

    @property
    def expectation(self) -> str:
        return f"The newest {self.column} is at most {_in_words(self.value)} old"

    def measure(self, batch: Batch) -> datetime | None:
        return newest_instant(batch, self.column, self.target.now + _STILL_THE_PRESENT)

    def merge(self, partials: list[datetime | None], scan: Scan) -> datetime | None:
        return max(filter(None, partials), default=None)

    def evaluate(self, scan: Scan) -> Tally:
        newest = scan.merged(self)
        if self.target.scope != "full" and (newest is None or self._age(newest) > self.value):
            # Some of the rows can prove a layer fresh, but only all of them can prove it stale.
            batches = self.target.batches(self.columns, where=[self.where], geometry=False)
            newest = self.merge(list(map(self.measure, batches)), scan)
        if newest is None:
            return Tally(1, [Finding(f"{self.column} holds no date up to the present")], absolute=True)
        age = self._age(newest)
        message = f"the newest {self.column} is {newest.isoformat()}, {_in_words(age)} old"
        stale = [Finding(f"{message}; the limit is {_in_words(self.value)}")] if age > self.value else []
        return Tally(
            1,
            stale,
            message=None if stale else message,
            details={"newest": newest.isoformat()},
            absolute=True,
        )

    def _age(self, newest: datetime) -> timedelta:
        column = self.target.layer.column(self.column)
        # A date says nothing of the hour, so its age runs from the end of that day.
        length = timedelta(days=1 if column and column.type == "date" else 0)
        return max(self.target.now - newest - length, timedelta())


def newest_instant(batch: Batch, column: str, latest: datetime) -> datetime | None:
    """The newest date in the column that is not after `latest`."""
    instants = batch.values(column).instants
    newest = max(filter(None, instants), default=None)
    if newest is None or newest <= latest:
        return newest
    return max((instant for instant in instants if instant and instant <= latest), default=None)


def _in_words(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    unit, size = (
        ("day", 86_400) if seconds >= 172_800 else ("hour", 3600) if seconds >= 3600 else ("minute", 60)
    )
    amount = f"{seconds / size:,.1f}".removesuffix(".0")
    return f"{amount} {unit}{'' if amount == '1' else 's'}"
