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
from airflow_gpkg_quality.storage.address import JOURNAL_SUFFIXES, Address, NotFoundError, Stat, Write

# An upload has at most 10,000 parts, so this allows files of 335 GB.
PART_BYTES = 32 << 20
# By default s3fs holds ten parts of 50 MB at once.
S3_DOWNLOAD = {"chunksize": 8 << 20, "max_concurrency": 6}
SECRET_NAME = re.compile("key|secret|token|passw|credential", re.IGNORECASE)
# What S3, Google Cloud Storage, Azure and others call these facts.
TAG_FIELDS = ("ETag", "etag", "generation")
TIME_FIELDS = ("LastModified", "last_modified", "mtime", "updated", "created")


class RemoteAddress(Address):
    def __init__(self, scheme: str, connection: str | None, key: str, connect: Callable[[], Any]) -> None:
        """`key` starts with the bucket. `connect` gives the filesystem, and is not called before I/O."""
        self.scheme, self._connection, self._key, self._connect = (
            scheme,
            connection,
            key.rstrip("/"),
            connect,
        )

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
    def _reach(self, action: str) -> Iterator[tuple[Any, str]]:
        """The filesystem and our path in it. Its errors come out as ours, cleared of credentials."""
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
            raise StorageError(f"Cannot {action} {self}: {cause}") from None

    def stat(self) -> Stat | None:
        with suppress(NotFoundError), self._reach("look at") as (filesystem, path):
            facts = filesystem.info(path, refresh=True)
            tag = next((facts[field] for field in TAG_FIELDS if facts.get(field)), None)
            modified = _instant(next((facts[field] for field in TIME_FIELDS if facts.get(field)), 0))
            size = facts.get("size") or 0
            version = f"{tag}-{size}-{modified.timestamp()}".replace('"', "")
            return Stat(size, modified, facts["type"] == "directory", version, exact=tag is not None)
        return None

    def children(self) -> list[Self]:
        with suppress(NotFoundError), self._reach("list") as (filesystem, path):
            found = {entry.rstrip("/") for entry in filesystem.ls(path, detail=False, refresh=True)} - {path}
            return [self / entry.rpartition("/")[2] for entry in sorted(found)]
        return []

    def file_names(self) -> set[str]:
        """Of the children that are not folders, from one listing."""
        with suppress(NotFoundError), self._reach("list") as (filesystem, path):
            entries = filesystem.ls(path, detail=True, refresh=True)
            names = {entry["name"] for entry in entries if entry["type"] != "directory"} - {path}
            return {name.rpartition("/")[2] for name in names} - {""}
        return set()

    def chunks(self) -> Generator[bytes, None, None]:
        with (
            self._reach("read") as (filesystem, path),
            filesystem.open(path, "rb", cache_type="none") as file,
        ):
            while chunk := file.read(PART_BYTES // 2):
                yield chunk

    def read_bytes(self) -> bytes:
        with self._reach("read") as (filesystem, path):
            return bytes(filesystem.cat_file(path))

    def read_range(self, start: int, length: int) -> bytes:
        with self._reach("read") as (filesystem, path):
            return bytes(filesystem.cat_file(path, start=start, end=start + length))

    def write_bytes(self, data: bytes) -> None:
        with self._reach("write") as (filesystem, path):
            filesystem.pipe_file(path, data)

    @contextmanager
    def writer(self) -> Iterator[Write]:
        with self._reach("write") as (filesystem, path):
            file = filesystem.open(path, "wb", block_size=PART_BYTES, autocommit=False)
            try:
                yield file.write
                file.close()
                file.commit()
            except BaseException:
                with suppress(Exception):
                    file.discard()
                    file.closed = True  # Or its finaliser would upload the rest.
                raise

    def create(self, data: bytes) -> bool:
        """`data` must be unique: that is how our own write, sent twice, is told from a rival's."""
        with self._reach("write") as (filesystem, path):
            try:
                filesystem.pipe_file(path, data, mode="create")
                return True
            except OSError as error:
                if not _lost_race(error):
                    raise
        with suppress(NotFoundError):
            return self.read_bytes() == data
        return False

    def delete(self) -> None:
        with suppress(NotFoundError), self._reach("delete") as (filesystem, path):
            filesystem.rm_file(path)

    def delete_folder(self) -> None:
        # Not `rm(recursive=True)`, which reads brackets and question marks in a name as a pattern.
        with suppress(NotFoundError), self._reach("delete") as (filesystem, path):
            for found in sorted(filesystem.find(path), reverse=True):
                filesystem.rm_file(found)

    def shares_store_with(self, other: Address) -> bool:
        return isinstance(other, RemoteAddress) and self._connect() is other._connect()

    def copy_to(self, target: Address) -> None:
        if isinstance(target, RemoteAddress) and self.shares_store_with(target):
            with self._reach("copy") as (filesystem, path), target._reach("write") as (_, target_path):
                filesystem.cp_file(path, target_path)
        else:
            super().copy_to(target)

    def abort_uploads(self) -> None:
        """Cancel unfinished S3 uploads to this file or into this folder, so that none can finish later."""
        # Without the right to list uploads, they are left to the bucket's lifecycle rule.
        with self._reach("cancel uploads to") as (filesystem, path), suppress(PermissionError):
            if not hasattr(filesystem, "call_s3"):
                return
            bucket, _, key = path.partition("/")
            listing = filesystem.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=key)
            for upload in listing.get("Uploads", []):
                if upload["Key"] == key or upload["Key"].startswith(f"{key}/"):
                    with suppress(FileNotFoundError):
                        filesystem.call_s3(
                            "abort_multipart_upload",
                            Bucket=bucket,
                            Key=upload["Key"],
                            UploadId=upload["UploadId"],
                        )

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
                        with file._reach("download") as (filesystem, path):
                            options = S3_DOWNLOAD if hasattr(filesystem, "call_s3") else {}
                            filesystem.get_file(path, os.path.join(folder, file.name), **options)
            finally:
                if [file.stat() for file in files] != before:
                    raise InputBusyError(f"{self} changed while it was being downloaded")
            yield Path(folder, self.name)

    def is_same_file(self, other: Address) -> bool:
        if not isinstance(other, RemoteAddress) or self._key != other._key:
            return False
        # Two connections may lead to one server, or to two that have a bucket of the same name.
        return self.shares_store_with(other) or (self.exists() and self.stat() == other.stat())


def _lost_race(error: OSError) -> bool:
    response = getattr(error.__cause__, "response", None) or {}
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return isinstance(error, FileExistsError) or status in (409, 412)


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
