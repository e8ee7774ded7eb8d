"""Merge the features that have the same values in some columns."""

from __future__ import annotations

import math
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import shapely

from airflow_gpkg_quality.errors import InputError
from airflow_gpkg_quality.geopackage.batches import BATCH_ROWS, Selection, read_batches
from airflow_gpkg_quality.geopackage.geometry import Geometries, wkb
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Shapes
from airflow_gpkg_quality.geopackage.types import is_kind_of
from airflow_gpkg_quality.spatial.parts import as_multiparts, clean_parts, gathered
from airflow_gpkg_quality.steps.aggregation import Aggregation, Aggregations, read_aggregations
from airflow_gpkg_quality.steps.editing import Edit, editing
from airflow_gpkg_quality.steps.ordinates import build, carry_over, coordinates, is_uniform
from airflow_gpkg_quality.steps.patch import Patch
from airflow_gpkg_quality.steps.result import StepResult
from airflow_gpkg_quality.storage import Location


def dissolve(
    source: Location,
    target: Location,
    *,
    by: str | Sequence[str] = (),
    aggregations: Aggregations | None = None,
    layer: str | None = None,
    id_column: str | None = None,
    ledger: Location | None = None,
) -> StepResult:
    """Write a copy of `source` in which `layer` has one row for each combination of values in `by`.

    NULL is a value like any other, and without `by` all rows merge. A group keeps the fid of its first row,
    and that row's values in the columns that `aggregations` does not name. `{"area": "sum"}` replaces a
    column's values, and `{"parcels": ("count", "id")}` fills a column from another, adding it if need be.
    """
    with editing(source, target, layer, id_column, ledger) as edit:
        opened = edit.source
        keys = [opened.column(name).name for name in ([by] if isinstance(by, str) else by or ())]
        wanted = read_aggregations(opened, aggregations or {}, keys)
        cells: dict[str, list[Any]] = {one.column.name: [] for one in wanted}
        fids: list[int] = []
        by_key: dict[tuple[Any, ...], list[int]] = {}
        for batch in read_batches(opened.package.connection, opened.layer, [*keys, *cells], geometry=False):
            values = zip(*map(batch.stored, keys), strict=True) if keys else [()] * len(batch)
            for position, key in enumerate(values, len(fids)):
                by_key.setdefault(key, []).append(position)
            fids += batch.fids.tolist()
            for name, stored in cells.items():
                stored += batch.stored(name)
        groups = list(by_key.values())
        results = [one.over(cells[one.column.name], fids, groups) for one in wanted]

        chunks = _chunks([[fids[position] for position in group] for group in groups])
        edit.apply(opened.side_by_side([partial(_merge, edit, chunk) for chunk in chunks]))
        # Whether a group falls apart depends on the day's data, and the layer's type must not.
        edit.new_types.add("GeometryCollection")
        edit.counts["rows_with_null_key"] = sum(len(group) for key, group in by_key.items() if None in key)
        leaders = [fids[group[0]] for group in groups]
        edit.changed.update(fid for fid, group in zip(leaders, groups, strict=True) if len(group) > 1)
        for one, combined in zip(wanted, results, strict=True):
            _store(edit, one, list(zip(leaders, combined, strict=True)))

        named = {
            name.casefold()
            for name in (*keys, *(one.output for one in wanted), opened.layer.fid_column)
            if name
        }
        if others := [column.name for column in opened.layer.columns if column.name.casefold() not in named]:
            edit.notes.append(f"each group has its first row's value in: {', '.join(others)}")
        return edit.commit(
            "dissolve",
            {"by": [*keys], "aggregations": {one.output: [one.function, one.column.name] for one in wanted}},
        )


def _chunks(groups: list[list[int]]) -> Iterator[list[list[int]]]:
    chunk: list[list[int]] = []
    rows = 0
    for group in groups:
        chunk.append(group)
        rows += len(group)
        if rows >= BATCH_ROWS:
            yield chunk
            chunk, rows = [], 0
    if chunk:
        yield chunk


