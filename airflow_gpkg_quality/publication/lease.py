"""A lock for object storage, where nothing tells the store that its holder has died."""

from __future__ import annotations

import logging
import random
import secrets
import threading
import time
from contextlib import suppress

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.publication.versioned_record import VersionedRecord
from airflow_gpkg_quality.storage import Address

log = logging.getLogger(__name__)

LEASE_SECONDS = 30.0
RELEASED = b'{"released": true}'


class Lease:
    """A lock that its holder keeps rewriting. Whoever sees no change for `LEASE_SECONDS` may take it.

    That time is measured by the one who waits, so the machines' clocks need not agree.
    """

    def __init__(self, folder: Address) -> None:
        self._record = VersionedRecord(folder)
        self._generation = 0
        self._seen: tuple[int, bytes | None] | None = None
        self._seen_at = 0.0
        self._stop = threading.Event()
        self._renewer = threading.Thread(target=self._renew, name="gpkg-quality-lease", daemon=True)

    def try_acquire(self) -> bool:
        generation, value = state = self._record.read()
        if state != self._seen:
            self._seen, self._seen_at = state, time.monotonic()
        if value not in (None, RELEASED):
            if time.monotonic() - self._seen_at < LEASE_SECONDS:
                time.sleep(random.uniform(0, LEASE_SECONDS / 30))
                return False
            log.warning("Taking over %s from a publisher that stopped.", self._record.folder)
        if not self._record.advance(generation, _heartbeat()):
            return False
        self._generation = generation + 1
        if self._record.file(self._generation).create(_heartbeat()):
            self._write(RELEASED)
            self.confirm()
            raise StorageError(
                f"The store at {self._record.folder} ignores conditional writes (If-None-Match), "
                "so two publishers could not be kept apart. Nothing was published."
            )
        self._renewer.start()
        return True

    def confirm(self) -> None:
        if self._record.generation() != self._generation:
            raise StorageError(f"Another publisher took over {self._record.folder} while this one stalled")

    def release(self) -> None:
        self._stop.set()
        self._renewer.join()
        self._write(RELEASED)

    def _renew(self) -> None:
        while not self._stop.wait(LEASE_SECONDS / 6):
            self._write(_heartbeat())

    def _write(self, value: bytes) -> None:
        # If this keeps failing the lease runs out, which is safe.
        with suppress(StorageError):
            self._record.file(self._generation).write_bytes(value)


def _heartbeat() -> bytes:
    return b'{"held": "%s"}' % secrets.token_hex(16).encode()
