"""The total area of a layer's polygons, or the total length of its lines."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from pydantic import JsonValue

from airflow_gpkg_quality.contract.drift import SlidingBand
from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Kind
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats
from airflow_gpkg_quality.geopackage.types import geometry_type
from airflow_gpkg_quality.rules.base import Aggregator, NotApplicable, Scan, Tally, Target
from airflow_gpkg_quality.rules.drift.bands import Change, band_in_words, percent
from airflow_gpkg_quality.rules.drift.base import SMALL_LAYER, PlaceDriftRule, Versions
from airflow_gpkg_quality.rules.drift.counts import COUNT_BAND
from airflow_gpkg_quality.rules.drift.settings import is_stated

AREA_BAND = 0.05
_DEVIATIONS = 4
# The share of the features that may have been swapped for others behind a steady count. Losses get less rope.
_TURNOVER = 0.03
_MOST_BY_CHANCE = 0.25
_LARGEST = 8
_EXPONENTS = 256


def _by_exponent(values: Floats) -> Floats:
    """Sums of single-precision numbers that share an exponent. They are exact, so order cannot matter."""
    with np.errstate(all="ignore"):
        rounded = np.abs(values).astype(np.float32)
    sums = np.bincount(rounded.view(np.uint32) >> 23 & 0xFF, rounded, _EXPONENTS)
    return sums[:-1].astype(np.float64)  # The last holds what is infinite or no number.


def _largest(sizes: Floats) -> Floats:
    return np.sort(np.append(np.zeros(_LARGEST), sizes[np.isfinite(sizes)]))[: -_LARGEST - 1 : -1]


class SizeAggregator(Aggregator[dict[str, Floats], JsonValue]):
    """Planar, in the layer's units. The squares tell how much of a total hangs on a few features."""

    def measure(self, batch: Batch) -> dict[str, Floats]:
        geometries, sizes = batch.geometries, {}
        vertices = geometries.vertices
        with np.errstate(all="ignore"):
            if vertices.closed.any():
                sizes["area"] = geometries.areas
            if (lines := vertices.kinds == Kind.LINE.value).any():
                sizes["length"] = vertices.sum_by_row(np.where(lines, vertices.ring_lengths, 0))
            return {
                key: found
                for name, values in sizes.items()
                for key, found in (
                    (name, _by_exponent(values)),
                    (f"{name}_squares", _by_exponent(values**2)),
                    (f"{name}_largest", _largest(np.abs(values).astype(np.float32))),
                )
            }

    def merge(self, partials: list[dict[str, Floats]], scan: Scan) -> JsonValue:
        totals: dict[str, JsonValue] = {}
        for key in sorted({key for partial in partials for key in partial}):
            if (found := np.array([partial[key] for partial in partials if key in partial])).any():
                largest = key.endswith("_largest")
                totals[key] = _largest(found.ravel()).tolist() if largest else math.fsum(found.sum(axis=0))
        return totals


def _one_features_change(before: list[float], now: list[float], slack: float) -> float:
    """What one of the largest features gained, if the others together changed by under `slack`. Else 0."""

    def without_one(sizes: list[float]) -> Iterator[tuple[float, list[float]]]:
        yield 0, sizes
        yield from ((size, sizes[:at] + sizes[at + 1 :]) for at, size in enumerate(sizes))

    others, change = min(
        (sum(abs(a - b) for a, b in zip(rest[: _LARGEST - 1], kept, strict=False)), new - old)
        for (old, rest), (new, kept) in product(without_one(before), without_one(now))
    )
    return change if others < slack else 0


