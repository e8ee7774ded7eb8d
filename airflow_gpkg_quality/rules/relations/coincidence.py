"""Relations whose findings show the offending place: what is not covered, and where lines meet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import shapely

from airflow_gpkg_quality.contract.relations import OtherLayer
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.batches import BATCH_ROWS, Batch
from airflow_gpkg_quality.geopackage.geometry import Geometries, Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints, Shapes
from airflow_gpkg_quality.rules.base import CannotJudge, NotApplicable, Sample, Scan, Tally, WaivedBy
from airflow_gpkg_quality.rules.relations.keys import keys_of
from airflow_gpkg_quality.rules.relations.other_layer import read_other
from airflow_gpkg_quality.rules.relations.other_shapes import (
    other_geometries,
    valid_shapes,
    with_valid_polygons,
)
from airflow_gpkg_quality.rules.relations.relation import Relation, chosen_paths, lacks, passed_over
from airflow_gpkg_quality.rules.relations.sizes import amounts
from airflow_gpkg_quality.spatial.areas import AreaCover
from airflow_gpkg_quality.spatial.coverage.arcs import blobs_at, with_arcs_followed
from airflow_gpkg_quality.spatial.linework import Comparable, LineCover, Linework, path_edges, shapes_by_owner
from airflow_gpkg_quality.spatial.meetings import Allowed, forbidden_meetings
from airflow_gpkg_quality.spatial.parts import parts_of
from airflow_gpkg_quality.spatial.scale import MetricScale


class _Cover:
    """What covers: a layer's polygons if it has any and no part is named, or else its lines and points."""

    def __init__(
        self, geometries: Geometries, layer: OtherLayer, part: str | None, scale: MetricScale
    ) -> None:
        self.shapes: AreaCover | LineCover
        if part is None and (geometries.vertices.closed.any() or not geometries.present.any()):
            self.shapes = AreaCover(with_valid_polygons(geometries), scale)
            return
        paths = chosen_paths(geometries, part, "points or lines")
        if geometries.present.any() and not len(paths.rows):
            raise lacks(layer, part, "points or lines")
        self.shapes = LineCover(paths, scale)

    def uncovered(
        self,
        geometries: Geometries,
        paths: Vertices,
        whole: bool,
        metres: float,
        comparable: Comparable | None,
    ) -> tuple[Ints, Shapes]:
        """Return the rows that are not covered, and their uncovered parts. `whole` means no part is named."""
        if isinstance(self.shapes, LineCover):
            if whole and paths.closed.any():
                raise CannotJudge(
                    "lines and points cannot cover polygons; to cover their outlines, write part: boundary"
                )
            return shapes_by_owner(self.shapes.uncovered(paths, metres, comparable))
        rows, firsts = paths.rows[paths.first_rings], paths.offsets[paths.first_rings]
        if comparable is None:
            rows = rows[~self.shapes.surely_cover(paths.row_bounds()[rows], paths.x[firsts], paths.y[firsts])]
        if whole:
            features = shapely.force_2d(valid_shapes(geometries, rows))
        else:
            edges = path_edges(paths)
            edges = edges._replace(owners=paths.rows[edges.owners])
            rows, features = shapes_by_owner(edges.select(np.isin(edges.owners, rows)))
        parts = self.shapes.outside(
            features, metres, comparable and (lambda ours, theirs: comparable(rows[ours], theirs))
        )
        return rows[shapely.is_geometry(parts)], parts[shapely.is_geometry(parts)]


def _placed(findings: Iterable[Finding], places: Shapes, scale: MetricScale) -> Iterator[Finding]:
    """Give each finding its place and its size, which also ends its message."""
    parts, owners = parts_of(places)
    each, dimensions = amounts(parts, scale), shapely.get_dimensions(places)
    # Points beside a stretch add to the size, so that a waiver sees them, but are not metres.
    leading = each * (shapely.get_dimensions(parts) == dimensions[owners])
    sizes, worded = (np.bincount(owners, weights, len(places)).tolist() for weights in (each, leading))
    units = np.array(["points", scale.length_unit, scale.area_unit])[dimensions].tolist()
    points = shapely.get_coordinates(shapely.point_on_surface(places)).tolist()
    facts = zip(findings, worded, units, points, shapely.to_wkb(places), sizes, strict=True)
    for finding, amount, unit, (x, y), place, size in facts:
        message = f"{finding.message}: {amount:.7g} {unit}".replace(": 1 points", ": 1 point")
        yield finding._replace(message=message, at=(x, y), place=place, size=size)


