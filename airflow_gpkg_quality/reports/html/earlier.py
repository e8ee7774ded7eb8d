"""Tell which findings are new, by comparing them with those in the page of the run before."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from pydantic import AwareDatetime

from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.manifest import Run, Scope, Stored
from airflow_gpkg_quality.reports.packing import unpack
from airflow_gpkg_quality.reports.page_data import GroupCount, PageData
from airflow_gpkg_quality.results import Report
from airflow_gpkg_quality.storage import Location, locate

_LARGEST_PAGE_BYTES = 20_000_000
_PACKED = re.compile(rb'id="(run|findings)-data">([A-Za-z0-9+/=]*)<')


class RunStamp(Stored):
    """What a page says of its own run, for the page of the next run to read."""

    dataset: str | None
    at: AwareDatetime
    run: Run | None
    scope: Scope
    groups: list[GroupCount] | None

    @classmethod
    def of(cls, report: Report, data: PageData) -> RunStamp:
        manifest = report.manifest
        return cls(
            dataset=report.dataset,
            at=manifest.created_at,
            run=manifest.run,
            scope=report.scope,
            groups=data.groups,
        )

    def follows(self, other: RunStamp) -> bool:
        """Whether `other` is an earlier run, and not an earlier try, that saw all rows of this dataset."""
        is_retry = (
            self.run and other.run and (self.run.dag_id, self.run.id) == (other.run.dag_id, other.run.id)
        )
        return other.dataset == self.dataset and other.at < self.at and other.scope == "full" and not is_retry


@dataclass(frozen=True)
class NewFindings:
    """The findings that an earlier run's page does not list."""

    since: RunStamp
    # For each group, the rows of its new findings.
    rows: list[list[int]]

    @property
    def unlisted_before(self) -> int:
        """How many findings the earlier page left out, any of which may now seem new."""
        return sum(group.total - group.listed for group in self.since.groups or ())


def find_new(stamp: RunStamp, findings: str, pages: Iterable[Location]) -> NewFindings | None:
    """Compare the packed findings with the first of those pages that is of an earlier run, if one is."""
    for page in pages if stamp.groups else ():
        # An old page may be gone, damaged or of another version, and is no reason to write no new one.
        with suppress(GpkgQualityError, ValueError, KeyError, TypeError):
            address = locate(page)
            if not ((found := address.stat()) and found.size <= _LARGEST_PAGE_BYTES):
                continue
            packed = dict(_PACKED.findall(address.read_bytes()))
            earlier = RunStamp.model_validate(unpack(packed[b"run"])["stamp"])
            if stamp.follows(earlier) and earlier.groups is not None:
                before = _identities(earlier.groups, unpack(packed[b"findings"]))
                known = Counter(identity for group in before for identity in group)
                now = _identities(stamp.groups or (), unpack(findings))
                return NewFindings(earlier, [list(_rows_not_in(known, group)) for group in now])
    return None


def _rows_not_in(known: Counter[Hashable], identities: Iterable[Hashable]) -> Iterator[int]:
    for row, identity in enumerate(identities):
        if known[identity]:
            known[identity] -= 1
        else:
            yield row


def _identities(groups: Sequence[GroupCount], columns: Sequence[dict[str, Any]]) -> Iterator[list[Hashable]]:
    """Know a finding by its rule and ids, or else its position, since an export may renumber the fids."""
    for group, cells in zip(groups, columns, strict=True):
        fields = (cells.get(name, repeat(None)) for name in ("id", "otherIds", "x", "y", "fid"))
        yield [
            (group.key, frozenset((id_, *(others or ()))))
            if id_ is not None
            else (group.key, (x, y) if x is not None else fid or message)
            for message, id_, others, x, y, fid in zip(cells["message"], *fields, strict=False)
        ]
