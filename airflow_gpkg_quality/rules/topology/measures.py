"""Every topology measure behind one door, for a layer in a file and for shapes in memory alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyproj

from airflow_gpkg_quality.contract.classes import DEFAULT_TOLERANCE_M, SEVERITIES, WITHOUT_TOLERANCE
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.findings import Findings, business_id
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.rules.base import CannotJudge
from airflow_gpkg_quality.spatial.boxes import measurable
from airflow_gpkg_quality.spatial.coverage import arcs, feature_defects
from airflow_gpkg_quality.spatial.coverage.defects import Defects, Features
from airflow_gpkg_quality.spatial.coverage.neighbours import CoverageRules, Found, TileResult
from airflow_gpkg_quality.spatial.coverage.tiles import TILE_VERTICES, FeatureBounds, Tile, cut_into_tiles
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.workers import in_order

_FEATURE_RULES: dict[str, Callable[[Geometries, float, MetricScale], Defects]] = {
    "self_intersections": lambda geometries, *_: feature_defects.self_intersections(geometries),
    "slivers": feature_defects.slivers,
    "duplicate_vertices": lambda geometries, *_: feature_defects.duplicate_vertices(geometries),
}


def find_defects(
    shapes: Any,
    rules: Iterable[str] = tuple(SEVERITIES),
    *,
    crs: Any = None,
    tolerance_m: float = DEFAULT_TOLERANCE_M,
    ids: Sequence[object] | None = None,
) -> dict[str, Found]:
    """What each of `rules`, such as "overlaps", finds in shapely geometries, of which None is NULL.

    A finding's `fid` is a position in `shapes`. `crs` is anything that pyproj takes. Raises `CannotJudge`
    if a rule needs metres and the units are not known. `shapes` may also be `Geometries`, which keep arcs.
    """
    tolerances = {rule: 0 if rule in WITHOUT_TOLERANCE else tolerance_m for rule in rules}
    if unknown := sorted(tolerances.keys() - SEVERITIES.keys()):
        raise UsageError(f"{unknown[0]!r} is not a topology rule; there is {', '.join(SEVERITIES)}")
    if not 0 <= tolerance_m < np.inf:
        raise UsageError(f"tolerance_m must be 0 or more, not {tolerance_m}")
    scale = MetricScale(None if crs is None else pyproj.CRS.from_user_input(crs))
    array = shapes if isinstance(shapes, Geometries) else np.array(shapes, dtype=object)
    names = None if ids is None else list(ids)

    def load(fids: Ints) -> tuple[Geometries, Features]:
        def named(rows: Ints) -> list[Any]:
            return [names and business_id(names[fid]) for fid in fids[rows].tolist()]

        if isinstance(array, Geometries):
            return Geometries(arcs.blobs_at(array, fids)), Features(fids, named)
        return Geometries.from_shapes(array[fids]), Features(fids, named)

    geometries, features = load(np.arange(len(array)))
    found = {
        rule: Found(judge_features(rule, geometries, features, tolerances.pop(rule), scale))
        for rule in _FEATURE_RULES
        if rule in tolerances
    }
    if tolerances:
        coverage_rules = CoverageRules(tolerances, scale)
        together = judge_coverage(
            coverage_rules, [bounds_of(geometries, features.fids, coverage_rules)], load
        )
        found |= {rule: together[rule] for rule in tolerances}
    return found


def require_units(metres: float, scale: MetricScale, geometries: Geometries | None = None) -> None:
    advice = f"so {metres:g} m cannot be measured in it; correct the CRS, or set tolerance_m to 0"
    if metres and not scale.known:
        raise CannotJudge(f"the units of the layer's CRS are not known, {advice}")
    if metres and geometries and scale.contradicted_by(geometries.bounds[measurable(geometries)]):
        raise CannotJudge(f"the layer's CRS is in degrees but it has latitudes beyond 90, {advice}")


def judge_features(
    rule: str, geometries: Geometries, features: Features, metres: float, scale: MetricScale
) -> Findings:
    """For the rules that need no other feature."""
    require_units(metres, scale, geometries)
    curved = geometries.curved & (rule != "duplicate_vertices")
    if curved.any():
        curved &= measurable(geometries)
        if rule == "self_intersections":
            # For a polygon, validity already tells a fault of its arcs from one of their chords.
            curved &= ~np.isin(np.arange(len(curved)), geometries.vertices.rows[geometries.vertices.shells])
    if not curved.any():
        return _FEATURE_RULES[rule](geometries, metres, scale).findings(rule, features, scale)
    findings = Findings()
    portions = arcs.chord_counts(geometries, curved, metres, scale).cumsum() // TILE_VERTICES
    for rows in np.split(np.arange(len(curved)), np.flatnonzero(np.diff(portions)) + 1):
        fine = arcs.with_fine_chords(Geometries(arcs.blobs_at(geometries, rows)), curved[rows], metres, scale)
        defects = _FEATURE_RULES[rule](fine, metres, scale)
        findings.extend(defects._replace(rows=rows[defects.rows]).findings(rule, features, scale))
    return findings


def bounds_of(geometries: Geometries, fids: Ints, coverage_rules: CoverageRules) -> FeatureBounds:
    require_units(max(coverage_rules.tolerances.values()), coverage_rules.scale, geometries)
    curved = geometries.curved & measurable(geometries)
    chords = arcs.chord_counts(geometries, curved, coverage_rules.finest_m, coverage_rules.scale)
    return FeatureBounds.of(geometries, fids, coverage_rules.reach_m, coverage_rules.scale, chords)


def judge_coverage(
    coverage_rules: CoverageRules,
    several: list[FeatureBounds],
    load: Callable[[Ints], tuple[Geometries, Features]],
    *,
    workers: int = 1,
    seconds: float = 0,
) -> Mapping[str, Found]:
    """For the rules that compare features. `load` gives the rows that have those fids, in fid order."""
    if not any(len(some.fids) for some in several):
        return defaultdict(Found)
    bounds = FeatureBounds.joined(several)
    tiles = list(cut_into_tiles(bounds))

    def judge(rules: CoverageRules, tile: Tile) -> TileResult:
        fids = bounds.fids[tile.members]
        geometries, features = load(fids)
        invalid = np.isin(features.fids, fids[bounds.invalid[tile.members]])
        return rules.judge_tile(tile.box, geometries, invalid, features)

    def run(rules: CoverageRules, numbers: Sequence[int]) -> list[TileResult]:
        tasks = [partial(judge, rules, tiles[number]) for number in numbers]
        if min(workers, len(tasks)) == 1:
            return [task() for task in tasks]
        return list(in_order(tasks, seconds, workers))

    return coverage_rules.judge_all(len(tiles), run)
