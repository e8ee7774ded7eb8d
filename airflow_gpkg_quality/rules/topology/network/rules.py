"""The `topology.*` rules for networks. Their measures are imported only for a layer that has one."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from airflow_gpkg_quality.contract.classes import NEAR_MISS_M
from airflow_gpkg_quality.contract.network import Nodes
from airflow_gpkg_quality.findings import Findings, Severity
from airflow_gpkg_quality.rules.base import Aggregator, CannotJudge, NotApplicable, Scan, Tally, WaivedBy
from airflow_gpkg_quality.rules.topology.base import NeighbourRule

if TYPE_CHECKING:
    from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints
    from airflow_gpkg_quality.rules.topology.network.links import Links
    from airflow_gpkg_quality.spatial.coverage.defects import Defects
    from airflow_gpkg_quality.spatial.network.point_defects import PointDefects
    from airflow_gpkg_quality.spatial.scale import MetricScale


class NetworkRule(NeighbourRule):
    """The base of the rules that judge the network of the layer's lines."""

    looks_at = ("lines",)
    default_severity = Severity.WARNING
    waived_by = WaivedBy.FEATURE
    # The name of the `Search` that this rule needs.
    search: ClassVar[Literal["ENDS", "INSIDES", "SELF_OVERLAPS"]] = "INSIDES"

    @classmethod
    def defects(cls, links: Links) -> Defects | PointDefects:
        """Find what geometry alone shows. By default, call the function of the rule's name in `faults`."""
        from airflow_gpkg_quality.spatial.network import faults

        found: Defects | PointDefects = getattr(faults, cls.id.removeprefix("topology."))(links.network)
        return found

    def find(self, links: Links, rows: int) -> Tally:
        """Override this to use the rule's options, or the layer's columns."""
        return Tally(rows, links.findings(self.defects(links), self.message))

    @property
    def distances(self) -> tuple[float, float]:
        """The metres within which lines meet, and within which an end is a near miss."""
        return self.metres, 0

    def _aggregator(self, scale: MetricScale) -> Aggregator[Any, Any]:
        from airflow_gpkg_quality.rules.topology.aggregators import shared
        from airflow_gpkg_quality.rules.topology.network.links import NetworkAggregator
        from airflow_gpkg_quality.spatial.network.building import Search
        from airflow_gpkg_quality.spatial.network.lines import Tolerances

        (touch_m, miss_m), search, where = self.distances, Search[self.search], self.options.where
        fresh = NetworkAggregator(Tolerances(scale, touch_m, self.target.layer_contract.z_tolerance_m), where)
        aggregator = shared(self.target, fresh, touch_m, search is Search.SELF_OVERLAPS)
        aggregator.include(search, miss_m)
        return aggregator

    def _tally(self, scan: Scan) -> Tally:
        rows, links = scan.merged(self.aggregators[0])
        return self.find(links, rows)


class SharedStretches(NetworkRule):
    """No two lines run together, in either direction."""

    id = "topology.shared_stretches"
    default_severity = Severity.ERROR
    waived_by = WaivedBy.SIZE
    nouns = "pair of lines that share a stretch", "pairs of lines that share a stretch"
    message = "shares {0} LENGTH with {1}"


class SelfOverlaps(NetworkRule):
    """No feature runs along the same stretch twice."""

    id = "topology.self_overlaps"
    default_severity = Severity.ERROR
    waived_by = WaivedBy.SIZE
    search = "SELF_OVERLAPS"
    nouns = "line that overlaps itself", "lines that overlap themselves"
    message = "overlaps itself for {0} LENGTH"


class Crossings(NetworkRule):
    """Lines on one level cross or touch only where one of them ends."""

    id = "topology.crossings"
    nouns = "crossing without a node", "crossings without a node"
    message = "crosses {1} without a node"


