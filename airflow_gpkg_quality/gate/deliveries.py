"""Which deliveries a pipeline has judged, so that a sensor does not hand it the same one again."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress

from airflow_gpkg_quality.geopackage.signature import is_same_state, signature
from airflow_gpkg_quality.storage import Address, Location, NotFoundError, WorkFolder, locate, safe_name
from airflow_gpkg_quality.storage.address import JOURNAL_SUFFIXES


def signature_of(delivery: Address, *, keep_locks: bool = True) -> str:
    """Return a text that changes whenever the file or a journal of it does. Only a sample is read."""
    if delivery.local_path:
        return signature(delivery.local_path.resolve(), keep_locks=keep_locks)
    states = (delivery.beside(suffix).stat() for suffix in ("", *JOURNAL_SUFFIXES))
    return " ".join(state.version for state in states if state)


class JudgedDeliveries:
    """One small file for each address. Two pipelines that watch one inbox each see every delivery."""

    def __init__(self, pipeline: str, work_dir: Location | None = None) -> None:
        self._folder = WorkFolder(work_dir).judged_deliveries(pipeline)

    def add(
        self, delivery: Location, signature: str, *, status: str, run_id: str, gate_names: Iterable[str] = ()
    ) -> None:
        """Note that a delivery was judged, whether it passed or not, while it had this `signature`."""
        address = locate(delivery)
        note = {"format": 1, "path": str(address), "signature": signature, "status": status, "run": run_id}
        for file in (*map(self._last_note_of, gate_names), self._note_of(address)):
            file.write_bytes(json.dumps(note).encode())

    def blocked_at(self, gate_name: str) -> str | None:
        """Return the address of a gate's last delivery, if that was blocked and has not changed since."""
        with suppress(NotFoundError, ValueError, KeyError):
            note = json.loads(self._last_note_of(gate_name).read_bytes())
            if note["status"] == "blocked" and _still_holds(note["signature"], locate(note["path"])):
                return str(note["path"])
        return None

    def __contains__(self, delivery: Location) -> bool:
        """Whether the file was judged as it is now."""
        address = locate(delivery)
        with suppress(NotFoundError, ValueError, KeyError):
            return _still_holds(json.loads(self._note_of(address).read_bytes())["signature"], address)
        return False

    def _last_note_of(self, gate_name: str) -> Address:
        return self._folder / "gates" / f"{safe_name(gate_name)}.json"

    def _note_of(self, delivery: Address) -> Address:
        name = delivery.local_path.resolve() if delivery.local_path else delivery
        return self._folder / f"{safe_name(str(name))}.json"


def _still_holds(stored: str, delivery: Address) -> bool:
    # A sensor holds no lock on a delivery, and the triggerer's threads must not fork.
    return is_same_state(stored, signature_of(delivery, keep_locks=False))
