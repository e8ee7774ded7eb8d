"""Repair a layer: make its invalid geometries valid, or mend the way in which its features meet."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Literal, get_args

import numpy as np
import shapely

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Geometries, wkb
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Shapes
from airflow_gpkg_quality.spatial.parts import clean_parts
from airflow_gpkg_quality.steps.editing import Edit, editing
from airflow_gpkg_quality.steps.in_kind import apply_in_kind
from airflow_gpkg_quality.steps.ordinates import coordinates, has_ordinates
from airflow_gpkg_quality.steps.patch import Patch
from airflow_gpkg_quality.steps.result import StepResult
from airflow_gpkg_quality.steps.source import require_metres
from airflow_gpkg_quality.storage import Location

Method = Literal["structure", "linework"]
DEFAULT_TOLERANCE_M = 1.0
# The methods that mend how features meet. Each is given the metres by which it may move one.
_OF_THE_LAYER = ("coverage", "network")
_COUNTS = ("invalid_before", "unreadable_before", "invalid_after", "unreadable_after", "stray_parts")
_ROUNDING = 1e-15


def repair(
    source: Location,
    target: Location,
    *,
    layer: str | None = None,
    method: Method | Literal["coverage", "network"] = "structure",
    tolerance_m: float | None = None,
    level_column: str | None = None,
    id_column: str | None = None,
    ledger: Location | None = None,
) -> StepResult:
    """Write a copy of `source` in which `layer` is repaired. No row is removed.

    `structure` and `linework` make invalid geometries valid. The first unites shells and takes holes away;
    the second keeps every edge and fills by the even-odd rule. A feature that would lose a whole polygon, or
    its Z or M, stays as it is and is noted as `unrepaired`. One that loses any area or a collapsed part is
    noted as `lost_area` or `lost_parts`.

    `coverage` removes the overlaps and narrow gaps between polygons, and `network` joins lines that nearly
    meet or that cross. Neither moves a feature by more than `tolerance_m`, which is 1 m by default.
    Lines that differ in `level_column`, or in Z, pass over each other and are not joined.
    """
    if level_column is not None and method != "network":
        raise UsageError("level_column goes with the repair method network")
    if method in _OF_THE_LAYER:
        # A plain repair starts without them.
        from airflow_gpkg_quality.steps.coverage import repair_coverage
        from airflow_gpkg_quality.steps.network import repair_network

        mend: Callable[..., None] = repair_coverage if method == "coverage" else repair_network
        metres = require_metres(DEFAULT_TOLERANCE_M if tolerance_m is None else tolerance_m)
        with editing(source, target, layer, id_column, ledger) as edit:
            options = {"level_column": level_column} if level_column else {}
            mend(edit, edit.source.metric_scale(), metres, **options)
            return edit.commit("repair", {"method": method, "tolerance_m": metres, **options})
    if method not in ("structure", "linework"):
        known = ", ".join(map(repr, (*get_args(Method), *_OF_THE_LAYER)))
        raise UsageError(f"the repair method must be one of {known}, not {method!r}")
    if tolerance_m is not None:
        raise UsageError(f"tolerance_m goes with the repair methods {' and '.join(_OF_THE_LAYER)}")
    with editing(source, target, layer, id_column, ledger) as edit:
        edit.counts.update(dict.fromkeys(_COUNTS, 0))
        edit.apply(edit.source.scan(partial(_repair_batch, edit, method)))
        return edit.commit("repair", {"method": method})


def _repair_batch(edit: Edit, method: Method, batch: Batch) -> Patch:
    geometries, patch = batch.geometries, edit.patch(batch)
    invalid, unreadable = geometries.faults, geometries.problems
    patch.counts.update(invalid_before=len(invalid), unreadable_before=len(unreadable))
    reasons = (fault[0].partition(" in face")[0].lower() for fault in invalid.values())
    patch.counts.update(re.sub(r"\W+", "_", f"{reason} before") for reason in reasons)

    rows = np.array([*invalid, *unreadable], dtype=np.int64)
    shapes = geometries.shapes_at(rows)
    stored = batch.stored(edit.source.geometry.name)
    for position in np.flatnonzero(shapely.is_missing(shapes)):
        shapes[position] = _with_closed_rings(stored[rows[position]])
    mended = np.full(len(rows), None, dtype=object)
    # Closing its rings may be all that a shape needs, and an overlay would flatten a building.
    closed = len(invalid) + np.flatnonzero(shapely.is_geometry(shapes[len(invalid) :]))
    closed = closed[_are_sound(shapes[closed])]
    mended[closed] = shapes[closed]
    done = shapely.is_geometry(mended)

    # Linearising a curve drops its M.
    tried = np.flatnonzero(~done & _have_positions(shapes) & ~(geometries.curved & geometries.has_m)[rows])
    mended[tried], strays, lost = apply_in_kind(partial(_make_valid, method), shapes[tried])
    kept = _are_sound(mended[tried]) & ~lost.any(axis=1)
    tried, strays = tried[kept], strays[kept]
    ruined, lost_parts, lost_area = _losses(shapes[tried], mended[tried], method)
    done[tried[~ruined]] = True
    patch.counts["stray_parts"] = int(strays[~ruined].sum())
    patch.note("lost_parts", rows[tried[(lost_parts | (strays > 0)) & ~ruined]])
    patch.note("lost_area", rows[tried[lost_area & ~ruined]])
    patch.note("unrepaired", rows[~done])
    # Only what stays unreadable is worth a note.
    patch.noted.pop("unreadable", None)
    patch.note("unreadable", rows[len(invalid) :][~done[len(invalid) :]])
    patch.counts["invalid_after"] = int((~done[: len(invalid)]).sum())
    patch.counts["unreadable_after"] = int((~done[len(invalid) :]).sum())
    rows = rows[done]
    patch.linearise(rows, geometries)
    patch.put_shapes(rows, mended[done], geometries.types[rows])
    return patch


def _with_closed_rings(blob: object) -> shapely.Geometry | None:
    if not isinstance(blob, bytes):
        return None
    try:
        return shapely.from_wkb(blob[wkb.wkb_start(blob) :], on_invalid="fix")
    except (wkb.BlobError, NotImplementedError):  # Shapely has no curves.
        return None


def _are_sound(shapes: Shapes) -> Bools:
    geometries = Geometries.from_shapes(shapes)
    sound = geometries.present.copy()
    sound[list(geometries.faults)] = False
    return sound


def _make_valid(method: Method, shapes: Shapes) -> Shapes:
    """The shapes made valid, with None for one that GEOS gives up on."""
    # GEOS would take a vertical stretch of a line for a repeated vertex.
    as_stored = has_ordinates(shapes) & (shapely.get_dimensions(shapes) < 2)
    mended = np.full(len(shapes), None, dtype=object)
    for row in np.flatnonzero(as_stored):
        parts = clean_parts(shapes[row : row + 1])[0]
        mended[row] = shapely.GeometryCollection(list(parts[_are_sound(parts)]))
    for row in np.flatnonzero(~as_stored):
        with suppress(shapely.errors.GEOSException):
            mended[row] = shapely.make_valid(shapely.force_2d(shapes[row]), method=method)
    return mended


def _have_positions(shapes: Shapes) -> Bools:
    """Which shapes have finite coordinates. To leave out a vertex that has none would be a guess."""
    xy, owners = shapely.get_coordinates(shapes, return_index=True)
    finite = np.bincount(owners, ~np.isfinite(xy).all(axis=1), len(shapes)) == 0
    return np.asarray(finite & shapely.is_geometry(shapes))


def _losses(shapes: Shapes, mended: Shapes, method: Method) -> tuple[Bools, Bools, Bools]:
    """Which repairs drop a part that has an extent, which drop any part, and which drop area.

    An invalid polygon has no defined inside, so it is held to have whatever either method finds in it.
    """
    parts, owners = clean_parts(shapes)
    plans = np.where(shapely.get_dimensions(parts) == 2, shapely.force_2d(parts), parts)
    readings = {name: apply_in_kind(partial(_make_valid, name), plans) for name in get_args(Method)}
    dropped = shapely.is_missing(readings[method][0])
    # A spike has no area in plan, but with heights it may be a fin.
    finned = (readings["linework"][1] > 0) & shapely.has_z(parts)
    ruined, shrunk = np.zeros(len(parts), dtype=bool), np.zeros(len(parts), dtype=bool)
    surfaces = shapely.force_2d(mended)
    for row in np.flatnonzero(shapely.get_type_id(mended) == shapely.GeometryType.GEOMETRYCOLLECTION):
        members = clean_parts(surfaces[row : row + 1])[0]
        surfaces[row] = shapely.union_all(members[shapely.get_dimensions(members) == 2])
    shapely.prepare(surfaces)
    for reading, _, _ in readings.values():
        areal = np.flatnonzero(shapely.area(reading) > 0)
        areal = areal[~shapely.covers(surfaces[owners[areal]], reading[areal])]
        missing = shapely.area(shapely.difference(reading[areal], surfaces[owners[areal]]))
        # Where edges cross, rounding moves the outline by the last digits of its coordinates.
        noise = (
            _ROUNDING * np.abs(shapely.bounds(reading[areal])).max(axis=1) * shapely.length(reading[areal])
        )
        shrunk[areal] |= missing > noise
    # What collapses in plan may be a wall.
    for part in np.flatnonzero(dropped):
        heights = coordinates(parts[part])[0][:, 2]
        ruined[part] = shrunk[part] or heights.max() > heights.min()
    by_shape = partial(np.bincount, owners, minlength=len(shapes))
    return by_shape(weights=ruined) > 0, by_shape(weights=dropped | finned) > 0, by_shape(weights=shrunk) > 0