class UnsplitJunctions(NetworkRule):
    """No line ends on the inside of another."""

    id = "topology.unsplit_junctions"
    search = "ENDS"
    nouns = "line end on the inside of another line", "line ends on the inside of another line"
    message = "ends on the inside of {1}, which is not split there"


class NearMisses(NetworkRule):
    """No line stops just short of another, or runs just past it."""

    id = "topology.near_misses"
    waived_by = WaivedBy.SIZE
    own_tolerance_m = NEAR_MISS_M
    nouns = "undershoot or overshoot of less than {}", "undershoots or overshoots of less than {}"
    message = "{2} {1} by {0} LENGTH"

    @property
    def distances(self) -> tuple[float, float]:
        return self.target.layer_contract.topology_rules(
            self.target.contract.classes
        ).tolerance_m, self.metres

    def _require_units(self, scale: MetricScale) -> None:
        # `tolerance_m: 0` is how a layer without units is checked at all.
        if not (scale.known or self.distances[0] or self.metres != NEAR_MISS_M):
            raise NotApplicable(
                f"the units of the layer's CRS are not known, so {self.metres:g} m cannot be measured"
            )
        super()._require_units(scale)


class Dangles(NetworkRule):
    """Each end of a line is within the tolerance of a line."""

    id = "topology.dangles"
    search = "ENDS"
    nouns = "line end over {} from any line", "line ends over {} from any line"
    message = "has a loose end, on a line of {0} LENGTH"


class Islands(NetworkRule):
    """Every line is connected to the main network, which is the longest."""

    id = "topology.islands"
    waived_by = WaivedBy.SIZE
    nouns = "part that is cut off from the main network", "parts that are cut off from the main network"
    message = "is in a part of {2} and {0} LENGTH that is not connected to the main network"

    @classmethod
    def defects(cls, links: Links) -> Defects:
        from airflow_gpkg_quality.spatial.network.faults import islands

        return islands(links.network, links.load)


class PseudoNodes(NetworkRule):
    """No node joins just two lines that could be one."""

    id = "topology.pseudo_nodes"
    default_severity = Severity.RECORD
    search = "ENDS"
    nouns = "pseudo node", "pseudo nodes"
    message = "meets {1} and nothing else"

    def find(self, links: Links, rows: int) -> Tally:
        import numpy as np

        from airflow_gpkg_quality.rules.topology.network.links import column_of
        from airflow_gpkg_quality.spatial.network.faults import pseudo_nodes
        from airflow_gpkg_quality.spatial.network.reading import level_of

        def agree(first: Ints, second: Ints) -> Bools:
            fids, level = links.network.fids[np.r_[first, second]], self.target.layer_contract.level_column
            columns = [column_of(self.target, fids, name) for name in self.setting.columns]
            columns += [list(map(level_of, column_of(self.target, fids, level)))] if level else []
            pairs = (np.fromiter(cells, object, len(fids)).reshape(2, -1) for cells in columns)
            return np.asarray(np.all([ours == theirs for ours, theirs in pairs], axis=0))

        return Tally(rows, links.findings(pseudo_nodes(links.network, agree), self.message))


class _NodeRule(NetworkRule):
    """The base of the rules that `nodes` turns on."""

    default_severity = Severity.ERROR
    search = "ENDS"

    @classmethod
    def defects(cls, links: Links) -> Defects:
        raise CannotJudge(f"{cls.id} needs a layer of nodes; name it under the layer's key nodes")

    @property
    def nodes(self) -> Nodes:
        if self.target.layer_contract.nodes is None:
            raise CannotJudge(
                "it needs the layer's key nodes: {layer: ..., column: ..., start: ..., end: ...}"
            )
        return self.target.layer_contract.nodes


class LinkEnds(_NodeRule):
    """Each link starts and ends at the nodes that it names."""

    id = "topology.link_ends"
    waived_by = WaivedBy.VALUE
    nouns = "link end that is not at the node it names", "link ends that are not at the nodes they name"

    def find(self, links: Links, rows: int) -> Tally:
        from airflow_gpkg_quality.rules.topology.network.nodes import misplaced_ends

        return Tally(rows, misplaced_ends(self.target, links, self.nodes))


