"""Lead from the nightly page to the report of a run, and never to another run's report at its address."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.storage import Address, locate

if TYPE_CHECKING:
    from airflow_gpkg_quality.history.rows import LoggedRun

_HEAD_BYTES = 1000
_READERS = 8

# Gives the URL at which a server shows the page at an address, or None if it does not.
Router = Callable[[str], str | None]


class Link(NamedTuple):
    href: str
    # The same report in Airflow's UI, whose plugin uses it in place of `href`.
    route: str | None


def run_mark(dataset: str | None, run_id: str | None, at: datetime) -> str:
    """Return the word by which a report's head and a link to it name their run."""
    facts = dataset, (run_id or "").removesuffix(" (cleared)"), at.astimezone(UTC).isoformat()
    return "run-" + hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def links_to(
    runs: Iterable[LoggedRun], page: Address, router: Router | None, *, prefer_routes: bool
) -> dict[str, Link]:
    """Return the link from `page` to each run's report that is still in its place, by the run's `attempt`."""

    @cache
    def head_of(address: str) -> bytes:
        with suppress(GpkgQualityError):
            # A pipe or a device has no size, and reading it might never end.
            if (found := locate(address).stat()) and found.size:
                return locate(address).read_range(0, _HEAD_BYTES)
        return b""

    def link(run: LoggedRun) -> Link | None:
        mark = run_mark(run.dataset, run.run_id, run.checked_at)
        if not run.page or mark.encode() not in head_of(run.page):
            return None
        route, path = router and router(run.page), _relative(locate(run.page), page)
        # The mark lets a report that is replaced after this page is written say so.
        href = route if route and (prefer_routes or not path) else path and f"{path}#{mark}"
        return Link(href, route) if href else None

    wanted = {run.attempt: run for run in runs}
    with ThreadPoolExecutor(_READERS) as readers:
        links = zip(wanted, readers.map(link, wanted.values()), strict=True)
        return {attempt: one for attempt, one in links if one}


def _relative(target: Address, page: Address) -> str | None:
    """Return the URL of `target` from `page`, if both are on the disk or in one bucket."""
    if target.local_path and page.local_path:
        return quote(os.fsencode(os.path.relpath(target.local_path, page.local_path.parent)))
    there, here = (str(one).split("/", 3) for one in (target, page))
    if target.local_path or page.local_path or there[:3] != here[:3]:
        return None
    return quote(os.path.relpath(f"/{there[3]}", os.path.dirname(f"/{here[3]}")))