class CoveredBy(Relation[_Cover]):
    """Each feature, or its boundary or ends, is covered by the other layer's features taken together."""

    waived_by = WaivedBy.SIZE

    def fetch(self) -> _Cover:
        other = self.setting.other
        return _Cover(self.their_geometries(), other, other.part, self.scale)

    def measure(self, batch: Batch) -> Tally:
        geometries, part = with_arcs_followed(batch.geometries, self.scale), self.setting.part
        paths, comparable = (
            chosen_paths(geometries, part, self.looks_at),
            self.comparable(batch.fids, self.our_keys(batch)),
        )
        rows, places = self.fetched.uncovered(geometries, paths, part is None, self.metres, comparable)
        their_part = f"the {self.setting.other.part} of " * bool(self.setting.other.part)
        findings = batch.findings(rows, f"not covered by {their_part}{self.rows.layer.name}")
        return Tally(
            len(paths.first_rings),
            _placed(findings, places, self.scale),
            details=passed_over(geometries, paths),
        )


class Covers(Relation[Geometries]):
    """Each of the other layer's features is covered by this layer's, taken together."""

    waived_by = WaivedBy.SIZE
    shown_by_sample = Sample.IGNORED
    counts_rows = True

    def fetch(self) -> Geometries:
        self.unit, self.offence = f"features of {self.setting.other}", "are not covered"
        return self.their_geometries(wrap=False)

    def evaluate(self, scan: Scan) -> Tally:
        setting, theirs = self.setting, self.fetched
        if not len(self.their_paths(theirs, "geometries").rows):
            raise NotApplicable(f"{setting.other} has no features to cover")
        layer = OtherLayer(layer=self.target.layer.name, where=self.where)
        ours = read_other(self.target, layer, self.columns, geometry=True)
        cover = _Cover(other_geometries(self.target, layer, ours), layer, setting.part, self.scale)
        keys = keys_of(*(ours.cells[name] for name in self.columns)) if self.columns else None
        comparable = self.comparable(np.array(ours.fids, np.int64), keys)
        return self.merge(
            [self._measure_theirs(cover, comparable, start) for start in range(0, len(theirs), BATCH_ROWS)],
            scan,
        )

    def _measure_theirs(self, cover: _Cover, comparable: Comparable | None, start: int) -> Tally:
        part, end = self.setting.other.part, min(start + BATCH_ROWS, len(self.fetched))
        geometries = Geometries(blobs_at(self.fetched, np.arange(start, end)))
        paths = chosen_paths(geometries, part, "geometries")
        turned = comparable and (lambda theirs, ours: comparable(ours, theirs + start))
        rows, places = cover.uncovered(geometries, paths, part is None, self.metres, turned)
        name, fids = self.rows.layer.name, self.rows.fids
        findings = (Finding(f"{name} fid {fids[start + row]} is not covered") for row in rows.tolist())
        return Tally(len(paths.first_rings), _placed(findings, places, self.scale))


class Meetings(Relation[Linework]):
    """No line meets a line of the other layer, except in the way that `allow` names."""

    waived_by = WaivedBy.SIZE
    looks_at = "lines"

    def fetch(self) -> Linework:
        return Linework(self.their_paths(self.their_geometries(), "lines"), self.scale)

    def measure(self, batch: Batch) -> Tally:
        geometries = with_arcs_followed(batch.geometries, self.scale)
        paths, comparable = (
            chosen_paths(geometries, self.setting.part, self.looks_at),
            self.comparable(batch.fids, self.our_keys(batch)),
        )
        edges, theirs = forbidden_meetings(
            paths, self.fetched, Allowed(str(self.setting.allow)), self.metres, comparable
        )
        rows, places = shapes_by_owner(edges)
        order = np.lexsort([theirs, edges.owners])
        firsts = theirs[order][edges.owners[order].searchsorted(rows)].tolist()
        verbs = np.where(shapely.get_dimensions(places) > 0, "runs along", "meets").tolist()
        name, fids = self.rows.layer.name, self.rows.fids
        messages = (f"it {verb} {name} fid {fids[row]}" for verb, row in zip(verbs, firsts, strict=True))
        findings = _placed(batch.findings(rows, messages), places, self.scale)
        return Tally(len(paths.first_rings), findings, details=passed_over(geometries, paths))
