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
    """The holder keeps rewriting the lock. Whoever sees it stand still for `LEASE_SECONDS` may take it.

    That time is measured by the one who waits, so the machines' clocks need not agree.
    """

    def __init__(self, folder: Address) -> None:
        self._register = VersionedRecord(folder)
        self._generation = 0
        self._seen: tuple[int, bytes | None] | None = None
        self._seen_at = 0.0
        self._stop = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="gpkg-quality-lease", daemon=True)

    def try_acquire(self) -> bool:
        generation, value = state = self._register.read()
        if state != self._seen:
            self._seen, self._seen_at = state, time.monotonic()
        if value not in (None, RELEASED):
            if time.monotonic() - self._seen_at < LEASE_SECONDS:
                time.sleep(random.uniform(0, LEASE_SECONDS / 30))
                return False
            log.warning("Taking over %s from a publisher that stopped.", self._register.folder)
        if not self._register.advance(generation, _sign_of_life()):
            return False
        self._generation = generation + 1
        if self._register.file(self._generation).create(_sign_of_life()):
            self._write(RELEASED)
            self.confirm()
            raise StorageError(
                f"The store at {self._register.folder} ignores conditional writes (If-None-Match), "
                "so two publishers could not be kept apart. Nothing was published."
            )
        self._heart.start()
        return True

    def confirm(self) -> None:
        if self._register.generation() != self._generation:
            raise StorageError(f"Another publisher took over {self._register.folder} while this one stalled")

    def release(self) -> None:
        self._stop.set()
        self._heart.join()
        self._write(RELEASED)

    def _beat(self) -> None:
        while not self._stop.wait(LEASE_SECONDS / 6):
            self._write(_sign_of_life())

    def _write(self, value: bytes) -> None:
        # If this keeps failing the lease runs out, which is safe.
        with suppress(StorageError):
            self._register.file(self._generation).write_bytes(value)


def _sign_of_life() -> bytes:
    return b'{"held": "%s"}' % secrets.token_hex(16).encode()
