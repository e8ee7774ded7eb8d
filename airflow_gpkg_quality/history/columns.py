"""Arrow columns as NumPy arrays. Arrow's own conversion would import pandas, which outlasts most queries."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DTYPES = {pa.int32(): np.int32, pa.int64(): np.int64, pa.float64(): np.float64}


def python_values(column: pa.Array, rows: Array) -> Array:
    """Return the values in those rows as Python's objects, with None for NULL."""
    values = np.full(len(rows), None, object)
    if column.null_count == len(column):
        return values
    known = _is_known(column)[rows] if column.null_count else slice(None)
    stored = _stored(column)[rows[known]]
    if pa.types.is_dictionary(column.type):
        stored = np.array(column.dictionary.to_pylist(), object)[stored]
    elif pa.types.is_timestamp(column.type):
        stored = np.add(
            np.array(EPOCH), stored.view(f"m8[{column.type.unit}]").astype("m8[us]").astype(object)
        )
    values[known] = stored
    return values


def true_rows(column: pa.Array) -> Array:
    """Return the rows in which a flag is set, or a number is neither 0 nor NULL."""
    return np.flatnonzero((_stored(column) != 0) & _is_known(column))


def matching_rows(column: pa.DictionaryArray, matches: Callable[[str], bool]) -> Array:
    """Return the rows whose text matches. Each distinct text is tested once."""
    codes = [code for code, text in enumerate(column.dictionary.to_pylist()) if matches(text)]
    return np.flatnonzero(np.isin(_stored(column), codes) & _is_known(column))


def _stored(column: pa.Array) -> Array:
    """View a column's numbers, flags or dictionary codes. What stands in place of a NULL is arbitrary."""
    if pa.types.is_boolean(column.type):
        return _bits(column, column.buffers()[1])
    kind = column.type.index_type if pa.types.is_dictionary(column.type) else column.type
    dtype = np.int64 if pa.types.is_timestamp(kind) else _DTYPES[kind]
    return np.frombuffer(column.buffers()[1], dtype, column.offset + len(column))[column.offset :]


def _is_known(column: pa.Array) -> Array:
    return _bits(column, column.buffers()[0]) if column.null_count else np.ones(len(column), bool)


def _bits(column: pa.Array, buffer: pa.Buffer) -> Array:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
    return bits[column.offset : column.offset + len(column)].view(bool)
