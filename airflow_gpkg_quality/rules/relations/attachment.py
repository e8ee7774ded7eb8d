"""Files that rows name, such as a field survey's photos. One is opened only to be published."""

from __future__ import annotations

import os
import posixpath
import re
import stat
import unicodedata
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from operator import attrgetter
from typing import Self, cast

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.relations import AttachmentSetting
from airflow_gpkg_quality.errors import InputBusyError, InputError
from airflow_gpkg_quality.findings import SHOWN, show
from airflow_gpkg_quality.geopackage.archive import Archive, Member
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.rules.base import Sample, Scan, Tally, Target, WaivedBy
from airflow_gpkg_quality.rules.relations.base import CrossLayerRule
from airflow_gpkg_quality.storage.address import CHUNK_BYTES
from airflow_gpkg_quality.storage.remote import RemoteAddress
from airflow_gpkg_quality.workers import in_parent, run_isolated

_ABSOLUTE = re.compile(r"/|[A-Za-z]:|[A-Za-z][\w+.-]*:/")
_DATABASE = re.compile(r"\.gpkg(-wal|-shm|-journal)?$", re.IGNORECASE)
_MISSING, _NO_FILE = "which does not exist", "which is not a file"


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _missing(twin: str | None) -> str:
    """Words a missing file. Windows and macOS would find its `twin`, and a server would not."""
    return f"{_MISSING}, though {show(twin)} does" if twin else _MISSING


def _changed(file: object) -> InputBusyError:
    return InputBusyError(f"The attachment {file} was changed or removed after its check began")


