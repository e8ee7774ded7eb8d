"""The `topology.*` rules. Their measures are imported only for a layer that has one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import JsonValue

from airflow_gpkg_quality import __version__
from airflow_gpkg_quality.contract.classes import WITHOUT_TOLERANCE, TopologySetting
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.rules.base import (
    CannotJudge,
    NotApplicable,
    Rule,
    Sample,
    Scan,
    Tally,
    Target,
    WaivedBy,
)
from airflow_gpkg_quality.rules.topology.kinds import require_kind

if TYPE_CHECKING:
    from airflow_gpkg_quality.spatial.coverage.defects import FineArcs, Measure


class TopologyRule(Rule):
    """The base of the topology rules, which differ only in the attributes below."""

    needs_crs = True
    waived_by = WaivedBy.SIZE
    unit = "features"
    # One finding and several, with `{}` for the tolerance.
    nouns: ClassVar[tuple[str, str]]
    # One finding's message, as `Measure.message` describes it.
    message: ClassVar[str]
    fine_arcs: ClassVar[FineArcs] = "all"
    # The layer needs geometry of one of these kinds.
    looks_at: ClassVar[tuple[str, ...]] = ("polygons",)
    compares_features: ClassVar[bool] = False
    # Whether the record also tells of what is narrower than the tolerance.
    reports_narrower: ClassVar[bool] = False

    def __init__(self, target: Target, setting: TopologySetting, metres: float) -> None:
        self.asked = self.measure_at(metres)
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
            metres = choice.tolerance_m if setting.tolerance_m is None else setting.tolerance_m
            yield cls(target, setting, metres)

    @classmethod
    def measure_at(cls, metres: float) -> Measure:
        """What the rule asks to have measured at a tolerance, which an exact rule ignores."""
        from airflow_gpkg_quality.spatial.coverage.defects import Measure

        name = cls.id.removeprefix("topology.")
        metres = 0.0 if name in WITHOUT_TOLERANCE else metres
        return Measure(name, metres, cls.message, cls.reports_narrower, cls.fine_arcs)

    def _choose_aggregators(self) -> None:
        from airflow_gpkg_quality.rules.topology.aggregators import FeatureAggregator, shared_aggregators
        from airflow_gpkg_quality.rules.topology.judging import require_units
        from airflow_gpkg_quality.spatial.scale import MetricScale

        self._needs = "the rule", self.looks_at
        choice = self.target.layer_contract.topology_rules(self.target.contract.classes)
        # Its one rule suits any geometry, so nothing else would show that this class is the wrong one.
        if choice.base == "points" and "points" in self.looks_at:
            self._needs = f"the class {self.target.layer_contract.layer_class}", ("points",)
        scale = MetricScale(self.target.layer.crs.proj)
        self._units = scale.length_unit
        try:
            require_units(self.metres, scale)
        except CannotJudge as obstacle:
            self._obstacle = obstacle
            return
        where = self.options.where
        coverage, kinds = shared_aggregators(self.target, scale, where)
        kinds.needs.append(self._needs[1])
        if self.compares_features:
            coverage.measures[self.asked.name] = self.asked
        own = coverage if self.compares_features else FeatureAggregator(self.asked, scale, where)
        self.aggregators = own, kinds

    def _noun(self, count: int) -> str:
        return self.nouns[count != 1].format(f"{self.metres:g} m")

    @property
    def expectation(self) -> str:
        return f"There are no {self._noun(0)}"

    def headline(self, count: int, checked: int) -> str:
        return f"{count:,} {self._noun(count)} in {checked:,} feature{'' if checked == 1 else 's'}"

    def evaluate(self, scan: Scan) -> Tally:
        import shapely

        if self.target.layer.geometry is None:
            raise CannotJudge(f"{self.target.layer.name} has no geometry column")
        if self._obstacle:
            raise self._obstacle
        require_kind(*self._needs, scan.merged(self.aggregators[1]))
        rows, by_rule = scan.merged(self.aggregators[0])
        found = by_rule[self.asked.name]
        details: dict[str, JsonValue] = {
            "class": self.target.layer_contract.layer_class,
            "tolerance_m": self.metres,
            "size_units": self._units,
            "checker_version": __version__,
            "geos_version": shapely.geos_version_string,
        }
        if self.reports_narrower:
            details["narrower"] = found.narrower
            details["narrower_area"] = found.narrower_area
            details["narrower_examples"] = [
                {"at": list(one.at or ()), "size": one.size, "fids": [one.fid, *one.other_fids]}
                | ({"ids": [one.id, *one.other_ids]} if self.target.id_column else {})
                for one in found.largest_narrower
            ]
        return Tally(rows, found.findings, details=details)


class NeighbourRule(TopologyRule):
    compares_features = True
    shown_by_sample = Sample.IGNORED


class SelfIntersections(TopologyRule):
    """No ring or line crosses or touches itself, and no rings of one feature cross."""

    id = "topology.self_intersections"
    looks_at = "lines", "polygons"
    nouns = "self-intersecting geometry", "self-intersecting geometries"
    message = "crosses or touches itself; places: {0}"
    # For a polygon, validity already tells a fault of its arcs from one of their chords.
    fine_arcs = "lines"


class Slivers(TopologyRule):
    """No polygon part is narrower than the tolerance."""

    id = "topology.slivers"
    default_severity = Severity.WARNING
    nouns = "sliver narrower than {}", "slivers narrower than {}"
    message = "has a part of {0} AREA that is narrower than the tolerance"


class DuplicateVertices(TopologyRule):
    """No vertex comes twice in a row."""

    id = "topology.duplicate_vertices"
    default_severity = Severity.RECORD
    looks_at = "points", "lines", "polygons"
    nouns = "geometry with a repeated vertex", "geometries with a repeated vertex"
    message = "repeats a vertex; places: {0}"
    fine_arcs = "none"


class Overlaps(NeighbourRule):
    """No two polygons share an area that is wider than the tolerance."""

    id = "topology.overlaps"
    reports_narrower = True
    nouns = "overlap wider than {}", "overlaps wider than {}"
    message = "shares {0} AREA with {1}"


class Gaps(NeighbourRule):
    """The polygons enclose no space that is wider than the tolerance, even behind a narrower seam."""

    id = "topology.gaps"
    reports_narrower = True
    waived_by = WaivedBy.HOLE
    nouns = "gap wider than {}", "gaps wider than {}"
    message = "borders a gap of {0} AREA"


class MismatchedEdges(NeighbourRule):
    """Neighbours whose edges run within the tolerance of each other share the same vertices there."""

    id = "topology.mismatched_edges"
    default_severity = Severity.WARNING
    nouns = "pair of neighbours with mismatched edges", "pairs of neighbours with mismatched edges"
    message = "runs beside {1} for {0} LENGTH without sharing its vertices"


class Dangles(NeighbourRule):
    """Each end of a line is within the tolerance of a line."""

    id = "topology.dangles"
    default_severity = Severity.WARNING
    looks_at = ("lines",)
    waived_by = WaivedBy.FEATURE  # A line's length is no measure of its loose end.
    nouns = "line end over {} from any line", "line ends over {} from any line"
    message = "has a loose end, on a line of {0} LENGTH"


RULES = (SelfIntersections, Slivers, DuplicateVertices, Overlaps, Gaps, MismatchedEdges, Dangles)
# By their keys in a contract.
BY_NAME: dict[str, type[TopologyRule]] = {rule.id.removeprefix("topology."): rule for rule in RULES}
