"""Files that rows name, such as a field survey's photos. None of them is ever opened."""

from __future__ import annotations

import os
import posixpath
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Self

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.relations import AttachmentSetting
from airflow_gpkg_quality.findings import SHOWN, show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.rules.base import Scan, Tally, Target, WaivedBy
from airflow_gpkg_quality.rules.relations.base import CrossLayerRule
from airflow_gpkg_quality.storage.remote import RemoteAddress
from airflow_gpkg_quality.workers import run_isolated

_ABSOLUTE = re.compile(r"/|[A-Za-z]:|[A-Za-z][\w+.-]*:/")
_MISSING, _NO_FILE = "which does not exist", "which is not a file"


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _missing(twin: str | None) -> str:
    """Words a missing file. Windows and macOS would find its `twin`, and a server would not."""
    return f"{_MISSING}, though {show(twin)} does" if twin else _MISSING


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

        self._faults: dict[str, str] = {}
        for path in paths:
            folder, name = posixpath.split(posixpath.normpath(path))
            if name not in files(folder):
                missing = _missing(twins(folder).get(_loosely(name)))
                self._faults[path] = _NO_FILE if name in listing(folder) else missing

    def fault(self, path: str) -> str | None:
        return self._faults.get(path)


class Attachment(CrossLayerRule[_LocalFolder | _RemoteFolder, Tally]):
    """Each path in a column names a file under the delivery's folder."""

    id = "attachment.exists"
    # Of the paths in a cell that stays as it is, more can go missing.
    waived_by = WaivedBy.VALUE_AND_MESSAGE
    unit, offence = "values", "name no file under the delivery's folder"
    column: str

    def __init__(self, target: Target, column: str, setting: AttachmentSetting) -> None:
        self.setting = setting
        super().__init__(target, setting, [column], target.column(column))

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        return [cls(target, *entry) for entry in target.layer_contract.attachments.items()]

    @property
    def expectation(self) -> str:
        return f"Each {self.column} names a file under the delivery's folder"

    def fetch(self) -> _LocalFolder | _RemoteFolder:
        root, package = self.target.source.parent, self.target.package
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
            yield written, path, fault

    def measure(self, batch: Batch) -> Tally:
        checked, faults = 0, {}
        for row, cell in enumerate(batch.stored(self.column)):
            paths = [] if cell is None else list(self._paths(cell))
            checked += bool(paths)
            bad = [
                f"{show(written)}, {fault}"
                for written, path, spelling in paths
                if (fault := spelling or self.fetched.fault(path))
            ]
            if bad:
                more = f"; and {len(bad) - SHOWN:,} more" if len(bad) > SHOWN else ""
                faults[row] = f"{self.column} names {'; and '.join(bad[:SHOWN])}{more}"
        return Tally(checked, batch.findings(list(faults), faults.values()))

    def merge(self, partials: list[Tally], scan: Scan) -> Tally:
        return Tally.merged(partials)
