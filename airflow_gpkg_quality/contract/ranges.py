"""Ranges as a contract writes them, `[lowest, highest]`, and the numbers, dates and durations in them."""

from __future__ import annotations

import math
import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from airflow_gpkg_quality.contract.setting import Setting, one_of

_UNITS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86_400),
    **dict.fromkeys(("w", "week"), 604_800),
    **dict.fromkeys(("y", "year"), 31_557_600),
}
_RELATIVE = re.compile(r"(now|today)\s*(?:([-+])\s*(.+))?", re.IGNORECASE)


def parse_duration(written: object) -> timedelta:
    if isinstance(written, timedelta):
        return written
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*([a-z]+?)s?", str(written).strip().lower()):
        seconds = float(match[1]) * _UNITS.get(match[2], 0)
        if 0 < seconds < 1000 * _UNITS["year"]:
            return timedelta(seconds=seconds)
    raise ValueError(f"{str(written)!r} is not a length of time; write it like 90 minutes, 36h or 2 days")


def resolve_instant(text: str, now: datetime, *, upper: bool) -> datetime:
    """A bound of a date range. As the upper bound, a day includes all of that day."""
    if match := _RELATIVE.fullmatch(text):
        moved = now + (parse_duration(match[3]) * int(match[2] + "1") if match[2] else timedelta())
        if match[1].lower() == "now":
            return moved
        text = moved.date().isoformat()
    if len(text) == len("2000-01-01"):
        return datetime.combine(date.fromisoformat(text), time.max if upper else time.min, UTC)
    instant = datetime.fromisoformat(text)
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)


def parse_number(text: str) -> int | float | None:
    for kind in (int, float):
        try:
            number = kind(text)
        except ValueError:
            continue
        return number if isinstance(number, int) or math.isfinite(number) else None
    return None


def _bound(written: object) -> int | float | str | None:
    if written is None:
        return None
    text = str(written).strip()
    if (number := parse_number(text)) is not None:
        return number
    if re.match(r"\d{4}[-/]\d\d[-/]\d\d", text) or _RELATIVE.fullmatch(text):
        text = text.replace("/", "-")
        resolve_instant(text, datetime.now(UTC), upper=False)
        return text
    raise ValueError(f"{text!r} is not a number, a date written as 2024-12-31, now, today or null")


def as_pair(written: object) -> object:
    if not isinstance(written, list | tuple) or len(written) != 2:
        raise ValueError(
            "write it as [lowest, highest], with null for an open end and no commas within a number"
        )
    return written


def ordered(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    if pair == (None, None):
        raise ValueError("both ends are open, so this would check nothing")
    if None not in pair:
        if isinstance(pair[0], str) != isinstance(pair[1], str):
            raise ValueError("one end is a number and the other a date")
        low, high = (
            resolve_instant(end, datetime.now(UTC), upper=upper) if isinstance(end, str) else end
            for end, upper in zip(pair, (False, True), strict=True)
        )
        if low > high:
            raise ValueError(f"the lowest value, {pair[0]}, is above the highest, {pair[1]}")
    return pair


def _count_range(written: object) -> object:
    return as_pair([written, written] if isinstance(written, int | str) else written)


_Count = Annotated[int, Field(ge=0)] | None
# [lowest, highest], or one number for both.
CountRange = Annotated[tuple[_Count, _Count], BeforeValidator(_count_range), AfterValidator(ordered)]
Bound = Annotated[int | float | str | None, BeforeValidator(_bound)]
Duration = Annotated[timedelta, BeforeValidator(parse_duration)]


class ValueRange(Setting[Annotated[tuple[Bound, Bound], BeforeValidator(as_pair), AfterValidator(ordered)]]):
    """A range of numbers or dates. It includes its ends, except those that `exclusive` names."""

    exclusive: Annotated[str, one_of("min", "max", "both")] | None = None

    @property
    def excluded_ends(self) -> tuple[bool, bool]:
        return self.exclusive in ("min", "both"), self.exclusive in ("max", "both")

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if self.exclusive and self.value[0] == self.value[1]:
            raise ValueError("the two ends are equal, so with exclusive no value could pass")
        return self


class SizeRange(ValueRange):
    """A range of numbers."""

    @model_validator(mode="after")
    def _is_of_numbers(self) -> Self:
        if any(isinstance(end, str) for end in self.value):
            raise ValueError("the ends of this range are numbers, and not dates")
        return self
