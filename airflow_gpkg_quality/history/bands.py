"""Drift bands that the deliveries so far would have fitted."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from airflow_gpkg_quality.history.log import Log
from airflow_gpkg_quality.history.rows import LoggedRun, Result

FEWEST_RUNS = 5
_MARGIN = 1.5
# A change this many times the usual large one is taken for a fault that got through, and is left out.
_OUTLIER = 4


@dataclass(frozen=True)
class Proposal:
    dataset: str
    rule: str
    layer: str | None
    runs: int
    # The largest ordinary fall and rise, and the band's sides. All are shares.
    largest_fall: float
    largest_rise: float
    shrink: float
    grow: float
    # When the changes that the band would have refused came.
    left_out: list[datetime]


def _not_undone(runs: list[LoggedRun]) -> list[LoggedRun]:
    """Leave out the publications that a rollback took away: they are no guide to what is usual."""
    undone: set[str] = set()
    published: list[LoggedRun] = []
    for run in runs:
        if run.outcome == "published":
            published.append(run)
        while run.is_rollback and published and published[-1].sha256 != run.sha256:
            undone.add(published.pop().attempt)
            if all(one.sha256 != run.sha256 for one in published):
                break  # The restored file is older than this log, so only its last file is surely undone.
    return [run for run in runs if run.attempt not in undone]


def propose_bands(log: Log) -> list[Proposal]:
    """Propose a band for each drift rule that has `FEWEST_RUNS` runs which passed without an override."""
    from airflow_gpkg_quality.rules.drift import RULES  # The history's other questions start without them.

    narrowest_bands = {rule.id: rule.narrowest_band for rule in RULES if rule.narrowest_band}
    runs = [
        run for run in _not_undone(log.runs) if run.outcome in ("published", "passed") and not run.override
    ]
    results = log.results(runs, narrowest_bands)
    seen: dict[tuple[str, str | None], list[tuple[datetime, float, float]]] = defaultdict(list)
    for run in runs:
        for result in results[run.attempt].values():
            if moves := _fall_and_rise(result):
                seen[result.rule, result.layer].append((run.checked_at, *moves))
    proposals = []
    for (rule, layer), changes in seen.items():
        if len(changes) < FEWEST_RUNS:
            continue
        narrowest, sizes = narrowest_bands[rule], sorted(max(fall, rise) for _, fall, rise in changes)
        cut = _OUTLIER * max(narrowest, statistics.median_low(sizes[len(sizes) // 3 :]))
        ordinary = [change for change in changes if max(change[1:]) <= cut]
        largest = max(change[1] for change in ordinary), max(change[2] for change in ordinary)
        shrink, grow = (math.ceil(round(100 * max(narrowest, _MARGIN * one), 6)) / 100 for one in largest)
        if rule == "drift.extent" and max(shrink, grow) <= narrowest:
            continue  # The default is as wide, and also allows for outlying features.
        left_out = [when for when, fall, rise in changes if fall > shrink or rise > grow]
        proposals.append(
            Proposal(log.dataset, rule, layer, len(changes), *largest, min(shrink, 1), grow, left_out)
        )
    return proposals


def _fall_and_rise(result: Result) -> tuple[float, float] | None:
    details = result.facts
    if "grew" in details:
        return details["shrank"], details["grew"]
    return (max(0, -details["change"]), max(0, details["change"])) if details.get("before") else None


def as_contract_keys(proposals: list[Proposal]) -> dict[str, Any]:
    """Return the keys to put into the dataset's contract."""
    keys: dict[str, Any] = {"drift": {"watch": False}}
    for one in proposals:
        owner = keys if one.layer is None else keys.setdefault("layers", {}).setdefault(one.layer, {})
        band = {"shrink": f"{one.shrink:.0%}", "grow": f"{one.grow:.0%}"}
        owner.setdefault("drift", {})[one.rule.removeprefix("drift.")] = band
    return keys
