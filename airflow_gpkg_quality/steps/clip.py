"""Keep what lies inside a box or a boundary."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import shapely
from pydantic import JsonValue

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import wkb
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Shapes
from airflow_gpkg_quality.publication.outputs import require_apart
from airflow_gpkg_quality.spatial.parts import clean_parts, without_empty_parts
from airflow_gpkg_quality.steps.boundary import box_area, layer_area, placed_on
from airflow_gpkg_quality.steps.editing import Edit, editing
from airflow_gpkg_quality.steps.in_kind import apply_in_kind
from airflow_gpkg_quality.steps.ordinates import build, coordinates, has_ordinates
from airflow_gpkg_quality.steps.patch import Patch
from airflow_gpkg_quality.steps.result import StepResult
from airflow_gpkg_quality.storage import Location, locate


def clip(
    source: Location,
    target: Location,
    *,
    layer: str | None = None,
    box: Sequence[float] | None = None,
    box_crs: str | int | None = None,
    boundary: Location | None = None,
    boundary_layer: str | None = None,
    id_column: str | None = None,
    ledger: Location | None = None,
) -> StepResult:
    """Write a copy of `source` in which `layer` is cut to `box` or to the polygons of `boundary`.

    `box` is (min x, min y, max x, max y), in `box_crs` or else the layer's own CRS. `boundary_layer` alone
    names a layer of `source`. Features wholly inside, and those without a geometry, are kept as they are.
    """
    settings: dict[str, JsonValue]
    if (box is None) == (boundary is None and boundary_layer is None):
        raise UsageError("clip needs either box= or boundary=, and not both")
    if box is not None:
        area, crs = box_area(box, box_crs)
        settings = {
            "box": list(area.bounds),
            "box_crs": box_crs if isinstance(box_crs, int | None) else str(box_crs),
        }
    elif box_crs is not None:
        raise UsageError("box_crs= goes with box=; a boundary layer has its own CRS")
    else:
        boundary = boundary or source
        require_apart({"boundary": boundary}, {"target": target, "ledger": ledger})
        area, crs = layer_area(boundary, boundary_layer)
        settings = {"boundary": str(locate(boundary)), "boundary_layer": boundary_layer}

    with editing(source, target, layer, id_column, ledger) as edit:
        area = placed_on(edit.source, area, crs)
        shapely.prepare(area)
        edit.counts["stray_parts"] = 0
        edit.apply(edit.source.scan(partial(_clip_batch, edit, area, area.equals(area.envelope))))
        return edit.commit("clip", settings)


def _clip_batch(edit: Edit, area: shapely.Geometry, is_box: bool, batch: Batch) -> Patch:
    geometries, patch = batch.geometries, edit.patch(batch)
    patch.refuse(
        "unreadable geometries, which may lie outside; repair or delete them first", geometries.problems
    )
    patch.note("without_geometry", ~geometries.present)
    low, high = geometries.bounds[:, :2], geometries.bounds[:, 2:]
    corners = np.array(area.bounds)
    apart = ((high < corners[:2]) | (low > corners[2:])).any(axis=1) | area.is_empty
    inside = ((low >= corners[:2]) & (high <= corners[2:])).all(axis=1) & is_box
    patch.removed |= geometries.present & apart

    rows = np.flatnonzero(geometries.present & ~apart & ~inside)
    # A feature's box settles most cases, and does so whether or not the feature is valid.
    extent = geometries.bounds[rows]
    solid = np.isfinite(extent).all(axis=1) & (extent[:, :2] < extent[:, 2:]).all(axis=1)
    boxes = shapely.box(*extent[solid].T)
    within = shapely.contains_properly(area, boxes)
    beyond = ~within
    beyond[beyond] = ~shapely.intersects(area, boxes[beyond])
    patch.removed[rows[solid][beyond]] = True
    rows = np.setdiff1d(rows, rows[solid][within | beyond], assume_unique=True)

    shapes = geometries.shapes_at(rows)
    for at in np.flatnonzero(geometries.has_empty_part[rows]):
        shapes[at] = without_empty_parts(shapes[at])
    reasons = shapely.is_valid_reason(shapes)
    valid = reasons == "Valid Geometry"
    # An invalid feature has no defined inside, but its hull has.
    judged = shapes.copy()
    finite = (
        ~valid & ~np.char.startswith(reasons.astype(str), "Invalid Coordinate") & shapely.is_geometry(shapes)
    )
    judged[~valid] = None
    judged[finite] = shapely.convex_hull(shapes[finite])
    outside = shapely.disjoint(area, judged)
    cut = ~outside
    cut[cut] = ~shapely.covers(area, judged[cut])
    patch.removed[rows[outside]] = True
    if (upright := cut & ~valid & geometries.has_z[rows]).any():
        upright &= ~np.isin(rows, list(geometries.faults))
        # Lines are cut edge by edge, which a vertical one survives. Faces that share a plan do not.
        faces = upright & (shapely.get_dimensions(shapes) == 2)
        patch.refuse(
            "shapes of 3D faces that the boundary cuts; move the boundary, or leave them out",
            dict.fromkeys(rows[faces].tolist(), "a cut in plan would flatten it"),
        )
        valid |= upright
        cut &= ~faces
    patch.refuse(
        "invalid geometries that the boundary cuts; run the repair step first",
        dict(zip(rows[cut & ~valid].tolist(), reasons[cut & ~valid], strict=True)),
    )

    rows, shapes = rows[cut & valid], shapes[cut & valid]
    pieces, strays, lost = apply_in_kind(partial(_intersection, area), shapes)
    patch.counts["stray_parts"] = int(strays.sum())
    left = shapely.is_geometry(pieces)
    patch.removed[rows[~left]] = True
    patch.refuse_lost(rows, lost, "it has no single value at some place on the cut")
    rows = rows[left]
    patch.linearise(rows, geometries)
    patch.put_shapes(rows, pieces[left], geometries.types[rows])
    return patch


def _intersection(area: shapely.Geometry, shapes: Shapes) -> Shapes:
    dimensions = shapely.get_dimensions(shapes)
    # An overlay merges what coincides in plan, and cuts a line where it crosses itself.
    by_edge = dimensions == 1
    by_edge[by_edge] = has_ordinates(shapes[by_edge]) | ~shapely.is_simple(shapes[by_edge])
    overlaid = ~by_edge & (dimensions > 0)
    pieces = np.full(len(shapes), None, dtype=object)
    pieces[overlaid] = shapely.intersection(shapely.force_2d(shapes[overlaid]), area)
    # It also breaks a line where it only touches the boundary.
    broken = (shapely.get_type_id(shapes) == shapely.GeometryType.LINESTRING) & (
        shapely.get_type_id(pieces) == shapely.GeometryType.MULTILINESTRING
    )
    pieces[broken] = shapely.line_merge(pieces[broken], directed=True)
    for row in np.flatnonzero(by_edge):
        pieces[row] = _edge_by_edge(area, shapes[row])
    for row in np.flatnonzero(dimensions == 0):
        points = shapely.get_parts(shapes[row])
        pieces[row] = shapely.GeometryCollection(list(points[shapely.intersects(area, points)]))
    return pieces


def _edge_by_edge(area: shapely.Geometry, line: shapely.Geometry) -> shapely.Geometry:
    """The stretches of a line that lie in the area, each on its own course, vertical edges included."""
    runs: list[list[Floats]] = []
    for part in shapely.get_parts(line):
        points, reached = coordinates(part)[0], -2
        pairs = np.stack([points[:-1], points[1:]], axis=1)
        known = np.nan_to_num(pairs)
        pairs = pairs[(known[:, 0] != known[:, 1]).any(axis=1)]
        edges = shapely.linestrings(pairs[:, :, :2])
        on_the_spot = (pairs[:, 0, :2] == pairs[:, 1, :2]).all(axis=1)
        edges[on_the_spot] = shapely.points(pairs[on_the_spot, 0, :2])
        meets, whole = shapely.intersects(area, edges), shapely.covers(area, edges)
        for at in np.flatnonzero(meets).tolist():
            start, end = pairs[at]
            kept = [(start, end)] if whole[at] else _cut_edge(area, edges[at], start, end)
            for first, last in kept:
                goes_on = reached == at or (reached == at - 1 and (first[:2] == start[:2]).all())
                if goes_on and (runs[-1][-1][:2] == first[:2]).all():
                    runs[-1].append(last)
                else:
                    runs.append([first, last])
                reached = at
    # A stretch along which only M changes is no line.
    stretches = [run for run in map(np.array, runs) if np.ptp(np.nan_to_num(run[:, :3]), axis=0).any()]
    return shapely.GeometryCollection([build(wkb.LINESTRING, [run], line) for run in stretches])


@np.errstate(all="ignore")  # A Z or an M may be infinite.
def _cut_edge(area: shapely.Geometry, edge: shapely.Geometry, start: Floats, end: Floats) -> list[Floats]:
    """The ends of each stretch that is left, in the edge's own direction, with Z and M in proportion."""
    found = []
    for piece in clean_parts(np.array([shapely.intersection(edge, area)]))[0]:
        if piece.length:
            ends = shapely.get_coordinates(piece)[[0, -1]]
            shares = shapely.line_locate_point(edge, shapely.points(ends), normalized=True)
            stretch = start + np.outer(shares, end - start)
            stretch[(ends == start[:2]).all(axis=1)] = start
            stretch[(ends == end[:2]).all(axis=1)] = end
            stretch[:, :2] = ends
            found.append((shares.min(), stretch[np.argsort(shares)]))
    return [stretch for _, stretch in sorted(found, key=lambda one: one[0])]
