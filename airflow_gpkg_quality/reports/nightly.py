"""The nightly integrity report: one page on all the datasets in a history, worst first."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.history import History
from airflow_gpkg_quality.manifest import utc_now
from airflow_gpkg_quality.publication.outputs import require_apart, require_no_data
from airflow_gpkg_quality.reports.dataset_state import DatasetState, read_state
from airflow_gpkg_quality.reports.html.rendering import render
from airflow_gpkg_quality.reports.links import Router, links_to
from airflow_gpkg_quality.reports.wording import Standing
from airflow_gpkg_quality.storage import Address, Location, locate
from airflow_gpkg_quality.text import log_safe

_MOST_IN_DETAIL = 100


@dataclass(frozen=True)
class Nightly:
    page: Address
    # Worst first.
    datasets: list[DatasetState]

    @property
    def passed(self) -> bool:
        return not any(one.has_failed for one in self.datasets)


def write_nightly_page(
    history: Location,
    out: Location,
    *,
    datasets: Collection[str] | None = None,
    steward: str | None = None,
    now: datetime | None = None,
    router: Router | None = None,
    prefer_routes: bool = False,
) -> Nightly:
    """Write one page on the latest runs of `datasets`, by default all. One without runs shows as a fault.

    Links to the runs' reports are relative. A `router` adds each report's URL on a server, which is used
    where no relative link can be made, and always with `prefer_routes`.
    """
    require_apart({}, {"page": out})
    require_no_data(out)
    store, now = History(history), now or utc_now()
    names = store.datasets() if datasets is None else dict.fromkeys(datasets)
    if not names:
        raise UsageError(f"{store} holds no history; `check` and `publish` write one with --history")
    states = [read_state(store, name, now) for name in names]
    if steward:
        states = _of_steward(states, steward)
    states.sort(key=lambda state: (state.rank, -len(state.failing), state.name))
    page = locate(out)
    linked = [state.run for state in states if state.run]
    linked += [run for state in states for run, _ in state.strip]
    text = render(
        "nightly.html",
        styles=["nightly.css"],
        links=links_to(linked, page, router, prefer_routes=prefer_routes),
        partial=[state for state in states if state.standing is Standing.SAMPLED],
        states=states,
        detailed=states[:_MOST_IN_DETAIL],
        failed=[state for state in states if state.has_failed],
        watched=[state for state in states if state.needs_attention and not state.has_failed],
        steward=steward,
        now=now,
    )
    page.write_bytes(text.encode())
    return Nightly(page, states)


def _of_steward(states: list[DatasetState], steward: str) -> list[DatasetState]:
    wanted = steward.strip().casefold()
    # Where the history cannot say whose a dataset is, it may be anyone's.
    kept = [one for one in states if one.run is None or wanted in (one.steward.casefold(), *one.stewards)]
    if not kept:
        known = ", ".join(sorted({name for one in states for name in one.stewards})) or "none"
        raise UsageError(log_safe(f"no dataset has the steward {steward}; the stewards are: {known}"))
    return kept
