"""`report.html`: the verdict, its cause, the rules and the map."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from markupsafe import Markup

from airflow_gpkg_quality.reports.html.earlier import NewFindings, RunStamp, find_new
from airflow_gpkg_quality.reports.html.past import Past, StepCounts, read_past
from airflow_gpkg_quality.reports.html.rendering import asset, moment, render
from airflow_gpkg_quality.reports.links import run_mark
from airflow_gpkg_quality.reports.packing import pack
from airflow_gpkg_quality.reports.page_data import FINDINGS_FILE, GroupCount, PageData
from airflow_gpkg_quality.reports.summary import RunSummary
from airflow_gpkg_quality.reports.wording import (
    Standing,
    folded_line,
    headline,
    old_warnings,
    standing,
    subject,
    tally,
    threshold,
    used_override,
    with_separators,
    worst_first,
)
from airflow_gpkg_quality.results import LEVELS, Record, Report, Status
from airflow_gpkg_quality.storage import Location
from airflow_gpkg_quality.text import printable

_MOST_CARDS = 200
_MOST_QUIET_ROWS = 1000
_MOST_LAYERS = 100
_MOST_COLUMNS = 60
_LARGEST_PAGE_BYTES = 9_900_000
# Rules whose findings are the places where features went missing.
_MAP_SCRIPTS = ("leaflet/leaflet.js", "painting.js", "map.js")
_SCRIPTS = ("data.js", "search.js", "csv.js", "lists.js", "popup.js", "report.js")


@dataclass(frozen=True)
class Entry:
    """A record as the page shows it."""

    number: int
    record: Record
    standing: Standing
    since: str
    # Its findings by standing, or None if they could not be read.
    groups: list[GroupCount] | None
    # A warning that the baseline had too.
    is_old: bool

    @property
    def needs_attention(self) -> bool:
        return self.record.blocks or (self.record.warns and not self.is_old)

    @property
    def prefix(self) -> str:
        """The layer and column, unless the summary starts with them."""
        where = subject(self.record)
        return "" if self.summary.startswith(f"{where} ") else where

    @property
    def findings(self) -> int:
        if self.groups is not None:
            return sum(group.total for group in self.groups)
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
        record = self.record
        return with_separators(headline(record.message) if record.examples else record.message, record.rule)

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


def render_run_page(report: Report, data: PageData, history: Location | None, replaced: Location) -> str:
    """Render the page. The one that it is to replace, or one that the history names, tells what is new."""
    past, override = read_past(report, history), used_override(report)
    new = find_new(RunStamp.of(report, data), data.findings, dict.fromkeys([*past.pages, str(replaced)]))
    groups, old = defaultdict(list), old_warnings(report)
    for group in data.groups or ():
        groups[group.key].append(group)
    entries = [
        Entry(
            number,
            one,
            standing(one, override),
            _since(report, past, one),
            None if data.groups is None else groups[one.key],
            one.key in old,
        )
        for number, one in enumerate(worst_first(report.results))
    ]
    share = 1.0
    # Only very long names and messages, on hundreds of rules, need a second round.
    while (
        len((page := _page(report, data, past, new, entries, share)).encode()) > _LARGEST_PAGE_BYTES
        and share > 0.01
    ):
        share /= 2
    return page


def _page(
    report: Report, data: PageData, past: Past, new: NewFindings | None, entries: list[Entry], share: float
) -> str:
    cards = [entry for entry in entries if not entry.is_quiet][: int(share * _MOST_CARDS)]
    quiet = [entry for entry in entries if entry.is_quiet][: int(share * _MOST_QUIET_ROWS)]
    groups, old = data.groups or [], [entry.record for entry in entries if entry.is_old]
    has_data, run = groups or data.layers or data.changes, report.manifest.run
    return render(
        "run.html",
        styles=["leaflet/leaflet.css"] if data.layers else [],
        scripts=["replaced.js", *(_MAP_SCRIPTS if data.layers else ()), *(_SCRIPTS if has_data else ())],
        mark=run_mark(report.dataset, run.id if run else None, report.manifest.created_at),
        licence=Markup(asset("leaflet/LICENSE")) if data.layers else "",
        packed={
            "run": Markup(pack(_run_data(report, data, new, entries))),
            "findings": Markup.escape(data.findings),
            "changes": Markup.escape(data.changes),
            "map": Markup.escape(data.layers),
        },
        report=report,
        file_name=PurePosixPath(report.path).name,
        summary=RunSummary.of(report),
        cause=next((entry for entry in entries if entry.needs_attention), None),
        others=[entry for entry in cards if entry.needs_attention][1:],
        folded=folded_line(old) if old else "",
        tally=tally(entry.standing for entry in entries),
        levels=[level for name in LEVELS if (level := _level(name, entries, cards, quiet)).tally],
        has_map=bool(data.layers),
        map_note=data.map_note,
        findings=sum(group.total for group in groups),
        left_out=[group for group in groups if group.listed < group.total],
        unchecked=[entry for entry in entries if entry.record.status is Status.ERRORED or entry.record.cause],
        findings_file=FINDINGS_FILE,
        new=new,
        most_layers=int(share * _MOST_LAYERS),
        most_columns=int(share * _MOST_COLUMNS),
        past=past,
        blamed=next((row for row in (*past.steps, *_own_steps(report)) if row.is_blamed), None),
    )


def _run_data(
    report: Report, data: PageData, new: NewFindings | None, entries: list[Entry]
) -> dict[str, object]:
    """Describe each group of findings for `data.js`, and the run for the next run's page."""
    from airflow_gpkg_quality.rules.registry import RULES  # A rollback starts without them.

    by_key = {entry.record.key: entry for entry in entries}
    losses = {rule.id for rule in RULES if rule.finds_losses}
    groups = []
    for number, group in enumerate(data.groups or ()):
        entry = by_key[group.key]
        record = entry.record
        is_overridden = group.standing is Standing.FAILED and entry.standing is Standing.OVERRIDDEN
        names = {"title": record.key, "rule": record.rule, "layer": record.layer, "column": record.column}
        groups.append(
            {name: text and printable(text) for name, text in names.items()}
            | {
                "card": f"rule-{entry.number}",
                "standing": entry.standing if is_overridden else group.standing,
                "total": group.total,
                "isLoss": record.rule in losses,
                "isDrift": record.level == "drift",
                "newRows": new.rows[number] if new else [],
            }
        )
    return {"stamp": RunStamp.of(report, data), "groups": groups}


def _own_steps(report: Report) -> Iterator[StepCounts]:
    """The report on a bracketed step names the step even where no history is kept."""
    for record in report.results:
        step, before = record.details.get("step"), record.details.get("before")
        if isinstance(step, str) and isinstance(before, int | None):
            yield StepCounts(step, record.key, before, record.count, None, record.status is Status.FAILED, "")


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
