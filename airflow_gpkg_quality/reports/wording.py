"""The words that every kind of report uses for a verdict and for a record."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import zip_longest

from airflow_gpkg_quality.findings import Findings, Severity, feature_name
from airflow_gpkg_quality.manifest import Override
from airflow_gpkg_quality.results import LEVELS, Example, Record, Report, Status
from airflow_gpkg_quality.text import plural


class Standing(StrEnum):
    """A record's status and severity in one word, worst first."""

    FAILED = "failed"
    ERRORED = "errored"
    OVERRIDDEN = "overridden"
    WARNING = "warning"
    NOTED = "noted"
    SKIPPED = "skipped"
    INCONCLUSIVE = "inconclusive"
    WAIVED = "waived"
    SAMPLED = "sampled"
    PASSED = "passed"


_OF_SEVERITY = {
    Severity.ERROR: Standing.FAILED,
    Severity.WARNING: Standing.WARNING,
    Severity.RECORD: Standing.NOTED,
}
_RANK = {word: rank for rank, word in enumerate(Standing)} | {Standing.ERRORED: 0}
_MOST_NAMED = 12
_MOST_FOLDED = 4
# A quoted value, which stays as it is stored, or else the whole part of a number that has a unit.
_AMOUNT = re.compile(r"""('[^']*'|"[^"]*")|(?<![\w.,])\d{4,}(?=(?:\.\d+)? (?:k?m²?|square units|units)\b)""")
# A value is known to be a quantity, and not a code, where a rule gives it a range.
_RANGED_VALUE = re.compile(r"\d{5,}(?=(?:\.\d+)?$)")


def failed_standing(severity: Severity, overridden: bool) -> Standing:
    return Standing.OVERRIDDEN if overridden else _OF_SEVERITY[severity]


def standing(record: Record, override: Override | None = None) -> Standing:
    if record.status is Status.FAILED:
        return failed_standing(record.severity, bool(override) and record.blocks)
    if record.status is not Status.PASSED:
        return Standing(record.status.value)
    if record.waived:
        return Standing.WAIVED
    return Standing.PASSED if record.scope == "full" else Standing.SAMPLED


def finding_severities(record: Record, findings: Findings) -> dict[Severity | None, Severity]:
    """Map each severity of a record's findings to the one that holds, since a contract may replace them."""
    mixed = record.severity in findings.severities or None in findings.severities
    return {
        one: one if one and mixed and one.rank > record.severity.rank else record.severity
        for one in findings.severities
    }


def used_override(report: Report) -> Override | None:
    return report.publication.override if report.publication else None


def old_warnings(report: Report) -> set[str]:
    """Return the keys of the warnings that the baseline had too, with as many findings or more.

    A drift warning is about this delivery's own change, and is never old.
    """
    baseline = report.baseline
    if baseline is None or report.scope != "full":
        return set()
    return {
        record.key
        for record in report.warnings
        if record.level != "drift"
        and 0 < (record.count or 0) <= baseline.violations.get(record.key, (0, 0))[0]
    }


def folded_line(records: Sequence[Record]) -> str:
    """Name the old warnings in one line."""
    names = ", ".join(f"{record.key} ({record.count:,})" for record in records[:_MOST_FOLDED])
    more = f" and {len(records) - _MOST_FOLDED:,} more" if len(records) > _MOST_FOLDED else ""
    return f"{plural(len(records), 'standing warning')}, no worse than in the published file: {names}{more}"


def worst_first(records: Iterable[Record]) -> list[Record]:
    """Sort records by gravity. Among equals the lower level comes first, as it is the likelier cause."""
    return sorted(records, key=lambda record: (_RANK[standing(record)], LEVELS.index(record.level)))


def tally(standings: Iterable[Standing]) -> dict[Standing, int]:
    words = list(standings)
    return {word: words.count(word) for word in Standing if word in words}


def subject(record: Record) -> str:
    return ".".join(name for name in (record.layer, record.column) if name is not None)


def headline(message: str) -> str:
    """Shorten a record's message for display, by leaving out the first finding."""
    return message.partition("; first: ")[0]


def with_separators(message: str, rule: str) -> str:
    """Group the digits of quantities. A stored message does not, so that a waiver can copy them."""
    if rule == "column.range":
        start, is_, value = message.rpartition(" is ")
        if is_ and (found := _RANGED_VALUE.match(value, value.startswith("-"))):
            return f"{start} is {value[: found.start()]}{int(found[0]):,}{value[found.end() :]}"
    if " m" not in message and " km" not in message and " units" not in message:
        return message
    return _AMOUNT.sub(lambda found: found[1] or f"{int(found[0]):,}", message)


def fraction(record: Record) -> str:
    if record.count is None:
        return ""
    if record.checked is None:
        return f"{record.count:,}"
    # Overlaps and gaps lie among the features, and can outnumber them.
    return f"{record.count:,} {'in' if record.level == 'topology' else 'of'} {record.checked:,}"


def threshold(record: Record) -> str:
    if record.mostly is not None:
        return f"up to {(1 - record.mostly) * 100:.6g}% allowed"
    return f"up to {record.max_count:,} allowed" if record.max_count else ""


def example_line(example: Example) -> str:
    """Say which features a finding is about, what is wrong with it, and where."""
    named = "" if example.id is None else f" (id {example.id})"
    feature = "" if example.fid is None else f"fid {example.fid}{named}: "
    at = None if " at (" in example.message else example.at
    position = " at ({:.10g}, {:.10g})".format(*at) if at else ""
    others = zip_longest(example.other_fids, example.other_ids[: len(example.other_fids)])
    unnamed = [feature_name(*one) for one in others if not re.search(rf"\bfid {one[0]}\b", example.message)]
    if len(unnamed) > _MOST_NAMED:
        unnamed[_MOST_NAMED:] = [f"and {len(unnamed) - _MOST_NAMED:,} more"]
    also = f"; with {', '.join(unnamed)}" if unnamed else ""
    return f"{feature}{example.message}{position}{also}"
