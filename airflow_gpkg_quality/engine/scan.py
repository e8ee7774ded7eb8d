"""The one pass over a layer's rows, which feeds every aggregator."""

from __future__ import annotations

import mmap
from dataclasses import dataclass, field, replace
from typing import Any

from airflow_gpkg_quality.geopackage.batches import Selection, read_batches
from airflow_gpkg_quality.rules.base import Aggregator, CannotJudge, Scan
from airflow_gpkg_quality.workers import portable


@dataclass
class Measured:
    """What one span of rows gave: for each aggregator its partials, or why it stopped."""

    rows: int = 0
    partials: list[list[Any] | Exception] = field(default_factory=list)


class Pass:
    """The aggregators of one layer that read the same rows."""

    def __init__(self, scan: Scan, where: str | None, aggregators: list[Aggregator[Any, Any]]) -> None:
        self.scan, self.where, self.aggregators = scan, where, aggregators
        # Shared by the workers, so that a runaway aggregator costs its time limit once and not in each span.
        self._abandoned = mmap.mmap(-1, len(aggregators) + 1)

    def measure(self, span: Selection) -> Measured:
        target, chosen = self.scan.target, self.scan.selection
        selection = replace(span, where=(*chosen.where, *filter(None, [self.where])))
        columns = [column for aggregator in self.aggregators for column in aggregator.columns]
        measured = Measured(partials=[[] for _ in self.aggregators])
        for batch in read_batches(
            self.scan.connection, target.layer, columns, selection, id_columns=target.id_columns
        ):
            measured.rows += len(batch)
            for position, (aggregator, partials) in enumerate(
                zip(self.aggregators, measured.partials, strict=True)
            ):
                if isinstance(partials, Exception) or self._abandoned[position]:
                    continue
                try:
                    partials.append(aggregator.measure(batch))
                except Exception as error:
                    measured.partials[position] = portable(error)
                    self._abandoned[position] = 1
        return measured

    def collect(self, spans: list[Measured | Exception]) -> None:
        """Hand the spans' results, in fid order, to the layer's `Scan`."""
        self._abandoned.close()
        failure = next((span for span in spans if isinstance(span, Exception)), None)
        measured = [span for span in spans if isinstance(span, Measured)]
        if self.where is None and self.scan.target.scope == "full":
            self.scan.rows = failure or sum(span.rows for span in measured)
        for position, aggregator in enumerate(self.aggregators):
            results = [span.partials[position] for span in measured]
            stopped = failure or next((result for result in results if isinstance(result, Exception)), None)
            self.scan.partials[aggregator] = stopped or [
                partial for result in results if isinstance(result, list) for partial in result
            ]


def passes(scan: Scan, aggregators: list[Aggregator[Any, Any]]) -> list[Pass]:
    """Make a pass for all rows and one for each `where`, so that a broken condition harms no other rule."""
    by_condition: dict[str | None, list[Aggregator[Any, Any]]] = {None: []}
    for aggregator in dict.fromkeys(aggregators):
        if missing := [column for column in aggregator.columns if scan.target.layer.column(column) is None]:
            scan.partials[aggregator] = CannotJudge(scan.target.layer.lacks(missing[0]))
        else:
            by_condition.setdefault(aggregator.where, []).append(aggregator)
    return [Pass(scan, where, group) for where, group in by_condition.items()]
