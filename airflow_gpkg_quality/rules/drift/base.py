"""What drift rules share: their setting, and the manifests that they compare."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, ClassVar, Generic, Self

from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.manifest import LayerManifest, Manifest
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
from airflow_gpkg_quality.rules.drift.settings import S, setting_of

# So few rows that their coming or going says nothing about a delivery.
HANDFUL = 5
# Below this many rows, a handful of them can change any total a great deal.
SMALL_LAYER = 50


def lineage(comparison: Comparison) -> list[Manifest]:
    """The published manifests that still count, newest first.

    An override or a rollback is a person's word on what is normal, so nothing before it counts.
    """
    baseline, earlier = comparison.baseline, comparison.earlier
    if baseline is None:
        return []
    continuous = earlier and earlier[0].sha256 == baseline.sha256 != comparison.manifest.sha256
    standing = []
    for manifest in (baseline, *(earlier[1:] if continuous else ())):
        standing.append(manifest)
        how = manifest.publication
        overridden = how.override.rules if how and how.override else ()
        if (how and how.rollback) or any(rule.startswith("drift.") for rule in overridden):
            break
    return standing


def has_baseline_layer(target: Target) -> bool:
    """An application's own table, such as QGIS's styles, counts only if the contract names it."""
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

    now: LayerManifest
    published: list[LayerManifest]

    @property
    def before(self) -> LayerManifest:
        return self.published[0]

    @property
    def same_crs(self) -> bool:
        return _same_crs(self.now, self.before)

    def profiles(self, name: str) -> tuple[Any, Any]:
        """What a survey found now and in the published file. Without both, the rule is skipped."""
        if name not in self.now.profile:
            raise NotApplicable("it compares all of a layer's rows, and this check read only some")
        if name not in self.before.profile:
            raise NotApplicable("the published file's manifest does not hold this measurement")
        return self.now.profile[name], self.before.profile[name]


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
        return self.compare_layer(Versions(now, layers))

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
        return self.compare_places(Versions(versions.now, list(alike)))

    @abstractmethod
    def compare_places(self, versions: Versions) -> Tally: ...
