"""A layer's rows as they are stored, in batches that are bounded by bytes as well as rows."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from itertools import islice, repeat
from operator import iadd, length_hint
from typing import Any

import apsw
import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.findings import BusinessId, Finding, Severity, business_id
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.composite_ids import composite_ids
from airflow_gpkg_quality.geopackage.connection import Connection
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.values import Rows, Values, as_integers

BATCH_ROWS = 16_384
BATCH_BYTES = 8 * 1024 * 1024
_ROWS_BETWEEN_WEIGHINGS = 128
_BYTES_A_CELL = 8
ROW_NUMBER = quote("gpkg-quality row number")


@dataclass(frozen=True)
class Selection:
    """Which rows to read: those that meet all of these. `Selection()` is every row."""

    span: tuple[int, int] | None = None
    fids: Sequence[int] | None = None
    # SQL conditions on the layer's columns.
    where: tuple[str, ...] = ()


@dataclass
class _Block:
    """Rows end to end, and the type of each cell, noted while the cell was still in the processor's cache."""

    width: int
    cells: list[Any] = field(default_factory=list)
    types: list[type] = field(default_factory=list)
    size: int = 0

    def __len__(self) -> int:
        return len(self.cells) // self.width


class Batch:
    """Some rows of a layer. Whatever is derived from them is computed once, for all rules."""

    def __init__(
        self, layer: Layer, block: _Block, positions: dict[str, int], id_columns: Sequence[str]
    ) -> None:
        self.layer = layer
        self.size = block.size  # Roughly, in bytes.
        self.fids = as_integers(block.cells[:: block.width])
        self._block, self._positions, self._id_columns = block, positions, id_columns
        self._values: dict[str, Values] = {}

    def __len__(self) -> int:
        return len(self.fids)

    def stored(self, column: str) -> Sequence[Any]:
        """A column's values as SQLite gave them. The name must be spelled as the file spells it."""
        return self.values(column).stored

    def values(self, column: str) -> Values:
        if column not in self._values:
            cells = slice(self._positions[column], None, self._block.width)
            self._values[column] = Values(self._block.cells, self._block.types, cells)
        return self._values[column]

    def filled(self, columns: Iterable[str]) -> NDArray[np.bool_]:
        """Which rows have a NULL in none of these columns."""
        filled: NDArray[np.bool_] = np.all([self.values(name).is_present for name in columns], axis=0)
        return filled

    @cached_property
    def geometries(self) -> Geometries:
        position = self._positions.get(self.layer.geometry.name) if self.layer.geometry else None
        return Geometries(
            self._block.cells[position :: self._block.width] if position else [None] * len(self)
        )

    @cached_property
    def id_values(self) -> Values:
        """Each row's business id: the id column's value, or one text for several. The layer must have one."""
        columns = list(map(self.values, self._id_columns))
        return columns[0] if len(columns) == 1 else composite_ids(columns)

    def ids(self, rows: Rows | Sequence[int]) -> list[BusinessId]:
        """The business ids of those rows, or a None for each if the layer has no id column."""
        if not self._id_columns or not len(rows):
            return [None] * len(rows)
        values = self.id_values
        ids = map(values.stored.__getitem__, np.asarray(rows, np.intp).tolist())
        return list(ids if values.kinds <= {int} else map(business_id, ids))

    def findings(
        self,
        rows: Rows | Sequence[int],
        messages: str | Iterable[str],
        severity: Severity | None = None,
        *,
        at: NDArray[np.float64] | None = None,
    ) -> list[Finding]:
        """A finding for each of `rows` (positions in this batch).

        It is shown at its x and y in `at` or, where that is missing or NaN, at the middle of its feature.
        """
        if not len(rows):
            return []
        rows = np.asarray(rows, np.intp)
        centres = self.geometries.centres[rows]
        if at is not None:
            centres = np.where(np.isfinite(at), at, centres)
        points: list[Any] = list(zip(*centres.T.tolist(), strict=True))
        for unknown in np.flatnonzero(~np.isfinite(centres).all(axis=1)):
            points[unknown] = None
        texts = repeat(messages) if isinstance(messages, str) else messages
        fids, nothing = self.fids[rows].tolist(), repeat(None)
        return list(map(Finding, texts, fids, self.ids(rows), points, nothing, nothing, repeat(severity)))


def select_sql(layer: Layer, expressions: Iterable[str], selection: Selection) -> str:
    """A query for the fid and then `expressions`, in fid order if the layer is a table."""
    source, fid = quote(layer.name), layer.fid_sql or ROW_NUMBER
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
    id_columns: Sequence[str] = (),
    geometry: bool = True,
) -> Iterator[Batch]:
    """Read a layer's fids, `columns`, id columns and, unless `geometry` is false, its geometry."""
    wanted = [layer.geometry.name if layer.geometry and geometry else None, *id_columns, *columns]
    names = [name for name in dict.fromkeys(wanted) if name is not None and name != layer.fid_column]
    selection = selection or Selection()
    query = select_sql(layer, map(quote, names), selection)
    is_own_sql = not (layer.is_view or selection.where)
    positions = {
        name: position for position, name in enumerate([layer.fid_column, *names]) if name is not None
    }
    # A photo can follow a run of NULLs, so such rows are weighed one by one.
    uneven = layer.is_computed or any(c.type in ("blob", None) for c in layer.columns if c.name in positions)
    fill = partial(_fill, width=1 + len(names), longest_step=1 if uneven else _ROWS_BETWEEN_WEIGHINGS)
    for block in _blocks(connection, query, fill, is_own_sql):
        yield Batch(layer, block, positions, id_columns)


def _blocks(
    connection: sqlite3.Connection,
    query: str,
    fill: Callable[[Iterator[Any]], Iterator[_Block]],
    is_own_sql: bool,
) -> Iterator[_Block]:
    done = 0
    if is_own_sql and isinstance(connection, Connection):
        # At any trouble, such as text that is not UTF-8, the guarded connection takes over.
        with suppress(apsw.Error, UnicodeDecodeError):
            for block in fill(connection.quick.execute(query)):
                done += len(block)
                yield block
            return
    yield from fill(connection.execute(f"{query} LIMIT -1 OFFSET {done}"))


def _fill(cursor: Iterator[Any], width: int, longest_step: int) -> Iterator[_Block]:
    """Cut a cursor's rows into blocks. To save time, sizes other than the geometry's are sampled."""
    block, step, room = _Block(width), 1, BATCH_ROWS
    while cells := reduce(iadd, islice(cursor, min(step, room)), list[Any]()):
        block.cells += cells
        block.types += map(type, cells)
        rows = len(cells) // width
        others = sum(map(length_hint, cells[len(cells) - width + 2 :])) + _BYTES_A_CELL * width
        weight = sum(map(length_hint, cells[1::width])) + others * rows
        block.size += weight
        room -= rows
        step = max(1, min(4 * step, longest_step, BATCH_BYTES * rows // (4 * weight)))
        if block.size >= BATCH_BYTES or not room:
            yield block
            block, room = _Block(width), BATCH_ROWS
    if block.cells:
        yield block
