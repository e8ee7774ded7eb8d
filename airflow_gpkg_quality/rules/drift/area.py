"""The total area of a layer's polygons, or the total length of its lines."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from pydantic import JsonValue

from airflow_gpkg_quality.contract.drift import SlidingBand
from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Kind
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats
from airflow_gpkg_quality.geopackage.types import geometry_type
from airflow_gpkg_quality.rules.base import NotApplicable, Scan, Survey, Tally, Target
from airflow_gpkg_quality.rules.drift.bands import Change, band_in_words, percent, reference
from airflow_gpkg_quality.rules.drift.base import SMALL_LAYER, PlaceDriftRule, Versions
from airflow_gpkg_quality.rules.drift.counts import COUNT_BAND

AREA_BAND = 0.05
_DEVIATIONS = 4
_SUMS = ("area", "area_squares", "length", "length_squares")
_EXPONENTS = 256


def _by_exponent(values: Floats) -> Floats:
    """Sums of single-precision numbers that share an exponent. They are exact, so order cannot matter."""
    with np.errstate(all="ignore"):
        rounded = np.abs(values).astype(np.float32)
    sums = np.bincount(rounded.view(np.uint32) >> 23 & 0xFF, rounded, _EXPONENTS)
    return sums[:-1].astype(np.float64)  # The last holds what is infinite or no number.


class SizeSurvey(Survey[Floats, JsonValue]):
    """Planar, in the layer's units. The squares tell how much of a total hangs on a few features."""

    def measure(self, batch: Batch) -> Floats:
        geometries, sums = batch.geometries, np.zeros((len(_SUMS), _EXPONENTS - 1))
        vertices = geometries.vertices
        with np.errstate(all="ignore"):
            if vertices.closed.any():
                sums[:2] = _by_exponent(geometries.areas), _by_exponent(geometries.areas**2)
            if (lines := vertices.kinds == Kind.LINE.value).any():
                lengths = vertices.sum_by_row(np.where(lines, vertices.ring_lengths, 0))
                sums[2:] = _by_exponent(lengths), _by_exponent(lengths**2)
        return sums

    def total(self, partials: list[Floats], scan: Scan) -> JsonValue:
        sums = sum(partials, np.zeros((len(_SUMS), _EXPONENTS - 1)))
        return {name: math.fsum(row) for name, row in zip(_SUMS, sums, strict=True) if row.any()}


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

    def compare_places(self, versions: Versions) -> Tally:
        now, before = versions.profiles("sizes")
        if not (names := [name for name in ("area", "length") if before.get(name)]):
            raise NotApplicable("the published layer has neither area nor length")
        tallies = [self._judge(name, now, versions) for name in names]
        findings = [finding for tally in tallies for finding in tally.findings]
        message = "; ".join(str(tally.message) for tally in tallies)
        return Tally(len(names), findings, message=message, details=tallies[0].details, absolute=True)

    def _judge(self, name: str, now: dict[str, float], versions: Versions) -> Tally:
        known: list[tuple[Any, int]] = [(one.profile.get("sizes"), one.count) for one in versions.published]
        series = [(sizes, count) for sizes, count in known if sizes and name in sizes]
        change = Change(now.get(name, 0.0), [sizes[name] for sizes, _ in series], self.setting, AREA_BAND)
        counts = Change(versions.now.count, [count for _, count in series], self.setting, COUNT_BAND)
        message, fault = f"the total {name} {change}", None
        # A width that the contract gives is taken at its word.
        side = self.setting.grow if change.share > 0 else self.setting.shrink
        stated = side is not None or not isinstance(self.setting.value, bool)
        # The count's own band allows this much, and the total follows the count.
        followed = 0 if stated else max(0, math.copysign(1, change.share) * counts.share)
        # One large feature more or fewer moves a total that hangs on few.
        squares = series[0][0].get(f"{name}_squares", 0)
        chance = 0 if stated else _DEVIATIONS * math.sqrt(abs(counts.share) * squares) / change.published[0]
        if change.is_outside and abs(change.share) > followed + max(change.limit, chance):
            rows = f", while the feature count {counts}" if not stated else ""
            fault = f"{message}{rows}; the band allows {percent(change.limit)}"
        elif change.is_outside:
            message += ", in step with the feature count"
        # A slide that the rows explain is the feature count's to judge.
        means = [total / count for total, count in zip(change.published, counts.published, strict=True)]
        per_row = Change(change.now / counts.now, means, self.setting, AREA_BAND)
        watched = stated or self.setting.slide is not True or per_row.slide()
        if not fault and watched and (slide := change.slide()):
            fault = f"the total {name} {slide}"
        # In a small layer one edit can do this, but it seldom halves or doubles what the same rows cover.
        gross = counts.share == 0 and not 0.5 < 1 + change.share < 2
        mild = not stated and not gross and reference(self.setting, counts.published) < SMALL_LAYER
        findings = [Finding(fault, severity=Severity.WARNING if mild else None)] if fault else []
        return Tally(1, findings, message=fault or message, details=change.details)
