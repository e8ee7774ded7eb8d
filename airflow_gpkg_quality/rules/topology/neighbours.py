"""The rules that compare features: judge each tile, then settle what lies across the tiles' sides."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import shapely

from airflow_gpkg_quality.findings import BusinessId, Findings
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.rules.topology import boxes, gaps
from airflow_gpkg_quality.rules.topology.dangles import dangles
from airflow_gpkg_quality.rules.topology.defects import Defects, Features
from airflow_gpkg_quality.rules.topology.edges import Edges
from airflow_gpkg_quality.rules.topology.fabric import Fabric
from airflow_gpkg_quality.rules.topology.ground import Ground
from airflow_gpkg_quality.rules.topology.mismatches import Stretches, mismatched_edges, stretches_beside
from airflow_gpkg_quality.rules.topology.overlaps import overlaps
from airflow_gpkg_quality.rules.topology.tiles import within_reach
from airflow_gpkg_quality.rules.topology.widths import wider_than


@dataclass
class Found:
    """What one rule found."""

    findings: Findings = field(default_factory=Findings)
    # Overlaps and gaps that are no wider than the tolerance.
    narrower: Findings = field(default_factory=Findings)
    narrower_area: float = 0

    def add(self, other: Found) -> None:
        self.findings.extend(other.findings)
        self.narrower.extend(other.narrower)
        self.narrower_area += other.narrower_area


@dataclass
class Judged:
    """The findings of some tiles, and what they could not settle. Owners here are fids."""

    found: defaultdict[str, Found] = field(default_factory=lambda: defaultdict(Found))
    outlines: list[Shapes] = field(default_factory=list)
    shores: list[Edges] = field(default_factory=list)
    stretches: list[Stretches] = field(default_factory=list)
    ids: dict[int, BusinessId] = field(default_factory=dict)


class Neighbours:
    """Runs the rules in `tolerances`, which gives each its metres."""

    def __init__(self, tolerances: Mapping[str, float], ground: Ground) -> None:
        self.tolerances, self.ground = tolerances, ground

    @property
    def reach_m(self) -> float:
        return max(self.tolerances.get(rule, 0) for rule in ("mismatched_edges", "dangles"))

    def judge_tile(self, tile: Floats, geometries: Geometries, invalid: Bools, features: Features) -> Judged:
        """The rows must be in fid order, and include every feature within `reach_m` of the tile."""
        judged = Judged()
        if "dangles" in self.tolerances:
            loose = dangles(geometries, tile, self.tolerances["dangles"], self.ground)
            self._note(judged, "dangles", loose, features)
        fabric = Fabric(geometries, invalid, self.tolerances.get("mismatched_edges", 0), self.ground)
        if len(fabric.rows):
            if "overlaps" in self.tolerances:
                self._note(judged, "overlaps", overlaps(fabric, tile), features)
            if "gaps" in self.tolerances:
                self._judge_gaps(judged, fabric, tile, features)
            if "mismatched_edges" in self.tolerances:
                self._judge_mismatches(judged, fabric, tile, features)
        return judged

    def _judge_gaps(self, judged: Judged, fabric: Fabric, tile: Floats, features: Features) -> None:
        holes, outlines = gaps.take_gaps(gaps.union_of(fabric), tile)
        self._note(
            judged, "gaps", gaps.bordered(holes, fabric.edges, fabric.edge_index, self.ground), features
        )
        if np.isinf(tile).all():
            return
        # Most of a sound tile's outline lies outside the tile, where other tiles know better.
        nearby = fabric.edges.select(boxes.BoxIndex(fabric.edges.boxes).meeting(tile[None])[1])
        _, along = gaps.edges_along(outlines, nearby, boxes.BoxIndex(nearby.boxes))
        shore = nearby.select(np.unique(along))
        judged.outlines.append(outlines)
        judged.shores.append(shore._replace(owners=_hand_on(shore.owners, features, judged)))

    def _judge_mismatches(self, judged: Judged, fabric: Fabric, tile: Floats, features: Features) -> None:
        metres = self.tolerances["mismatched_edges"]
        edges, neighbours = stretches_beside(fabric, metres)
        reaches = (
            within_reach(fabric.index.boxes[rows], metres, self.ground) for rows in (edges.owners, neighbours)
        )
        settled = boxes.encloses(tile, boxes.common(*reaches))
        defects = mismatched_edges(Stretches(edges.select(settled), neighbours[settled]), metres, self.ground)
        self._note(judged, "mismatched_edges", defects, features)
        ours = ~settled & boxes.owns(tile, *edges.middles)
        owners, others = (_hand_on(rows[ours], features, judged) for rows in (edges.owners, neighbours))
        judged.stretches.append(Stretches(edges.select(ours)._replace(owners=owners), others))

    def settle(self, tiles: Iterable[Judged]) -> Mapping[str, Found]:
        """All the findings of each rule."""
        whole = Judged()
        for tile in tiles:
            for rule, found in tile.found.items():
                whole.found[rule].add(found)
            whole.outlines += tile.outlines
            whole.shores += tile.shores
            whole.stretches += tile.stretches
            whole.ids |= tile.ids
        fids = np.array(sorted(whole.ids), np.int64)
        features = Features(fids, lambda rows: [whole.ids[fid] for fid in fids[rows].tolist()])

        def by_row(several: list[Edges]) -> Edges:
            edges = Edges.joined(several)
            return edges._replace(owners=fids.searchsorted(edges.owners))

        if whole.outlines:
            holes, _ = gaps.take_gaps(shapely.union_all(np.concatenate(whole.outlines)), boxes.EVERYWHERE)
            shore = by_row(whole.shores)
            self._note(
                whole, "gaps", gaps.bordered(holes, shore, boxes.BoxIndex(shore.boxes), self.ground), features
            )
        if whole.stretches:
            neighbours = fids.searchsorted(np.concatenate([some.neighbours for some in whole.stretches]))
            stretches = Stretches(by_row([some.edges for some in whole.stretches]), neighbours)
            defects = mismatched_edges(stretches, self.tolerances["mismatched_edges"], self.ground)
            self._note(whole, "mismatched_edges", defects, features)
        return whole.found

    def _note(self, judged: Judged, rule: str, defects: Defects, features: Features) -> None:
        found = judged.found[rule]
        if rule in ("overlaps", "gaps"):
            wide = wider_than(defects.places, self.tolerances[rule], self.ground)
            narrow, defects = defects.select(~wide), defects.select(wide)
            found.narrower.extend(narrow.findings(rule, features, self.ground))
            found.narrower_area += float(narrow.sizes.sum())
        found.findings.extend(defects.findings(rule, features, self.ground))


def _hand_on(rows: Ints, features: Features, judged: Judged) -> Ints:
    """The fids of those rows, whose business ids are remembered for later."""
    distinct = np.unique(rows)
    judged.ids.update(zip(features.fids[distinct].tolist(), features.ids(distinct), strict=True))
    return features.fids[rows]
