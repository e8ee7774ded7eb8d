"""What the one pass over a layer's rows measures for the rules."""

from __future__ import annotations

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

from airflow_gpkg_quality.comparison.files import FileChanges
from airflow_gpkg_quality.errors import CannotJudge as CannotJudge
from airflow_gpkg_quality.geopackage.batches import Batch, Selection
from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.results import Record
from airflow_gpkg_quality.rules.base.target import Target

Partial = TypeVar("Partial")
Total = TypeVar("Total")


class Aggregator(ABC, Generic[Partial, Total]):
    """A measurement over a layer's rows. Rules that share one instance share its work."""

    # The columns to read, as the file spells them. The fid, the business id and the geometry always come too.
    columns: tuple[str, ...] = ()
    # An SQL condition that chooses the rows.
    where: str | None = None
    # Reads what `merge` needs besides rows. On a large layer it runs beside the scan.
    prefetch: Callable[[Scan], object] | None = None

    @abstractmethod
    def measure(self, batch: Batch) -> Partial:
        """Measure one batch, in a worker. The result is pickled and kept to the end, so keep it small."""

    @abstractmethod
    def merge(self, partials: list[Partial], scan: Scan) -> Total:
        """Merge the batches' results, of which there may be none. Where batches were cut must not matter."""


@dataclass(frozen=True)
class Comparison:
    """The manifests that drift rules compare, and the records of the rules that ran before them."""

    manifest: Manifest
    baseline: Manifest | None
    # Recent published manifests, newest first, starting with the baseline.
    earlier: tuple[Manifest, ...]
    records: Collection[Record]
    # Set when a file is published but cannot be measured. There is then no baseline, and no first run either.
    baseline_fault: str | None = None
    # None unless both files have fingerprints.
    features: FileChanges | None = None


@dataclass(eq=False)
class Scan:
    """The results of a layer's scan. Asking for something that could not be read raises the reason."""

    target: Target
    # The rows that this run looks at: all, a sample, or those above the watermark.
    selection: Selection = field(default_factory=Selection)
    rows: int | Exception = 0
    partials: dict[Aggregator[Any, Any], list[Any] | Exception] = field(default_factory=dict)
    # Lacks an aggregator whose `prefetch` did not run, or failed.
    prefetched: dict[Aggregator[Any, Any], Any] = field(default_factory=dict)
    comparison: Comparison | None = None
    _totals: dict[Aggregator[Any, Any], Any] = field(default_factory=dict)

    @property
    def connection(self) -> sqlite3.Connection:
        return self.target.package.connection

    @property
    def row_count(self) -> int:
        """The number of rows in the whole layer, also in a sample. It is known from `Phase.AFTER_SCAN` on."""
        if isinstance(self.rows, Exception):
            raise self.rows
        return self.rows

    def merged(self, aggregator: Aggregator[Any, Total]) -> Total:
        """Return the merged result of one of `Rule.aggregators`."""
        if aggregator not in self._totals:
            partials = self.partials[aggregator]
            if isinstance(partials, Exception):
                raise partials
            self._totals[aggregator] = aggregator.merge(partials, self)
        return cast(Total, self._totals[aggregator])

    def batches(self, columns: Iterable[str] = ()) -> Iterator[Batch]:
        """Read again the rows that this run looks at. `Target.batches` reads any others."""
        return self.target.batches(columns, fids=self.selection.fids, where=self.selection.where)
