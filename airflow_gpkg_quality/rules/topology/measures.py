"""The topology rules for shapes in memory, without a file or a contract."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyproj

from airflow_gpkg_quality.contract.classes import DEFAULT_TOLERANCE_M, NEAR_MISS_M, SHIPPED
from airflow_gpkg_quality.contract.network import Z_TOLERANCE_M
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.findings import business_id
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.rules.topology.judging import (
    bounds_of,
    judge_coverage,
    judge_features,
    require_units,
)
from airflow_gpkg_quality.rules.topology.network.links import Links
from airflow_gpkg_quality.rules.topology.network.rules import NetworkRule
from airflow_gpkg_quality.rules.topology.rules import BY_NAME
from airflow_gpkg_quality.spatial.coverage import arcs
from airflow_gpkg_quality.spatial.coverage.defects import Features
from airflow_gpkg_quality.spatial.coverage.neighbours import CoverageRules, Found
from airflow_gpkg_quality.spatial.network import building
from airflow_gpkg_quality.spatial.network.lines import Tolerances
from airflow_gpkg_quality.spatial.network.reading import Rows
from airflow_gpkg_quality.spatial.scale import MetricScale

_OF_ANY_CLASS = tuple(name for name in BY_NAME if any(name in rules for rules in SHIPPED.values()))


def find_defects(
    shapes: Any,
    rules: Iterable[str] = _OF_ANY_CLASS,
    *,
    crs: Any = None,
    tolerance_m: float = DEFAULT_TOLERANCE_M,
    ids: Sequence[object] | None = None,
) -> dict[str, Found]:
    """What each of `rules`, such as "overlaps", finds in shapely geometries, of which None is NULL.

    A finding's `fid` is a position in `shapes`. `crs` is anything that pyproj takes. Raises `CannotJudge`
    if a rule needs metres and the units are not known. `shapes` may also be `Geometries`, which keep arcs.
    By default the rules are those of the shipped classes. A near miss is always one of less than 1 m.
    """
    rules = list(rules)
    if unknown := sorted(set(rules) - BY_NAME.keys()):
        raise UsageError(f"{unknown[0]!r} is not a topology rule; there is {', '.join(BY_NAME)}")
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
    of_lines = {name: kind for name in rules if issubclass(kind := BY_NAME[name], NetworkRule)}
    measures = {name: BY_NAME[name].measure_at(tolerance_m) for name in rules if name not in of_lines}
    together = {name: one for name, one in measures.items() if BY_NAME[name].compares_features}
    found = {
        name: judge_features(one, geometries, features, scale)
        for name, one in measures.items()
        if name not in together
    }
    if together:
        coverage = CoverageRules(together, scale)
        compared = judge_coverage(coverage, [bounds_of(geometries, features.fids, coverage)], load)
        found |= {name: compared[name] for name in together}

    def rows(fids: Ints) -> Rows:
        return Rows(fids, load(fids)[0], np.zeros_like(fids))

    for search in {kind.search for kind in of_lines.values()}:
        kinds = {name: kind for name, kind in of_lines.items() if kind.search == search}
        tolerances = Tolerances(scale, tolerance_m, Z_TOLERANCE_M, NEAR_MISS_M * ("near_misses" in kinds))
        require_units(tolerance_m or tolerances.miss_m, scale, geometries)
        network = building.build_network(
            [building.bounds_of(geometries, features.fids, tolerances)],
            rows,
            tolerances,
            building.Search[search],
        )
        links = Links(network, rows, np.array(features.ids(network.fids), object))
        found |= {
            name: Found(links.findings(kind.defects(links), kind.message)) for name, kind in kinds.items()
        }
    return found
