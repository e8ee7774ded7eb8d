"""What can be done with a file or folder, wherever it is."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, Self

from airflow_gpkg_quality.errors import StorageError

# The files in which SQLite keeps changes that are not, or not wholly, in the database itself.
JOURNAL_SUFFIXES = ("-wal", "-journal")

CHUNK_BYTES = 4 << 20

Write = Callable[[bytes], object]


class NotFoundError(StorageError):
    """There is nothing at the address."""


class DeniedError(StorageError):
    """An object store does not allow the request."""


class Listing(NamedTuple):
    """The names directly inside a folder. In object storage, one name can be both a file and a folder."""

    files: set[str]
    folders: set[str]


@dataclass(frozen=True)
class Stat:
    size: int
    modified: datetime
    is_folder: bool
    # Opaque. It differs after any write, unless `exact` is false: then a quick rewrite can go unseen.
    version: str
    exact: bool

    def looks_like(self, other: Stat | None) -> bool:
        """Whether size and time agree. Unlike `version`, these survive a rename or a new link."""
        return other is not None and (self.size, self.modified) == (other.size, other.modified)


class Address(ABC):
    """The address of a file or folder. Every failure is a `StorageError` that names it.

    `str()` holds no credential, and `locate` turns it back into the address.
    """

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def parent(self) -> Self: ...

    @property
    def local_path(self) -> Path | None:
        """The path on this machine, or None for a remote address."""
        return None

    @abstractmethod
    def __truediv__(self, name: str) -> Self: ...

    @abstractmethod
    def __str__(self) -> str: ...

    @abstractmethod
    def stat(self) -> Stat | None:
        """Look at the file afresh, and return None if there is none."""

    @abstractmethod
    def listing(self) -> Listing:
        """List the folder. The listing is empty if there is no such folder."""

    @abstractmethod
    def chunks(self) -> Generator[bytes, None, None]:
        """The content, a few megabytes at a time. A read that ends early is an error."""

    @abstractmethod
    def read_bytes(self) -> bytes: ...

    @abstractmethod
    def read_range(self, start: int, length: int) -> bytes:
        """Read up to `length` bytes from `start`, which must lie inside the file."""

    @abstractmethod
    def writer(self) -> AbstractContextManager[Write]:
        """Write a file that appears whole when the block ends, or not at all. Folders are made as needed."""

    @abstractmethod
    def create(self, data: bytes) -> bool:
        """Write a small file unless there is one. Of several who try at once, one gets True.

        It is for sharing between users, so whoever can enter its folder can read it.
        """

    @abstractmethod
    def delete(self) -> None:
        """Delete the file, if there is one."""

    @abstractmethod
    def delete_folder(self) -> None:
        """Delete the folder, if there is one, with all that it holds. Links are not followed."""

    @abstractmethod
    def local_file(self) -> AbstractContextManager[Path]:
        """The file itself, or a temporary copy of it and of its `-wal` or `-journal`."""

    @abstractmethod
    def is_same_file(self, other: Address) -> bool:
        """Whether both lead to one file, by whatever name or link."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Address) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def exists(self) -> bool:
        return self.stat() is not None

    def beside(self, suffix: str) -> Self:
        """The neighbour whose name is this one's plus `suffix`."""
        return self.parent / (self.name + suffix)

    def children(self) -> list[Self]:
        """The files and folders directly inside, by name."""
        files, folders = self.listing()
        return [self / name for name in sorted(files | folders)]

    def glob(self, pattern: str) -> list[Self]:
        """What matches under this folder. As in a shell, `*` crosses no `/` and skips hidden names."""
        first, _, rest = pattern.partition("/")
        files, folders = self.listing()
        matches = [
            self / name
            for name in sorted(folders if rest else files | folders)
            if fnmatchcase(name, first) and (first.startswith(".") or not name.startswith("."))
        ]
        return [found for match in matches for found in match.glob(rest)] if rest else matches

    def write_bytes(self, data: bytes) -> None:
        with self.writer() as write:
            write(data)

    def sha256(self, copy_to: Write | None = None) -> str:
        """Hash the content on a second thread, while this one reads it and hands it to `copy_to`."""
        digest = hashlib.sha256()
        with ThreadPoolExecutor(1) as hasher, closing(self.chunks()) as chunks:
            hashing = hasher.submit(digest.update, b"")
            for chunk in chunks:
                hashing.result()
                hashing = hasher.submit(digest.update, chunk)
                if copy_to:
                    copy_to(chunk)
            hashing.result()
        return digest.hexdigest()

    def copy_to(self, target: Address) -> None:
        with target.writer() as write:
            for chunk in self.chunks():
                write(chunk)

    def upload(self, source: Path) -> None:
        with self.writer() as write, source.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                write(chunk)


def require_whole(file: Address, received: int, expected: int) -> None:
    """Raise if a read ended early, so that it cannot pass for a shorter file."""
    if received < expected:
        raise StorageError(f"Cannot read {file}: only {received:,} of {expected:,} bytes arrived")
