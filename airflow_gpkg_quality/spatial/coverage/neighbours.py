"""The rules that compare features: judge each tile, then settle what lies across the tiles' sides."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import numpy as np
import shapely

from airflow_gpkg_quality.findings import SHOWN, BusinessId, Finding, Findings
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.boxes import measurable
from airflow_gpkg_quality.spatial.coverage import arcs, gaps, seams
from airflow_gpkg_quality.spatial.coverage.defects import Defects, Features, Measure
from airflow_gpkg_quality.spatial.coverage.faces import Faces, faces_of
from airflow_gpkg_quality.spatial.coverage.mismatches import Stretches, mismatched_edges, stretches_beside
from airflow_gpkg_quality.spatial.coverage.overlaps import overlaps
from airflow_gpkg_quality.spatial.coverage.polygons import Coverage
from airflow_gpkg_quality.spatial.coverage.tiles import within_reach
from airflow_gpkg_quality.spatial.edges import Edges
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.widths import wider_than

# Islands as small as this cost less to hand on than to fetch by judging their tile again.
_FEW_VERTICES = 2000
# Where more of the islands than this lie beside seams, some of the rest nearly always have to be fetched.
_SHARE_BESIDE_SEAMS = 0.2
_SAMPLED_ISLANDS = 500


@dataclass
class Found:
    """What one rule found."""

    findings: Findings = field(default_factory=Findings)
    # Overlaps and gaps that are no wider than the tolerance.
    narrower: int = 0
    narrower_area: float = 0
    largest_narrower: list[Finding] = field(default_factory=list)

    def add(self, other: Found) -> None:
        self.findings.extend(other.findings)
        self.narrower += other.narrower
        self.narrower_area += other.narrower_area
        both = self.largest_narrower + other.largest_narrower
        self.largest_narrower = heapq.nlargest(SHOWN, both, key=attrgetter("size"))


@dataclass
class TileResult:
    """The findings of a tile, and what it could not settle. Owners here are fids."""

    found: defaultdict[str, Found] = field(default_factory=lambda: defaultdict(Found))
    outlines: Shapes = field(default_factory=lambda: np.empty(0, object))
    # The outlines that lie wholly inside the tile or, if those were held back, a point of each.
    islands: Shapes = field(default_factory=lambda: np.empty(0, object))
    held_back: Floats = field(default_factory=lambda: np.empty((0, 2)))
    # The edges along what was handed on.
    boundary_edges: Edges | None = None
    stretches: Stretches | None = None
    ids: dict[int, BusinessId] = field(default_factory=dict)

    # Pickle would encode and decode the islands one by one, which takes several times as long.
    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"islands": shapely.to_wkb(self.islands)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, islands=shapely.from_wkb(state["islands"]))


# Calls `judge_tile` on the tiles that have those numbers.
RunTiles = Callable[["CoverageRules", Sequence[int]], list[TileResult]]


@dataclass(frozen=True)
class CoverageRules:
    """Runs those of `measures`, by name, that compare features: tile by tile, and then across the tiles."""

    measures: Mapping[str, Measure]
    scale: MetricScale
    hand_on_islands: bool = False

    @property
    def tolerances(self) -> dict[str, float]:
        return {name: measure.metres for name, measure in self.measures.items()}

    @property
    def reach_m(self) -> float:
        return max(self.tolerances.get(rule, 0) for rule in ("gaps", "mismatched_edges"))

    @property
    def finest_m(self) -> float:
        """The tolerance to which arcs are followed."""
        return min(filter(None, self.tolerances.values()), default=0)

    def judge_tile(
        self, tile: Floats, geometries: Geometries, invalid: Bools, features: Features
    ) -> TileResult:
        """Judges one tile. The rows must be in fid order, and include all within `reach_m` of it."""
        result, curved = TileResult(), geometries.curved & measurable(geometries)
        if curved.any():
            geometries = arcs.with_fine_chords(geometries, curved, self.finest_m, self.scale)
            # Chords can cross where their arcs only touch.
            invalid = invalid & ~curved
            invalid[curved] = ~shapely.is_valid(geometries.shapes_at(curved))
        coverage = Coverage(geometries, invalid, self.tolerances.get("mismatched_edges", 0), self.scale)
        if not len(coverage.rings.rows):
            return result
        faces = faces_of(coverage, tile) if "gaps" in self.tolerances else None
        if faces:
            self._judge_gaps(result, coverage, faces, tile, features)
        if self.hand_on_islands:
            return result
        if "overlaps" in self.tolerances:
            for defects in overlaps(coverage, faces.suspect if faces else _suspect(coverage, tile), tile):
                self._note(result, "overlaps", defects, features)
        if "mismatched_edges" in self.tolerances:
            self._judge_mismatches(result, coverage, tile, features)
        return result

    def _judge_gaps(
        self, result: TileResult, coverage: Coverage, faces: Faces, tile: Floats, features: Features
    ) -> None:
        union = gaps.union_of_faces(coverage, faces)
        if union is None:
            union = shapely.union_all(coverage.shapes(coverage.rows))
        else:
            loops = faces.closed_loops
            defects = Defects(loops.gaps, self.scale.areas(loops.gaps), loops.gap_of, loops.rows)
            self._note(result, "gaps", defects, features)
        holes, outlines = gaps.take_gaps(np.array([union]), tile)
        defects = gaps.bordered(holes, coverage.edges, coverage.unshared.index, self.scale)
        self._note(result, "gaps", defects, features)

        bounds = shapely.bounds(outlines)
        inside = boxes.encloses(tile, bounds)
        result.outlines = outlines[boxes.meets(tile, bounds) & ~inside]
        wanted, alone = np.ones(len(outlines), dtype=bool), np.isinf(tile).all()
        few = shapely.get_num_coordinates(outlines[inside]).sum() < _FEW_VERTICES
        if not (self.hand_on_islands or alone or few):
            wanted = self._worth_handing_on(outlines, inside)
        result.islands = outlines[inside & wanted]
        result.held_back = shapely.get_coordinates(shapely.point_on_surface(outlines[inside & ~wanted]))
        # Most of a sound tile's outline lies outside the tile, where other tiles know better.
        on_boundary = boxes.meets(tile, coverage.unshared.index.boxes)
        has_inner_edges = (
            len(holes) or faces.closed_loops.gaps.row_count or len(faces.suspect) or len(result.held_back)
        )
        handed_on = np.r_[result.outlines, result.islands]
        # Where the outlines have most of the edges, it costs more to pick those out than to hand on the rest.
        if (
            has_inner_edges
            and not alone
            and 2 * shapely.get_num_coordinates(handed_on).sum() < on_boundary.sum()
        ):
            _, along = gaps.edges_along(handed_on, coverage.edges, coverage.unshared.index)
            on_boundary &= np.bincount(along, minlength=len(on_boundary)) > 0
        boundary_edges = coverage.edges.select(on_boundary)
        result.boundary_edges = boundary_edges._replace(
            owners=_hand_on(boundary_edges.owners, features, result)
        )

    def _worth_handing_on(self, outlines: Shapes, inside: Bools) -> Bools:
        """The outlines beside seams, or all of them if many of the islands, which are `inside`, are."""
        if not (metres := self.tolerances["gaps"]):
            return np.zeros(len(outlines), dtype=bool)
        islands = outlines[inside]
        if len(islands) > _SAMPLED_ISLANDS:
            corners = shapely.bounds(islands)[:, :2]
            central = np.abs(corners - np.median(corners, axis=0)).max(axis=1).argsort()[:_SAMPLED_ISLANDS]
            if seams.beside_seams(islands[central], metres, self.scale).mean() > _SHARE_BESIDE_SEAMS:
                return np.ones(len(outlines), dtype=bool)
        wanted = seams.beside_seams(outlines, metres, self.scale)
        wanted |= wanted[inside].mean() > _SHARE_BESIDE_SEAMS
        return wanted

    def _judge_mismatches(
        self, result: TileResult, coverage: Coverage, tile: Floats, features: Features
    ) -> None:
        metres = self.tolerances["mismatched_edges"]
        edges, neighbours = stretches_beside(coverage.edges, coverage.unshared.pairs, metres, self.scale)
        pairs = edges.owners, neighbours
        reaches = (within_reach(coverage.index.boxes[rows], metres, self.scale) for rows in pairs)
        settled = boxes.encloses(tile, boxes.common(*reaches))
        defects = mismatched_edges(Stretches(edges.select(settled), neighbours[settled]), metres, self.scale)
        self._note(result, "mismatched_edges", defects, features)
        ours = ~settled & boxes.owns(tile, *edges.middles)
        owners, others = (_hand_on(rows[ours], features, result) for rows in pairs)
        result.stretches = Stretches(edges.select(ours)._replace(owners=owners), others)

    def judge_all(self, count: int, run: RunTiles) -> Mapping[str, Found]:
        """All the findings of each rule. `run` calls `judge_tile` on those of the `count` tiles."""
        whole, tiles = TileResult(), run(self, range(count))
        for tile in tiles:
            for rule, found in tile.found.items():
                whole.found[rule].add(found)
        if any(tile.boundary_edges for tile in tiles):
            self._settle_gaps(whole, tiles, run)
        if several := [tile.stretches for tile in tiles if tile.stretches]:
            features = _handed_on(tiles)
            edges = _owned_by_row([some.edges for some in several], features)
            neighbours = features.fids.searchsorted(np.concatenate([some.neighbours for some in several]))
            defects = mismatched_edges(
                Stretches(edges, neighbours), self.tolerances["mismatched_edges"], self.scale
            )
            self._note(whole, "mismatched_edges", defects, features)
        return whole.found

    def _settle_gaps(self, whole: TileResult, tiles: list[TileResult], run: RunTiles) -> None:
        union = gaps.joined([tile.outlines for tile in tiles])
        pieces = np.concatenate([union, *(tile.islands for tile in tiles)])
        # The gaps that no tile could settle are holes across the tiles' sides, and spaces behind seams.
        holes, outlines = gaps.take_gaps(pieces, boxes.EVERYWHERE)
        metres, spaces = self.tolerances["gaps"], holes[:0]
        if metres and len(outlines):
            spaces = seams.gaps_behind_seams(outlines, metres, self.scale)
        if not len(found := np.r_[holes, spaces]):
            return
        if wanted := [number for number, tile in enumerate(tiles) if gaps.any_holds(found, tile.held_back)]:
            again = run(replace(self, hand_on_islands=True), wanted)
            fuller = dict(zip(wanted, again, strict=True))
            tiles = [fuller.get(number, tile) for number, tile in enumerate(tiles)]
            # What was held back lies beside no seam, so it can only be an island in these gaps.
            found, _ = gaps.without_islands(found, np.concatenate([tile.islands for tile in again]))
            holes, spaces = np.split(found, [len(holes)])
            found = np.r_[holes, spaces[wider_than(spaces, metres, self.scale)]]
        features = _handed_on(tiles)
        edges = _owned_by_row([tile.boundary_edges for tile in tiles if tile.boundary_edges], features)
        defects = gaps.bordered(found, edges, boxes.BoxIndex(edges.boxes), self.scale)
        self._note(whole, "gaps", defects, features)

    def _note(self, result: TileResult, rule: str, defects: Defects, features: Features) -> None:
        """Adds the defects to what `rule` has found, and counts the narrow ones apart."""
        found, measure = result.found[rule], self.measures[rule]
        if measure.by_width:
            wide = wider_than(defects.locations, measure.metres, self.scale)
            narrow, defects = defects.select(~wide), defects.select(wide)
            shown = narrow.select((-narrow.sizes).argsort().argsort() < SHOWN)
            largest = list(shown.findings(measure.message, features, self.scale))
            found.add(Found(Findings(), len(narrow.sizes), float(narrow.sizes.sum()), largest))
        found.findings.extend(defects.findings(measure.message, features, self.scale))


def _suspect(coverage: Coverage, tile: Floats) -> Floats:
    """Boxes around all possible overlaps. For scattered polygons, their own boxes are quicker than faces."""
    if coverage.is_scattered:
        return boxes.common(*coverage.index.boxes[coverage.index.pairs()])
    return faces_of(coverage, tile).suspect


def _hand_on(rows: Ints, features: Features, result: TileResult) -> Ints:
    """The fids of those rows, whose business ids are remembered for later."""
    distinct = np.unique(rows)
    result.ids.update(zip(features.fids[distinct].tolist(), features.ids(distinct), strict=True))
    return features.fids[rows]


def _handed_on(tiles: list[TileResult]) -> Features:
    ids = {fid: name for tile in tiles for fid, name in tile.ids.items()}
    fids = np.array(sorted(ids), np.int64)
    return Features(fids, lambda rows: [ids[fid] for fid in fids[rows].tolist()])


def _owned_by_row(several: list[Edges], features: Features) -> Edges:
    edges = Edges.joined(several)
    return edges._replace(owners=features.fids.searchsorted(edges.owners))