class UnusedNodes(_NodeRule):
    """Each node is named by a link."""

    id = "topology.unused_nodes"
    nouns = "unused node", "unused nodes"

    def find(self, links: Links, rows: int) -> Tally:
        from airflow_gpkg_quality.rules.topology.network.nodes import unused_nodes

        return Tally(*unused_nodes(self.target, self.nodes, self.options.where))


class Cycles(NetworkRule):
    """The flow along the lines never comes back to where it was."""

    id = "topology.cycles"
    default_severity = Severity.ERROR
    waived_by = WaivedBy.SIZE
    search = "ENDS"
    nouns = "cycle", "cycles"
    message = "is in a cycle of {2} and {0} LENGTH"

    @classmethod
    def defects(cls, links: Links) -> Defects:
        from airflow_gpkg_quality.spatial.network.direction import cycles

        return cycles(links.network, links.load)


class Uphill(NetworkRule):
    """No line rises in the direction of its flow, by Z or by two columns."""

    id = "topology.uphill"
    default_severity = Severity.ERROR
    waived_by = WaivedBy.SIZE
    search = "ENDS"
    nouns = "rise of over {} along the flow", "rises of over {} along the flow"

    @classmethod
    def defects(cls, links: Links) -> Defects:
        raise CannotJudge(f"{cls.id} is only checked on a file, with a contract")

    def find(self, links: Links, rows: int) -> Tally:
        import numpy as np

        from airflow_gpkg_quality.rules.topology.network.links import column_of
        from airflow_gpkg_quality.spatial.network.direction import heights_by_feature, steps_up, uphill

        network, start, end = links.network, self.setting.start, self.setting.end
        heights, climbs = network.heights, network.climbs
        if start and end:
            cells = (column_of(self.target, network.fids, name) for name in (start, end))
            heights, climbs = heights_by_feature(
                network, *(np.fromiter(map(_height, one), float) for one in cells)
            )
        measured = np.count_nonzero(np.bincount(network.features[~np.isnan(climbs)]))
        if len(climbs) and not measured:
            lacking = (
                f"numbers in both {start} and {end}"
                if start
                else "Z values; name two columns as start and end"
            )
            raise CannotJudge(f"no line has {lacking}")
        findings = Findings(links.findings(uphill(network, climbs), "rises by {0} m along its flow"))
        findings.extend(links.findings(steps_up(network, heights), "ends {0} m below the start of {1}"))
        return Tally(int(measured), findings, details={"without_heights": rows - int(measured)})


def _height(cell: Any) -> float:
    with suppress(TypeError, ValueError):
        if math.isfinite(height := float(cell)):
            return height
    return math.nan


class Sinks(NetworkRule):
    """The flow stops only at the named outlets."""

    id = "topology.sinks"
    default_severity = Severity.ERROR
    search = "ENDS"
    nouns = "sink that is not an outlet", "sinks that are not outlets"
    message = "flows into a node that nothing leaves"

    @classmethod
    def defects(cls, links: Links) -> Defects:
        from airflow_gpkg_quality.spatial.network.direction import sinks

        return sinks(links.network)

    def find(self, links: Links, rows: int) -> Tally:
        from airflow_gpkg_quality.rules.topology.network.nodes import outlet_ends
        from airflow_gpkg_quality.spatial.network.direction import sinks

        outlets = outlet_ends(self.target, links, self.setting.outlets) if self.setting.outlets else False
        return Tally(rows, links.findings(sinks(links.network, outlets), self.message))


RULES = (
    SharedStretches,
    SelfOverlaps,
    Crossings,
    UnsplitJunctions,
    NearMisses,
    Dangles,
    Islands,
    PseudoNodes,
    LinkEnds,
    UnusedNodes,
    Cycles,
    Uphill,
    Sinks,
)
