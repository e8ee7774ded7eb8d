"""Choose the findings that the page lists, worst first, and pack them within the page's size."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

import numpy as np

from airflow_gpkg_quality.findings import Finding, Findings
from airflow_gpkg_quality.reports.packing import LARGEST_UNPACKED_BYTES, pack
from airflow_gpkg_quality.reports.page_data import GroupCount
from airflow_gpkg_quality.reports.wording import (
    Standing,
    failed_standing,
    finding_severities,
    with_separators,
    worst_first,
)
from airflow_gpkg_quality.results import Record, Report, Status
from airflow_gpkg_quality.text import printable

_MOST_FINDINGS = 100_000
_MOST_BYTES = 7_800_000
# Messages are cut to the second length before any finding is left out.
_MESSAGE_LENGTHS = (700, 100)
_ORDER = (Standing.FAILED, Standing.WARNING, Standing.NOTED, Standing.PASSED, Standing.WAIVED)


@dataclass(frozen=True)
class Group:
    """The findings of one record that have one standing, and those of them that the page lists."""

    record: Record
    standing: Standing
    total: int
    listed: list[Finding]

    @property
    def count(self) -> GroupCount:
        return GroupCount(
            key=self.record.key, standing=self.standing, total=self.total, listed=len(self.listed)
        )


def list_findings(report: Report) -> tuple[list[Group], str]:
    """Return the groups of findings, worst first, and their packed columns."""
    records = [record for record in worst_first(report.results) if record.key in report.findings]
    every = [(one, *part) for one in records for part in _by_standing(one, report.findings[one.key])]
    every.sort(key=lambda group: _ORDER.index(group[1]))
    room, lengths = _MOST_FINDINGS, list(_MESSAGE_LENGTHS)
    while True:
        groups = list(_fill(every, room))
        columns = [columns_of(group.listed, group.record.rule, lengths[0]) for group in groups]
        packed = pack(columns)
        excess = max(len(packed) / _MOST_BYTES, 2 * _text_length(columns) / LARGEST_UNPACKED_BYTES)
        listed = sum(len(group.listed) for group in groups)
        if excess <= 1 or not listed:
            return groups, packed
        if len(lengths) > 1:
            del lengths[0]
        else:
            room = int(0.95 * listed / excess)


def _by_standing(record: Record, findings: Findings) -> Iterator[tuple[Standing, Findings]]:
    standings = {
        own: failed_standing(severity, False) if record.status is Status.FAILED else Standing.PASSED
        for own, severity in finding_severities(record, findings).items()
    }

    def standing_of(finding: Finding) -> Standing:
        return standings[finding.severity] if finding.waiver is None else Standing.WAIVED

    possible = {*standings.values(), *([Standing.WAIVED] if record.waived else [])}
    for standing in possible:
        some = (
            Findings(one for one in findings if standing_of(one) is standing)
            if len(possible) > 1
            else findings
        )
        if some:
            yield standing, some


def _fill(every: Sequence[tuple[Record, Standing, Findings]], room: int) -> Iterator[Group]:
    """Give the room to one standing after another. The records that have a standing share it equally."""
    for _, alike in groupby(every, key=lambda group: group[1]):
        groups = list(alike)
        quotas = fair_shares([len(findings) for _, _, findings in groups], room)
        room -= sum(quotas)
        for (record, standing, findings), quota in zip(groups, quotas, strict=True):
            yield Group(record, standing, len(findings), _choose(findings, quota))


def fair_shares(needs: Sequence[int], budget: int) -> list[int]:
    """Divide the budget equally. What one does not need goes to the others."""
    shares = [0] * len(needs)
    for done, index in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        shares[index] = min(needs[index], budget // (len(needs) - done))
        budget -= shares[index]
    return shares


def _choose(findings: Findings, quota: int) -> list[Finding]:
    """Choose the first findings and an even sample of the others, to show their spread, in fid order."""
    if len(findings) <= quota:
        return sorted(findings, key=_by_fid)
    chosen = findings.first[:quota]
    first_fids, wanted = {one.fid for one in chosen}, quota - len(chosen)
    positions = set(np.linspace(0, len(findings) - 1, wanted).astype(np.int64).tolist())
    spread = (one for position, one in enumerate(findings if wanted else ()) if position in positions)
    return sorted(
        [*chosen, *(one for one in spread if one.fid not in first_fids or one not in chosen)], key=_by_fid
    )


def _by_fid(finding: Finding) -> float:
    return math.inf if finding.fid is None else finding.fid


def columns_of(findings: Sequence[Finding], rule: str, longest_message: int) -> dict[str, list[Any]]:
    """Turn a rule's findings into columns, which compress better than rows. Empty columns are left out.

    Fids and ids become text, because a browser rounds integers above 2^53.
    """
    if not findings:
        return {"message": []}
    fields = dict(zip(Finding._fields, zip(*findings, strict=True), strict=True))
    points = np.fromiter(chain.from_iterable(at or (math.nan, math.nan) for at in fields["at"]), float)
    with np.errstate(all="ignore"):
        # About a millimetre, in degrees and in metres.
        points = np.where(np.abs(points) <= 360, points.round(8), points.round(3))
    columns: dict[str, list[Any]] = {
        "fid": _texts(fields["fid"]),
        "id": _texts(fields["id"]),
        "message": [with_separators(one, rule) for one in _texts(fields["message"], longest_message)],
        "waiver": _texts(fields["waiver"], longest_message),
        "otherFids": [_texts(some) if some else None for some in fields["other_fids"]],
        "otherIds": [_texts(some) if some else None for some in fields["other_ids"]],
    }
    if np.isfinite(points).any():
        columns |= {"x": points[0::2].tolist(), "y": points[1::2].tolist()}
    return {name: cells for name, cells in columns.items() if cells.count(None) < len(cells)}


def _texts(values: Iterable[object], longest: int = 1000) -> list[Any]:
    texts = (None if value is None else str(value) for value in values)
    # Few need escaping, and asking first is several times quicker.
    return [
        one if one is None or (len(one) <= longest and one.isprintable()) else printable(one, longest)
        for one in texts
    ]


def _text_length(groups: Iterable[dict[str, list[Any]]]) -> int:
    """Count the characters of the messages, ids and waivers, which compression may hide."""
    columns = (group.get(name, ()) for group in groups for name in ("message", "id", "waiver"))
    return sum(sum(map(len, filter(None, cells))) for cells in columns)
