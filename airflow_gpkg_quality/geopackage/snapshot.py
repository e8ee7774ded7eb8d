"""Fix the bytes of a delivery that are judged and published, without changing it or its folder."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.errors import InputBusyError, InputError, StorageError, UnreadableError
from airflow_gpkg_quality.geopackage.archive import Archive, is_zip
from airflow_gpkg_quality.geopackage.locks import read_keeping_locks
from airflow_gpkg_quality.geopackage.signature import is_same_state, signature
from airflow_gpkg_quality.storage.address import JOURNAL_SUFFIXES
from airflow_gpkg_quality.workers import run_isolated

_SQLITE_MAGIC = b"SQLite format 3\0"
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive; give it a name that ends in .zip",
    b"\x1f\x8b": "gzip data; unpack it first",
    b"7z\xbc\xaf": "a 7z archive; unpack it first",
    b"version https://git-lfs": "a Git LFS pointer",
    b"\x00\x00\x27\x0a": "a shapefile",
    b"PAR1": "a Parquet file",
    b"<": "XML or HTML, such as a server's error page",
    b"{": "JSON",
}
# (suffix, offset, length) of the bytes that SQLite locks while it writes.
_WRITE_LOCKS = (("", 0x40000000, 2), ("-shm", 120, 1))


@dataclass(frozen=True)
class Snapshot:
    """The committed state of a SQLite file at one moment."""

    # What to read: the input itself, or a private copy that is unzipped or has its journal folded in.
    path: Path
    input: Path
    # Changes whenever the input or a sidecar does.
    signature: str
    bytes: int
    # The size of each sidecar that holds changes, by suffix.
    sidecars: dict[str, int]
    wal_mode: bool = False
    # Why this is no whole SQLite database.
    damage: str | None = None
    # Its name in `input`, if that is a zip.
    member: str | None = None
    # The zip that a manifest describes in place of `path`: the delivered one, or the one to be published.
    zip: Path | None = None

    @property
    def is_copy(self) -> bool:
        return self.path != self.input

    @property
    def described(self) -> Path:
        """The file whose hash and size a manifest gives, and which a publication copies."""
        return self.zip or self.path

    def sha256(self) -> str:
        with self.described.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def require_unchanged(path: Path, expected: str) -> None:
    """Raise `InputBusyError` if the input has changed since its signature was taken, or is being written."""
    if not is_same_state(expected, signature(path)):
        raise InputBusyError(f"{path} was changed, replaced or removed after its check began")
    read_keeping_locks(path, lambda: refuse_if_locked(path))


def inspect_input(path: Path) -> Snapshot:
    """Describe the input without copying it. Raises `InputError` if it is missing, unreadable or locked."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a GeoPackage file")
    if not path.is_file():
        raise InputError(f"{path} is not a regular file" if path.exists() else f"{path} does not exist")
    return read_keeping_locks(path, lambda: _inspect(path.resolve()))


@contextmanager
def take_snapshot(path: Path, *, self_contained: bool = True) -> Iterator[Snapshot]:
    """The committed state of `path`. Without `self_contained`, a WAL header alone causes no copy."""
    found = inspect_input(path)
    if found.damage and is_zip(path.name, read_keeping_locks(path, lambda: _head(path))):
        with ExitStack() as stack:
            yield _unzipped(found, stack, self_contained)
        return
    if found.damage or not (found.sidecars or (found.wal_mode and self_contained)):
        yield found
        return
    with tempfile.TemporaryDirectory(prefix="gpkg-quality-") as folder:
        copy = Path(folder, "snapshot.gpkg")
        damage = run_isolated(lambda: _copy_with_journal(found, copy), limits.job_seconds(found.bytes))
        require_unchanged(found.input, found.signature)
        yield replace(found, path=copy, bytes=copy.stat().st_size, damage=damage)


