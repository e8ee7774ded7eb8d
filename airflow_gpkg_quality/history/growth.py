"""How a dataset's file grows, and when a vacuum is worth it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from airflow_gpkg_quality.history.log import Log

# A vacuum rewrites the whole file, so it should win back a good part of it.
_FREE_SHARE, _FREE_BYTES = 0.2, 1 << 20


@dataclass(frozen=True, slots=True)
class Growth:
    dataset: str
    checked_at: datetime
    run_id: str
    step: str
    point: str
    outcome: str
    features: int
    bytes: int
    # Since the run before, at the same step and point.
    added_bytes: int | None
    free_bytes: int
    sidecar_bytes: int
    vacuum: bool


def growth(log: Log) -> list[Growth]:
    """List the size of the file in each run, oldest first."""
    found = []
    sizes: dict[tuple[str, str], int] = {}
    for run in (run for run in log.runs if run.was_checked):
        added = run.bytes - sizes[run.stage] if run.stage in sizes else None
        sizes[run.stage] = run.bytes
        vacuum = run.free_bytes >= max(_FREE_BYTES, _FREE_SHARE * run.bytes)
        which = log.dataset, run.checked_at, run.run_id, run.step, run.point, run.outcome
        found.append(
            Growth(*which, run.features, run.bytes, added, run.free_bytes, run.sidecar_bytes, vacuum)
        )
    return found
