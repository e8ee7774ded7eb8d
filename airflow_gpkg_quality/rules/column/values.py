"""Rules that judge one value at a time. They mean what their namesakes in Great Expectations mean."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from functools import cached_property
from operator import le, lt
from typing import Any

import numpy as np

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.ranges import ValueRange, resolve_instant
from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.layouts import treats_digits_alike
from airflow_gpkg_quality.rules.base import Tally
from airflow_gpkg_quality.rules.column.base import ValueRule
from airflow_gpkg_quality.rules.layer import between
from airflow_gpkg_quality.workers import time_limit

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
    """Numbers, or dates as instants, lie within the range. Anything else is outside it."""

    id = "column.range"
    options: ValueRange

    @property
    def expectation(self) -> str:
        return f"{self.column} is {between(*self.value, self.options.excluded_ends)}"

    @property
    def offence(self) -> str:  # type: ignore[override]
        return f"are not {between(*self.value, self.options.excluded_ends)}"

    @cached_property
    def is_of_dates(self) -> bool:
        return any(isinstance(end, str) for end in self.value)

    @cached_property
    def ends(self) -> tuple[Any, Any]:
        low, high = self.value
        if not self.is_of_dates:
            return -math.inf if low is None else low, math.inf if high is None else high
        now, (without_low, without_high) = self.target.now, self.options.excluded_ends
        return (
            _EARLIEST if low is None else resolve_instant(low, now, upper=without_low),
            _LATEST if high is None else resolve_instant(high, now, upper=not without_high),
        )

    def measure(self, batch: Batch) -> Tally:
        values, (low, high) = batch.values(self.column), self.ends
        readings: Sequence[Any] = values.instants if self.is_of_dates else values.present
        kinds = {datetime} if self.is_of_dates else {int, float}
        comparable = all(readings) if self.is_of_dates else values.kinds <= kinds
        # An end that is no limit excludes nothing, not even an infinity.
        above, below = (
            lt if excluded and end is not None else le
            for end, excluded in zip(self.value, self.options.excluded_ends, strict=True)
        )
        # Python compares integers with floats exactly, which NumPy does not above 2^53.
        if not readings or (comparable and above(low, min(readings)) and below(max(readings), high)):
            return Tally(len(readings))
        inside = np.array([type(one) in kinds and above(low, one) and below(one, high) for one in readings])
        rows, remark = values.rows[~inside], f", which is not a {'date' if self.is_of_dates else 'number'}"
        messages = (
            f"{self.column} is {show(values.present[at])}{'' if type(readings[at]) in kinds else remark}"
            for at in np.flatnonzero(~inside).tolist()
        )
        return Tally(len(readings), batch.findings(rows, messages))


class Length(ValueRule[tuple[int | None, int | None]]):
    """Each text has a number of characters within the range. A number counts as it is written."""

    id = "column.length"

    @property
    def expectation(self) -> str:
        return f"{self.column} is {between(*self.value)} characters long"

    @property
    def offence(self) -> str:  # type: ignore[override]
        return f"are not {between(*self.value)} characters long"

    def measure(self, batch: Batch) -> Tally:
        values, (low, high) = batch.values(self.column), self.value
        texts = values.present
        if not values.kinds <= {str, bytes}:
            texts = [one if isinstance(one, str | bytes) else str(one) for one in texts]
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        wrong = np.flatnonzero((lengths < (low or 0)) | (lengths > (math.inf if high is None else high)))
        messages = (
            f"{self.column} is {show(values.present[at])}, of length {lengths[at]:,}" for at in wrong.tolist()
        )
        return Tally(len(texts), batch.findings(values.rows[wrong], messages))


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
            layouts = values.layouts if treats_digits_alike(self.value) else None
            if layouts and layouts.seem_few and all(map(search, layouts.distinct)):
                return Tally(values.count)
            offenders = values.rows_failing(test)
        return self.tally(batch, offenders)
