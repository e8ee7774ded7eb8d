"""Addresses on this machine's filesystems."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from stat import S_IMODE, S_ISDIR
from typing import Self

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.storage.address import (
    CHUNK_BYTES,
    Address,
    Listing,
    NotFoundError,
    Stat,
    Write,
    require_whole,
)

PARTIAL_SUFFIX = ".partial"
ACCESS_LIST = "system.posix_acl_access"


class LocalAddress(Address):
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> Self:
        return type(self)(self.path.parent)

    @property
    def local_path(self) -> Path:
        return self.path

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.path / name)

    def __str__(self) -> str:
        return str(self.path)

    @contextmanager
    def explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = NotFoundError if isinstance(error, FileNotFoundError) else StorageError
            raise kind(f"Cannot {action} {self}: {error.strerror or error}") from error

    def stat(self) -> Stat | None:
        with self.explained("look at"):
            try:
                found = self.path.stat()
            except (FileNotFoundError, NotADirectoryError):
                return None
        return Stat(
            size=found.st_size,
            modified=datetime.fromtimestamp(found.st_mtime, UTC),
            is_folder=S_ISDIR(found.st_mode),
            # A writer can put the modification time back, but not the change time.
            version=f"{found.st_ino}-{found.st_size}-{found.st_mtime_ns}-{found.st_ctime_ns}",
            exact=found.st_ctime_ns % 10**7 != 0,
        )

    def listing(self) -> Listing:
        found = Listing(set(), set())
        with self.explained("list"), suppress(FileNotFoundError, NotADirectoryError):
            for name in os.listdir(self.path):
                (found.folders if os.path.isdir(self.path / name) else found.files).add(name)
        return found

    def chunks(self) -> Generator[bytes, None, None]:
        with self.explained("read"), self.path.open("rb", buffering=0) as file:
            size, received = os.fstat(file.fileno()).st_size, 0
            while chunk := file.read(CHUNK_BYTES):
                received += len(chunk)
                yield chunk
            # A mounted bucket can end a read early. A file that has just shrunk was read whole.
            require_whole(self, received, min(size, os.fstat(file.fileno()).st_size))

    def read_bytes(self) -> bytes:
        with self.explained("read"):
            return self.path.read_bytes()

    def read_range(self, start: int, length: int) -> bytes:
        with self.explained("read"), self.path.open("rb") as file:
            file.seek(start)
            return file.read(length)

    @contextmanager
    def writer(self, like: Path | None = None) -> Iterator[Write]:
        """Write the file atomically, with the permissions of `like` or else of the file that it replaces."""
        with self.explained("write"):
            if str(self.path.parent) in ("/dev", "/dev/fd") or (
                self.path.exists() and not self.path.is_file()
            ):
                # A device or a pipe, such as /dev/stdout, must not be renamed over.
                with self.path.open("ab") as file:
                    yield file.write
            else:
                target = Path(os.path.realpath(self.path))
                with _writing(target, like or target, os.replace) as write:
                    yield write

    def create(self, data: bytes) -> bool:
        with self.explained("write"):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with _writing(self.path, self.path, _rename_unless_taken) as write:
                    write(data)
            except FileExistsError:
                return False
        return True

    def delete(self) -> None:
        with self.explained("delete"):
            self.path.unlink(missing_ok=True)

    def delete_folder(self) -> None:
        with self.explained("delete"), suppress(FileNotFoundError):
            shutil.rmtree(self.path)

    @contextmanager
    def local_file(self) -> Iterator[Path]:
        yield self.path

    def is_same_file(self, other: Address) -> bool:
        try:
            return other.local_path is not None and self.path.samefile(other.local_path)
        except OSError:
            return False


def sync_folder(folder: Path) -> None:
    """Make a rename in `folder` survive a power cut."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Some network filesystems cannot sync a folder, and a drop folder cannot be opened.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EACCES):
            raise


@contextmanager
def _writing(target: Path, like: Path, put_in_place: Callable[[Path, Path], None]) -> Iterator[Write]:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name[:50]}.{secrets.token_hex(6)}{PARTIAL_SUFFIX}")
    try:
        with partial.open("xb") as file:
            if like.exists():
                _copy_permissions(like, partial)

            def write(chunk: bytes) -> None:
                file.write(chunk)
                if len(chunk) >= CHUNK_BYTES and hasattr(os, "posix_fadvise"):
                    # Starts the disk writing now, which leaves little for fsync to wait for.
                    os.posix_fadvise(file.fileno(), file.tell() - len(chunk), 0, os.POSIX_FADV_DONTNEED)

            yield write
            file.flush()
            os.fsync(file.fileno())
        put_in_place(partial, target)
        sync_folder(target.parent)
    finally:
        partial.unlink(missing_ok=True)


def _rename_unless_taken(source: Path, target: Path) -> None:
    with suppress(OSError):
        source.chmod(0o644)
    try:
        os.link(source, target)
    except OSError:
        if target.exists():
            raise FileExistsError(target) from None
        os.replace(source, target)  # A filesystem without hard links.


def _copy_permissions(model: Path, target: Path) -> None:
    wanted = model.stat()
    with suppress(OSError):
        os.chown(target, -1, wanted.st_gid)
    only_the_group_reads = wanted.st_mode & 0o044 == 0o040
    if only_the_group_reads and target.stat().st_gid != wanted.st_gid:
        raise PermissionError(
            errno.EPERM,
            f"the readers of {model} rely on its group ({wanted.st_gid}), and this user is not in that group",
        )
    if S_IMODE(target.stat().st_mode) != S_IMODE(wanted.st_mode):
        target.chmod(S_IMODE(wanted.st_mode))
    if hasattr(os, "getxattr"):
        with suppress(OSError):
            os.setxattr(target, ACCESS_LIST, os.getxattr(model, ACCESS_LIST))
    with suppress(OSError):
        os.chown(target, wanted.st_uid, -1)  # Only root may.
