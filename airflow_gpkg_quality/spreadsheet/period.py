"""On which days a row applies: its dates, however they are spelt, and its schedule."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from airflow_gpkg_quality.contract.csv_table import Row

DATE_COLUMNS = ("start_date", "end_date", "entry_date")
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_GROUPS = {"daily": range(7), "weekdays": range(5), "weekends": range(5, 7)}
_TIME = re.compile(r"(t|,?\s+)\d{1,2}:\d\d.*")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d\d)")
_SPREADSHEET_EPOCH = date(1899, 12, 30)


@dataclass(frozen=True)
class Period:
    start: date | None
    # The first day on which the row no longer applies.
    end: date | None
    # Monday is 0. Empty for every day.
    weekdays: frozenset[int]

    def why_not_on(self, day: date) -> str | None:
        if self.start and day < self.start:
            return f"it starts on {self.start}"
        if self.end and day >= self.end:
            return f"it ended on {self.end}"
        if self.weekdays and day.weekday() not in self.weekdays:
            return f"it runs on {', '.join(_DAYS[one].title() for one in sorted(self.weekdays))}"
        return None


def puts_day_first(rows: Iterable[Row]) -> bool | None:
    """What dates such as 27/01/2025 show of the whole file. None if none does, or if they disagree."""
    shown = set()
    for row in rows:
        for column in DATE_COLUMNS:
            match = _YEAR_LAST.fullmatch(_without_time(row[column]))
            if match and max(int(match[1]), int(match[3])) > 12:
                shown.add(int(match[1]) > 12)
    return shown.pop() if len(shown) == 1 else None


def period_of(row: Row, day_first: bool | None) -> Period:
    start, end = (_date(row, column, day_first) for column in DATE_COLUMNS[:2])
    if start and end and end < start:
        raise row.refusal(f"its end-date, {end}, is before its start-date, {start}")
    return Period(start, end, _weekdays(row))


def _without_time(written: str) -> str:
    return _TIME.sub("", written[:100].lower().lstrip("'"))


def _named(word: str, names: tuple[str, ...]) -> int | None:
    return next((at for at, name in enumerate(names) if len(word) >= 3 and name.startswith(word)), None)


def _year(digits: str) -> int:
    return int(digits) + (2000 if len(digits) == 2 else 0)


def _date(row: Row, column: str, day_first: bool | None) -> date | None:
    if not (text := _without_time(row[column])):
        return None
    subject = f"its {column.replace('_', '-')}, {row[column][:80]!r},"
    numbers = re.findall(r"[0-9]+", text)
    months = [at + 1 for word in re.findall("[a-z]+", text) if (at := _named(word, _MONTHS)) is not None]
    with suppress(ValueError, OverflowError):
        if match := _YEAR_LAST.fullmatch(text):
            first, second = int(match[1]), int(match[3])
            if day_first is None and (max(first, second) > 12 or first == second or match[2] == "."):
                day_first = second <= 12
            if day_first is None:
                raise row.refusal(
                    f"{subject} may have the day or the month first; write it like 2025-01-27, "
                    "or set day_first in the contract"
                )
            return date(_year(match[4]), *((second, first) if day_first else (first, second)))
        if match := re.fullmatch(r"(\d{4})([-/.])(\d{1,2})\2(\d{1,2})|(\d{4})(\d\d)(\d\d)", text):
            return date(*(int(part) for part in match.groups() if part and part.isdecimal()))
        if re.fullmatch(r"[3-7]\d{4}(\.\d+)?", text):  # A date cell that was formatted as a number.
            return _SPREADSHEET_EPOCH + timedelta(days=int(numbers[0]))
        if len(months) == 1 and len(numbers) == 2:
            day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
            if len(year) in (2, 4):
                return date(_year(year), months[0], int(day))
    raise row.refusal(f"{subject} is not a date; write it like 2025-01-27")


def _weekdays(row: Row) -> frozenset[int]:
    days: set[int] = set()
    for word in filter(None, re.split(r"[;,\s]+", row["schedule"].lower())):
        if word in _GROUPS:
            days.update(_GROUPS[word])
        elif (day := _named(word.removesuffix("s"), _DAYS)) is not None:
            days.add(day)
        else:
            raise row.refusal(f"its schedule has {word[:80]!r}, which is not a day of the week")
    return frozenset(days)
