"""Run the topology measures on decoded geometries, whether they come from a file or from memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from airflow_gpkg_quality.errors import CannotJudge
from airflow_gpkg_quality.findings import Findings
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.spatial.boxes import BoxIndex, measurable
from airflow_gpkg_quality.spatial.coverage import arcs, feature_defects
from airflow_gpkg_quality.spatial.coverage.defects import Defects, Features, Measure
from airflow_gpkg_quality.spatial.coverage.neighbours import CoverageRules, Found, TileResult
from airflow_gpkg_quality.spatial.coverage.tiles import TILE_VERTICES, FeatureBounds, Tile, cut_into_tiles
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.workers import in_order


def require_units(metres: float, scale: MetricScale, geometries: Geometries | None = None) -> None:
    advice = f"so {metres:g} m cannot be measured in it; correct the CRS, or set tolerance_m to 0"
    if metres and not scale.known:
        raise CannotJudge(f"the units of the layer's CRS are not known, {advice}")
    if metres and geometries and scale.contradicted_by(geometries.bounds[measurable(geometries)]):
        raise CannotJudge(f"the layer's CRS is in degrees but it has latitudes beyond 90, {advice}")


def judge_features(measure: Measure, geometries: Geometries, features: Features, scale: MetricScale) -> Found:
    """Runs a measure that needs no other feature, which is the function of its name in `feature_defects`."""
    find: Callable[[Geometries, float, MetricScale], Defects] = getattr(feature_defects, measure.name)
    metres, curved = measure.metres, geometries.curved & (measure.fine_arcs != "none")
    require_units(metres, scale, geometries)
    if curved.any():
        curved &= measurable(geometries)
        if measure.fine_arcs == "lines":
            curved[geometries.vertices.rows[geometries.vertices.shells]] = False
    if not curved.any():
        return Found(find(geometries, metres, scale).findings(measure.message, features, scale))
    findings = Findings()
    portions = arcs.chord_counts(geometries, curved, metres, scale).cumsum() // TILE_VERTICES
    for rows in np.split(np.arange(len(curved)), np.flatnonzero(np.diff(portions)) + 1):
        fine = arcs.with_fine_chords(Geometries(arcs.blobs_at(geometries, rows)), curved[rows], metres, scale)
        defects = find(fine, metres, scale)
        findings.extend(defects._replace(rows=rows[defects.rows]).findings(measure.message, features, scale))
    return Found(findings)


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
    """Runs the measures that compare features. `load` reads the rows that have some fids, in fid order."""
    if not any(len(some.fids) for some in several):
        return defaultdict(Found)
    bounds = FeatureBounds.joined(several)
    tiles = list(cut_into_tiles(bounds))

    def judge(rules: CoverageRules, tile: Tile, windows: Floats | None) -> TileResult:
        members = tile.members
        if windows is not None:
            _, meeting = BoxIndex(bounds.sides[:, members].T.astype(np.float64)).meeting(windows)
            members = members[np.unique(meeting)]
        fids = bounds.fids[members]
        geometries, features = load(fids)
        invalid = np.isin(features.fids, fids[bounds.invalid[members]])
        return rules.judge_tile(tile.box, geometries, invalid, features)

    def run(rules: CoverageRules, windows: Mapping[int, Floats | None]) -> list[TileResult]:
        tasks = [partial(judge, rules, tiles[number], some) for number, some in windows.items()]
        if min(workers, len(tasks)) == 1:
            return [task() for task in tasks]
        return list(in_order(tasks, seconds, workers))

    return coverage_rules.judge_all(len(tiles), run)
