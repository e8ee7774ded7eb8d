"""The search for gaps, first in each tile and then along the shores that the tiles hand on.

A tile settles the gaps that lie inside it. The others are holes in the union of the tiles' outlines, or lie
behind the seams between them. An outline inside a tile is handed on only if it may help to close such a gap.
Of the rest only a point is kept, and an island in a gap is fetched again.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.geopackage.geometry.vertices import offsets_of
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.coverage import gaps
from airflow_gpkg_quality.spatial.coverage.defects import Defects
from airflow_gpkg_quality.spatial.coverage.faces import Faces
from airflow_gpkg_quality.spatial.coverage.polygons import Coverage
from airflow_gpkg_quality.spatial.coverage.seams import behind_seams
from airflow_gpkg_quality.spatial.edges import Edges
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.widths import wider_than

# Islands as small as this cost less to hand on than to search for seams twice.
_FEW_VERTICES = 2000


def _no_points() -> Floats:
    return np.empty((0, 2))


@dataclass
class Shore:
    """What a tile hands on."""

    # The outlines that reach its sides, those that lie inside it, and the edges along both.
    outlines: Shapes
    islands: Shapes
    edges: Edges
    # A point of each outline that was held back: those in the open, and those that seams shut in.
    in_the_open: Floats = field(default_factory=_no_points)
    shut_in: Floats = field(default_factory=_no_points)
    # A point of each gap that the tile found behind seams.
    behind_seams: Floats = field(default_factory=_no_points)

    # Pickle would encode and decode the islands one by one, which takes several times as long.
    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"islands": shapely.to_wkb(self.islands)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, islands=shapely.from_wkb(state["islands"]))


class TileGaps(NamedTuple):
    # Of any width.
    holes: list[Defects]
    # These stand unless they turn out to be parts of a hole that crosses the tile's side.
    behind_seams: Defects
    shore: Shore


class WholeGaps(NamedTuple):
    # Those that no tile could settle, and the edges that may border them.
    gaps: Shapes
    edges: Edges
    # For each shore, which of its gaps behind seams stand.
    standing: list[Bools]


def gaps_in_tile(
    coverage: Coverage, faces: Faces, tile: Floats, metres: float, *, hold_back: bool
) -> TileGaps:
    """Find the gaps that lie inside a tile. Rows of the coverage own the edges that it hands on."""
    scale, edges, index, closed = coverage.scale, coverage.edges, coverage.unshared.index, []
    if (union := gaps.union_of_faces(coverage, faces)) is None:
        union = shapely.union_all(coverage.shapes(coverage.rows))
    else:
        loops = faces.closed_loops
        closed.append(Defects(loops.gaps, scale.areas(loops.gaps), loops.gap_of, loops.rows))
    holes, outlines = gaps.take_gaps(np.array([union]), tile)

    bounds, alone = shapely.bounds(outlines), np.isinf(tile).all()
    inside = boxes.encloses(tile, bounds)
    shore = Shore(outlines[boxes.meets(tile, bounds) & ~inside], outlines[inside], edges)
    spaces = outlines[:0]
    if hold_back and not alone and shapely.get_num_coordinates(shore.islands).sum() >= _FEW_VERTICES:
        spaces, bridged, exposed = behind_seams(outlines, tile, metres, scale)
        shore.islands = outlines[inside & exposed & bridged]
        shore.in_the_open = gaps.points_of(outlines[inside & exposed & ~bridged])
        shore.shut_in = gaps.points_of(outlines[inside & ~exposed])
        shore.behind_seams = gaps.points_of(spaces)

    # Most of a sound tile's outline lies outside the tile, where other tiles know better.
    wanted, handed_on = boxes.meets(tile, index.boxes), np.r_[shore.outlines, shore.islands]
    # Where the outlines have most of the edges, it costs more to pick those out than to hand on the rest.
    if not alone and 2 * shapely.get_num_coordinates(handed_on).sum() < wanted.sum():
        wanted &= np.bincount(gaps.edges_along(handed_on, edges, index)[1], minlength=len(wanted)) > 0
    shore.edges = edges.select(np.flatnonzero(wanted))
    return TileGaps(
        [*closed, gaps.bordered(holes, edges, index, scale)],
        gaps.bordered(spaces, edges, index, scale),
        shore,
    )


def gaps_across_tiles(
    shores: Sequence[Shore],
    metres: float,
    scale: MetricScale,
    fetch: Callable[[Mapping[int, Floats]], list[Shore]],
) -> WholeGaps:
    """Find the gaps that no tile could settle.

    `fetch` takes boxes for some positions in `shores`, and gives all of those tiles' islands that lie there.
    """
    outlines = np.concatenate([shore.outlines for shore in shores])
    pieces = gaps.joined(outlines, np.concatenate([shore.islands for shore in shores]))
    holes, outlines = gaps.take_gaps(pieces, boxes.EVERYWHERE)
    spaces = behind_seams(outlines, boxes.EVERYWHERE, metres, scale).gaps
    # A space around one of these is a tile's own gap again, or is filled by outlines that were held back.
    settled = np.vstack([points for shore in shores for points in (shore.shut_in, shore.behind_seams)])
    found = np.r_[holes, np.delete(spaces, gaps.holding(spaces, settled)[0])]
    behind = [shore.behind_seams for shore in shores]
    standing = [
        np.bincount(in_holes, minlength=len(points)) == 0
        for points, (_, in_holes) in zip(behind, _holding_by_shore(holes, behind), strict=True)
    ]
    held_back = _holding_by_shore(found, [np.r_[shore.in_the_open, shore.shut_in] for shore in shores])
    windows = {
        number: shapely.bounds(found[np.unique(around)])
        for number, (around, _) in enumerate(held_back)
        if len(around)
    }
    if windows:
        again = fetch(windows)
        found, _ = gaps.without_islands(found, np.concatenate([shore.islands for shore in again]))
        holes, spaces = np.split(found, [len(holes)])
        found, shores = np.r_[holes, spaces[wider_than(spaces, metres, scale)]], [*shores, *again]
    return WholeGaps(found, Edges.joined([shore.edges for shore in shores]), standing)


def _holding_by_shore(shapes: Shapes, points: list[Floats]) -> list[tuple[Ints, Ints]]:
    """What `gaps.holding` gives for each shore's points, from one index of the shapes."""
    starts = offsets_of(np.array([len(some) for some in points]))
    shape, point = gaps.holding(shapes, np.vstack(points))
    spans = starmap(slice, pairwise(point.searchsorted(starts)))
    return [(shape[span], point[span] - start) for span, start in zip(spans, starts, strict=False)]
