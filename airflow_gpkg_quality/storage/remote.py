"""Addresses in object storage, reached through an fsspec filesystem."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from airflow_gpkg_quality.errors import GpkgQualityError, InputBusyError, StorageError
from airflow_gpkg_quality.storage.address import (
    JOURNAL_SUFFIXES,
    Address,
    DeniedError,
    Listing,
    NotFoundError,
    Stat,
    Write,
    require_whole,
)
from airflow_gpkg_quality.storage.clients import (
    CLIENTS,
    Client,
    Headers,
    despite_conflicts,
    http_status,
    is_refusal,
)

# An upload has at most 10,000 parts, so this allows files of 335 GB.
PART_BYTES = 32 << 20
SECRET_NAME = re.compile("key|secret|token|passw|credential", re.IGNORECASE)
# What S3, Google Cloud Storage, Azure and others call these facts.
TAG_FIELDS = ("ETag", "etag", "generation")
TIME_FIELDS = ("LastModified", "last_modified", "mtime", "updated", "created")


class RemoteAddress(Address):
    def __init__(self, scheme: str, connection: str | None, key: str, connect: Callable[[], Any]) -> None:
        """`key` starts with the bucket. `connect` gives the filesystem, and is not called before I/O."""
        self.scheme, self._connection, self._connect = scheme, connection, connect
        self._key = key.rstrip("/")

    def _at(self, key: str) -> Self:
        return type(self)(self.scheme, self._connection, key, self._connect)

    @property
    def name(self) -> str:
        return self._key.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return self._at(self._key.rpartition("/")[0] or self._key)

    def __truediv__(self, name: str) -> Self:
        return self._at(f"{self._key}/{name}")

    def __str__(self) -> str:
        return f"{self.scheme}://{self._connection + '@' if self._connection else ''}{self._key}"

    @contextmanager
    def _connected(self, action: str) -> Iterator[tuple[Any, str]]:
        """Yield the filesystem and our path in it. Its errors come out as ours, cleared of credentials."""
        filesystem = None
        try:
            filesystem = self._connect()
            filesystem.invalidate_cache()
            yield filesystem, filesystem._strip_protocol(f"{self.scheme}://{self._key}")
        except GpkgQualityError:
            raise
        except FileNotFoundError:
            raise NotFoundError(f"Cannot {action} {self}: no such file or bucket") from None
        except Exception as error:  # Each client library has its own family of errors.
            cause = str(error) or type(error).__name__
            for secret in _secrets({**os.environ, "options": getattr(filesystem, "storage_options", {})}):
                cause = cause.replace(secret, "***")
            cause = re.sub(r"(?<=://)[^/\s]*:[^/\s]*@", "***@", cause)
            cause = re.sub(r"(https?://[^?\s]*)\?[^\s\"']*", r"\1", cause)
            kind = DeniedError if http_status(error) == 403 else StorageError
            raise kind(f"Cannot {action} {self}: {cause}") from None

    def _client(self, filesystem: Any) -> Client:
        return CLIENTS.get(self.scheme, Client)(filesystem)

    @property
    def _uncached(self) -> dict[str, bool]:
        # fsspec's web client has no cache, and takes an argument that it does not know for a missing file.
        return {} if self.scheme in ("http", "https") else {"refresh": True}

    def stat(self) -> Stat | None:
        try:
            with self._connected("look at") as (filesystem, path):
                facts = filesystem.info(path, **self._uncached)
                tag = next((facts[field] for field in TAG_FIELDS if facts.get(field)), None)
                modified = _instant(next((facts[field] for field in TIME_FIELDS if facts.get(field)), 0))
                size = facts.get("size") or 0
                version = f"{tag}-{size}-{modified.timestamp()}".replace('"', "")
                return Stat(size, modified, facts["type"] == "directory", version, exact=tag is not None)
        except NotFoundError:
            return None
        except DeniedError as error:
            # A store tells a missing object from a forbidden one only to those who may list its bucket.
            if not self.name.endswith(JOURNAL_SUFFIXES):
                hint = "Without the right to list the bucket, a missing file gets this answer too."
                raise DeniedError(f"{str(error).rstrip('.')}. {hint}") from None
            with suppress(DeniedError):
                if self.name in self.parent.listing().files:
                    raise StorageError(f"{error}. It may hold changes to the file beside it.") from None
            return None

    def listing(self) -> Listing:
        found = Listing(set(), set())
        with suppress(NotFoundError), self._connected("list") as (filesystem, path):
            for entry in filesystem.ls(path, detail=True, **self._uncached):
                if (key := entry["name"].rstrip("/")) != path:
                    names = found.folders if entry["type"] == "directory" else found.files
                    names.add(key.rpartition("/")[2])
        return found

    def chunks(self) -> Generator[bytes, None, None]:
        with (
            self._connected("read") as (filesystem, path),
            filesystem.open(path, "rb", cache_type="none") as file,
        ):
            size, received, step = file.size, 0, PART_BYTES // 2
            # gcsfs answers a read that goes past the end with nothing. A web server may state no size.
            while chunk := file.read(step if size is None else min(step, size - received)):
                if size is not None:
                    require_whole(self, received + len(chunk), min(received + step, size))
                received += len(chunk)
                yield chunk
            require_whole(self, received, size or 0)

    def read_bytes(self) -> bytes:
        with self._connected("read") as (filesystem, path):
            # The object may be rewritten between the two requests, as a lease is.
            for _ in range(3):
                data, size = bytes(filesystem.cat_file(path)), filesystem.size(path) or 0
                if len(data) >= size:
                    break
            require_whole(self, len(data), size)
            return data

    def read_range(self, start: int, length: int) -> bytes:
        with self._connected("read") as (filesystem, path):
            data = bytes(filesystem.cat_file(path, start=start, end=start + length))
            if len(data) < length:
                require_whole(self, len(data), min(length, (filesystem.size(path) or 0) - start))
            return data

    def write_bytes(self, data: bytes) -> None:
        with self._connected("write") as (filesystem, path):
            despite_conflicts(lambda: filesystem.pipe_file(path, data))

    @contextmanager
    def writer(
        self, headers: Headers | None = None, before_commit: Callable[[], None] = lambda: None
    ) -> Iterator[Write]:
        with self._connected("write") as (filesystem, path):
            options = self._client(filesystem).write_options(headers) if headers else {}
            file = filesystem.open(path, "wb", block_size=PART_BYTES, autocommit=False, **options)
            try:
                yield file.write
                file.close()
                before_commit()
                despite_conflicts(file.commit)
            except BaseException:
                with suppress(Exception):
                    file.discard()
                    file.closed = True  # Or its finaliser would upload the rest.
                raise

    def create(self, data: bytes) -> bool:
        """Write the file unless it exists. `data` must be unique, to tell our retry from a rival's."""
        with self._connected("write") as (filesystem, path):
            try:
                despite_conflicts(lambda: filesystem.pipe_file(path, data, mode="create"))
                return True
            except OSError as error:
                if not (isinstance(error, FileExistsError) or http_status(error) == 412):
                    raise
        with suppress(NotFoundError):
            return self.read_bytes() == data
        return False

    def delete(self) -> None:
        with suppress(NotFoundError), self._connected("delete") as (filesystem, path):
            despite_conflicts(lambda: filesystem.rm_file(path))

    def delete_folder(self) -> None:
        # Not `rm(recursive=True)`, which reads brackets and question marks in a name as a pattern.
        with suppress(NotFoundError), self._connected("delete") as (filesystem, path):
            for found in sorted(filesystem.find(path), reverse=True):
                filesystem.rm_file(found)

    def shares_store_with(self, other: Address) -> bool:
        return isinstance(other, RemoteAddress) and self._connect() is other._connect()

    def headers(self) -> Headers:
        """The headers that a new file at this address should keep. Empty when there is no file."""
        with suppress(NotFoundError), self._connected("look at") as (filesystem, path):
            return self._client(filesystem).headers(path)
        return {}

    def copy_to(self, target: Address, headers: Headers | None = None) -> None:
        """A remote copy has `headers`, and none of this object's own headers or tags."""
        if not isinstance(target, RemoteAddress):
            super().copy_to(target)
            return
        if self.shares_store_with(target) and self._copied_by_store(target, headers or {}):
            return
        before = self.stat()

        def require_unchanged() -> None:
            # As with a copy by the store, to delete the original stops a copy that has stalled.
            if self.stat() != before:
                raise StorageError(f"{self} was changed or removed while it was being copied")

        with target.writer(headers, before_commit=require_unchanged) as write:
            for chunk in self.chunks():
                write(chunk)

    def _copied_by_store(self, target: RemoteAddress, headers: Headers) -> bool:
        with self._connected("copy") as (filesystem, path), target._connected("write") as (_, target_path):
            try:
                despite_conflicts(lambda: self._client(filesystem).copy(path, target_path, headers))
            except Exception as error:
                if not is_refusal(error):
                    raise
                return False
        return True

    def abort_uploads(self) -> None:
        """Cancel unfinished S3 uploads to this file or into this folder, so that none can finish later."""
        with self._connected("cancel uploads to") as (filesystem, path):
            try:
                self._client(filesystem).abort_uploads(path)
            except OSError as error:
                # Where uploads cannot be listed, they are left to the bucket's lifecycle rule.
                if not is_refusal(error):
                    raise

    @contextmanager
    def local_file(self) -> Iterator[Path]:
        files = [self, *(self.beside(suffix) for suffix in JOURNAL_SUFFIXES)]
        before = [file.stat() for file in files]
        if before[0] is None or before[0].is_folder:
            raise NotFoundError(f"There is no file at {self}")
        with tempfile.TemporaryDirectory(prefix="gpkg-quality-") as folder:
            try:
                for file, found in zip(files, before, strict=True):
                    if found:
                        with file._connected("download") as (filesystem, path):
                            copy = os.path.join(folder, file.name)
                            received = self._client(filesystem).download(path, copy)
                            require_whole(file, received or os.path.getsize(copy), found.size)
            finally:
                if [file.stat() for file in files] != before:
                    raise InputBusyError(f"{self} changed while it was being downloaded")
            yield Path(folder, self.name)

    def is_same_file(self, other: Address) -> bool:
        if not isinstance(other, RemoteAddress) or self._key != other._key:
            return False
        # Two connections may lead to one server, or to two that have a bucket of the same name.
        return self.shares_store_with(other) or (self.exists() and self.stat() == other.stat())


def _instant(value: datetime | str | float) -> datetime:
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    return value.astimezone(UTC) if isinstance(value, datetime) else datetime.fromtimestamp(value, UTC)


def _secrets(settings: Mapping[str, object]) -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and len(value) >= 6 and SECRET_NAME.search(name):
            yield value
