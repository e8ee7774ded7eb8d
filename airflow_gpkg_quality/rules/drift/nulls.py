"""Columns that have lost their values."""

from __future__ import annotations

from typing import Any

import numpy as np
from pydantic import JsonValue

from airflow_gpkg_quality.contract.drift import Limit
from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.batches import Batch, Selection, select_sql
from airflow_gpkg_quality.geopackage.connection import quote
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.manifest import LayerManifest
from airflow_gpkg_quality.rules.base import NotApplicable, Scan, Survey, Tally
from airflow_gpkg_quality.rules.drift.bands import percent
from airflow_gpkg_quality.rules.drift.base import HANDFUL, LayerDriftRule, Versions
from airflow_gpkg_quality.rules.drift.packing import scramble

NULL_RISE = 0.3
_MOSTLY = 0.5
# What a sample and ordinary churn can take from a column's values.
_CHANCE = 0.15
_COUNTED_WHOLE = 20_000
_SAMPLED_ROWS = 1000
_ONE_IN = 32


class NullSurvey(Survey[Ints, JsonValue]):
    """Reading every column of a large layer would double the check's time, so SQLite counts a sample."""

    def measure(self, batch: Batch) -> Ints:
        return batch.fids[scramble(batch.fids) < 2**64 // _ONE_IN]

    def total(self, partials: list[Ints], scan: Scan) -> JsonValue:
        layer, fids = scan.target.layer, None
        if scan.row_count > _COUNTED_WHOLE:
            candidates = np.concatenate(partials)
            fids = candidates[np.argsort(scramble(candidates))[:_SAMPLED_ROWS]].tolist()
        names = [column.name for column in layer.columns if column.name != layer.fid_column]
        flags = [f"{quote(name)} IS NULL AS null_{at}" for at, name in enumerate(names)]
        sums = "".join(f", sum(null_{at})" for at in range(len(names)))
        query = f"SELECT count(*){sums} FROM ({select_sql(layer, flags, Selection(fids=fids))})"
        rows, *nulls = scan.connection.execute(query).fetchone()
        return {
            "rows": rows,
            "counts": {name: count for name, count in zip(names, nulls, strict=True) if count},
        }


class Nulls(LayerDriftRule[Limit]):
    """No column has turned mostly NULL."""

    id = "drift.nulls"
    setting_kind = Limit

    @property
    def expectation(self) -> str:
        return (
            f"No column turns mostly NULL, by a rise of {percent(self.setting.share(NULL_RISE))} of the rows"
        )

    def compare_layer(self, versions: Versions) -> Tally:
        now, before = versions.profiles("nulls")
        if not now["rows"] or not before["rows"]:
            raise NotApplicable("the layer is empty in one of the two files")
        columns = [name for name in versions.now.columns if named(versions.before.columns, name) is not None]
        findings = [Finding(fault) for name in columns if (fault := self._emptying(name, versions))]
        message = None if findings else "no column has turned mostly NULL"
        return Tally(len(columns), findings, message=message, absolute=True)

    def _emptying(self, column: str, versions: Versions) -> str | None:
        new = _null_share(versions.now, column)
        if new is None or new <= _MOSTLY:
            return None
        for layer in versions.published:
            old = _null_share(layer, column)
            if old is None:
                break
            # New rows that are not filled in yet have lost nothing.
            lost = round((1 - old) * layer.count - (1 - new) * versions.now.count)
            if new - old > self.setting.share(NULL_RISE) and lost > max(HANDFUL, _CHANCE * layer.count):
                return f"column {column} is NULL in {new:.0%} of the rows, up from {old:.0%}"
            if old > _MOSTLY:
                break  # It was published like that, so how it came about is no news.
        return None


def _null_share(layer: LayerManifest, column: str) -> float | None:
    nulls: Any = layer.profile.get("nulls")
    if not nulls or not nulls["rows"] or named(layer.columns, column) is None:
        return None
    return float((named(nulls["counts"], column) or 0) / nulls["rows"])
