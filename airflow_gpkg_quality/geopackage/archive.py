"""Read and write a zip that holds one GeoPackage. No member is ever unpacked under its own name."""

from __future__ import annotations

import hashlib
import posixpath
import stat
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.errors import StorageError, UnreadableError
from airflow_gpkg_quality.storage.address import CHUNK_BYTES, JOURNAL_SUFFIXES

_FIRST_MEMBER, _END_RECORD, _END_RECORD_BYTES = b"PK\x03\x04", b"PK\x05\x06", 22
# The record that ends a zip lies within this many bytes of its end, since only a comment may follow it.
END_BYTES = _END_RECORD_BYTES + 0xFFFF
CUT_SHORT = "the zip is truncated or damaged: the list of files at its end cannot be read"
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_METHODS = {9: "Deflate64", 12: "bzip2", 14: "LZMA", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
_DAMAGE = (BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OverflowError)
# Three times as fast as zlib's default, for a GeoPackage that is a few percent larger.
_COMPRESSION_LEVEL = 3
_NAMES_SHOWN = 5


class Member(NamedTuple):
    """A file to put in a zip."""

    size: int
    chunks: Callable[[], Iterable[bytes]]


def is_zip_name(name: str) -> bool:
    return name.lower().endswith(".zip")


def is_zip(name: str, header: bytes) -> bool:
    """Return whether a file is read as a zip. One called `.gpkg` is not, since no GIS would open it."""
    return header.startswith((_FIRST_MEMBER, _END_RECORD)) and not name.lower().endswith(".gpkg")


def has_end_record(tail: bytes) -> bool:
    """Return whether the last `END_BYTES` of a file show that it is a zip which was written to its end."""
    start = tail.rfind(_END_RECORD)
    comment_start = start + _END_RECORD_BYTES
    comment_bytes = int.from_bytes(tail[comment_start - 2 : comment_start], "little")
    return start >= 0 and comment_start + comment_bytes == len(tail)


class Archive:
    """An open zip and the one GeoPackage in it. Raises `UnreadableError` if it is no such zip."""

    def __init__(self, path: Path) -> None:
        try:
            self._zip = ZipFile(path)
        except _DAMAGE as error:
            raise UnreadableError(CUT_SHORT) from error
        files = [(name, info) for info in self._zip.infolist() if (name := _name_of(info))]
        self.members = dict(files)
        try:
            self.geopackage = _only_geopackage([name for name, _ in files])
            _require_within_limit(sum(info.file_size for _, info in files), path.stat().st_size)
        except UnreadableError:
            self.close()
            raise

    def close(self) -> None:
        self._zip.close()

    def name_at(self, path: str) -> str:
        """Return the name that a member at `path` from the GeoPackage's folder has, or would have."""
        return _normalised(posixpath.join(posixpath.dirname(self.geopackage), path))

    def obstacle(self, name: str) -> str | None:
        """Say why a member cannot be unpacked, if the list of files shows that it cannot."""
        info = self.members[name]
        if stat.S_ISLNK(info.external_attr >> 16):
            return "is a link, not a file"
        if info.flag_bits & _ENCRYPTED:
            return "is protected by a password"
        # GDAL reads no other method, and Python unpacks the others without a bound on memory.
        if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            method = _METHODS.get(info.compress_type, f"method {info.compress_type}")
            return f"is compressed with {method}, and only Deflate can be read"
        return None

    def chunks(self, name: str) -> Iterator[bytes]:
        """Yield a member's content. Raises `UnreadableError` if it does not match its checksum."""
        if obstacle := self.obstacle(name):
            raise UnreadableError(f"{name!r} in the zip {obstacle}")
        try:
            with self._zip.open(self.members[name]) as content:
                while chunk := content.read(CHUNK_BYTES):
                    yield chunk
        except (*_DAMAGE, OSError) as error:
            cause = str(error) or "it is truncated"
            raise UnreadableError(f"the zip is damaged, and {name!r} cannot be unpacked: {cause}") from error

    def unpack(self, folder: Path) -> Path:
        """Write the GeoPackage and any journal of it into `folder`, and return its path."""
        path = folder / "unzipped.gpkg"
        try:
            for suffix in ("", *JOURNAL_SUFFIXES):
                if self.geopackage + suffix in self.members:
                    with open(f"{path}{suffix}", "wb") as file:
                        file.writelines(self.chunks(self.geopackage + suffix))
        except OSError as error:
            raise StorageError(f"cannot unpack {self._zip.filename} in {folder}: {error}") from error
        return path

    def digest_of_others(self) -> str | None:
        """Hash the names, sizes and checksums of the files beside the GeoPackage, if there are any."""
        others = sorted(
            (name, info.file_size, info.CRC) for name, info in self.members.items() if name != self.geopackage
        )
        return hashlib.sha256(ascii(others).encode()).hexdigest() if others else None


def _only_geopackage(names: list[str]) -> str:
    found = [name for name in names if name.lower().endswith(".gpkg")]
    if len(found) > 1:
        raise UnreadableError(f"the zip holds {len(found):,} GeoPackages ({_some(found)}); deliver one")
    if not found:
        others = f", only {_some(names)}" if names else ""
        raise UnreadableError(f"the zip holds no GeoPackage (no file that ends in .gpkg){others}")
    return found[0]


def _require_within_limit(expanded: int, size: int) -> None:
    if expanded > (most := limits.most_unzipped_bytes(size)):
        raise UnreadableError(
            f"the zip expands to {expanded:,} bytes, past the limit of {most:,} for a zip of {size:,}; "
            "deliver the GeoPackage unzipped"
        )


def write_archive(path: Path, zip_name: str, geopackage: Member, attachments: Mapping[str, Member]) -> None:
    """Write a zip with the GeoPackage at its top, named after `zip_name`.

    The same files give the same bytes, so that a retry or an override finds the hash that it knows.
    """
    stem = zip_name[: -len(".zip")]
    name = f"{stem[: -len('.gpkg')] if stem.lower().endswith('.gpkg') else stem}.gpkg"
    expanded = geopackage.size + sum(one.size for one in attachments.values())
    try:
        # A file that shrinks past the limit is stored as it is, or we could not read our own zip.
        for method in (ZIP_DEFLATED, ZIP_STORED):
            with ZipFile(path, "w") as zipped:
                _add(zipped, name, geopackage, method)
                for link in sorted(attachments):
                    _add(zipped, link, attachments[link], ZIP_STORED)  # Most are compressed already.
            if expanded <= limits.most_unzipped_bytes(path.stat().st_size):
                break
    except OSError as error:
        raise StorageError(f"cannot build {zip_name} in {path.parent}: {error}") from error


def _add(zipped: ZipFile, name: str, member: Member, method: int) -> None:
    info = ZipInfo(name)
    info.compress_type, info.file_size, info.external_attr = method, member.size, (stat.S_IFREG | 0o644) << 16
    info._compresslevel = _COMPRESSION_LEVEL  # type: ignore[attr-defined]  # Public from Python 3.13.
    with zipped.open(info, "w") as file:
        for chunk in member.chunks():
            file.write(chunk)


def _name_of(info: ZipInfo) -> str | None:
    """Return a member's name with forward slashes, or None for a folder or for a Mac's notes on a file."""
    name = info.filename.replace("\\", "/")
    if not info.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):  # macOS writes UTF-8 without saying so.
            name = name.encode("cp437").decode()
    *folders, file = name.split("/")
    return None if not file or file.startswith("._") or "__MACOSX" in folders else _normalised(name)


def _normalised(name: str) -> str:
    return unicodedata.normalize("NFC", posixpath.normpath(name))


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + (", ..." if len(names) > _NAMES_SHOWN else "")
