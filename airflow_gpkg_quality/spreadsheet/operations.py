"""The operations that come with the package. Their parameters, messages and details are digital-land's."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import shapely
from pydantic import BeforeValidator, NonNegativeInt

from airflow_gpkg_quality.contract.setting import one_of
from airflow_gpkg_quality.errors import LimitError
from airflow_gpkg_quality.findings import SHOWN, Finding, show
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints, Shapes
from airflow_gpkg_quality.rules.relations.boundaries import NO_MATCH
from airflow_gpkg_quality.rules.relations.keys import key_of, keys_of
from airflow_gpkg_quality.rules.relations.sizes import amounts, distances
from airflow_gpkg_quality.spreadsheet.dataset import Dataset
from airflow_gpkg_quality.spreadsheet.outcome import Result
from airflow_gpkg_quality.spreadsheet.plans import check_fields_required_after_plan_event

_COMPARISONS = {
    "equals_to": operator.eq,
    "not_equal_to": operator.ne,
    "greater_than": operator.gt,
    "greater_than_or_equal_to": operator.ge,
    "less_than": operator.lt,
    "less_than_or_equal_to": operator.le,
}
_NONE_WANTED = (("equals_to", 0), ("less_than_or_equal_to", 0), ("less_than", 1))
_RELATIONS = {
    "within": "is within",
    "intersects": "intersects",
    "not_intersects": "lies outside",
    "centroid_within": "has its centroid in",
}
_MATCHES = ("complete", "single", "any")
_MATCHING_SHARE = 0.95
# An overlap smaller than this share of the smaller shape is a shared edge that rounding has bent.
_TOUCHING_SHARE = 1e-9
_MOST_PAIRS = 1_000_000
_SHAPES_AT_ONCE = 256


def count_lpa_boundary(
    dataset: Dataset,
    lpa: Annotated[str, BeforeValidator(key_of)],
    expected: NonNegativeInt,
    organisation_entity: int | None = None,
    comparison_rule: Annotated[str, one_of(*_COMPARISONS)] = "equals_to",
    geometric_relation: Annotated[str, one_of(*_RELATIONS)] = "within",
) -> Result:
    """Count the entities that stand in that relation to a local planning authority's boundary."""
    boundary = int(dataset.boundaries.codes_of([lpa])[0])
    shape = None if boundary == NO_MATCH else dataset.boundaries.shapes[boundary]
    if shape is None or shape.is_empty:
        return Result(False, f"there is no boundary for the local planning authority {show(lpa)}", {})
    rows = dataset.rows_of(organisation_entity)
    related = dataset.related(geometric_relation.removeprefix("not_"), boundary)
    if geometric_relation == "not_intersects":
        found = np.setdiff1d(rows[dataset.has_location[rows]], related, assume_unique=True)
    else:
        found = related if organisation_entity is None else np.intersect1d(rows, related, assume_unique=True)
    fault = f"it {_RELATIONS[geometric_relation]} the boundary of {lpa}"
    result = _counted(dataset, found, len(rows), expected, comparison_rule, fault, shape)
    if (comparison_rule, expected) not in _NONE_WANTED or "within" in geometric_relation or not len(found):
        return result
    shapes = np.where(shapely.is_missing(dataset.shapes[found]), dataset.points[found], dataset.shapes[found])
    if geometric_relation == "intersects":
        sizes = amounts(shapely.intersection(shapes, shape), dataset.scale)
    else:
        sizes = distances(np.full(len(shapes), shape), shapes, dataset.scale)
    sized = zip(result.findings or (), sizes.tolist(), strict=True)
    return result._replace(findings=[finding._replace(size=size) for finding, size in sized])


def count_deleted_entities(
    dataset: Dataset, expected: NonNegativeInt, organisation_entity: int | None = None
) -> Result:
    """Count the organisation's entities that are not among the active ones."""
    active, rows = dataset.active, dataset.rows_of(organisation_entity)
    columns = [dataset.entities, *([dataset.organisation_entities] if active.by_organisation else [])]
    keys = keys_of(*([cells[row] for row in rows.tolist()] for cells in columns))
    found = rows[np.array([key not in active.keys for key in keys], dtype=bool)]
    return _counted(dataset, found, len(rows), expected, "equals_to", "it is no longer active")


