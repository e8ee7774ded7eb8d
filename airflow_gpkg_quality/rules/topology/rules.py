"""The `topology.*` rules."""

from __future__ import annotations

from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.rules.base import WaivedBy
from airflow_gpkg_quality.rules.topology.base import NeighbourRule, TopologyRule
from airflow_gpkg_quality.rules.topology.network import rules as network


class SelfIntersections(TopologyRule):
    """No ring or line crosses or touches itself, and no rings of one feature cross."""

    id = "topology.self_intersections"
    about_one_geometry = True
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


class ShortLines(TopologyRule):
    """Every line is longer than the tolerance."""

    id = "topology.short_lines"
    default_severity = Severity.WARNING
    looks_at = ("lines",)
    waived_by = WaivedBy.FEATURE
    nouns = "line no longer than {}", "lines no longer than {}"
    message = "has a line of only {0} LENGTH"


RULES = (
    SelfIntersections,
    Slivers,
    DuplicateVertices,
    Overlaps,
    Gaps,
    MismatchedEdges,
    ShortLines,
    *network.RULES,
)
# By their keys in a contract.
BY_NAME: dict[str, type[TopologyRule]] = {rule.id.removeprefix("topology."): rule for rule in RULES}
