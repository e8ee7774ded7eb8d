"""The answers to the history's queries, as tables for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache, lru_cache
from itertools import repeat
from operator import attrgetter

import yaml

from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.history.bands import Proposal, as_contract_keys
from airflow_gpkg_quality.history.changes import Change
from airflow_gpkg_quality.history.coverage import Coverage
from airflow_gpkg_quality.history.deltas import Delta
from airflow_gpkg_quality.history.growth import Growth
from airflow_gpkg_quality.history.rows import LoggedRun
from airflow_gpkg_quality.history.trend import Series
from airflow_gpkg_quality.reports.wording import failed_standing
from airflow_gpkg_quality.results import Status
from airflow_gpkg_quality.text import log_safe

_WHEN = "when (UTC)"


class _Figure(str):
    """A number as text, which is set flush right."""


def _minute(moment: datetime) -> str:
    return moment.isoformat(" ", "minutes")[:16]


@lru_cache(typed=True)
def _cell(value: object) -> str:
    if isinstance(value, _Figure):
        return value
    if isinstance(value, datetime):
        return _minute(value)
    if isinstance(value, int):
        return _Figure(f"{value:,}")
    if isinstance(value, float):
        return _Figure(f"{value:.2%}" if value == 0 or value >= 1e-4 else f"{value:.4%}")
    return "" if value is None else log_safe(str(value))


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(_lines(headings, (map(_cell, column) for column in zip(*rows, strict=True))))


def _lines(headings: Sequence[str], columns: Iterable[Iterable[str]]) -> list[str]:
    """Lay out the columns under their headings. An empty column is left out."""
    padded = []
    for heading, column in zip(headings, columns, strict=False):
        cells = list(column)
        if any(cells):
            align = str.rjust if _Figure in set(map(type, cells)) else str.ljust
            padded.append(map(align, [heading, *cells], repeat(max(len(heading), *map(len, cells)))))
    return list(map(str.rstrip, map("  ".join, zip(*padded, strict=True))))


def _signed(value: int | None) -> str | None:
    return None if value is None else _Figure(f"{value:+,}" if value else "0")


def _stage(step: str, point: str) -> str:
    return step if point in ("delivery", step) else f"{step} ({point})"


def runs_table(runs: list[LoggedRun]) -> str:
    return _table(
        (_WHEN, "run", "step", "outcome", "features", "contract", "scope", "override", "by", "reason"),
        (
            (
                *(one.checked_at, one.run_id, _stage(*one.stage), one.outcome, one.features),
                *(one.contract and f"{one.contract}_v{one.contract_version}", one.run_scope, one.override),
                *(one.override_by or one.rollback_by, one.rollback_reason),
            )
            for one in runs
        ),
    )


def deltas_table(deltas: list[Delta]) -> str:
    counted = [one for one in deltas if one.before or one.after or one.note]
    table = _table(
        (_WHEN, "step", "rule", "before", "after", "delta", "note"),
        (
            (one.checked_at, one.step, one.key, one.before, one.after, _signed(one.delta), one.note)
            for one in counted
        ),
    )
    clean = len(deltas) - len(counted)
    return f"{table}\n{clean:,} counts were 0 both before and after.".lstrip("\n") if clean else table


@cache
def _status(status: str, severity: str) -> str:
    return failed_standing(Severity(severity), False).value if status == Status.FAILED else log_safe(status)


def trend_table(series: list[Series]) -> str:
    blocks = []
    for one in series:
        facts = ("checked_at", "status", "severity", "count", "checked", "rate", "threshold")
        times, statuses, severities, *figures = (map(attrgetter(fact), one.points) for fact in facts)
        heading, *lines = _lines(
            (_WHEN, "status", "count", "of", "rate", "threshold"),
            (map(_minute, times), map(_status, statuses, severities), *(map(_cell, one) for one in figures)),
        )
        block = [log_safe(f"{one.key}, at {_stage(one.step, one.point)}"), heading]
        for point, line in zip(one.points, lines, strict=True):
            if point.break_before:
                block.append(f"-- not comparable: {log_safe(point.break_before)}")
            block.append(line)
        blocks.append("\n".join(block))
    return "\n\n".join(blocks)


def changes_table(changes: list[Change]) -> str:
    return _table(
        (_WHEN, "step", "rule", "change", "cause", "contract", "detail"),
        (
            (
                *(one.checked_at, _stage(one.step, one.point), one.key, one.kind, one.cause),
                *(one.contract_version and f"v{one.contract_version}", one.detail),
            )
            for one in changes
        ),
    )


def coverage_table(rules: list[Coverage]) -> str:
    return _table(
        ("step", "rule", "ran", "of runs", "failed", "last ran (UTC)", "stopped"),
        (
            (_stage(one.step, one.point), one.key, one.ran, one.runs, one.failed, one.last_ran, one.stopped)
            for one in rules
        ),
    )


def growth_table(sizes: list[Growth]) -> str:
    table = _table(
        (_WHEN, "step", "outcome", "features", "bytes", "change", "free bytes", "sidecar bytes"),
        (
            (
                *(one.checked_at, _stage(one.step, one.point), one.outcome, one.features, one.bytes),
                *(_signed(one.added_bytes), one.free_bytes, one.sidecar_bytes),
            )
            for one in sizes
        ),
    )
    last = sizes[-1]
    free = f"{last.free_bytes:,} bytes, {last.free_bytes / max(last.bytes, 1):.0%} of the file"
    return f"{table}\nA vacuum is {'' if last.vacuum else 'not '}worth it: it would free {free}."


class _OneLineDumper(yaml.SafeDumper):
    """Quotes unprintable text, so that a layer's name cannot start a line of its own."""

    def represent_data(self, data: object) -> yaml.Node:
        if isinstance(data, str) and not data.isprintable():
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')
        return super().represent_data(data)


def bands_text(proposals: list[Proposal]) -> str:
    """Return YAML for the contract, under comments that give the evidence."""
    table = _table(
        ("rule", "layer", "runs", "largest fall", "largest rise", "would have refused (UTC)"),
        (
            (
                *(one.rule, one.layer, one.runs, float(one.largest_fall), float(one.largest_rise)),
                ", ".join(map(_cell, one.left_out)),
            )
            for one in proposals
        ),
    )
    keys = yaml.dump(
        as_contract_keys(proposals),
        Dumper=_OneLineDumper,
        sort_keys=False,
        default_flow_style=None,
        allow_unicode=True,
        width=2**20,
    )
    return "".join(f"# {line}\n" for line in table.split("\n")) + keys.rstrip()
