"""The Parquet files of one dataset. None is ever changed: a merge writes a new one, then deletes the old."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.history.rows import ADDED_COLUMNS, FORMAT, RUN_COLUMNS, LoggedRun
from airflow_gpkg_quality.storage import Address

_NAME = re.compile(r"(?P<tier>\d)-(?P<first>\d{8}T\d{6})-(?P<last>\d{8}T\d{6})-(?P<label>[\w-]+)\.parquet")
_STAMP = "%Y%m%dT%H%M%S"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Part:
    """One Parquet file of a history, with what its name tells about it."""

    address: Address
    # 0 for a single run, and one more with each merge. None for a file that someone has renamed.
    tier: int | None
    # No run in it is from outside these times.
    first: datetime
    last: datetime
    label: str


def list_parts(folder: Address) -> list[Part]:
    parts = []
    for address in folder.glob("*.parquet"):
        if name := _NAME.fullmatch(address.name):
            first, last = (datetime.fromisoformat(f"{name[end]}Z") for end in ("first", "last"))
            parts.append(Part(address, int(name["tier"]), first, last + timedelta(seconds=1), name["label"]))
        else:
            parts.append(Part(address, None, _EPOCH, datetime.max.replace(tzinfo=UTC), address.name))
    return parts


def write_part(
    folder: Address, table: pa.Table, tier: int, times: Sequence[datetime], label: str | None = None
) -> Address:
    first, last = (time.astimezone(UTC).strftime(_STAMP) for time in (min(times), max(times)))
    address = folder / f"{tier}-{first}-{last}-{label or secrets.token_hex(8)}.parquet"
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", store_schema=False, write_statistics=bool(tier))
    address.write_bytes(sink.getvalue().to_pybytes())
    return address


class OpenPart:
    """A file's bytes, held so that a merge cannot take them away in the middle of a query."""

    def __init__(self, address: Address, dataset: str) -> None:
        self.address, self._dataset = address, dataset
        self._bytes = pa.py_buffer(address.read_bytes())

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        """Decode the file. If `columns` are named, their text stays dictionary-encoded, which is quicker."""
        try:
            source = pa.BufferReader(self._bytes)
            metadata = pq.read_metadata(source)
            absent = set(ADDED_COLUMNS) - set(metadata.schema.names)
            stored = columns and [name for name in columns if name not in absent]
            table = pq.ParquetFile(source, metadata=metadata, read_dictionary=stored).read(
                stored, use_threads=False
            )
            for name in sorted(absent):
                table = table.append_column(name, pa.nulls(len(table), pa.string()))
            return table.select(columns) if columns else table
        except (pa.ArrowException, OSError, KeyError) as error:
            raise StorageError(
                f"{self.address} is not a history file that can be read; move it away to go on: {error}"
            ) from error

    @cached_property
    def runs(self) -> list[StoredRun]:
        table = self.read(["is_first", "format", *RUN_COLUMNS])
        _, formats, *facts = python_columns(table.filter(table["is_first"]))
        if max(formats, default=FORMAT) > FORMAT:
            raise StorageError(f"{self.address} has format {max(formats)}, from a later version than this")
        runs = [LoggedRun(self._dataset, *row) for row in zip(*facts, strict=True)]
        starts = accumulate((run.rules for run in runs), initial=0)
        return [StoredRun(run, self, start) for run, start in zip(runs, starts, strict=False)]


def python_columns(table: pa.Table) -> list[list[Any]]:
    columns = []
    for column in table.columns:
        if pa.types.is_timestamp(column.type):
            # Arrow's own conversion would import pandas.
            ticks = column.cast(pa.int64()).to_pylist()
            columns.append([_EPOCH + timedelta(microseconds=tick) for tick in ticks])
        else:
            is_coded = pa.types.is_dictionary(column.type)
            columns.append((column.cast(column.type.value_type) if is_coded else column).to_pylist())
    return columns


class StoredRun(NamedTuple):
    """A run, the file that holds it, and the position of its first row there."""

    run: LoggedRun
    part: OpenPart
    start: int


def last_tries(parts: Iterable[OpenPart]) -> list[StoredRun]:
    """List each run once, oldest first, however often it was tried and however many files hold a copy."""
    tries = sorted((one for part in parts for one in part.runs), key=lambda one: one.run.attempt)
    latest = {one.run.identity: one for one in tries}
    return sorted(latest.values(), key=lambda one: (one.run.checked_at, one.run.attempt))
