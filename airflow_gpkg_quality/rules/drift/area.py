"""The total area of a layer's polygons, or the total length of its lines."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from pydantic import JsonValue

from airflow_gpkg_quality.contract.drift import SlidingBand
from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats
from airflow_gpkg_quality.geopackage.types import geometry_type
from airflow_gpkg_quality.rules.base import Aggregator, NotApplicable, Scan, Tally, Target
from airflow_gpkg_quality.rules.drift.bands import Change, band_in_words, percent
from airflow_gpkg_quality.rules.drift.base import HANDFUL, SMALL_LAYER, PlaceDriftRule, Versions
from airflow_gpkg_quality.rules.drift.counts import COUNT_BAND
from airflow_gpkg_quality.rules.drift.settings import is_stated

AREA_BAND = 0.05
# The share of a change that one feature must account for to be its cause.
_MOST = 0.8
_EXPONENTS = 256


def _by_exponent(values: Floats) -> Floats:
    """Sum the single-precision numbers that share an exponent. That is exact, so order cannot matter."""
    with np.errstate(all="ignore"):
        rounded = np.abs(values).astype(np.float32)
    sums = np.bincount(rounded.view(np.uint32) >> 23 & 0xFF, rounded, _EXPONENTS)
    return sums[:-1].astype(np.float64)  # The last holds what is infinite or no number.


class _Sizes(NamedTuple):
    sums: Floats
    largest: float
    features: int


class SizeAggregator(Aggregator[dict[str, _Sizes], JsonValue]):
    """The total and the largest area and length, planar and in the layer's units, and how many have one."""

    def measure(self, batch: Batch) -> dict[str, _Sizes]:
        geometries = batch.geometries
        with np.errstate(all="ignore"):
            sizes = {"area": geometries.areas, "length": geometries.line_lengths}
        return {
            name: _Sizes(_by_exponent(values), float(values.max()), len(values))
            for name, found in sizes.items()
            if len(values := np.abs(found[np.isfinite(found) & (found != 0)]))
        }

    def merge(self, partials: list[dict[str, _Sizes]], scan: Scan) -> JsonValue:
        totals: dict[str, JsonValue] = {}
        for name in ("area", "length"):
            if found := [partial[name] for partial in partials if name in partial]:
                totals[name] = math.fsum(np.sum([one.sums for one in found], axis=0))
                totals[f"{name}_largest"] = [max(one.largest for one in found)]
                totals[f"{name}_features"] = sum(one.features for one in found)
        return totals


def _main_measures(sizes: dict[str, Any]) -> list[str]:
    """Return which of area and length describe a layer. A stray line among polygons is not its length."""
    counts = {name: sizes.get(f"{name}_features", 0) for name in ("area", "length") if sizes.get(name)}
    main = max(counts, key=counts.__getitem__, default=None)
    return [
        name for name, count in counts.items() if name == main or count > max(HANDFUL, counts[str(main)] / 10)
    ]


def _causes(name: str, versions: Versions, change: float) -> tuple[float, float]:
    """Return how much of a change of the total is due to one feature, and how much to new features."""
    if (changes := versions.changes) is None:
        largest = max(sizes.get(f"{name}_largest", [0])[0] for sizes in versions.profiles("sizes"))
        return min(abs(change), largest), 0
    old, new = (np.nan_to_num(one.measure(name), posinf=0) for one in (changes.old, changes.new))
    went, came = old[changes.removed], new[changes.added]
    # A feature that was redrawn beyond recognition is one that went and one that came, so pair them by size.
    most = max(len(went), len(came), 1)
    went, came = (np.pad(np.sort(sizes), (most - len(sizes), 0)) for sizes in (went, came))
    steps = np.concatenate([new[changes.new_rows] - old[changes.old_rows], came - went])
    one = (steps * np.sign(change)).max()
    return min(abs(change), float(one)), float(came.sum() - went.sum())


class Area(PlaceDriftRule[SlidingBand]):
    """The total area, or for lines the total length, is near the published one."""

    id = "drift.area"
    narrowest_band = 0.05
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
        if not (names := _main_measures(before)):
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
        message = f"the total {name} {change}{self._unit(name)}"
        versions.keep_share(name, abs(change.share) if change.is_outside else 0)
        stated = is_stated("area", self.setting, rising=change.share > 0)
        # A few regions that cover a country may merge, but the land stays.
        stated |= self._covers and counts.before < SMALL_LAYER and change.share < 0
        fault = None
        if change.is_outside and stated:
            fault = Finding(f"{message}; the band allows {percent(change.limit)}")
        elif change.is_outside:
            fault = self._unexplained(name, message, change, counts, versions)
            message += ", which the change in features explains"
        # A slide that the rows explain is the feature count's to judge.
        means = [total / count for total, count in zip(change.published, counts.published, strict=True)]
        per_row = Change(change.now / counts.now, means, self.setting, AREA_BAND)
        watched = stated or self.setting.slide is not True or per_row.slide()
        if not fault and watched and (slide := change.slide()):
            is_small = not stated and counts.before < SMALL_LAYER
            fault = Finding(f"the total {name} {slide}", severity=Severity.WARNING if is_small else None)
        return Tally(
            1, filter(None, [fault]), message=fault.message if fault else message, details=change.details
        )

    def _unexplained(
        self, name: str, message: str, change: Change, counts: Change, versions: Versions
    ) -> Finding | None:
        """Judge a change outside the default band, which the features that came and went may explain."""
        is_small = counts.before < SMALL_LAYER
        followed = max(0, math.copysign(1, change.share) * counts.share)
        if abs(change.share) <= followed + change.limit or (is_small and counts.share):
            return None
        if versions.habits.is_usual(name, abs(change.share)):
            return None
        message += f", while the feature count {counts}; the band allows {percent(change.limit)}"
        difference = change.now - change.before
        one, arrivals = _causes(name, versions, difference)
        is_mild = is_small
        if one >= _MOST * abs(difference):
            message += f"; one large feature accounts for {percent(one / change.before)}"
            is_mild |= not self._covers
        elif arrivals >= _MOST * difference > 0:
            message += f"; new features account for {percent(arrivals / change.before)}"
            is_mild = True
        # An edit can do this, but it seldom halves or doubles the total.
        return Finding(message, severity=Severity.WARNING if is_mild and 0.5 < 1 + change.share < 2 else None)
