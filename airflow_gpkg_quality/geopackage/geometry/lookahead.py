"""Answer an SQL function for a batch of rows at once, before the query gets to them.

SQLite asks about one row at a time, which costs several times as much. But most queries go through their
layer in order, so the rows to come are known. A query that does not is simply answered row by row.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any

from airflow_gpkg_quality.errors import LimitError
from airflow_gpkg_quality.geopackage.geometry.geometries import Geometries

# Gives a function's answer for each row.
OfBatch = Callable[[Geometries], Sequence[Any]]
# A batch is worked out once a function has been asked about this many of its rows, and one in four so far.
_ASKED_FIRST, _ONE_IN = 32, 4
_UNKNOWN = object()


class _Batch:
    def __init__(self, blobs: Sequence[object]) -> None:
        self.rows = dict(zip(blobs, count()))
        self.geometries = Geometries(blobs)
        self.answers: dict[OfBatch, Sequence[Any]] = {}
        self.asked = Counter[OfBatch]()

    def answer(self, function: OfBatch, row: int) -> Any:
        if answers := self.answers.get(function):
            return answers[row]
        self.asked[function] += 1
        if function not in self.answers and self.asked[function] >= max(_ASKED_FIRST, row / _ONE_IN):
            try:
                self.answers[function] = function(self.geometries)
            except LimitError:
                raise
            except Exception:
                # A row that the function cannot take may be one that the query never asks about.
                self.answers[function] = ()
        return _UNKNOWN


class _Lookahead:
    """The batch that a query has reached, and the next."""

    def __init__(self, batches: Iterator[Sequence[object]]) -> None:
        self._batches, self._calls = batches, 0
        self._current = self._next = _Batch(())

    def answer(self, function: OfBatch, blob: object) -> Any:
        if (row := self._current.rows.get(blob)) is not None:
            return self._current.answer(function, row)
        self._calls += 1
        if self._calls == _ASKED_FIRST:
            self._current, self._next = self._read(), self._read()
        elif blob in self._next.rows and self._current.answers:
            self._current, self._next = self._next, self._read()
        return _UNKNOWN

    def _read(self) -> _Batch:
        return _Batch(next(self._batches, ()))


_lookahead = ContextVar[_Lookahead | None]("lookahead", default=None)


@contextmanager
def looking_ahead(batches: Iterator[Sequence[object]]) -> Iterator[None]:
    """Expect the queries in this block to ask about these geometry values, in this order."""
    token = _lookahead.set(_Lookahead(batches))
    try:
        yield
    finally:
        _lookahead.reset(token)


def ahead_or_now(of_batch: OfBatch, of_one: Callable[[object], Any]) -> Callable[[object], Any]:
    """Make an SQL function of one geometry from two that give the same answers."""

    def call(blob: object) -> Any:
        answer = ahead.answer(of_batch, blob) if (ahead := _lookahead.get()) else _UNKNOWN
        return of_one(blob) if answer is _UNKNOWN else answer

    return call
