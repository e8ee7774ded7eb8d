"""Rules about a column as a whole."""

from __future__ import annotations

from datetime import datetime, timedelta

from airflow_gpkg_quality.contract.setting import Setting
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.rules.base import Aggregator, Sample, Scan, Tally, Target
from airflow_gpkg_quality.rules.column.base import ColumnRule

# Clocks differ, and a time without a zone may be up to 14 hours ahead of UTC.
_STILL_THE_PRESENT = timedelta(days=1)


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
