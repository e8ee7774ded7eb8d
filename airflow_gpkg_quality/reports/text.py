"""A report as text, for a terminal or a task log. Its length is bounded, whatever the file holds."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import zip_longest

from airflow_gpkg_quality.manifest import Override
from airflow_gpkg_quality.reports.wording import (
    Standing,
    example_line,
    folded_line,
    fraction,
    old_warnings,
    standing,
    subject,
    tally,
    threshold,
    used_override,
    worst_first,
)
from airflow_gpkg_quality.results import Record, Report, Status
from airflow_gpkg_quality.text import log_safe, plural, printable

MOST_ROWS = 30
_MOST_IN_DETAIL = 8
_MOST_NOTES = 10
_MOST_GROUPED_ROWS = 200
_EXAMPLES = 3
_LONGEST_NAME = 48
_LONGEST_ID = 40
_SECONDS_BETWEEN_LINES = 10
_QUIET = (Standing.PASSED, Standing.SAMPLED, Standing.SKIPPED)
_RED, _GREEN, _YELLOW, _MAGENTA, _DIM = "1;31", "32", "33", "35", "2"
_COLOURS: dict[str, str] = {
    Standing.FAILED: _RED,
    Standing.ERRORED: _RED,
    Standing.OVERRIDDEN: _MAGENTA,
    Standing.WARNING: _YELLOW,
    Standing.PASSED: _GREEN,
}


def render_text(report: Report, *, colour: bool = False, verbose: bool = False) -> str:
    """Return the verdict, its cause and the rules that need attention, or with `verbose` every rule."""
    override = used_override(report)
    records = worst_first(report.results)
    listed, folded = (records, []) if verbose else _listed(records, old_warnings(report))
    shown = listed if verbose else listed[:MOST_ROWS]
    lines = _heading(report, colour)
    if shown:
        heading, *rows = _table(shown, override, colour)
        lines += ["", _paint(heading, _DIM, colour)]
        for position, (record, row) in enumerate(zip(shown, rows, strict=True)):
            lines.append(row)
            if standing(record) is Standing.SKIPPED:
                lines.append(f"    - {log_safe(record.message)}")
            elif standing(record) not in _QUIET and (verbose or position < _MOST_IN_DETAIL):
                lines += (f"    {line}" for line in _detail(record, None if verbose else _EXAMPLES))
        lines += _left_out(listed[len(shown) :])
    lines += ["", *folded, *(() if verbose else _skips(records))]
    lines += [*_notes(report.notes), _totals(records, override)]
    return "\n".join(lines)


def log_records(
    log: logging.Logger, records: Sequence[Record], title: str, old: Collection[str] = ()
) -> None:
    """Write some records, such as one level's, to a task log. The detail goes into collapsible groups.

    `old` has the keys of the warnings that are folded into a line.
    """
    records = worst_first(records)
    log.info("%s: %s", log_safe(title), _totals(records, None))
    listed, folded = _listed(records, old)
    shown = listed[:MOST_ROWS]
    for position, (record, row) in enumerate(zip(shown, _table(shown, None, False)[1:], strict=True)):
        log.log(logging.ERROR if record.blocks else logging.WARNING if record.warns else logging.INFO, row)
        if position < _MOST_IN_DETAIL:
            log.info("    - %s", log_safe(record.message))
            if detail := list(_detail(record, None))[1:]:
                _group(log, f"First findings of {log_safe(record.key)}", detail)
    for line in (*_left_out(listed[len(shown) :]), *folded, *_skips(records)):
        log.info(line)
    if quiet := [record for record in records if standing(record) in _QUIET]:
        rows = _table(quiet[:_MOST_GROUPED_ROWS], None, False) + _left_out(quiet[_MOST_GROUPED_ROWS:])
        _group(log, f"{plural(len(quiet), 'rule')} passed or skipped", rows)


def log_progress(log: logging.Logger) -> Callable[[str, int, int], None]:
    """Return a `progress` callback that writes a line every ten seconds."""
    last = time.monotonic()

    def tell(label: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            log.info("Progress: %s, %d%%", log_safe(label), 100 * done // max(total, 1))

    return tell


def cause_line(records: Sequence[Record]) -> str:
    """Name the likeliest cause among blocking records, for a heading or an exception."""
    if not records:
        return "nothing was checked"
    first, others = worst_first(records)[0], len(records) - 1
    return log_safe(f"{first.key}: {first.message}") + (
        f" (and {plural(others, 'more rule')})" if others else ""
    )


def _listed(records: Sequence[Record], old: Collection[str]) -> tuple[list[Record], list[str]]:
    """Return the records that need attention, and the line that stands for the old warnings, if any."""
    folded = [record for record in records if record.key in old]
    listed = [record for record in records if standing(record) not in _QUIET and record.key not in old]
    return listed, [log_safe(folded_line(folded))] if folded else []


def _group(log: logging.Logger, title: str, lines: Sequence[str]) -> None:
    for line in (f"::group::{title}", *lines, "::endgroup::"):
        log.info(line)


def _paint(text: str, code: str | None, colour: bool) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if colour and code else text


def _heading(report: Report, colour: bool) -> list[str]:
    word = _paint("PASSED", f"1;{_GREEN}", colour) if report.passed else _paint("FAILED", _RED, colour)
    facts = [
        f"contract {report.contract}" if report.contract else "no contract",
        plural(sum(layer.count for layer in report.manifest.layers.values()), "row"),
        *({"sampled": ["only a sample"], "incremental": ["only changed rows"]}.get(report.scope, [])),
        f"{report.seconds:.1f} s",
    ]
    lines = [f"{word} {log_safe(report.path)} ({log_safe(', '.join(facts))})"]
    if not report.passed:
        lines.append(f"Cause: {cause_line(report.blocking)}")
    if report.publication:
        lines.append(log_safe(report.publication.message))
    return lines


def _table(records: Sequence[Record], override: Override | None, colour: bool) -> list[str]:
    """Return a heading, and then a row for each record."""
    rows = [("STATUS", "RULE", "WHERE", "COUNT", "EXPECTED")]
    for record in records:
        limit = threshold(record)
        rows.append(
            (
                standing(record, override).value,
                log_safe(record.rule, _LONGEST_NAME),
                log_safe(subject(record), _LONGEST_NAME) or "-",
                fraction(record) or "-",
                log_safe(record.expectation, 160) + (f" ({limit})" if limit else ""),
            )
        )
    status, rule, subject_width, count = (max(len(row[column]) for row in rows) for column in range(4))
    return [
        f"{_paint(row[0].ljust(status), _COLOURS.get(row[0]), colour)}  "
        f"{row[1]:<{rule}}  {row[2]:<{subject_width}}  {row[3]:>{count}}  {row[4]}".rstrip()
        for row in rows
    ]


def _detail(record: Record, most: int | None) -> Iterator[str]:
    """Yield the lines under a record's row. Each starts with our text, so no value can pose as a line."""
    is_repeated = record.message == "; ".join(one.message for one in record.examples if one.at)
    if most is None or not (record.fids or is_repeated):
        yield f"- {log_safe(record.message)}"
    # A message already spells out a few findings that are about no feature and have no place.
    examples = [one for one in record.examples if one.at or one.fid or one.message not in record.message]
    yield from (f"- {log_safe(example_line(example), 300)}" for example in examples[:most])
    # One feature can have several findings.
    features = dict(zip_longest(record.fids, record.ids))
    if len(features) > 1:
        more = (record.count or 0) - len(record.fids)
        yield f"fids: {', '.join(map(str, features))}" + (f" and {more:,} more" if more > 0 else "")
        if record.ids:
            shown = ("NULL" if one is None else printable(one, _LONGEST_ID) for one in features.values())
            yield f"ids: {log_safe(', '.join(shown))}"
    if record.waived and record.fids:
        yield f"waived: {record.waived:,} more"
    if record.where:
        yield f"only where: {log_safe(record.where)}"
    if record.reason:
        yield f"reason: {log_safe(record.reason)}"


