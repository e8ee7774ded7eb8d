"""One column of one batch, exactly as stored, with the conversions that several rules share."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import repeat
from operator import is_not
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.layouts import Layouts

Rows = NDArray[np.intp]
_LEAP_SECOND = re.compile(r"(?<=:59):60")
_DATE_FIRST = re.compile(r"\d{4}([-/])\d\d\1\d\d($|[T ])")


def parse_instant(value: object) -> datetime | None:
    """Parse a date or datetime with the year first, as UTC if it has no zone. Anything else gives None."""
    if type(value) is not str or not _DATE_FIRST.match(value):
        return None
    try:
        instant = datetime.fromisoformat(value[:10].replace("/", "-") + _LEAP_SECOND.sub(":59", value[10:]))
    except ValueError:
        return None
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)


def as_integers(cells: Sequence[int]) -> NDArray[np.int64]:
    """Return SQLite's integers as an array that cannot be changed, in half the time that NumPy takes."""
    return np.frombuffer(struct.pack(f"{len(cells)}q", *cells), np.int64)


class Values:
    """The cells of a column. `stored` has one for each row, and `present` has those that are not NULL."""

    def __init__(self, cells: list[Any], types: list[type], column: slice) -> None:
        # Most columns are only asked for their types and NULLs, which touches none of their values.
        self._cells, self._column = cells, column
        own = types[column]
        kinds = set(own[:1]) if own == own[:1] * len(own) else set(own)
        self.has_nulls = NoneType in kinds
        self.kinds = kinds - {NoneType}
        self.count = len(own) - (own.count(NoneType) if self.has_nulls else 0)

    @classmethod
    def of(cls, cells: Iterable[Any]) -> Values:
        """Make a column of some cells, which need not come from a batch."""
        stored = list(cells)
        return cls(stored, list(map(type, stored)), slice(None))

    @cached_property
    def stored(self) -> Sequence[Any]:
        return self._cells[self._column]

    @cached_property
    def present(self) -> Sequence[Any]:
        return [value for value in self.stored if value is not None] if self.has_nulls else self.stored

    @cached_property
    def is_present(self) -> NDArray[np.bool_]:
        if not self.has_nulls:
            return np.ones(len(self.stored), np.bool_)
        return np.fromiter(map(is_not, self.stored, repeat(None)), np.bool_, len(self.stored))

    @cached_property
    def rows(self) -> Rows:
        """The row of each present value."""
        return np.flatnonzero(self.is_present)

    def rows_failing(self, test: Callable[[Any], object]) -> Rows:
        """The rows whose value is present and does not pass `test`."""
        if all(map(test, self.present)):
            return np.empty(0, np.intp)
        passed = np.fromiter(map(bool, map(test, self.present)), np.bool_, len(self.present))
        return self.rows[~passed]

    @cached_property
    def integers(self) -> NDArray[np.int64]:
        """The present values, which must all be integers."""
        return as_integers(self.present)

    @cached_property
    def layouts(self) -> Layouts | None:
        """The layouts of the present values, if there are some and all are sound text."""
        return Layouts(self.present) if self.kinds == {str} else None

    @property
    def are_instants(self) -> bool:
        """Whether `parse_instant` reads each present value."""
        if self.layouts and (proven := self.layouts.proven_instants()).any():
            return all(parse_instant(self.present[at]) for at in np.flatnonzero(~proven).tolist())
        return all(self.instants)

    @cached_property
    def instants(self) -> list[datetime | None]:
        """Each present value as `parse_instant` reads it."""
        with suppress(TypeError, ValueError):
            return _plain_instants(self.present)
        return list(map(parse_instant, self.present))


def _plain_instants(texts: Sequence[str]) -> list[datetime | None]:
    """Parse texts that all share one ISO 8601 layout, quickly. Any others raise `ValueError`."""
    width, lines = len(texts[0]) if texts else 0, "\n".join(texts) + "\n"

    def all_have(place: int, *characters: str) -> bool:
        return sum(map(lines[place :: width + 1].count, characters)) == len(texts)

    if width < 10 or lines.count("\n") != len(texts) or not all_have(width, "\n"):
        raise ValueError
    if not (all_have(4, "-") and all_have(7, "-") and (width == 10 or all_have(10, "T", " "))):
        raise ValueError
    instants = map(datetime.fromisoformat, texts)
    if all_have(width - 1, "Z"):
        return list(instants)
    return [instant if instant.tzinfo else instant.replace(tzinfo=UTC) for instant in instants]
