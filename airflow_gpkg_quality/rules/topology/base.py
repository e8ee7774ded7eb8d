"""What the topology rules have in common. Their measures are imported only for a layer that has one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import JsonValue

from airflow_gpkg_quality import __version__
from airflow_gpkg_quality.contract.classes import WITHOUT_TOLERANCE, TopologySetting
from airflow_gpkg_quality.rules.base import (
    Aggregator,
    CannotJudge,
    NotApplicable,
    Rule,
    Sample,
    Scan,
    Tally,
    Target,
    WaivedBy,
)
from airflow_gpkg_quality.rules.topology.kinds import KindsAggregator, require_kind
from airflow_gpkg_quality.text import plural

if TYPE_CHECKING:
    from airflow_gpkg_quality.spatial.coverage.defects import FineArcs, Measure
    from airflow_gpkg_quality.spatial.scale import MetricScale


class TopologyRule(Rule):
    """The base of the topology rules, which differ only in the attributes below."""

    needs_crs = True
    waived_by = WaivedBy.SIZE
    unit = "features"
    # One finding and several, with `{}` for the tolerance.
    nouns: ClassVar[tuple[str, str]]
    # One finding's message, as `Measure.message` describes it.
    message: ClassVar[str] = ""
    fine_arcs: ClassVar[FineArcs] = "all"
    # The layer needs geometry of one of these kinds.
    looks_at: ClassVar[tuple[str, ...]] = ("polygons",)
    compares_features: ClassVar[bool] = False
    # Whether the record also tells of what is narrower than the tolerance.
    reports_narrower: ClassVar[bool] = False
    # The default for a rule whose `tolerance_m` is not the layer's.
    own_tolerance_m: ClassVar[float | None] = None

    def __init__(self, target: Target, setting: TopologySetting, metres: float) -> None:
        self.setting, self.asked = setting, self.measure_at(metres)
        self.metres = metres = self.asked.metres
        # With the tolerance among the settings, history can tell when counts stop being comparable.
        super().__init__(target, setting.model_copy(update={"tolerance_m": metres}))
        self._obstacle: Exception | None = None
        if self.compares_features and target.scope == "sampled":
            self._obstacle = NotApplicable("it needs every feature's neighbours, which a sample lacks")
        elif not setting.is_off:
            self._choose_aggregators()

    @classmethod
    def plan(cls, target: Target) -> Iterator[Self]:
        choice = target.layer_contract.topology_rules(target.contract.classes)
        if setting := choice.rules.get(cls.id.removeprefix("topology.")):
            metres = setting.tolerance_m
            yield cls(
                target, setting, (cls.own_tolerance_m or choice.tolerance_m) if metres is None else metres
            )

    @classmethod
    def measure_at(cls, metres: float) -> Measure:
        """What the rule asks to have measured at a tolerance, which an exact rule ignores."""
        from airflow_gpkg_quality.spatial.coverage.defects import Measure

        name = cls.id.removeprefix("topology.")
        metres = 0.0 if name in WITHOUT_TOLERANCE else metres
        return Measure(name, metres, cls.message, cls.reports_narrower, cls.fine_arcs)

    def _choose_aggregators(self) -> None:
        from airflow_gpkg_quality.rules.topology.aggregators import shared
        from airflow_gpkg_quality.spatial.scale import MetricScale

        self._needs = "the rule", self.looks_at
        choice = self.target.layer_contract.topology_rules(self.target.contract.classes)
        # Its one rule suits any geometry, so nothing else would show that this class is the wrong one.
        if choice.base == "points" and "points" in self.looks_at:
            self._needs = f"the class {self.target.layer_contract.layer_class}", ("points",)
        scale = MetricScale(self.target.layer.crs.proj)
        self._units = scale.length_unit
        try:
            self._require_units(scale)
        except (CannotJudge, NotApplicable) as obstacle:
            self._obstacle = obstacle
            return
        kinds = shared(self.target, KindsAggregator(self.options.where))
        kinds.needs.append(self._needs[1])
        self.aggregators = self._aggregator(scale), kinds

    def _require_units(self, scale: MetricScale) -> None:
        from airflow_gpkg_quality.rules.topology.judging import require_units

        require_units(self.metres, scale)

    def _aggregator(self, scale: MetricScale) -> Aggregator[Any, Any]:
        """The aggregator whose total `_tally` reads."""
        from airflow_gpkg_quality.rules.topology.aggregators import (
            CoverageAggregator,
            FeatureAggregator,
            shared,
        )

        if not self.compares_features:
            return FeatureAggregator(self.asked, scale, self.options.where)
        coverage = shared(self.target, CoverageAggregator(scale, self.options.where))
        coverage.measures[self.asked.name] = self.asked
        return coverage

    def _noun(self, count: int) -> str:
        return self.nouns[count != 1].format(f"{self.metres:g} m")

    @property
    def expectation(self) -> str:
        return f"There are no {self._noun(0)}"

    def headline(self, count: int, checked: int) -> str:
        return f"{count:,} {self._noun(count)} in {plural(checked, 'feature')}"

    def evaluate(self, scan: Scan) -> Tally:
        import shapely

        if self.target.layer.geometry is None:
            raise CannotJudge(f"{self.target.layer.name} has no geometry column")
        if self._obstacle:
            raise self._obstacle
        require_kind(*self._needs, scan.merged(self.aggregators[1]))
        tally = self._tally(scan)
        tally.details |= {
            "class": self.target.layer_contract.layer_class,
            "tolerance_m": self.metres,
            "size_units": self._units,
            "checker_version": __version__,
            "geos_version": shapely.geos_version_string,
        }
        return tally

    def _tally(self, scan: Scan) -> Tally:
        rows, by_rule = scan.merged(self.aggregators[0])
        found, details = by_rule[self.asked.name], dict[str, JsonValue]()
        if self.reports_narrower:
            details["narrower"] = found.narrower
            details["narrower_area"] = found.narrower_area
            details["narrower_examples"] = [
                {"at": list(one.at or ()), "size": one.size, "fids": [one.fid, *one.other_fids]}
                | ({"ids": [one.id, *one.other_ids]} if self.target.id_columns else {})
                for one in found.largest_narrower
            ]
        return Tally(rows, found.findings, details=details)


class NeighbourRule(TopologyRule):
    compares_features = True
    shown_by_sample = Sample.IGNORED