def _counted(
    dataset: Dataset,
    found: Ints,
    checked: int,
    expected: int,
    comparison: str,
    fault: str,
    place: shapely.Geometry | None = None,
) -> Result:
    entities = [dataset.entities[row] for row in found.tolist()]
    passed = _COMPARISONS[comparison](len(found), expected)
    message = f"there were {len(found)} entities found"
    details = {"actual": len(found), "expected": expected, "entities": entities}
    if (comparison, expected) in _NONE_WANTED:
        findings = [dataset.finding(row, fault) for row in found.tolist()]
        return Result(passed, message, details, findings, checked)
    # No single entity is to blame for a wrong total.
    wanted = "" if comparison == "equals_to" else f"{comparison.replace('_', ' ')} "
    finding = Finding(f"{message}; expected {wanted}{expected}", other_ids=tuple(entities[:SHOWN]))
    if place and not passed:
        finding = finding._replace(at=place.point_on_surface().coords[0], place=place.wkb)
    return Result(passed, message, details, [] if passed else [finding], 1)


def duplicate_geometry_check(
    dataset: Dataset, spatial_field: Annotated[str, one_of("geometry", "point")]
) -> Result:
    """Find pairs of entities at one point, or whose geometries do more than touch."""
    shapes = dataset.shapes if spatial_field == "geometry" else dataset.points
    firsts, seconds = _meeting(shapes)
    shared = shapely.intersection(shapes[firsts], shapes[seconds])
    kinds = _kinds_of_match(shapes[firsts], shapes[seconds], shared)
    sizes = amounts(shared, dataset.scale).tolist()
    entities, organisations = dataset.entities, dataset.organisation_entities
    matches: dict[str, list[dict[str, Any]]] = {kind: [] for kind in _MATCHES}
    findings = []
    for pair in np.flatnonzero(kinds < len(_MATCHES)).tolist():
        a, b = sorted((int(firsts[pair]), int(seconds[pair])), key=lambda row: _in_order(entities[row]))
        kind = _MATCHES[kinds[pair]]
        matches[kind].append(
            {
                "entity_a": entities[a],
                "organisation_entity_a": organisations[a],
                "entity_b": entities[b],
                "organisation_entity_b": organisations[b],
            }
        )
        other = dataset.finding(b, "")
        findings.append(
            dataset.finding(a, f"{kind} match with entity {show(other.id)}")._replace(
                place=shared[pair].wkb, size=sizes[pair], other_fids=(other.fid or 0,), other_ids=(other.id,)
            )
        )
    complete, single, others = (len(matches[kind]) for kind in _MATCHES)
    message = f"There are {complete} complete matches"
    message += f", {single} single matches and {others} any matches" if spatial_field == "geometry" else ""
    message = message if findings else "There are no duplicate geometries/points"
    details = {"actual": len(findings), "expected": 0} | {
        f"{kind}_matches": matches[kind] for kind in _MATCHES
    }
    return Result(not findings, f"{message} in the dataset", details, findings, len(shapes))


def _in_order(entity: Any) -> tuple[int, Any]:
    key = str(key_of(entity))
    return (0, int(key)) if key.isdecimal() else (1, key)


def _meeting(shapes: Shapes) -> tuple[Ints, Ints]:
    tree, pairs, count = shapely.STRtree(shapes), [np.empty((2, 0), np.int64)], 0
    for start in range(0, len(shapes), _SHAPES_AT_ONCE):
        found = tree.query(shapes[start : start + _SHAPES_AT_ONCE])
        found[0] += start
        found = found[:, found[0] < found[1]]
        found = found[:, shapely.relate_pattern(shapes[found[0]], shapes[found[1]], "T********")]
        pairs.append(found[:, np.lexsort(found[::-1])])
        if (count := count + found.shape[1]) > _MOST_PAIRS:
            raise LimitError(f"more than {_MOST_PAIRS:,} pairs of entities overlap, which is the limit")
    firsts, seconds = np.concatenate(pairs, axis=1)
    return firsts, seconds


def _kinds_of_match(firsts: Shapes, seconds: Shapes, shared: Shapes) -> Ints:
    """A position in `_MATCHES` for each pair, or one past them for a pair that only touches."""
    areas, overlaps = np.array([shapely.area(firsts), shapely.area(seconds)]), shapely.area(shared)
    kinds: Ints = 2 - (overlaps > _MATCHING_SHARE * areas).sum(axis=0)
    without_area = (areas == 0).all(axis=0)
    kinds[without_area] = np.where(shapely.equals(firsts[without_area], seconds[without_area]), 0, 2)
    kinds[overlaps < _TOUCHING_SHARE * areas.min(axis=0)] = len(_MATCHES)
    return kinds


BUILT_IN: dict[str, Callable[..., Result]] = {
    "count_lpa_boundary": count_lpa_boundary,
    "count_deleted_entities": count_deleted_entities,
    "duplicate_geometry_check": duplicate_geometry_check,
    "check_fields_required_after_plan_event": check_fields_required_after_plan_event,
}
# The key of the contract without which an operation cannot run.
NEEDS: dict[object, str] = {
    count_lpa_boundary: "boundaries",
    count_deleted_entities: "active_entities",
}
