"""The layout of the work folder, where runs keep their records, findings and reports."""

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


class WorkFolder:
    """The folder that tasks share. It holds `history/`, `judged/PIPELINE/` and a `DATASET/RUN/` for each run.

    Making the object does no I/O.
    """

    def __init__(self, location: Location | None = None) -> None:
        chosen = location or os.environ.get(WORK_DIR_VARIABLE)
        self._private = not chosen
        self.address = locate(chosen or _default_work_dir())

    def history(self) -> Address:
        """Return the folder of the history for gates that are given no other."""
        return self._made() / "history"

    def judged_deliveries(self, pipeline: str) -> Address:
        """Return the folder of the notes on which deliveries a DAG has judged."""
        return self.address / "judged" / safe_name(pipeline)

    def create_run_folder(
        self, dataset: str, run_id: str, retention: timedelta | None = RETENTION
    ) -> Address:
        """Make a run's folder, and delete the dataset's other run folders that are older than `retention`."""
        folder = self._made() / safe_name(dataset) / safe_name(run_id)
        (folder / MARKER).write_bytes(folder.name.encode())
        if retention is not None and _pruning_is_due(folder.parent, retention):
            _prune_beside(folder, datetime.now(UTC) - retention)
        return folder

    def _made(self) -> Address:
        """The default work folder is for its owner alone, so it is made before anything is written there."""
        if self._private and isinstance(self.address, LocalAddress):
            with self.address.explained("make the work folder"):
                self.address.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.address


def _pruning_is_due(runs: Address, retention: timedelta) -> bool:
    """In object storage, pruning costs a request for each run folder, so not every run does it."""
    if runs.local_path:
        return True
    if (last := (runs / PRUNED).stat()) and datetime.now(UTC) - last.modified < retention / 30:
        return False
    (runs / PRUNED).write_bytes(b"")
    return True


def _prune_beside(current: Address, before: datetime) -> None:
    for folder in current.parent.glob("*"):
        # Another run may be pruning too, and an old folder is no reason to fail this one.
        with suppress(StorageError):
            marked = (folder / MARKER).stat()
            expired = marked is not None and marked.modified < before and folder != current
            # A folder that someone renamed, to keep it, no longer matches its marker.
            if expired and (folder / MARKER).read_bytes() == folder.name.encode():
                folder.delete_folder()


def _default_work_dir() -> Path:
    """Under the user's home, not in /tmp, where another user could make the folder first."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "gpkg-quality", "runs")