class Area(PlaceDriftRule[SlidingBand]):
    """The total area, or for lines the total length, is near the published one."""

    id = "drift.area"
    setting_kind = SlidingBand

    @classmethod
    def applies(cls, target: Target) -> bool:
        geometry = target.layer.geometry
        return geometry is not None and geometry_type(geometry.type_name) not in ("Point", "MultiPoint")

    @property
    def expectation(self) -> str:
        return f"The total area or length is {band_in_words(self.setting, AREA_BAND)}"

    @property
    def _covers(self) -> bool:
        """Whether the features must leave no gaps, so that what one loses another gains."""
        gaps = self.target.layer_contract.topology_rules(self.target.contract.classes).rules.get("gaps")
        return gaps is not None and not gaps.is_off

    def _unit(self, name: str) -> str:
        if (proj := self.target.layer.crs.proj) is None or not proj.axis_info:
            return ""
        plural = f"{proj.axis_info[0].unit_name}s".replace("foots", "feet")
        return f" square {plural}" if name == "area" else f" {plural}"

    def compare_places(self, versions: Versions) -> Tally:
        now, before = versions.profiles("sizes")
        if not (names := [name for name in ("area", "length") if before.get(name)]):
            raise NotApplicable("the published layer has neither area nor length")
        tallies = [self._judge(name, now, versions) for name in names]
        findings = [finding for tally in tallies for finding in tally.findings]
        message = "; ".join(str(tally.message) for tally in tallies)
        return Tally(len(names), findings, message=message, details=tallies[0].details, absolute=True)

    def _judge(self, name: str, now: dict[str, Any], versions: Versions) -> Tally:
        known: list[tuple[Any, int]] = [(one.profile.get("sizes"), one.count) for one in versions.published]
        series = [(sizes, count) for sizes, count in known if sizes and name in sizes]
        change = Change(now.get(name, 0.0), [sizes[name] for sizes, _ in series], self.setting, AREA_BAND)
        counts = Change(versions.now.count, [count for _, count in series], self.setting, COUNT_BAND)
        message, fault = f"the total {name} {change}{self._unit(name)}", None
        stated = is_stated("area", self.setting, rising=change.share > 0)
        # A few regions that cover a country may merge, but the land stays.
        stated |= self._covers and counts.before < SMALL_LAYER and change.share < 0
        # The count's own band allows this much, and the total follows the count.
        followed = 0 if stated else max(0, math.copysign(1, change.share) * counts.share)
        # One large feature more or fewer moves a total that hangs on few.
        sizes, turnover = (now, _TURNOVER) if change.share > 0 else (series[0][0], _TURNOVER / 3)
        variance = max(abs(counts.share), turnover) * sizes.get(f"{name}_squares", 0)
        chance = 0 if stated else _DEVIATIONS * math.sqrt(variance) / change.published[0]
        is_small = not stated and counts.before < SMALL_LAYER
        # In a small layer, a row more or fewer explains anything.
        chance = min(chance, _MOST_BY_CHANCE) if counts.share == 0 else math.inf if is_small else chance
        allowed, is_one_feature = followed + max(change.limit, chance), False
        if change.is_outside and abs(change.share) > allowed:
            rows = f", while the feature count {counts}" if not stated else ""
            fault = f"{message}{rows}; the band allows {percent(change.limit)}"
            before = next(sizes for sizes, _ in series if sizes[name] == change.before)
            was, became = (sizes.get(f"{name}_largest", []) for sizes in (before, now))
            slack = change.limit * change.before / (1 if change.share > 0 else 3)
            alone = _one_features_change(was, became, slack) / change.before
            if not stated and abs(change.share - alone) <= min(allowed, abs(alone)):
                is_one_feature = True
                fault += f"; one large feature accounts for {percent(abs(alone))}"
        elif change.is_outside:
            message += ", which the change in features explains"
        # A slide that the rows explain is the feature count's to judge.
        means = [total / count for total, count in zip(change.published, counts.published, strict=True)]
        per_row = Change(change.now / counts.now, means, self.setting, AREA_BAND)
        watched = stated or self.setting.slide is not True or per_row.slide()
        if not fault and watched and (slide := change.slide()):
            fault = f"the total {name} {slide}"
        # One edit can do this, but it seldom halves or doubles the total.
        modest = 0.5 < 1 + change.share < 2
        mild = (is_small and (modest or counts.share != 0)) or (
            is_one_feature and modest and not self._covers
        )
        findings = [Finding(fault, severity=Severity.WARNING if mild else None)] if fault else []
        return Tally(1, findings, message=fault or message, details=change.details)
