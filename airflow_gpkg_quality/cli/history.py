"""Query the log of past runs."""

from __future__ import annotations

import argparse
import gc
import re
from collections.abc import Callable
from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta
from typing import Any, NamedTuple

from airflow_gpkg_quality.cli.output import add_json_argument, guard_json, show
from airflow_gpkg_quality.errors import UsageError, suggest
from airflow_gpkg_quality.geopackage.values import parse_instant
from airflow_gpkg_quality.history import History
from airflow_gpkg_quality.history.bands import FEWEST_RUNS, propose_bands
from airflow_gpkg_quality.history.changes import changes
from airflow_gpkg_quality.history.coverage import coverage, is_overdue
from airflow_gpkg_quality.history.deltas import step_deltas
from airflow_gpkg_quality.history.growth import growth
from airflow_gpkg_quality.history.log import Log
from airflow_gpkg_quality.history.trend import trends
from airflow_gpkg_quality.manifest import utc_now
from airflow_gpkg_quality.reports import history_tables as tables
from airflow_gpkg_quality.text import log_safe, plural


class Query(NamedTuple):
    purpose: str
    answer: Callable[..., list[Any]]
    text: Callable[[list[Any]], str]
    # What to say when the answer is empty.
    nothing: str = ""
    # How many runs it reads if no period is given. None for all.
    last: int | None = 30


QUERIES = {
    "runs": Query("each run and its outcome", lambda log: log.runs, tables.runs_table),
    "deltas": Query(
        "what each step did to the counts",
        step_deltas,
        tables.deltas_table,
        "No step was measured both before and after.",
    ),
    "trend": Query(
        "each rule's rate against its threshold", trends, tables.trend_table, "No rule had offenders."
    ),
    "changes": Query(
        "whether the data got worse or the contract got stricter",
        changes,
        tables.changes_table,
        "Neither the contract nor any verdict changed.",
        last=None,
    ),
    "coverage": Query("what ran, and what has stopped running", coverage, tables.coverage_table, last=None),
    "growth": Query("bytes, free pages and sidecars, and when to vacuum", growth, tables.growth_table),
    "bands": Query(
        "propose drift bands from what happened",
        propose_bands,
        tables.bands_text,
        f"# A proposal needs {FEWEST_RUNS} changed deliveries that passed, after the first.",
        last=365,
    ),
}


def _moment(text: str) -> datetime:
    if ago := re.fullmatch(r"(\d{1,5})([hdw])", text.strip().lower()):
        return utc_now() - timedelta(hours=int(ago[1]) * {"h": 1, "d": 24, "w": 168}[ago[2]])
    if instant := parse_instant(text.strip()):
        if not MINYEAR < instant.year < MAXYEAR:
            # Such a date means "for ever", and has no room for an offset or one more day.
            return datetime(MINYEAR + 1 if instant.year == MINYEAR else MAXYEAR, 1, 1, tzinfo=UTC)
        return instant.astimezone(UTC)
    raise argparse.ArgumentTypeError(f"{text!r} is not like 2026-03-01, 2026-03-01T06:00, 12h, 30d or 4w")


def _end(text: str) -> datetime:
    """A date includes its whole day."""
    return _moment(text) + timedelta(days=len(text.strip()) == len("2026-03-01"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    queries = parser.add_subparsers(dest="query", required=True, metavar="QUERY")
    for name, query in QUERIES.items():
        sub = queries.add_parser(name, help=query.purpose, description=f"Show {query.purpose}.")
        sub.add_argument("history", metavar="HISTORY", help="the history's folder: a path or a URL")
        sub.add_argument("--dataset", metavar="NAME", help="one dataset (default: all)")
        sub.add_argument(
            "--since", type=_moment, metavar="WHEN", help="a date or time in UTC, or 30d for 30 days ago"
        )
        sub.add_argument("--until", type=_end, metavar="WHEN", help="likewise; a date includes its day")
        sub.add_argument(
            "--last",
            type=int,
            metavar="N",
            help=f"the last N runs (default without --since: {query.last or 'all'})",
        )
        add_json_argument(sub, "the answer")
        if name == "trend":
            sub.add_argument(
                "--rule", help="an id or a pattern such as 'topology.*' (default: any with offenders)"
            )


def run(arguments: argparse.Namespace) -> int:
    # Years of runs are many objects without cycles, and looking for cycles among them is slow.
    gc.disable()
    try:
        return _answer(arguments)
    finally:
        gc.enable()


def _answer(arguments: argparse.Namespace) -> int:
    guard_json(arguments.json, {})
    history, query = History(arguments.history), QUERIES[arguments.query]
    if arguments.last is not None and arguments.last < 1:
        raise UsageError(f"--last needs at least 1 run, not {arguments.last}")
    if arguments.since and arguments.until and arguments.since >= arguments.until:
        raise UsageError("--since is not before --until")
    last = arguments.last or (None if arguments.since else query.last)
    rows: list[object] = []
    blocks, overdue = [], []
    rule = getattr(arguments, "rule", None)
    ran: set[str] = set()
    for dataset in _datasets(history, arguments.dataset):
        log = history.read(dataset, since=arguments.since, until=arguments.until, last=last)
        answer = query.answer(log, **({"rule": rule} if rule else {}))
        ran |= log.rule_ids() if rule and not rows and not answer else set()
        rows += answer
        heading = _heading(log)
        if arguments.query == "coverage" and (not log.runs or is_overdue(log, arguments.until or utc_now())):
            overdue.append(dataset)
            heading += "; it seems to have stopped running"
        if arguments.json != "-":
            body = query.text(answer) if answer else query.nothing if log.runs else ""
            blocks.append(f"# {heading}\n{body}".rstrip())
    if ran and not rows:
        raise UsageError(f"no rule {rule!r} ran in that period; {suggest(str(rule), sorted(ran))}")
    quiet = {"stopped_datasets": overdue} if arguments.query == "coverage" else {}
    document = {"format": 1, "query": arguments.query, "results": rows, **quiet}
    show("\n\n".join(blocks) or None, document, arguments.json)
    return 0


def _datasets(history: History, wanted: str | None) -> list[str]:
    if not (names := history.datasets()):
        raise UsageError(f"{history} holds no history: it has no folder called dataset=NAME")
    if wanted is None:
        return names
    exact = [name for name in names if name == wanted]
    if found := exact or [name for name in names if name.lower() == wanted.lower()]:
        return found
    raise UsageError(f"{history} has no dataset {wanted!r}; {suggest(wanted, names)}")


def _heading(log: Log) -> str:
    times, *dag_runs = log.run_columns("checked_at", "dag_id", "run_id")
    if not len(times):
        return f"{log_safe(log.dataset)}: no runs in that period"
    runs = len(set(zip(*dag_runs, strict=True)))
    return f"{log_safe(log.dataset)}: {plural(runs, 'run')}, {times[0]:%Y-%m-%d} to {times[-1]:%Y-%m-%d}"
