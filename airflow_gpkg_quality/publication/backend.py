"""The few steps of a publication that differ between a filesystem and an object store."""

from __future__ import annotations

import fcntl
import glob
import logging
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from stat import S_IMODE

from airflow_gpkg_quality.errors import StorageError, UsageError
from airflow_gpkg_quality.publication.lease import Lease
from airflow_gpkg_quality.publication.names import sidecar_of, state_folder_of
from airflow_gpkg_quality.storage import Address, Stat
from airflow_gpkg_quality.storage.address import Write
from airflow_gpkg_quality.storage.local import PARTIAL_SUFFIX, LocalAddress, sync_folder
from airflow_gpkg_quality.storage.remote import RemoteAddress

log = logging.getLogger(__name__)

LOCK_WAIT_SECONDS = 900.0
# Stores that copy an object in one step, can refuse to overwrite, and list what was just written.
ATOMIC_STORES = ("s3", "s3a", "gs", "gcs")


class DestinationBackend(ABC):
    """A published file and the state folder beside it."""

    def __init__(self, file: Address) -> None:
        self.file = file
        self.sidecars = [sidecar_of(file)]
        self.state = state_folder_of(file)
        self.ledger = self.state / "ledger"
        self.manifests = self.state / "manifests"
        self.versions = self.state / "versions"
        self.fingerprints = self.state / "fingerprints"
        self.staging = self.state / "staging"

    @abstractmethod
    def locked(self) -> AbstractContextManager[None]:
        """Keep other publishers out, and see to it that an earlier one can no longer commit."""

    @abstractmethod
    def confirm_lock(self) -> None:
        """Raise `StorageError` if another publisher has taken the lock over."""

    @abstractmethod
    def writer(self, target: Address) -> AbstractContextManager[Write]:
        """Write a file that the readers of the published one can read."""

    @abstractmethod
    def keep(self, target: Address) -> None:
        """Preserve the published file's bytes at `target`."""

    @abstractmethod
    def commit(self, staged: Address) -> Stat | None:
        """Replace the published file in one step, and raise nothing once it is replaced.

        Returns its state just after, if that can be seen and it is still what was staged.
        """

    @contextmanager
    def _after_commit(self) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            log.warning("%s is published, but a step after that failed: %s", self.file, error)

    def _wait_for(self, try_lock: Callable[[], bool]) -> None:
        if try_lock():
            return
        log.info("Waiting for another publisher of %s.", self.file)
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while not try_lock():
            if time.monotonic() > deadline:
                raise StorageError(
                    f"Another publisher has held {self.file} for {LOCK_WAIT_SECONDS:g} seconds"
                )
            time.sleep(0.05)

    def _clear_staging(self) -> None:
        leftovers = self.staging.children()
        if leftovers:
            self.confirm_lock()
        for leftover in leftovers:
            leftover.delete()


