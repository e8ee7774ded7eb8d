"""Rules that judge one value at a time. They mean what their namesakes in Great Expectations mean."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from functools import cached_property
from typing import Any

import numpy as np

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.columns import parse_number, resolve_instant
from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.values import parse_instant
from airflow_gpkg_quality.rules.base import Tally
from airflow_gpkg_quality.rules.column.base import ValueRule
from airflow_gpkg_quality.rules.layer import between
from airflow_gpkg_quality.workers import time_limit

TRUTHS = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}

# Beyond every offset, since some writers put year 1 in local time for "no date".
_EARLIEST, _LATEST = datetime.min.replace(tzinfo=timezone.max), datetime.max.replace(tzinfo=timezone.min)


class Required(ValueRule[bool]):
    """No value is NULL."""

    id = "column.required"
    unit, offence = "rows", "are NULL"

    @property
    def expectation(self) -> str:
        return f"{self.column} is never NULL"

    def measure(self, batch: Batch) -> Tally:
        nulls = np.flatnonzero(~batch.values(self.column).is_present)
        return Tally(len(batch), batch.findings(nulls, f"{self.column} is NULL"))


class Range(ValueRule[tuple[Any, Any]]):
    """Numbers, or dates as instants, lie within the range, ends included. Anything else is outside it."""

    id = "column.range"

    @property
    def expectation(self) -> str:
        return f"{self.column} is {between(*self.value)}"

    @property
    def offence(self) -> str:  # type: ignore[override]
        return f"are not {between(*self.value)}"

    @cached_property
    def is_of_dates(self) -> bool:
        return any(isinstance(end, str) for end in self.value)

    @cached_property
    def ends(self) -> tuple[Any, Any]:
        low, high = self.value
        if not self.is_of_dates:
            return -math.inf if low is None else low, math.inf if high is None else high
        now = self.target.now
        return (
            _EARLIEST if low is None else resolve_instant(low, now, upper=False),
            _LATEST if high is None else resolve_instant(high, now, upper=True),
        )

    def measure(self, batch: Batch) -> Tally:
        values, (low, high) = batch.values(self.column), self.ends
        readings: Sequence[Any] = values.instants if self.is_of_dates else values.present
        kinds = {datetime} if self.is_of_dates else {int, float}
        comparable = all(readings) if self.is_of_dates else values.kinds <= kinds
        # Python compares integers with floats exactly, which NumPy does not above 2^53.
        if not readings or (comparable and low <= min(readings) and max(readings) <= high):
            return Tally(len(readings))
        inside = np.array([type(reading) in kinds and low <= reading <= high for reading in readings])
        rows, remark = values.rows[~inside], f", which is not a {'date' if self.is_of_dates else 'number'}"
        messages = (
            f"{self.column} is {show(values.present[at])}{'' if type(readings[at]) in kinds else remark}"
            for at in np.flatnonzero(~inside).tolist()
        )
        return Tally(len(readings), batch.findings(rows, messages))


class Pattern(ValueRule[str]):
    """A search for the regular expression, as in Python's `re`, succeeds in each value."""

    id = "column.pattern"

    @property
    def expectation(self) -> str:
        return f"{self.column} matches {self.value}"

    @property
    def offence(self) -> str:  # type: ignore[override]
        return f"do not match {self.value}"

    def measure(self, batch: Batch) -> Tally:
        values, search = batch.values(self.column), re.compile(self.value).search
        test: Callable[[Any], object] = search
        if values.kinds != {str}:

            def test(value: object) -> object:
                return not isinstance(value, bytes) and search(str(value))

        with time_limit(limits.pattern_seconds(batch.size)):
            offenders = values.rows_failing(test)
        return self.tally(batch, offenders)


class Allowed(ValueRule[tuple[str, ...]]):
    """Each value is one of a list. Text must match exactly; numbers, booleans and dates match by meaning."""

    id = "column.allowed"
    offence = "are not in the allowed list"

    @property
    def expectation(self) -> str:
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
