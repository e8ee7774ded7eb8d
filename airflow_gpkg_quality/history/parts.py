"""The Parquet files of one dataset. None is ever changed: a merge writes a new one, then deletes the old."""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.history.columns import EPOCH, Array, matching_rows, python_values, true_rows
from airflow_gpkg_quality.history.rows import ADDED_COLUMNS, FORMAT, SCHEMA
from airflow_gpkg_quality.storage import Address

_NAME = re.compile(r"(?P<tier>\d)-(?P<first>\d{8}T\d{6})-(?P<last>\d{8}T\d{6})-(?P<label>[\w-]+)\.parquet")
_STAMP = "%Y%m%dT%H%M%S"
_REQUIRED_COLUMNS = set(SCHEMA.names) - set(ADDED_COLUMNS)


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
            parts.append(Part(address, None, EPOCH, datetime.max.replace(tzinfo=UTC), address.name))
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

    def __init__(self, address: Address) -> None:
        self.address = address
        self._bytes = pa.py_buffer(address.read_bytes())
        with self._explained():
            metadata = pq.read_metadata(pa.BufferReader(self._bytes))
            self._names = metadata.schema.names
            self._file = pq.ParquetFile(
                pa.BufferReader(self._bytes), metadata=metadata, read_dictionary=self._names
            )
            is_first, formats = self._decode(["is_first", "format"])
            # The first row of each run. Its other rows follow it.
            self.starts = true_rows(is_first)
            latest = max(python_values(formats, self.starts), default=FORMAT)
        if latest > FORMAT:
            raise StorageError(f"{address} has format {latest}, from a later version than this")
        if missing := _REQUIRED_COLUMNS.difference(self._names):
            raise self._unreadable(f"it has no column {min(missing)}")
        self._length = len(is_first)

    def tables_of_runs(self) -> dict[int, pa.Table]:
        """Decode the whole file, and return the rows of each run by the position of its first."""
        with self._explained():
            table = pq.ParquetFile(pa.BufferReader(self._bytes)).read(use_threads=False)
        for name in sorted(set(ADDED_COLUMNS) - set(self._names)):
            table = table.append_column(name, pa.nulls(len(table), pa.string()))
        return {start: table[start:end] for start, end in pairwise([*self.starts.tolist(), len(table)])}

    def values(self, names: Sequence[str], rows: Array) -> list[Array]:
        """Return some columns of some rows, as Python's objects."""
        with self._explained():
            return [python_values(column, rows) for column in self._decode(names)]

    def rows_of_rules(self, is_wanted: Callable[[str], bool] | None = None) -> Array:
        """Return the rows of the rule ids that are wanted, or else all rows."""
        if is_wanted is None:
            return np.arange(self._length)
        with self._explained():
            return matching_rows(self._decode(["rule"])[0], is_wanted)

    def rows_with_offenders(self) -> Array:
        with self._explained():
            return true_rows(self._decode(["count"])[0])

    def _decode(self, names: Sequence[str]) -> list[pa.Array]:
        """Decode some columns. Their text stays dictionary-encoded, which is quicker."""
        stored = [name for name in names if name in self._names or name in _REQUIRED_COLUMNS]
        table = self._file.read(stored, use_threads=False).combine_chunks()
        return [table[name].chunk(0) if name in stored else pa.nulls(0) for name in names]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, KeyError) as error:
            raise self._unreadable(error) from error

    def _unreadable(self, cause: object) -> StorageError:
        return StorageError(
            f"{self.address} is not a history file that can be read; move it away to go on: {cause}"
        )


@dataclass(frozen=True)
class Rows:
    """Chosen rows of several files, in any order. A column is decoded when it is first asked for."""

    parts: Sequence[OpenPart]
    # For each row, which of the files holds it, and where.
    part_numbers: Array
    positions: Array
    _decoded: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def first_of_runs(cls, parts: Sequence[OpenPart]) -> Rows:
        """Choose the first row of each run in the files."""
        numbers = np.repeat(np.arange(len(parts)), [len(part.starts) for part in parts])
        return cls(parts, numbers, _joined(part.starts for part in parts))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, which: Array) -> Rows:
        decoded = {name: values[which] for name, values in self._decoded.items()}
        return Rows(self.parts, self.part_numbers[which], self.positions[which], decoded)

    def columns(self, *names: str) -> list[Array]:
        """Return those columns, as arrays of Python's objects."""
        new = {name: np.empty(len(self), object) for name in names if name not in self._decoded}
        for part, members in self._by_part() if new else ():
            for name, values in zip(new, part.values([*new], self.positions[members]), strict=True):
                new[name][members] = values
        self._decoded.update(new)
        return [self._decoded[name] for name in names]

    def expand(self, choose: Callable[[OpenPart], Array]) -> tuple[Array, Rows]:
        """Find the rows that `choose` picks in the runs that start in these rows, and the run of each."""
        owners, positions = [], []
        for part, members in self._by_part():
            member_of_run = np.full(len(part.starts), -1)
            member_of_run[np.searchsorted(part.starts, self.positions[members])] = members
            chosen = choose(part)
            owner = member_of_run[np.searchsorted(part.starts, chosen, side="right") - 1]
            owners.append(owner[owner >= 0])
            positions.append(chosen[owner >= 0])
        return _joined(owners), Rows(self.parts, self.part_numbers[_joined(owners)], _joined(positions))

    def _by_part(self) -> Iterator[tuple[OpenPart, Array]]:
        order = np.argsort(self.part_numbers, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(self.part_numbers[order])) + 1):
            if len(members):
                yield self.parts[self.part_numbers[members[0]]], members


def _joined(arrays: Iterable[Array]) -> Array:
    return np.concatenate([np.empty(0, int), *arrays])


def last_tries(parts: Sequence[OpenPart]) -> Rows:
    """Choose the first row of each run, oldest first, however often it was tried and is stored."""
    rows = Rows.first_of_runs(parts)
    attempts, times, *identity = rows.columns("attempt", "checked_at", "dag_id", "run_id", "step", "point")
    order = np.argsort(attempts, kind="stable")
    latest = dict(zip(zip(*(column[order] for column in identity), strict=True), count()))
    order = order[np.sort(np.fromiter(latest.values(), int))]
    return rows[order[np.argsort(times[order], kind="stable")]]
