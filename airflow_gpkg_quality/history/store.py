"""Append to the history, and open a period of it. It needs no lock, since no file is ever rewritten."""

from __future__ import annotations

import hashlib
import json
import logging
import secrets
from bisect import bisect_left
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from airflow_gpkg_quality.errors import StorageError, UsageError
from airflow_gpkg_quality.history.log import Log
from airflow_gpkg_quality.history.parts import OpenPart, Part, Rows, last_tries, list_parts, write_part
from airflow_gpkg_quality.history.rows import ROLLBACK, ROLLED_BACK, rollback_report, table_of
from airflow_gpkg_quality.manifest import Manifest, utc_now
from airflow_gpkg_quality.results import Report
from airflow_gpkg_quality.storage import Address, Location, NotFoundError, locate
from airflow_gpkg_quality.text import log_safe

log = logging.getLogger(__name__)

# This many files of one tier become one of the next, so a file of the top tier holds 576 runs.
MERGED_AT = 24
_TOP_TIER = 2
_PREFIX = "dataset="
_READ_TRIES = 20
_FETCHED_AT_ONCE = 8


class History:
    """A folder, local or remote, with a subfolder for each dataset. Making the object does no I/O."""

    def __init__(self, location: Location) -> None:
        self.address = locate(location)

    def __str__(self) -> str:
        return str(self.address)

    def datasets(self) -> list[str]:
        return sorted(unquote(one.name.removeprefix(_PREFIX)) for one in self.address.glob(f"{_PREFIX}*"))

    def _folder(self, dataset: str) -> Address:
        return self.address / f"{_PREFIX}{quote(dataset, safe='', errors='replace')}"

    def append(
        self, report: Report, *, step: str | None = None, point: str = "delivery", page: str | None = None
    ) -> Address:
        """Log a report, in place of any earlier try of the same run, step and point.

        `step` is by default "gate", or "check" for a report without a publication. A bracket gives its
        step's name, with `point` "before" or "after". `page` is the address of the run's HTML report.
        """
        if not report.dataset:
            raise UsageError("a report needs a dataset name to go into the history")
        step = step or ("gate" if report.publication else "check")
        address = self._write(report.dataset, report, step, point, page=page)
        last = report.baseline.publication if report.publication and report.baseline else None
        if report.baseline and last and last.rollback_by:
            # Whoever rolled the file back may not have known where the history is.
            try:
                self.append_rollback(report.dataset, report.baseline)
            except StorageError as error:
                log.warning("An earlier rollback could not be added to the history: %s", log_safe(error))
        return address

    def append_rollback(self, dataset: str, restored: Manifest) -> None:
        """Log the rollback that published this manifest, if one did and it is not logged yet."""
        done = restored.publication
        if not (done and done.rollback):
            return
        logged = self.read(dataset, since=done.at, until=done.at + timedelta(microseconds=1))
        if not any(run.is_rollback for run in logged.runs):
            facts = done.model_dump(include={"rollback_reason", "rollback_by"})
            report = rollback_report(dataset, restored)
            self._write(dataset, report, ROLLBACK, ROLLBACK, outcome=ROLLED_BACK, **facts)

    def _write(self, dataset: str, report: Report, step: str, point: str, **facts: str | None) -> Address:
        folder, run = self._folder(dataset), report.manifest.run
        attempt = f"{utc_now():%Y%m%dT%H%M%S%f}-{secrets.token_hex(4)}"
        identity = {
            "dag_id": run.dag_id if run else None,
            "run_id": run.id if run else attempt,
            "step": step,
            "point": point,
        }
        prefix = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
        table, label = table_of(report, **identity, attempt=attempt, **facts), f"{prefix}-{attempt}"
        address = write_part(folder, table, 0, [report.manifest.created_at], label)
        try:
            _tidy(folder, prefix, label)
        except StorageError as error:
            log.warning("The run is in the history, but its files could not be merged: %s", log_safe(error))
        return address

    def read(
        self,
        dataset: str,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        last: int | None = None,
    ) -> Log:
        """Open the runs from `since` and before `until`, or only the `last` of them. There may be none."""
        folder = self._folder(dataset)
        since, until = since or datetime.min.replace(tzinfo=UTC), until or datetime.max.replace(tzinfo=UTC)
        for _ in range(_READ_TRIES):
            parts = [part for part in list_parts(folder) if part.last >= since and part.first < until]
            try:
                runs = last_tries(list(_newest(parts, last, until)))
            except NotFoundError:
                continue  # It was merged into a file that the next listing will show.
            (times,) = runs.columns("checked_at")
            found = Log(dataset, runs[np.arange(bisect_left(times, since), bisect_left(times, until))])
            return found if last is None else found.last(last)
        raise StorageError(f"The files in {folder} kept disappearing while they were being read")


def _newest(parts: list[Part], last: int | None, until: datetime) -> Iterator[OpenPart]:
    """Open files, newest first, until those that are left cannot hold any of the `last` runs."""
    parts = sorted(parts, key=lambda part: part.last, reverse=True)
    times: dict[object, datetime] = {}
    with ThreadPoolExecutor(_FETCHED_AT_ONCE) as pool:
        for at in range(0, len(parts), _FETCHED_AT_ONCE):
            # One run more than is wanted, so that the oldest one's steps are all there.
            if last is not None and sum(time > parts[at].last for time in times.values()) > last:
                return
            opened = list(pool.map(OpenPart, (part.address for part in parts[at : at + _FETCHED_AT_ONCE])))
            yield from opened
            if last is not None:
                columns = Rows.first_of_runs(opened).columns("dag_id", "run_id", "checked_at")
                for dag_id, run_id, checked_at in zip(*columns, strict=True):
                    if checked_at < until:
                        times.setdefault((dag_id, run_id), checked_at)


def _tidy(folder: Address, prefix: str, label: str) -> None:
    """Delete the run's earlier tries, and merge small files. The new one is left for a retry to replace."""
    parts = []
    for part in list_parts(folder):
        if not part.label.startswith(prefix):
            parts.append(part)
        elif part.label < label:
            part.address.delete()
    for tier in range(_TOP_TIER):
        due = sorted((part for part in parts if part.tier == tier), key=lambda part: part.first)
        if len(due) >= MERGED_AT:
            _merge(folder, due[: 2 * MERGED_AT], tier + 1)


def _merge(folder: Address, parts: list[Part], tier: int) -> None:
    """Write the files as one. Two merges at once can store a run twice, but cannot lose one."""
    tables = {}
    for part in parts:
        try:
            opened = OpenPart(part.address)
            if len(opened.starts):
                tables[opened] = opened.tables_of_runs()
        except NotFoundError:
            return  # Another run is merging them.
        except StorageError as error:
            log.warning("%s", log_safe(error))
    if len(tables) < MERGED_AT:
        return
    runs = last_tries([*tables])
    slices = [
        tables[runs.parts[at]][start] for at, start in zip(runs.part_numbers, runs.positions, strict=True)
    ]
    merged = pa.concat_tables(slices, promote_options="default").combine_chunks()
    write_part(folder, merged, tier, list(*runs.columns("checked_at")))
    for opened in tables:
        opened.address.delete()
