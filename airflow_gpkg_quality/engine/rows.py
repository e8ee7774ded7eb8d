"""Which rows of a layer a run looks at: all, a sample, or those changed since the last publication."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime

from airflow_gpkg_quality.geopackage.batches import BATCH_ROWS, Batch, Selection
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.spans import count_rows, sample_fids, split
from airflow_gpkg_quality.geopackage.values import parse_instant
from airflow_gpkg_quality.manifest import LayerManifest, Scope
from airflow_gpkg_quality.rules.base import Aggregator, Scan, Target
from airflow_gpkg_quality.rules.column.whole import newest_instant

WatermarkValue = int | float | str | None


@dataclass(frozen=True)
class ChosenRows:
    scope: Scope = "full"
    selection: Selection = field(default_factory=Selection)
    # The parts of the selection that workers read side by side.
    spans: tuple[Selection, ...] = ()
    # The layer's row count, if the scan will not see every row.
    total: int | None = None


def choose_rows(target: Target, sample: int | None, seed: int, checked: LayerManifest | None) -> ChosenRows:
    """Choose the rows to scan. `checked` is the published layer, if this run may take its rows as good."""
    connection, layer = target.package.connection, target.layer
    if layer.fault:
        return ChosenRows()
    if sample is not None and (rows := count_rows(connection, layer)) > sample:
        fids = sample_fids(connection, layer, rows, sample, seed)
        step = (
            min(BATCH_ROWS, -(-sample // target.workers)) if layer.fid_sql and not layer.is_view else sample
        )
        spans = tuple(Selection(fids=fids[start : start + step]) for start in range(0, sample, step))
        return ChosenRows("sampled", Selection(fids=fids), spans, rows)
    spans = tuple(split(connection, layer, target.package.snapshot.bytes))
    if checked and (changed := _changed_since(target, checked.watermark)):
        rows = count_rows(connection, layer)
        # More old rows than were published means that some came late, and have never been checked.
        if rows - count_rows(connection, layer, changed) <= checked.count:
            return ChosenRows("incremental", Selection(where=(changed,)), spans, rows)
    return ChosenRows(spans=spans)


def _changed_since(target: Target, watermark: WatermarkValue) -> str | None:
    """SQL for the rows above the watermark. A row whose change cannot be dated is among them."""
    column = target.layer.column(target.layer_contract.change_column or "")
    if column is None or watermark is None:
        return None
    name = quote(column.name)
    if not isinstance(watermark, str):
        return f"{name} IS NULL OR typeof({name}) NOT IN ('integer', 'real') OR {name} > {watermark!r}"
    instant = parse_instant(watermark)
    # More rows may have changed on the watermark's own day.
    above = ">=" if column.type == "date" else ">"
    later = f"julianday({name}) {above} julianday('{instant.isoformat()}')" if instant else "1"
    return f"typeof({name}) != 'text' OR ifnull({later}, 1)"


class Watermark(Aggregator[float | datetime | None, WatermarkValue]):
    """The change column's highest value. A future date is left out: it would hide later changes."""

    def __init__(self, target: Target, column: str, earlier: WatermarkValue) -> None:
        self.columns, self.now, self.earlier = (column,), target.now, earlier

    def measure(self, batch: Batch) -> float | datetime | None:
        values = batch.values(self.columns[0])
        if values.kinds and values.kinds <= {int, float}:
            highest: float = max(values.present)
            return highest if abs(highest) != float("inf") else None
        return newest_instant(batch, self.columns[0], self.now)

    def merge(self, partials: list[float | datetime | None], scan: Scan) -> WatermarkValue:
        marks = [*partials, parse_instant(self.earlier) if isinstance(self.earlier, str) else self.earlier]
        if instants := [mark for mark in marks if isinstance(mark, datetime)]:
            return max(instants).isoformat()
        return max((mark for mark in marks if isinstance(mark, int | float)), default=None)
