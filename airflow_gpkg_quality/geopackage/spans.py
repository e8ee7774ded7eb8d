"""Cut a layer into ranges of fids that workers can read side by side, or pick a sample of it."""

from __future__ import annotations

import random
import sqlite3
from dataclasses import replace
from itertools import pairwise
from operator import length_hint

import numpy as np

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.errors import LimitError
from airflow_gpkg_quality.geopackage.batches import Selection, select_sql
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.identifiers import quote

_SPAN_BYTES = 12 * limits.MEGABYTE
_PROBES = 8


def inspect_view(connection: sqlite3.Connection, layer: Layer, file_bytes: int) -> Layer:
    """Make sure that a view ends, and take its first column as the fid if that holds only integers."""
    first = layer.columns[0].name if layer.columns else None
    most = limits.most_query_rows(file_bytes)
    rows, integers = connection.execute(
        "SELECT count(*), total(typeof(first) = 'integer') FROM "
        f"(SELECT {quote(first) if first else 'NULL'} AS first FROM {quote(layer.name)} LIMIT {most + 1})"
    ).fetchone()
    if rows > most:
        raise LimitError(
            f"it has more than {most:,} rows, which is the limit for a view in a file of this size"
        )
    return replace(layer, fid_column=first, fid_sql=quote(first)) if first and integers == rows else layer


def _fid_range(connection: sqlite3.Connection, layer: Layer) -> tuple[int, int] | None:
    if layer.is_view or layer.fid_sql is None:
        return None
    ends = (f"(SELECT {end}({layer.fid_sql}) FROM {quote(layer.name)})" for end in ("min", "max"))
    low, high = connection.execute(f"SELECT {', '.join(ends)}").fetchone()
    return None if low is None else (low, high)


def is_one_span(file_bytes: int) -> bool:
    """Return whether each layer of a file of this size is read whole by one worker."""
    return file_bytes <= _SPAN_BYTES


def split(connection: sqlite3.Connection, layer: Layer, file_bytes: int) -> list[Selection]:
    """Cut a layer into selections of similar size that together hold each row once."""
    ends = None if is_one_span(file_bytes) or layer.is_tiles else _fid_range(connection, layer)
    if ends is None:
        return [Selection()]
    low, high = ends
    fid, table = layer.fid_sql, quote(layer.name)
    following = f"FROM {table} WHERE {fid} >= ? ORDER BY {fid} LIMIT 1"
    probes = [low + (high - low) * step // _PROBES for step in range(_PROBES)]
    rows = [connection.execute(f"SELECT * {following}", (probe,)).fetchone() or () for probe in probes]
    row_bytes = max(1, sum(length_hint(cell, 8) for row in rows for cell in row) // _PROBES)
    span_rows = max(1, min(_SPAN_BYTES // row_bytes, 100_000))
    if (high - low) * row_bytes <= 2 * file_bytes:
        starts = list(range(low, high + 1, span_rows))
    else:  # The fids are sparse, so equal ranges would hold unequal numbers of rows.
        starts = [low]
        query = f"SELECT {fid} {following} OFFSET {span_rows}"
        while (row := connection.execute(query, (starts[-1],)).fetchone()) and row[0] > starts[-1]:
            starts.append(row[0])
    return [Selection(span=(start, end - 1)) for start, end in pairwise([*starts, high + 1])]


def count_rows(connection: sqlite3.Connection, layer: Layer, where: str | None = None) -> int:
    condition = f" WHERE ({where}\n)" if where else ""
    count: int = connection.execute(f"SELECT count(*) FROM {quote(layer.name)}{condition}").fetchone()[0]
    return count


def sample_fids(connection: sqlite3.Connection, layer: Layer, rows: int, size: int, seed: int) -> list[int]:
    """Draw `size` of the layer's `rows` fids, one from each of as many equal stretches of the layer."""
    chance = random.Random(seed)
    edges = [rows * step // size for step in range(size + 1)]
    positions = [chance.randrange(start, end) for start, end in pairwise(edges)]
    ends = _fid_range(connection, layer)
    if ends and ends[1] - ends[0] + 1 == rows:
        return [ends[0] + position for position in positions]
    cursor = connection.execute(select_sql(layer, (), Selection()))
    fids: list[int] = np.fromiter(cursor, [("fid", np.int64)], rows)["fid"][positions].tolist()
    return fids
