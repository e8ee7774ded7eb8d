"""Make invalid geometries valid, and say which."""

from __future__ import annotations

import re
from functools import partial
from typing import Literal

import numpy as np
import shapely

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import wkb
from airflow_gpkg_quality.geopackage.geometry.arrays import Shapes
from airflow_gpkg_quality.steps.editing import Edit, editing
from airflow_gpkg_quality.steps.parts import apply_in_kind, ordinate_levels
from airflow_gpkg_quality.steps.patch import Patch
from airflow_gpkg_quality.steps.result import StepResult
from airflow_gpkg_quality.storage import Location

Method = Literal["structure", "linework"]
_COUNTS = ("invalid_before", "unreadable_before", "invalid_after", "unreadable_after", "stray_parts")


def repair(
    source: Location,
    target: Location,
    *,
    layer: str | None = None,
    method: Method = "structure",
    id_column: str | None = None,
    ledger: Location | None = None,
) -> StepResult:
    """Write a copy of `source` in which the invalid geometries of `layer` are valid.

    `structure` unites shells and takes holes away; `linework` keeps every edge and fills by the even-odd
    rule. No row is removed: one of which nothing would be left stays as it is, noted as `unrepaired`.
    """
    if method not in ("structure", "linework"):
        raise UsageError(f"the repair method must be 'structure' or 'linework', not {method!r}")
    with editing(source, target, layer, id_column, ledger) as edit:
        edit.counts.update(dict.fromkeys(_COUNTS, 0))
        edit.apply(edit.source.scan(partial(_repair_batch, edit, method)))
        return edit.commit("repair", {"method": method})


def _repair_batch(edit: Edit, method: Method, batch: Batch) -> Patch:
    geometries, patch = batch.geometries, edit.patch(batch)
    invalid, unreadable = geometries.invalid, geometries.problems
    patch.counts.update(invalid_before=len(invalid), unreadable_before=len(unreadable))
    patch.counts.update(re.sub(r"\W+", "_", f"{fault[0].lower()} before") for fault in invalid.values())

    rows = np.array([*invalid, *unreadable], dtype=np.int64)
    shapes = geometries.shapes_at(rows)
    stored = batch.stored(edit.source.geometry.name)
    for position in np.flatnonzero(shapely.is_missing(shapes)):
        shapes[position] = _with_closed_rings(stored[rows[position]])
    built = shapely.is_geometry(shapes)
    mended = np.full(len(rows), None, dtype=object)
    mended[built], strays = apply_in_kind(partial(_make_valid, method), shapes[built])

    done = shapely.is_valid(mended)
    patch.counts["stray_parts"] = int(strays[done[built]].sum())
    patch.note("unrepaired", rows[~done])
    # Only what stays unreadable is worth a note.
    patch.noted.pop("unreadable", None)
    patch.note("unreadable", rows[len(invalid) :][~done[len(invalid) :]])
    patch.counts["invalid_after"] = int((~done[: len(invalid)]).sum())
    patch.counts["unreadable_after"] = int((~done[len(invalid) :]).sum())
    rows = rows[done]
    patch.put_shapes(rows, mended[done], geometries.types[rows], ordinate_levels(shapes[done]))
    patch.note("linearised", rows[geometries.curved[rows]])
    return patch


def _with_closed_rings(blob: object) -> shapely.Geometry | None:
    if not isinstance(blob, bytes):
        return None
    try:
        return shapely.from_wkb(blob[wkb.wkb_start(blob) :], on_invalid="fix")
    except (wkb.BlobError, NotImplementedError):  # Shapely has no curves.
        return None


def _make_valid(method: Method, shapes: Shapes) -> Shapes:
    mended = np.full(len(shapes), None, dtype=object)
    # Leaving out a vertex that has no position would be a guess at the shape.
    xy, owners = shapely.get_coordinates(shapes, return_index=True)
    finite = np.bincount(owners, ~np.isfinite(xy).all(axis=1), len(shapes)) == 0
    mended[finite] = shapely.make_valid(shapes[finite], method=method)
    return mended