def _left_out(records: Sequence[Record]) -> list[str]:
    if not records:
        return []
    common = Counter(record.rule for record in records).most_common(6)
    kinds = ", ".join(f"{log_safe(rule, _LONGEST_NAME)} ({count:,})" for rule, count in common)
    return [f"... and {len(records):,} more, such as {kinds}"]


def _skips(records: Sequence[Record]) -> list[str]:
    """Count the rules that a fault kept from running. Other skipped rules had nothing to check."""
    causes = Counter(record.cause for record in records if record.status is Status.SKIPPED and record.cause)
    lines = [f"Skipped: {plural(n, 'rule')}, because {log_safe(key)} failed" for key, n in causes.items()]
    return _at_most(lines, _EXAMPLES, "more causes of skipped rules")


def _notes(notes: Sequence[str]) -> list[str]:
    return _at_most([f"Note: {log_safe(note)}" for note in notes], _MOST_NOTES, "more notes")


def _at_most(lines: list[str], most: int, others: str) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"... and {len(lines) - most:,} {others}"]


def _totals(records: Sequence[Record], override: Override | None) -> str:
    counts = tally(standing(record, override) for record in records)
    words = (plural(n, word) if word is Standing.WARNING else f"{n:,} {word}" for word, n in counts.items())
    return f"{plural(len(records), 'rule')}: {', '.join(words)}" if records else "no rules"
