"""What drift rules share: their setting, and the manifests that they compare."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, ClassVar, Generic, Self

import numpy as np

from airflow_gpkg_quality.comparison.changes import LayerChanges
from airflow_gpkg_quality.comparison.rows import LayerRows
from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.manifest import LayerManifest, Manifest
from airflow_gpkg_quality.results import ChangeSummary, Record
from airflow_gpkg_quality.rules.base import (
    Comparison,
    NotApplicable,
    Phase,
    Rule,
    Sample,
    Scan,
    Tally,
    Target,
)
from airflow_gpkg_quality.rules.drift.examples import Examples
from airflow_gpkg_quality.rules.drift.habits import Habits, was_decided
from airflow_gpkg_quality.rules.drift.settings import S, setting_of

# So few rows that their coming or going says nothing about a delivery.
HANDFUL = 5
# Below this many rows, a handful of them can change any total a great deal.
SMALL_LAYER = 50


def lineage(comparison: Comparison) -> list[Manifest]:
    """Return the published manifests that still count, newest first.

    An override or a rollback is a person's word on what is normal, so nothing before it counts.
    """
    baseline, earlier = comparison.baseline, comparison.earlier
    if baseline is None:
        return []
    continuous = earlier and earlier[0].sha256 == baseline.sha256 != comparison.manifest.sha256
    standing = []
    for manifest in (baseline, *(earlier[1:] if continuous else ())):
        standing.append(manifest)
        if was_decided(manifest):
            break
    return standing


def has_baseline_layer(target: Target) -> bool:
    """Return whether to compare a layer. One such as QGIS's styles counts only if the contract names it."""
    layer, baseline = target.layer, target.baseline
    ignored = layer.is_housekeeping and named(target.contract.layers, layer.name) is None
    return baseline is not None and named(baseline.layers, layer.name) is not None and not ignored


def crs_of(layer: LayerManifest) -> Crs:
    return Crs(layer.crs if re.fullmatch(r"\w+:\w+", layer.crs or "") else None, layer.crs_wkt)


def _same_crs(one: LayerManifest, other: LayerManifest) -> bool:
    return (one.crs, one.crs_wkt) == (other.crs, other.crs_wkt) or crs_of(one).same_as(crs_of(other))


class DriftRule(Rule, Generic[S]):
    phase = Phase.DRIFT
    shown_by_sample = Sample.IGNORED
    setting_kind: type[S]
    # The narrowest band that the history may propose for the rule. None if it proposes none.
    narrowest_band: float | None = None

    def __init__(self, target: Target) -> None:
        self.setting = setting_of(target, self.id.partition(".")[2], self.setting_kind)
        super().__init__(target, self.setting)
        self.stated = bool(self.setting.model_fields_set)

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        return [cls(target)] if target.baseline else []

    def evaluate(self, scan: Scan) -> Tally:
        if scan.comparison is None or scan.comparison.baseline is None:
            raise NotApplicable("there is nothing to compare with")
        return self.compare(scan.comparison, lineage(scan.comparison))

    @abstractmethod
    def compare(self, comparison: Comparison, published: list[Manifest]) -> Tally: ...


@dataclass(frozen=True)
class Versions:
    """One layer as it is now, and as it was published, newest first."""

    target: Target
    comparison: Comparison
    now: LayerManifest
    published: list[LayerManifest]

    @property
    def before(self) -> LayerManifest:
        return self.published[0]

    @cached_property
    def same_crs(self) -> bool:
        return _same_crs(self.now, self.before)

    def profiles(self, name: str) -> tuple[Any, Any]:
        """Return what an aggregator found now and before. Without both, the rule is skipped."""
        if name not in self.now.profile:
            raise NotApplicable("it compares all of a layer's rows, and this check read only some")
        if name not in self.before.profile:
            raise NotApplicable("the published file's manifest does not hold this measurement")
        return self.now.profile[name], self.before.profile[name]

    @property
    def changes(self) -> LayerChanges | None:
        """The matched features, unless one of the two files has only a manifest."""
        features, target = self.comparison.features, self.target
        rows = LayerRows(target.package, target.layer)
        return features.layer(rows, target.id_columns, same_crs=self.same_crs) if features else None

    def required_changes(self) -> LayerChanges:
        """Return the matched features. Without them, the rule is skipped."""
        if changes := self.changes:
            return changes
        if self.target.scope != "full":
            raise NotApplicable("it compares all of a layer's rows, and this check read only some")
        raise NotApplicable("it compares features, and the baseline is only a manifest")

    def examples(self, *, blocks: bool) -> Examples:
        """Return a maker of findings. The published file is downloaded for it only to explain a block."""
        features, blocks = self.comparison.features, blocks or any(one.blocks for one in self._records)
        published = features.published.rows(self.target.layer.name, blocks=blocks) if features else None
        return Examples(self.required_changes(), published)

    @cached_property
    def habits(self) -> Habits:
        return Habits(self.target.layer.name, self.comparison.earlier)

    def has_blocked(self, name: str) -> bool:
        """Return whether `drift.NAME` has already blocked this layer, so that no second cause is needed."""
        return any(one.blocks and one.rule == f"drift.{name}" for one in self._records)

    @property
    def _records(self) -> list[Record]:
        records = self.comparison.records
        return [one for one in records if one.level == "drift" and one.layer == self.target.layer.name]

    def keep_share(self, kind: str, share: float, column: str = "") -> None:
        """Note for the manifest the share of the features that this happened to, for later runs."""
        if self.comparison.features:
            shares = self.comparison.features.shares.setdefault(self.target.layer.name, {})
            if share:
                shares.setdefault(kind, {})[column] = float(f"{share:.2g}")

    def keep_summary(self, summary: ChangeSummary) -> None:
        if self.comparison.features:
            self.comparison.features.summaries[self.target.layer.name] = summary


class LayerDriftRule(DriftRule[S]):
    """Compares a layer that both files have."""

    about_tiles: ClassVar[bool] = False

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        wanted = cls.applies(target) and (cls.about_tiles or not target.layer.is_tiles)
        return [cls(target)] if wanted and has_baseline_layer(target) else []

    @classmethod
    def applies(cls, target: Target) -> bool:
        return True

    def compare(self, comparison: Comparison, published: list[Manifest]) -> Tally:
        name = self.target.layer.name
        layers = []
        for manifest in published:
            if (layer := named(manifest.layers, name)) is None:
                break
            layers.append(layer)
        now = comparison.manifest.layers.get(name)
        if now is None or not layers:
            raise NotApplicable("the layer could not be measured" if layers else "the layer is new")
        # Coordinates and values may be infinite or no number, which other rules report.
        with np.errstate(all="ignore"):
            return self.compare_layer(Versions(self.target, comparison, now, layers))

    @abstractmethod
    def compare_layer(self, versions: Versions) -> Tally: ...


class PlaceDriftRule(LayerDriftRule[S]):
    """Compares coordinates, which means nothing across a change of CRS."""

    needs_crs = True

    @classmethod
    def applies(cls, target: Target) -> bool:
        return target.layer.geometry is not None

    def compare_layer(self, versions: Versions) -> Tally:
        if not versions.same_crs:
            raise NotApplicable("the CRS changed, so the coordinates cannot be compared")
        if not versions.now.count:
            raise NotApplicable("the layer is empty")
        alike = takewhile(lambda layer: _same_crs(layer, versions.before), versions.published)
        return self.compare_places(replace(versions, published=list(alike)))

    @abstractmethod
    def compare_places(self, versions: Versions) -> Tally: ...
