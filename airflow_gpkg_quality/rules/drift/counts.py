"""Rules about how much a delivery holds: its layers, their rows and its bytes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

from airflow_gpkg_quality.contract.drift import Band, CountBand, DriftSwitch
from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.housekeeping import is_housekeeping_name, is_nga_name
from airflow_gpkg_quality.geopackage.identifiers import fold
from airflow_gpkg_quality.manifest import LayerManifest, Manifest
from airflow_gpkg_quality.rules.base import Comparison, Scan, Tally, Target
from airflow_gpkg_quality.rules.drift.bands import Change, band_in_words, percent
from airflow_gpkg_quality.rules.drift.base import HANDFUL, DriftRule, LayerDriftRule, Versions
from airflow_gpkg_quality.rules.drift.habits import ENOUGH_UPDATES, Habits, repeated
from airflow_gpkg_quality.rules.drift.settings import is_stated

COUNT_BAND = 0.1
# What a layer that has hardly ever lost a feature may lose.
_STEADY_BAND = 0.03
SIZE_BAND = 0.5
# A few pages, such as a saved style or a small index takes.
_FEW_BYTES = 64 * 1024
# What an empty table and its index take, which depends on the writer's page size.
_LAYER_BYTES = 32 * 1024


class Layers(DriftRule[DriftSwitch]):
    """No published layer is gone. A new layer warns."""

    id = "drift.layers"
    about_file = True
    setting_kind = DriftSwitch
    expectation = "The file has the layers of the published file"

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        return [cls(target)] if target.compares else []

    def evaluate(self, scan: Scan) -> Tally:
        if scan.comparison and scan.comparison.baseline_fault:
            message = f"this is no first run, but there is no baseline: {scan.comparison.baseline_fault}"
            return Tally(1, [Finding(message)], absolute=True)
        if scan.comparison and scan.comparison.baseline is None:
            return Tally(
                1, message="first run: there is nothing to compare with", details={"first_run": True}
            )
        return super().evaluate(scan)

    def compare(self, comparison: Comparison, published: list[Manifest]) -> Tally:
        findings = list(self._differences(published[0]))
        message = None if findings else "the layers are those of the published file"
        return Tally(
            max(len(published[0].layers), len(findings), 1), findings, message=message, absolute=True
        )

    def _differences(self, baseline: Manifest) -> Iterator[Finding]:
        catalogue, contract = self.target.package.catalogue, self.target.contract
        for name, layer in baseline.layers.items():
            if not catalogue.layer(name) and not _was_housekeeping(name, layer):
                severity = None if contract.layer(name).required else Severity.WARNING
                message = f"layer {name} is gone; it had {layer.count:,} features"
                if fold(name) in catalogue.tables:
                    message += (
                        "; its table exists, but gpkg_contents does not list it and GDAL cannot show it"
                    )
                yield Finding(message, severity=severity)
        for found in catalogue.layers:
            if named(baseline.layers, found.name) is None and not found.is_housekeeping:
                doubt = (
                    "" if found.is_listed else ", or was not counted before: gpkg_contents does not list it"
                )
                yield Finding(f"layer {found.name} is new{doubt}", severity=Severity.WARNING)


def _was_housekeeping(name: str, layer: LayerManifest) -> bool:
    """Older manifests do not say which tables were an extension's, so NGA's own names count too."""
    form: Any = layer.profile.get("form", {})
    of_extension = form.get("of_extension") or (is_nga_name(name) and not layer.geometry_type)
    return bool(of_extension) or is_housekeeping_name(name)


class FeatureCount(LayerDriftRule[CountBand]):
    """The number of rows is near the published one, and is not sliding away."""

    id = "drift.feature_count"
    narrowest_band = 0.05
    about_tiles = True
    setting_kind = CountBand

    @property
    def expectation(self) -> str:
        return f"The feature count is {band_in_words(self.setting, COUNT_BAND)}"

    def compare_layer(self, versions: Versions) -> Tally:
        now, last = versions.now.count, versions.before.count
        # The files from before its first rows say nothing of what is usual.
        counts = [layer.count for layer in versions.published if layer.count] if last else [0]
        change = Change(now, counts, self._widened(versions.habits), COUNT_BAND)
        message, fault = f"the feature count {change}", None
        is_handful = abs(now - change.before) <= self._handful(change, versions.habits)
        if last and not now:
            fault = f"the layer is empty; it had {last:,} features"
        elif now and not last:
            message = f"the layer was empty, and has its first {now:,} features"
        elif change.is_outside and not is_handful:
            fault = f"{message}; the band allows {percent(change.limit)}"
        elif not is_handful and (unlike := self._unlike_earlier_falls(change, versions.habits)):
            fault = f"{message}; {unlike}"
        elif slide := change.slide(
            slack=2 * HANDFUL if self.setting.handful is None else self.setting.handful
        ):
            fault = f"the feature count {slide}"
        elif change.is_outside:
            message += ", which is only a handful of rows"
        elif abs(change.share) > COUNT_BAND and self._learns(rising=change.share > 0):
            message += ", as is usual for this layer"
        findings = [Finding(fault)] if fault else []
        return Tally(1, findings, message=fault or message, details=change.details, absolute=True)

    def _learns(self, *, rising: bool) -> bool:
        """Return whether earlier publications set this side of the band, because the contract does not."""
        side = self.setting.grow if rising else self.setting.shrink
        return side is None and self.setting.value is True and self.setting.against == "last"

    def _widened(self, habits: Habits) -> CountBand:
        """Return the band, with room for twice the usual swing of a count that swings again and again."""
        steps = habits.count_steps(decided=True)
        swing = 2 * repeated([abs(step) for step in steps])
        # A layer that only ever grew has not shown that it may shrink.
        sides = {"shrink": -math.expm1(-min(swing, -3 * min(steps, default=0))), "grow": math.expm1(swing)}
        wider = {side: share for side, share in sides.items() if share > COUNT_BAND}
        return self.setting.model_copy(
            update={side: share for side, share in wider.items() if self._learns(rising=side == "grow")}
        )

    def _unlike_earlier_falls(self, change: Change, habits: Habits) -> str | None:
        steps = habits.count_steps(decided=False)
        if not self._learns(rising=False) or len(steps) < ENOUGH_UPDATES:
            return None
        largest = max(0, -math.expm1(min(steps)))
        if -change.share <= max(_STEADY_BAND, 3 * largest):
            return None
        most = f"more than {percent(largest)}" if largest else "any"
        return f"none of the last {len(steps)} ordinary updates lost {most}"

    def _handful(self, change: Change, habits: Habits) -> int:
        """Return how many rows may come or go, whatever share of the layer they are."""
        if self.setting.handful is not None:
            return self.setting.handful
        if change.limit == 0:
            return 0
        if change.share > 0:
            return 2 * HANDFUL
        swings = repeated([abs(step) for step in habits.count_steps(decided=True)]) > COUNT_BAND
        return HANDFUL if swings else min(HANDFUL, int(change.before / 2))


class Size(DriftRule[Band]):
    """The bytes in use are near those of the published file."""

    id = "drift.size"
    narrowest_band = 0.25
    is_symptom = True
    about_file = True
    setting_kind = Band

    @property
    def expectation(self) -> str:
        return f"The bytes in use are {band_in_words(self.setting, SIZE_BAND)}"

    def compare(self, comparison: Comparison, published: list[Manifest]) -> Tally:
        # Free pages do not count, so that a vacuum changes nothing.
        now, *earlier = (one.database_bytes - one.free_bytes for one in (comparison.manifest, *published))
        change = Change(now, earlier, self.setting, SIZE_BAND)
        message = f"the bytes in use {change}"
        if not change.is_outside:
            return Tally(1, message=message, details=change.details)
        if excuse := self._excuse(change, comparison, published):
            return Tally(1, message=f"{message}, {excuse}", details=change.details)
        fault = Finding(f"{message}; the band allows {percent(change.limit)}")
        return Tally(1, [fault], details=change.details, absolute=True)

    def _excuse(self, change: Change, comparison: Comparison, published: list[Manifest]) -> str | None:
        """Return why a change outside the default band is to be expected."""
        if is_stated("size", self.setting, rising=change.share > 0):
            return None
        if abs(change.now - change.before) <= _FEW_BYTES + _LAYER_BYTES * len(published[0].layers):
            return "which is only a few pages"
        ratios = []
        for name, layer in comparison.manifest.layers.items():
            before, found = named(published[0].layers, name), self.target.package.catalogue.layer(name)
            if not before and found and not found.is_listed:
                continue  # An older manifest leaves such tables out, so its rows may well not be new.
            if before and before.count and self._count_passes(name, comparison, published):
                ratios.append(layer.count / before.count)
            elif not (before and before.count) and layer.count and change.share > 0:
                return f"with the first rows of {name}"
        # With 1, because a file's own tables keep their size whatever the rows do.
        low, high = min([1, *ratios]) * (1 - change.limit), max([1, *ratios]) * (1 + change.limit)
        return "in step with the rows" if low <= 1 + change.share <= high else None

    def _count_passes(self, name: str, comparison: Comparison, published: list[Manifest]) -> bool:
        target = replace(self.target, layer=Layer(name), layer_contract=self.target.contract.layer(name))
        rule = FeatureCount(target)
        enforced = not rule.setting.is_off and rule.setting.severity in (None, Severity.ERROR)
        return not (enforced and rule.compare(comparison, published).findings)
