"""Columns that have lost their values."""

from __future__ import annotations

from collections.abc import Iterator
from operator import countOf
from typing import Any

import numpy as np
from pydantic import JsonValue

from airflow_gpkg_quality.contract.drift import Limit
from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.geopackage.values import Values
from airflow_gpkg_quality.manifest import LayerManifest
from airflow_gpkg_quality.rules.base import Aggregator, NotApplicable, Scan, Tally
from airflow_gpkg_quality.rules.drift.bands import percent
from airflow_gpkg_quality.rules.drift.base import HANDFUL, LayerDriftRule, Versions
from airflow_gpkg_quality.rules.drift.form import PARTS

NULL_RISE = 0.3
# To a map, a feature without its geometry is gone, so this is the feature count's band.
_SHAPES_LOST = 0.1
_MOSTLY = 0.5
# What ordinary churn can take from a column's values.
_CHANCE = 0.15
# They count as one, since some exporters turn each into the other.
_MISSING = {"counts": "NULL", "blanks": "blank"}


class NullAggregator(Aggregator[Ints, JsonValue]):
    def __init__(self, layer: Layer) -> None:
        self.columns = tuple(column.name for column in layer.columns if column.name != layer.fid_column)

    def measure(self, batch: Batch) -> Ints:
        columns = map(batch.values, self.columns)
        return np.array([(len(batch) - one.count, _blanks(one)) for one in columns], np.int64).reshape(-1, 2)

    def merge(self, partials: list[Ints], scan: Scan) -> JsonValue:
        nulls, blanks = sum(partials, np.zeros((len(self.columns), 2), np.int64)).T.tolist()
        return {
            "rows": scan.row_count,
            "counts": {name: n for name, n in zip(self.columns, nulls, strict=True) if n},
            "blanks": {name: n for name, n in zip(self.columns, blanks, strict=True) if n},
        }


def _blanks(values: Values) -> int:
    if str not in values.kinds or (values.layouts and not values.layouts.may_be_blank):
        return 0
    texts = values.present if len(values.kinds) == 1 else [one for one in values.present if type(one) is str]
    return countOf(map(str.strip, texts), "")


class Nulls(LayerDriftRule[Limit]):
    """No column has turned mostly NULL or blank, and the rows still have their geometry, Z and M."""

    id = "drift.nulls"
    setting_kind = Limit

    @property
    def expectation(self) -> str:
        rise = percent(self.setting.share(NULL_RISE))
        return f"No column turns mostly NULL or blank, by a rise of {rise} of the rows"

    def compare_layer(self, versions: Versions) -> Tally:
        now, before = versions.profiles("nulls")
        if not now["rows"] or not before["rows"]:
            raise NotApplicable("the layer is empty in one of the two files")
        columns = [name for name in versions.now.columns if named(versions.before.columns, name) is not None]
        findings = [Finding(fault) for name in columns if (fault := self._emptying(name, versions))]
        findings += map(Finding, self._flattening(versions))
        message = None if findings else "no column has turned mostly NULL or blank"
        checked = len(columns) + bool(versions.now.geometry_type)
        return Tally(max(checked, len(findings)), findings, message=message, absolute=True)

    def _flattening(self, versions: Versions) -> Iterator[str]:
        if not (versions.now.geometry_type and "form" in versions.before.profile):
            return
        now, before = versions.profiles("form")
        rows = min(versions.now.count, versions.before.count)
        for part, words in PARTS.items():
            lost = before[part] * rows / versions.before.count - now[part]
            if lost > max(HANDFUL, self.setting.share(_SHAPES_LOST) * rows):
                yield (
                    f"only {now[part]:,} of {versions.now.count:,} rows have {words}, "
                    f"down from {before[part]:,} of {versions.before.count:,}"
                )
                if part == "geometry":
                    return

    def _emptying(self, column: str, versions: Versions) -> str | None:
        new = null_share(versions.now, column)
        if new is None or new <= _MOSTLY:
            return None
        for layer in versions.published:
            old = null_share(layer, column)
            if old is None:
                break
            # New rows that are not filled in yet have lost nothing.
            lost = round((1 - old) * layer.count - (1 - new) * versions.now.count)
            if new - old > self.setting.share(NULL_RISE) and lost > max(HANDFUL, _CHANCE * layer.count):
                nulls = versions.now.profile["nulls"]
                kinds = " or ".join(word for key, word in _MISSING.items() if _count(nulls, key, column))
                return f"column {column} is {kinds} in {new:.0%} of the rows, up from {old:.0%}"
            if old > _MOSTLY:
                break  # It was published like that, so how it came about is no news.
        return None


def null_share(layer: LayerManifest, column: str) -> float | None:
    """Return the share of a column that is NULL or blank, if the manifest knows it."""
    nulls: Any = layer.profile.get("nulls")
    if not nulls or not nulls["rows"] or named(layer.columns, column) is None:
        return None
    return float(sum(_count(nulls, key, column) for key in _MISSING) / nulls["rows"])


def _count(nulls: Any, key: str, column: str) -> int:
    return named(nulls.get(key, {}), column) or 0