def _merge(edit: Edit, groups: list[list[int]]) -> Patch:
    source = edit.source
    fids = np.sort(np.concatenate(groups))
    batches = read_batches(source.package.connection, source.layer, (), Selection(fids=fids.tolist()))
    blobs = [blob for batch in batches for blob in batch.stored(source.geometry.name)]
    geometries = Geometries(blobs)
    patch = Patch(fids, geometries, edit.srs_id)
    patch.note("without_geometry", geometries.null | geometries.empty)
    faults = geometries.problems | {row: fault[0] for row, fault in geometries.faults.items()}
    patch.note("invalid", list(geometries.faults))
    occupied = ~(geometries.null | geometries.empty)
    ordinates = np.c_[geometries.has_z, geometries.has_m]

    leaders, unions = [], []
    for group in groups:
        if len(group) == 1:
            continue
        rows = np.searchsorted(fids, group)
        patch.removed[rows[1:]] = True
        members = rows[occupied[rows]]
        if len(members) == 1:
            patch.put_blobs(rows[:1], [blobs[members[0]]], geometries.bounds[members])
        elif unfit := {row: faults[row] for row in members.tolist() if row in faults}:
            patch.refuse("invalid or unreadable geometries to merge; run the repair step first", unfit)
        elif len(members):
            shapes, has = geometries.shapes[members], ordinates[members]
            patch.linearise(members, geometries)
            if not has.any():
                union = _union(shapes, float(geometries.areas[members].sum()))
            elif (mixed := has.any(axis=0) & ~has.all(axis=0)).any():
                patch.refuse_lost(members, ~has & mixed, "it has none, and others in its group do")
                continue
            else:
                union, lost = _union_in_space(shapes)
                why = "its group's faces disagree where they meet, or would lose a ridge or a summit"
                patch.refuse_lost(members, has & lost, why)
            leaders.append(rows[0])
            unions.append(union)
    if leaders:
        merged = np.array(unions, dtype=object)
        if is_kind_of(edit.table.declared_type, "GeometryCollection"):
            merged = as_multiparts(merged)
        patch.put_shapes(np.array(leaders), merged, geometries.types[leaders])
    return patch


def _union_in_space(shapes: Shapes) -> tuple[shapely.Geometry, Bools]:
    """The union of shapes that have Z or M, and for both whether it fails to keep them."""
    parts, lost = clean_parts(shapes)[0], np.zeros(2, dtype=bool)
    polygonal = shapely.get_dimensions(parts) == 2
    polygons, others = parts[polygonal], parts[~polygonal]
    if not shapely.is_valid(polygons).all():  # Walls, which have no area in plan.
        return shapes[0], ~lost
    if len(others) and is_uniform(others):
        values = coordinates(others[:1])[0][0, 2:]
        plans = clean_parts(np.array([shapely.union_all(shapely.force_2d(others))]))[0]
        kinds = np.where(shapely.get_dimensions(plans), wkb.LINESTRING, wkb.POINT).tolist()
        runs = [np.c_[xy, np.tile(values, (len(xy), 1))] for xy in map(shapely.get_coordinates, plans)]
        united = [build(kind, [run], others[0]) for kind, run in zip(kinds, runs, strict=True)]
    else:
        # What meets in plan may pass above or below, so nothing is split and only exact copies merge.
        united = list(dict(zip(shapely.to_wkb(others, output_dimension=4), others, strict=True)).values())
    if len(polygons):
        plan = _union(shapely.force_2d(polygons), float(shapely.area(polygons).sum()))
        surface, (lost,) = carry_over(np.array([shapely.geometrycollections(polygons)]), np.array([plan]))
        united = [*clean_parts(surface)[0], *united]
    return gathered(united), lost


def _union(shapes: Shapes, area: float) -> shapely.Geometry:
    polygonal = np.isin(
        shapely.get_type_id(shapes), (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
    )
    if polygonal.all():
        # Dropping shared edges is far quicker than an overlay, and right if nothing overlaps or mismatches.
        # If something does, the result is invalid or its area is not the sum of the areas.
        with suppress(shapely.errors.GEOSException):
            quick = shapely.coverage_union_all(shapes)
            if math.isclose(quick.area, area, rel_tol=1e-12) and quick.is_valid:
                return quick
    return shapely.union_all(shapes)


def _store(edit: Edit, aggregation: Aggregation, values: list[tuple[int, Any]]) -> None:
    existing, declared = edit.source.layer.column(aggregation.output), aggregation.declared
    name = existing.name if existing else aggregation.output
    if existing is None:
        edit.table.add_column(name, declared)
    elif existing.declared.upper() != declared.upper():
        edit.table.retype(name, declared)
        edit.notes.append(
            f"{name} went from {existing.declared} to {declared}, to hold a {aggregation.function}"
        )
    try:
        edit.table.update(name, values)
    except sqlite3.IntegrityError as error:
        raise InputError(
            f"the {aggregation.function} of {aggregation.column.name} does not fit {name}: {error}. "
            f"Give it a new column, as in {{'new_name': {(aggregation.function, aggregation.column.name)}}}"
        ) from error
