"""`report.html`: the verdict, its cause, the rules and the map."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from markupsafe import Markup

from airflow_gpkg_quality.reports.html.past import Past, StepCounts, read_past
from airflow_gpkg_quality.reports.html.rendering import asset, moment, render
from airflow_gpkg_quality.reports.map.data import MapData, Mark, inert_json
from airflow_gpkg_quality.reports.summary import RunSummary
from airflow_gpkg_quality.reports.wording import (
    Standing,
    headline,
    standing,
    subject,
    tally,
    threshold,
    used_override,
    worst_first,
)
from airflow_gpkg_quality.results import LEVELS, Record, Report, Status
from airflow_gpkg_quality.storage import Location
from airflow_gpkg_quality.text import printable

_MOST_CARDS = 200
_MOST_QUIET_ROWS = 1000
_MOST_LAYERS = 100
_LARGEST_PAGE_BYTES = 4_900_000
# Rules whose findings are the places where features went missing.
_LOSSES = ("drift.distribution",)


@dataclass(frozen=True)
class Entry:
    """A record as the page shows it."""

    number: int
    record: Record
    standing: Standing
    since: str
    drawn: MapData

    @property
    def prefix(self) -> str:
        """The layer and column, unless the summary starts with them."""
        where = subject(self.record)
        return "" if self.summary.startswith(f"{where} ") else where

    @property
    def marks(self) -> list[Mark]:
        return self.drawn.marks.get(self.record.key, [])

    @property
    def findings(self) -> int:
        if self.drawn.totals is not None:
            return self.drawn.totals.get(self.record.key, 0)
        return (self.record.count or 0) + self.record.waived

    @property
    def allowance(self) -> str:
        """How many offenders may pass. A step's record says so in its expectation."""
        record = self.record
        states_its_own = "step" in record.details
        return threshold(record) or (
            "none allowed" if record.status is Status.FAILED and not states_its_own else ""
        )

    @property
    def is_quiet(self) -> bool:
        return not self.findings and self.record.status not in (Status.FAILED, Status.ERRORED)

    @property
    def summary(self) -> str:
        """The message, without the first finding that the list below it repeats."""
        return headline(self.record.message) if self.record.examples else self.record.message

    @property
    def repeats_findings(self) -> bool:
        return all(
            not one.at and one.fid is None and one.message in self.summary for one in self.record.examples
        )


@dataclass(frozen=True)
class Level:
    name: str
    cards: list[Entry]
    quiet: list[Entry]
    tally: dict[Standing, int]
    left_out: int


def render_run_page(report: Report, drawn: MapData, history: Location | None) -> str:
    past, override = read_past(report, history), used_override(report)
    entries = [
        Entry(number, one, standing(one, override), _since(report, past, one), drawn)
        for number, one in enumerate(worst_first(report.results))
    ]
    share = 1.0
    # Only very long names and messages, on hundreds of rules, need a second round.
    while (
        len((page := _page(report, drawn, past, entries, share)).encode()) > _LARGEST_PAGE_BYTES
        and share > 0.01
    ):
        share /= 2
    return page


def _page(report: Report, drawn: MapData, past: Past, entries: list[Entry], share: float) -> str:
    cards = [entry for entry in entries if not entry.is_quiet][: int(share * _MOST_CARDS)]
    quiet = [entry for entry in entries if entry.is_quiet][: int(share * _MOST_QUIET_ROWS)]
    mapped = [layer for layer in drawn.layers if layer.outline or _has_positions(layer.name, cards)]
    layer_numbers = {layer.name: number for number, layer in enumerate(mapped)}
    groups = [
        {
            "number": entry.number,
            "title": printable(entry.record.key, 200),
            "standing": entry.standing,
            "layer": layer_numbers.get(entry.record.layer or ""),
            "isLoss": entry.record.rule in _LOSSES,
            "isDrift": entry.record.level == "drift",
            "isFault": entry.record.status is Status.FAILED,
            "total": entry.findings,
            "marks": entry.marks,
        }
        for entry in cards
        if entry.marks
    ]
    data = {"layers": [layer.model_dump() for layer in mapped], "groups": groups}
    return render(
        "run.html",
        styles=["leaflet/leaflet.css"] if mapped else [],
        scripts=["leaflet/leaflet.js", "map.js", "findings.js"] if mapped else ["findings.js"],
        licence=Markup(asset("leaflet/LICENSE")) if mapped else "",
        data=Markup(inert_json(json.dumps(data, ensure_ascii=False, separators=(",", ":")))),
        report=report,
        file_name=PurePosixPath(report.path).name,
        summary=RunSummary.of(report),
        cause=next((entry for entry in entries if entry.record.blocks or entry.record.warns), None),
        others=[entry for entry in cards if entry.record.blocks or entry.record.warns][1:],
        tally=tally(entry.standing for entry in entries),
        levels=[level for name in LEVELS if (level := _level(name, entries, cards, quiet)).tally],
        has_map=bool(mapped),
        map_note=drawn.note,
        findings=sum(entry.findings for entry in entries) if drawn.totals else 0,
        listed=sum(len(entry.marks) or min(5, len(entry.record.examples)) for entry in cards),
        layers=list(report.manifest.layers.items())[: int(share * _MOST_LAYERS)],
        past=past,
        blamed=next((row for row in (*past.steps, *_own_steps(report)) if row.is_blamed), None),
    )


def _own_steps(report: Report) -> Iterator[StepCounts]:
    """The report on a bracketed step names the step even where no history is kept."""
    for record in report.results:
        step, before = record.details.get("step"), record.details.get("before")
        if isinstance(step, str) and isinstance(before, int | None):
            yield StepCounts(step, record.key, before, record.count, None, record.status is Status.FAILED, "")


def _has_positions(layer: str, cards: list[Entry]) -> bool:
    return any(mark.at for entry in cards if entry.record.layer == layer for mark in entry.marks)


def _level(name: str, entries: list[Entry], cards: list[Entry], quiet: list[Entry]) -> Level:
    every, cards, quiet = (
        [one for one in some if one.record.level == name] for some in (entries, cards, quiet)
    )
    return Level(
        name, cards, quiet, tally(one.standing for one in every), len(every) - len(cards) - len(quiet)
    )


def _since(report: Report, past: Past, record: Record) -> str:
    """Say since when a rule has failed, from the history or else from the baseline's manifest."""
    baseline = report.baseline
    if record.status is not Status.FAILED or record.key in past.since or not baseline:
        return past.since.get(record.key, "")
    when = moment(baseline.publication.at if baseline.publication else baseline.created_at)
    count, checked = baseline.violations.get(record.key, (0, 0))
    if count:
        return f"The baseline of {when} had {count:,} of {checked:,}"
    # Under another contract, or on some of the rows, the rule may never have seen the fault.
    comparable = (
        baseline.contract and baseline.contract == report.manifest.contract and baseline.scope == "full"
    )
    return f"New since the baseline of {when}" if comparable else ""
