"""The rules that compare features: judge each tile, then settle what lies across the tiles' sides."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter

import numpy as np
import shapely

from airflow_gpkg_quality.findings import SHOWN, BusinessId, Finding, Findings
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.boxes import measurable
from airflow_gpkg_quality.spatial.coverage import arcs, gaps, shores
from airflow_gpkg_quality.spatial.coverage.defects import Defects, Features, Measure
from airflow_gpkg_quality.spatial.coverage.faces import Faces, faces_of
from airflow_gpkg_quality.spatial.coverage.mismatches import Stretches, mismatched_edges, stretches_beside
from airflow_gpkg_quality.spatial.coverage.overlaps import overlaps
from airflow_gpkg_quality.spatial.coverage.polygons import Coverage
from airflow_gpkg_quality.spatial.coverage.tiles import within_reach
from airflow_gpkg_quality.spatial.edges import Edges
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.widths import wider_than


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
    shore: shores.Shore | None = None
    behind_seams: Defects | None = None
    stretches: Stretches | None = None
    ids: dict[int, BusinessId] = field(default_factory=dict)


# Calls `judge_tile` on the tiles of those numbers. Boxes limit a tile to the features that meet them.
RunTiles = Callable[["CoverageRules", Mapping[int, Floats | None]], list[TileResult]]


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
        holes, behind_seams, shore = shores.gaps_in_tile(
            coverage, faces, tile, self.tolerances["gaps"], hold_back=not self.hand_on_islands
        )
        for defects in holes:
            self._note(result, "gaps", defects, features)
        fids = _hand_on(behind_seams.rows, features, result)
        result.behind_seams = behind_seams.packed()._replace(rows=fids)
        shore.edges = shore.edges._replace(owners=_hand_on(shore.edges.owners, features, result))
        result.shore = shore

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
        whole, tiles = TileResult(), run(self, dict.fromkeys(range(count)))
        for tile in tiles:
            for rule, found in tile.found.items():
                whole.found[rule].add(found)
        if any(tile.shore for tile in tiles):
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
        ashore = {number: tile.shore for number, tile in enumerate(tiles) if tile.shore}
        numbers, again = list(ashore), list[TileResult]()

        def fetch(windows: Mapping[int, Floats]) -> list[shores.Shore]:
            wanted = {numbers[position]: some for position, some in windows.items()}
            again.extend(run(replace(self, hand_on_islands=True), wanted))
            return [tile.shore for tile in again if tile.shore]

        found, edges, standing = shores.gaps_across_tiles(
            [*ashore.values()], self.tolerances["gaps"], self.scale, fetch
        )
        features, message = _handed_on([*tiles, *again]), self.measures["gaps"].message
        for number, stand in zip(numbers, standing, strict=True):
            if stand.any() and (defects := tiles[number].behind_seams):
                defects = defects._replace(rows=features.fids.searchsorted(defects.rows)).select(stand)
                whole.found["gaps"].findings.extend(defects.findings(message, features, self.scale))
        if len(found):
            edges = _owned_by_row([edges], features)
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
    distinct = np.flatnonzero(np.bincount(rows))
    result.ids.update(zip(features.fids[distinct].tolist(), features.ids(distinct), strict=True))
    return features.fids[rows]


def _handed_on(tiles: list[TileResult]) -> Features:
    ids = {fid: name for tile in tiles for fid, name in tile.ids.items()}
    fids = np.array(sorted(ids), np.int64)
    return Features(fids, lambda rows: [ids[fid] for fid in fids[rows].tolist()])


def _owned_by_row(several: list[Edges], features: Features) -> Edges:
    edges = Edges.joined(several)
    return edges._replace(owners=features.fids.searchsorted(edges.owners))
