"""A layer's rows as they are stored, in batches that are bounded by bytes as well as rows."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, repeat
from operator import itemgetter, length_hint
from typing import Any

import apsw
import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.findings import BusinessId, Finding, Severity, business_id
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.connection import Connection, quote
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.values import Rows, Values

BATCH_ROWS = 8192
BATCH_BYTES = 4 * 1024 * 1024
_ROWS_BETWEEN_WEIGHINGS = 64
_BYTES_A_CELL = 24
_Weighed = tuple[list[tuple[Any, ...]], int]
_ROW_NUMBER = quote("gpkg-quality row number")


@dataclass(frozen=True)
class Selection:
    """Which rows to read: those that meet all of these. `Selection()` is every row."""

    span: tuple[int, int] | None = None
    fids: Sequence[int] | None = None
    # SQL conditions on the layer's columns.
    where: tuple[str, ...] = ()


class Batch:
    """Some rows of a layer. Whatever is derived from them is computed once, for all rules."""

    def __init__(
        self,
        layer: Layer,
        cells: dict[str, Sequence[Any]],
        fids: Sequence[int],
        id_column: str | None,
        size: int,
    ) -> None:
        self.layer = layer
        self.size = size  # Roughly, in bytes.
        self.fids: NDArray[np.int64] = np.fromiter(fids, np.int64, len(fids))
        self._cells = cells
        self._id_column = id_column
        self._values: dict[str, Values] = {}

    def __len__(self) -> int:
        return len(self.fids)

    def stored(self, column: str) -> Sequence[Any]:
        """The values as SQLite gave them. The name is spelled as the file spells it."""
        return self._cells[column]

    def values(self, column: str) -> Values:
        if column not in self._values:
            self._values[column] = Values(self._cells[column])
        return self._values[column]

    @cached_property
    def geometries(self) -> Geometries:
        return Geometries(
            self._cells[self.layer.geometry.name] if self.layer.geometry else [None] * len(self)
        )

    def ids(self, rows: Rows | Sequence[int]) -> list[BusinessId]:
        """The business ids of those rows, or a None for each if the layer has no id column."""
        if self._id_column is None:
            return [None] * len(rows)
        stored = self._cells[self._id_column]
        return [business_id(stored[row]) for row in np.asarray(rows, np.intp).tolist()]

    def findings(
        self, rows: Rows | Sequence[int], messages: str | Iterable[str], severity: Severity | None = None
    ) -> list[Finding]:
        """A finding for each of `rows` (positions in this batch), shown at the middle of its feature."""
        if not len(rows):
            return []
        rows = np.asarray(rows, np.intp)
        centres = self.geometries.centres[rows]
        known = np.isfinite(centres).all(axis=1).tolist()
        places = [(x, y) if ok else None for (x, y), ok in zip(centres.tolist(), known, strict=True)]
        texts = repeat(messages) if isinstance(messages, str) else messages
        fids, nothing = self.fids[rows].tolist(), repeat(None)
        return list(map(Finding, texts, fids, self.ids(rows), places, nothing, nothing, repeat(severity)))


def select_sql(layer: Layer, expressions: Iterable[str], selection: Selection) -> str:
    """A query for the fid and then `expressions`, in fid order if the layer is a table."""
    source, fid = quote(layer.name), layer.fid_sql or _ROW_NUMBER
    if layer.fid_sql is None:
        source = f"(SELECT row_number() OVER () AS {fid}, * FROM {source}) AS {source}"
    # The line break ends a comment that a condition may close with.
    conditions = [f"({condition}\n)" for condition in selection.where]
    if selection.span:
        conditions.append("{} BETWEEN {:d} AND {:d}".format(fid, *selection.span))
    if selection.fids is not None:
        fids = json.dumps(np.asarray(selection.fids, np.int64).tolist())
        conditions.append(f"{fid} IN (SELECT value FROM json_each('{fids}'))")
    where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
    order = f" ORDER BY {fid}" if layer.fid_sql and not layer.is_view else ""
    return f"SELECT {', '.join([fid, *expressions])} FROM {source}{where}{order}"


def read_batches(
    connection: sqlite3.Connection,
    layer: Layer,
    columns: Iterable[str] = (),
    selection: Selection | None = None,
    *,
    id_column: str | None = None,
    geometry: bool = True,
) -> Iterator[Batch]:
    """Batches with the fid, `columns`, the id column and, unless it is not wanted, the geometry."""
    wanted = [layer.geometry.name if layer.geometry and geometry else None, id_column, *columns]
    names = [
        name for name in dict.fromkeys(wanted) if name not in (None, layer.fid_column) and name is not None
    ]
    selection = selection or Selection()
    query = select_sql(layer, map(quote, names), selection)
    ours_alone = not (layer.is_view or selection.where)
    for rows, size in _row_groups(connection, query, 1 + len(names), ours_alone):
        fids, *others = zip(*rows, strict=True)
        rows.clear()
        cells: dict[str, Sequence[Any]] = dict(zip(names, others, strict=True))
        if layer.fid_column:
            cells[layer.fid_column] = fids
        if layer.geometry and not geometry:
            cells.setdefault(layer.geometry.name, (None,) * len(fids))
        yield Batch(layer, cells, fids, id_column, size)


def _row_groups(
    connection: sqlite3.Connection, query: str, width: int, ours_alone: bool
) -> Iterator[_Weighed]:
    done = 0
    if ours_alone and isinstance(connection, Connection):
        # At any trouble, such as text that is not UTF-8, the guarded connection takes over.
        with suppress(apsw.Error, UnicodeDecodeError):
            for rows, size in _fill(connection.quick.execute(query), width):
                done += len(rows)
                yield rows, size
            return
    yield from _fill(connection.execute(f"{query} LIMIT -1 OFFSET {done}"), width)


def _fill(cursor: Iterator[Any], width: int) -> Iterator[_Weighed]:
    """Weighing every cell would cost as much as reading it, so only the geometry is weighed in each row."""
    first_cell = itemgetter(min(1, width - 1))
    rows: list[tuple[Any, ...]] = []
    size, step = 0, 1
    while chunk := list(islice(cursor, min(step, BATCH_ROWS - len(rows)))):
        rows += chunk
        others = sum(map(length_hint, chunk[-1][2:])) + _BYTES_A_CELL * width
        weight = sum(map(length_hint, map(first_cell, chunk))) + others * len(chunk)
        size += weight
        step = max(1, min(4 * step, _ROWS_BETWEEN_WEIGHINGS, BATCH_BYTES * len(chunk) // (4 * weight)))
        if size >= BATCH_BYTES or len(rows) == BATCH_ROWS:
            yield rows, size
            rows, size = [], 0
    if rows:
        yield rows, size