class LocalBackend(DestinationBackend):
    def __init__(self, path: Path) -> None:
        # Through a link, the target is what gets replaced, so that every name for it shares one lock.
        self._real = LocalAddress(Path(os.path.realpath(path)))
        super().__init__(self._real)
        if path.is_symlink():
            self.sidecars.append(sidecar_of(LocalAddress(path)))

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._real.explained("publish to"):
            lock = self._open_lock()
        try:
            self._wait_for(lambda: self._try_lock(lock))
            self._clear_staging()
            for folder, name in [
                (self.ledger, "*"),
                *((s.parent, glob.escape(s.name[:50])) for s in self.sidecars),
            ]:
                for partial in folder.glob(f".{name}.{'?' * 12}{PARTIAL_SUFFIX}"):
                    partial.delete()
            yield
        finally:
            os.close(lock)

    def _open_lock(self) -> int:
        """Make the state folder, open to all who may write beside the file, and open its lock."""
        parent = self._real.path.parent
        parent.mkdir(parents=True, exist_ok=True)
        model = parent.stat()
        mode = S_IMODE(model.st_mode) & ~0o1002
        folders = self.state, self.ledger, self.manifests, self.versions, self.fingerprints, self.staging
        for folder in map(_path, folders):
            with suppress(FileExistsError):
                folder.mkdir()
                _share(folder, model, mode)
                sync_folder(folder.parent)
        path = _path(self.state / "lock")
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            # Those who only read must not be able to hold the lock.
            _share(path, model, 0o660 if mode & 0o020 else 0o600)
        return os.open(path, os.O_RDWR)

    def _try_lock(self, lock: int) -> bool:
        with self._real.explained("lock"):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    def confirm_lock(self) -> None:
        """The kernel holds the lock for exactly as long as this process lives."""

    def writer(self, target: Address) -> AbstractContextManager[Write]:
        return LocalAddress(_path(target)).writer(like=self._real.path)

    def keep(self, target: Address) -> None:
        with suppress(OSError):
            # Under another name, someone could go on changing the file after it is replaced.
            if self._real.path.stat().st_nlink == 1:
                os.link(self._real.path, _path(target))
                sync_folder(_path(target.parent))
                return
        with self.writer(target) as write:
            for chunk in self.file.chunks():
                write(chunk)

    def commit(self, staged: Address) -> Stat | None:
        before, after = staged.stat(), None
        with self._real.explained("replace"):
            try:
                os.replace(_path(staged), self._real.path)
            except OSError:
                # A network filesystem can rename the file and lose its answer.
                if staged.exists() or not (before and before.looks_like(self.file.stat())):
                    raise
        with self._after_commit(), self._real.explained("sync"):
            after = self.file.stat()
            sync_folder(self._real.path.parent)
        return after if after and after.looks_like(before) else None


class RemoteBackend(DestinationBackend):
    def __init__(self, address: RemoteAddress) -> None:
        if address.scheme not in ATOMIC_STORES:
            raise UsageError(
                f"Cannot publish to {address}: a destination must be a path or an s3:// or gs:// address, "
                "where a file can be replaced in one step"
            )
        super().__init__(address)
        self._remote = address

    @contextmanager
    def locked(self) -> Iterator[None]:
        self._lease = Lease(self.state / "lock")
        self._wait_for(self._lease.try_acquire)
        try:
            # A commit is a copy from the staging folder. With that emptied and unfinished copies
            # cancelled, a publisher that only stalled has nothing to commit when it wakes.
            self._clear_staging()
            self._remote.abort_uploads()
            (self._remote.parent / self.state.name).abort_uploads()
            yield
        finally:
            self._lease.release()

    def confirm_lock(self) -> None:
        self._lease.confirm()

    def writer(self, target: Address) -> AbstractContextManager[Write]:
        return target.writer()

    def keep(self, target: Address) -> None:
        self.file.copy_to(target)

    def commit(self, staged: Address) -> Stat | None:
        assert isinstance(staged, RemoteAddress)
        before, old, headers, after = staged.stat(), self.file.stat(), self._remote.headers(), None
        try:
            staged.copy_to(self.file, headers)
        except StorageError as error:
            if not self._replaced_despite(error, staged, old):
                raise
        with self._after_commit():
            after = self.file.stat()
        return after if before and after and before.size == after.size else None

    def _replaced_despite(self, error: StorageError, staged: Address, old: Stat | None) -> bool:
        """Tell from the published bytes whether the store made the copy and only lost its answer."""
        try:
            changed = self.file.stat() not in (None, old)
            return changed and staged.exists() and self.file.sha256() == staged.sha256()
        except StorageError:
            raise StorageError(
                f"{error}. The store does not say whether it replaced the file; the next run finds out."
            ) from None


def backend_of(address: Address) -> DestinationBackend:
    return RemoteBackend(address) if isinstance(address, RemoteAddress) else LocalBackend(_path(address))


def _path(address: Address) -> Path:
    return Path(str(address))


def _share(path: Path, model: os.stat_result, mode: int) -> None:
    for owner, group in ((-1, model.st_gid), (model.st_uid, -1)):
        with suppress(OSError):
            os.chown(path, owner, group)
    with suppress(OSError):
        path.chmod(mode)
