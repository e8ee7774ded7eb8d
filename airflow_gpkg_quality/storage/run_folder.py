"""Where one run keeps its records, findings and reports, for its other tasks and for people."""

from __future__ import annotations

import hashlib
import os
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.storage.address import Address
from airflow_gpkg_quality.storage.local import LocalAddress
from airflow_gpkg_quality.storage.locating import Location, locate

WORK_DIR_VARIABLE = "GPKG_QUALITY_WORK_DIR"
RETENTION = timedelta(days=30)
MARKER = ".gpkg-quality-run"
PRUNED = ".gpkg-quality-pruned"


def safe_name(text: str) -> str:
    """A readable file name for any text. Different texts get different names, even where case is ignored."""
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", text)[-60:].strip("-")
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
    return f"{readable}-{digest}".lstrip("-")


class RunFolder:
    """`WORK_DIR/DATASET/RUN`. Making the object does no I/O; `folder / name` is an address inside it."""

    def __init__(self, dataset: str, run_id: str, work_dir: Location | None = None) -> None:
        chosen = work_dir or os.environ.get(WORK_DIR_VARIABLE)
        self._private = not chosen
        self.work_dir = locate(chosen or _default_work_dir())
        self.address = self.work_dir / safe_name(dataset) / safe_name(run_id)

    def __truediv__(self, name: str) -> Address:
        return self.address / name

    def __str__(self) -> str:
        return str(self.address)

    def make_work_dir(self) -> Address:
        """The default one is for its owner alone, so it is made before anything is written there."""
        if self._private and isinstance(self.work_dir, LocalAddress):
            with self.work_dir.explained("make the work folder"):
                self.work_dir.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.work_dir

    def create(self, retention: timedelta | None = RETENTION) -> RunFolder:
        """Make the folder, and delete this dataset's run folders that are older than `retention`."""
        self.make_work_dir()
        (self / MARKER).write_bytes(self.address.name.encode())
        if retention is not None and self._pruning_is_due(retention):
            self._prune(datetime.now(UTC) - retention)
        return self

    def _pruning_is_due(self, retention: timedelta) -> bool:
        """In object storage it costs a request for each run folder, so not every run does it."""
        if self.address.local_path:
            return True
        stamp = self.address.parent / PRUNED
        if (last := stamp.stat()) and datetime.now(UTC) - last.modified < retention / 30:
            return False
        stamp.write_bytes(b"")
        return True

    def _prune(self, before: datetime) -> None:
        for folder in self.address.parent.glob("*"):
            # Another run may be pruning too, and an old folder is no reason to fail this one.
            with suppress(StorageError):
                marked = (folder / MARKER).stat()
                expired = marked is not None and marked.modified < before and folder != self.address
                # A folder that someone renamed, to keep it, no longer matches its marker.
                if expired and (folder / MARKER).read_bytes() == folder.name.encode():
                    folder.delete_folder()


def _default_work_dir() -> Path:
    """Under the user's home, not in /tmp, where another user could make the folder first."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "gpkg-quality", "runs")