class _LocalFolder:
    def __init__(self, root: str) -> None:
        self._root = os.path.join(os.path.realpath(root), "")
        self._real, self._twins = cache(os.path.realpath), cache(self._list)

    def _holds(self, real: str) -> bool:
        return os.path.join(real, "").startswith(self._root)

    @staticmethod
    def _list(folder: str) -> dict[str, str]:
        with suppress(OSError):
            return {_loosely(name): name for name in os.listdir(folder)}
        return {}

    def fault(self, path: str) -> str | None:
        parent, name = posixpath.split(path)
        folder = self._real(self._root + parent)
        real = os.path.normpath(os.path.join(folder, name))
        if self._holds(folder) and os.path.islink(real):
            real = os.path.realpath(real)
        if not (self._holds(folder) and self._holds(real)):
            return "which leaves the delivery's folder through a link"
        try:
            return None if stat.S_ISREG(os.lstat(real).st_mode) else _NO_FILE
        except PermissionError:
            return "which is in a folder that cannot be read"
        except OSError:
            twin = self._twins(folder).get(_loosely(name))
            return _missing(None if twin == name else twin)

    def member(self, path: str) -> Member:
        with suppress(OSError):
            found = os.stat(self._root + path)
            if stat.S_ISREG(found.st_mode) and self._holds(os.path.realpath(self._root + path)):
                return Member(found.st_size, partial(self._chunks, self._root + path, found))
        raise _changed(self._root + path)

    @staticmethod
    def _chunks(file: str, checked: os.stat_result) -> Iterator[bytes]:
        """Read the file, unless it or a link on the way to it was replaced after the check."""
        state = attrgetter("st_dev", "st_ino", "st_size", "st_mtime_ns")
        try:
            with open(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb") as content:
                while state(os.fstat(content.fileno())) == state(checked):
                    if not (chunk := content.read(CHUNK_BYTES)):
                        return
                    yield chunk
        except OSError as error:
            raise InputError(f"The attachment {file} cannot be read: {error.strerror}") from error
        raise _changed(file)


class _ZippedFolder:
    """The folder of a zip that its GeoPackage lies in."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        weakref.finalize(self, archive.close)

    @cached_property
    def _twins(self) -> dict[str, str]:
        return {_loosely(name): posixpath.basename(name) for name in self._archive.members}

    def fault(self, path: str) -> str | None:
        name = self._archive.name_at(path)
        if name not in self._archive.members:
            twin = self._twins.get(_loosely(name))
            return _missing(None if twin == posixpath.basename(name) else twin)
        obstacle = self._archive.obstacle(name)
        return obstacle and f"which {obstacle}"

    def member(self, path: str) -> Member:
        name = self._archive.name_at(path)
        return Member(self._archive.members[name].file_size, partial(self._archive.chunks, name))


class _RemoteFolder:
    """A folder in object storage, listed beforehand because a request for each file would take hours."""

    def __init__(self, root: RemoteAddress, paths: Iterable[str]) -> None:
        def address(folder: str) -> RemoteAddress | None:
            parent, name = posixpath.split(folder)
            return listing(parent).get(name) if folder else root

        @cache
        def listing(folder: str) -> dict[str, RemoteAddress]:
            return {child.name: child for child in found.children()} if (found := address(folder)) else {}

        @cache
        def files(folder: str) -> set[str]:
            return found.listing().files if (found := address(folder)) else set()

        @cache
        def twins(folder: str) -> dict[str, str]:
            return {_loosely(name): name for name in listing(folder)}

        self._root = root
        self._faults: dict[str, str] = {}
        for path in paths:
            folder, name = posixpath.split(posixpath.normpath(path))
            if name not in files(folder):
                missing = _missing(twins(folder).get(_loosely(name)))
                self._faults[path] = _NO_FILE if name in listing(folder) else missing

    def fault(self, path: str) -> str | None:
        return self._faults.get(path)

    def member(self, path: str) -> Member:
        file = self._root / posixpath.normpath(path)
        if (found := file.stat()) is None:
            raise _changed(file)
        return Member(found.size, file.chunks)


_Folder = _LocalFolder | _ZippedFolder | _RemoteFolder


class Attachment(CrossLayerRule[_Folder, Tally]):
    """Each path in a column names a file under the delivery's folder."""

    id = "attachment.exists"
    # Of the paths in a cell that stays as it is, more can go missing.
    waived_by = WaivedBy.VALUE_AND_MESSAGE
    unit, offence = "values", "name no file under the delivery's folder"
    column: str

    def __init__(self, target: Target, column: str, setting: AttachmentSetting) -> None:
        self.setting = setting
        if setting.publish:  # The zip needs the files of every row.
            self.shown_by_sample = Sample.IGNORED
        # All the rules of a small file run in one worker, and the zip is built in its parent.
        self._publish = in_parent(self._add_to_package)
        super().__init__(target, setting, [column], target.column(column))

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        return [cls(target, *entry) for entry in target.layer_contract.attachments.items()]

    @property
    def expectation(self) -> str:
        return f"Each {self.column} names a file under the delivery's folder"

    def fetch(self) -> _Folder:
        root, package = self.target.source.parent, self.target.package
        if package.snapshot.member:
            return _ZippedFolder(Archive(package.snapshot.input))
        if not isinstance(root, RemoteAddress):
            return _LocalFolder(str(root.local_path))

        def named() -> set[str]:
            batches = self.target.batches(self.columns, where=[self.where], geometry=False)
            cells = (cell for batch in batches for cell in batch.values(self.column).present)
            return {path for cell in cells for _, path, fault in self._paths(cell) if not fault}

        return _RemoteFolder(root, run_isolated(named, limits.job_seconds(package.snapshot.bytes)))

    def _paths(self, cell: object) -> Iterator[tuple[object, str, str | None]]:
        """Each path as written, as a relative POSIX path, and with what its spelling alone shows is wrong."""
        if isinstance(cell, bytes):
            yield cell, "", "which is not a path"
            return
        separator, folder = self.setting.separator, (self.setting.folder or "").replace("\\", "/")
        for written in filter(None, map(str.strip, str(cell).split(separator) if separator else [str(cell)])):
            own = written.replace("\\", "/")
            path, fault = posixpath.join(folder, own), None
            if "\0" in path or path.count("/") > 200:
                fault = "which is not a path"
            elif _ABSOLUTE.match(own) or _ABSOLUTE.match(path):
                fault = "which is absolute, and so not under the delivery's folder"
            elif posixpath.normpath(path).partition("/")[0] == "..":
                fault = "which leaves the delivery's folder"
            elif posixpath.basename(path) in ("", ".", ".."):
                fault = _NO_FILE
            elif self.setting.publish and _DATABASE.search(path):
                fault = "which cannot be published, because the zip must hold one GeoPackage"
            yield written, path, fault

    def measure(self, batch: Batch) -> Tally:
        checked, faults, found = 0, {}, set()
        for row, cell in enumerate(batch.stored(self.column)):
            paths = [] if cell is None else list(self._paths(cell))
            checked += bool(paths)
            bad = []
            for written, path, spelling in paths:
                if fault := spelling or self.fetched.fault(path):
                    bad.append(f"{show(written)}, {fault}")
                elif self.setting.publish:
                    found.add(path)
            if bad:
                more = f"; and {len(bad) - SHOWN:,} more" if len(bad) > SHOWN else ""
                faults[row] = f"{self.column} names {'; and '.join(bad[:SHOWN])}{more}"
        return Tally(checked, batch.findings(list(faults), faults.values()), attachment=found)

    def merge(self, partials: list[Tally], scan: Scan) -> Tally:
        total = Tally.merged(partials)
        total.attachment = {path for one in partials for path in cast(set[str], one.attachment)} or None
        return total

    def receive(self, attachment: set[str]) -> None:
        self._publish(attachment)

    def _add_to_package(self, paths: set[str]) -> None:
        """Note the files that were found, which are the only ones that a published zip carries."""
        for path in sorted(paths):
            self.target.package.attachments[posixpath.normpath(path)] = partial(self.fetched.member, path)