def _unzipped(found: Snapshot, stack: ExitStack, self_contained: bool) -> Snapshot:
    """Unpack a zip's GeoPackage into a temporary folder, which lasts as long as `stack`."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpkg-quality-")))
    try:
        with closing(Archive(found.input)) as archive:
            member, path = archive.geopackage, archive.unpack(folder)
    except UnreadableError as error:
        return replace(found, damage=str(error))
    finally:
        require_unchanged(found.input, found.signature)
    inner = stack.enter_context(take_snapshot(path, self_contained=self_contained))
    damage = inner.damage and f"{member!r} in the zip: {inner.damage}"
    return replace(
        inner, input=found.input, signature=found.signature, damage=damage, member=member, zip=found.input
    )


def _inspect(path: Path) -> Snapshot:
    try:
        before = signature(path, keep_locks=False)
        refuse_if_locked(path)
        header, size = _head(path), path.stat().st_size
        sidecars = {
            suffix: sidecar.stat().st_size
            for suffix in JOURNAL_SUFFIXES
            if (sidecar := Path(f"{path}{suffix}")).is_file()
            and (start := _head(sidecar))
            and (suffix == "-wal" or start.startswith(_JOURNAL_MAGIC))
        }
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be opened: {error.strerror}") from error
    # With a journal, the header may be ahead of the file or behind it.
    damage = wrong_format(header) or (None if sidecars else truncation(header, size))
    wal_mode = header[18:19] == b"\x02"
    if "-wal" in sidecars and not (wal_mode or damage):
        damage = (
            f"{path.name}-wal lies beside a file that is not in WAL mode, so it belongs to an earlier file, "
            "and readers would mix the two; remove it"
        )
    return Snapshot(path, path, before, size, sidecars, wal_mode, damage)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(100)


def refuse_if_locked(path: Path) -> None:
    """Raise `InputBusyError` if another process holds one of SQLite's write locks on the file."""
    for suffix, offset, length in _WRITE_LOCKS:
        # A filesystem without locks has no writer to find.
        with suppress(OSError), open(f"{path}{suffix}", "rb") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, length, offset)
            except (BlockingIOError, PermissionError):
                raise InputBusyError(f"{path} is locked: another program is still writing it") from None


def wrong_format(header: bytes) -> str | None:
    """Say what the file is, if its first 100 bytes are not those of a SQLite database."""
    if not header:
        return "the file is empty (0 bytes)"
    if header.startswith(_SQLITE_MAGIC):
        return None if len(header) == 100 else f"the file is truncated: it has only {len(header)} bytes"
    kind = next((kind for magic, kind in _OTHER_FORMATS.items() if header.startswith(magic)), None)
    return f"it is not a GeoPackage but {kind}" if kind else "it is not a GeoPackage, nor any SQLite database"


def truncation(header: bytes, size: int) -> str | None:
    """Say how much is missing, if the file is shorter than its header states."""
    page_size = int.from_bytes(header[16:18])
    expected = int.from_bytes(header[28:32]) * (65536 if page_size == 1 else page_size)
    page_count_is_valid = header[24:28] == header[92:96]
    if page_count_is_valid and size < expected:
        return f"the file is truncated: it has {size:,} of the {expected:,} bytes that its header states"
    return None


def _copy_with_journal(found: Snapshot, copy: Path) -> str | None:
    """Copy the input and apply its journal to the copy. Returns the damage that this shows, if any."""
    try:
        for suffix in ("", *found.sidecars):
            shutil.copyfile(f"{found.input}{suffix}", f"{copy}{suffix}")
    except OSError as error:
        raise StorageError(
            f"cannot make a private copy of {found.input} in {copy.parent}: {error}"
        ) from error
    try:
        with closing(sqlite3.connect(copy)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            _, replayed, _ = connection.execute("PRAGMA wal_checkpoint").fetchone()
            connection.execute("PRAGMA journal_mode = DELETE")
    except UnicodeDecodeError:  # SQLite's complaint quotes the damaged text.
        return "SQLite cannot read it: its schema is damaged"
    except sqlite3.OperationalError as error:
        raise StorageError(f"cannot fold the journal of {found.input} into a copy: {error}") from error
    except sqlite3.DatabaseError as error:
        return truncation(_head(copy), copy.stat().st_size) or f"SQLite cannot read it: {error}"
    if "-wal" in found.sidecars and replayed < _committed_frames(Path(f"{found.input}-wal")):
        return f"{found.input.name}-wal is damaged, and some of the commits in it cannot be read"
    return truncation(_head(copy), copy.stat().st_size)


def _committed_frames(wal: Path) -> int:
    """Count a WAL's frames up to its last commit, since SQLite stops silently at a wrong checksum."""
    with wal.open("rb") as file:
        header, frames, committed = file.read(32), 0, 0
        while len(frame := file.read(24)) == 24:
            frames += 1
            end = file.seek(max(int.from_bytes(header[8:12]), 512), os.SEEK_CUR)
            # Frames with another salt are left over from before the last checkpoint.
            if frame[8:16] == header[16:24] and any(frame[4:8]) and end <= wal.stat().st_size:
                committed = frames
    return committed
