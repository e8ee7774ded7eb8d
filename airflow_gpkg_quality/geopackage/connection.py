"""Open a snapshot so that nothing in it, or in a contract, can write anywhere."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.errors import CannotJudge
from airflow_gpkg_quality.geopackage.identifiers import fold

APSW_FLAGS = apsw.SQLITE_OPEN_URI | apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_NOMUTEX
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
# Opening a virtual table prepares these. They cannot run, because the file is open read-only.
_PREPARED_BY_VIRTUAL_TABLES = {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
_READING_PRAGMAS = {
    *("application_id", "user_version", "encoding", "page_size", "page_count", "freelist_count"),
    *("table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo", "data_version"),
    *("integrity_check", "quick_check", "foreign_key_list", "foreign_key_check"),
}
_STEPS_BETWEEN_SIGNALS = 200_000
# The functions that the standard's triggers call, and some of GDAL's that views may use.
BASIC_FUNCTIONS = (
    *("ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY", "ST_IsEmpty"),
    *("ST_Area", "ST_Length", "ST_GeometryType", "ST_SRID"),
)


class BrokenText(str):
    """Stored text that is not UTF-8, with its bad bytes escaped."""


def decode_text(stored: bytes) -> str:
    """Decode stored text as UTF-8, or else as `BrokenText`."""
    try:
        return stored.decode()
    except UnicodeDecodeError:
        return BrokenText(stored.decode(errors="backslashreplace"))


class SqlFunction(NamedTuple):
    name: str
    arguments: int
    call: Callable[..., Any]


class Connection(sqlite3.Connection):
    uri: str

    @cached_property
    def function_errors(self) -> list[str]:
        """Why an added function last raised, which SQLite's own error does not say."""
        return []

    def add_functions(self, functions: Iterable[SqlFunction]) -> None:
        for function in functions:
            call = partial(_noting_errors, function, self.function_errors)
            self.create_function(function.name, function.arguments, call, deterministic=True)

    @cached_property
    def quick(self) -> apsw.Connection:
        """A connection to the same file for scans by our own SQL."""
        connection = connect_quickly(self.uri)
        # A scan reads each page once, and a few pages that are used again stay in the processor's cache.
        connection.execute("PRAGMA cache_size = 32")
        return connection

    def close(self) -> None:
        if quick := vars(self).pop("quick", None):
            quick.close(force=True)
        super().close()


def _noting_errors(function: SqlFunction, errors: list[str], *arguments: object) -> Any:
    try:
        return function.call(*arguments)
    except Exception as error:
        errors[:] = [f"{function.name} failed: {error}"]
        raise


@contextmanager
def naming_function_errors(connection: sqlite3.Connection) -> Iterator[None]:
    """Raise `CannotJudge` with the cause if a query in the block stops at an added function."""
    try:
        yield
    except sqlite3.OperationalError as error:
        if "user-defined function" in str(error) and (errors := getattr(connection, "function_errors", None)):
            raise CannotJudge(errors.pop()) from error
        raise


def connect_quickly(uri: str) -> apsw.Connection:
    """Connect through APSW, which is twice as fast. With no authorizer, it is for our own SQL only."""
    connection = apsw.Connection(uri, flags=APSW_FLAGS)
    connection.limit(apsw.SQLITE_LIMIT_LENGTH, limits.LARGEST_VALUE_BYTES)
    connection.execute("PRAGMA temp_store = MEMORY; PRAGMA cell_size_check = ON")
    return connection


def read_only_uri(path: Path) -> str:
    return f"{path.absolute().as_uri()}?mode=ro&immutable=1"


def connect(path: Path) -> Connection:
    """A read-only connection that takes no locks, makes no sidecars and has the `ST_*` functions."""
    uri = read_only_uri(path)
    connection = sqlite3.connect(uri, uri=True, factory=Connection)
    connection.uri = uri
    connection.text_factory = decode_text
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limits.LARGEST_VALUE_BYTES)
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    for pragma in ("query_only = ON", "temp_store = MEMORY", "cell_size_check = ON"):
        connection.execute(f"PRAGMA {pragma}")
    for name in BASIC_FUNCTIONS:
        connection.create_function(name, 1, _basic_function(name), deterministic=True)
    connection.set_authorizer(authorize)
    # Gives Python a turn, so that a time limit's signal can stop a long query.
    connection.set_progress_handler(lambda: None, _STEPS_BETWEEN_SIGNALS)
    return connection


def cap_sqlite_memory() -> None:
    """Limit SQLite's memory for the rest of this process. Call it only inside a worker."""
    connection = sqlite3.connect(":memory:")
    connection.execute(f"PRAGMA hard_heap_limit = {limits.SQLITE_MEMORY_BYTES}")
    connection.close()
    apsw.hard_heap_limit(limits.SQLITE_MEMORY_BYTES)


def authorize(action: int, first: str | None, *_: str | None) -> int:
    """Allow only the SQL actions that read."""
    allowed = (
        action in _READING
        or action in _PREPARED_BY_VIRTUAL_TABLES
        or action == sqlite3.SQLITE_TRANSACTION  # rtreecheck() opens one.
        or (action == sqlite3.SQLITE_PRAGMA and fold(first or "") in _READING_PRAGMAS)
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _basic_function(name: str) -> Callable[[object], int | float | str | None]:
    """Make one of `BASIC_FUNCTIONS`, which imports NumPy only when it is first called."""
    loaded: list[Callable[[object], int | float | str | None]] = []

    def call(blob: object) -> int | float | str | None:
        if not loaded:
            from airflow_gpkg_quality.geopackage.geometry.single import SQL_FUNCTIONS

            loaded.append(SQL_FUNCTIONS[name.removeprefix("ST_")])
        return loaded[0](blob)

    return call
