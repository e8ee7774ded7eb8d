"""Find the pairs of edges that may come within the tolerance, without comparing every two."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from airflow_gpkg_quality.errors import CannotJudge
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.vertices import spread
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.box_grid import BoxGrid
from airflow_gpkg_quality.spatial.edges import Edges
from airflow_gpkg_quality.spatial.network.lines import Lines

# A point at which more lines end, such as a depot, is a hub.
HUB_LINES = 32
MOST_PAIRS, _MOST_PAIRS_AN_EDGE = 5_000_000, 10
# A region is halved until its grid has no more than this to compare.
_CANDIDATES, _CANDIDATES_AN_EDGE = 50_000, 16
# Halving cannot part edges that lie on each other. It stops once nearly all have crossed this many cuts.
_HALVINGS_IN_VAIN = 4


def refuse_crowd(count: int, lines: Lines, x: float, y: float) -> None:
    """Raise `CannotJudge` if `count` pairs are too many to hold for those lines."""
    if count > (most := MOST_PAIRS + _MOST_PAIRS_AN_EDGE * len(lines.starts)):
        raise CannotJudge(
            f"so many lines lie on or across each other near {x:.8g}, {y:.8g} that more than {most:,} "
            "pairs would have to be compared"
        )


def edge_pairs(lines: Lines, *, within_lines: bool) -> tuple[Ints, Ints]:
    """The pairs of edges to compare, each once, with the lower position first.

    Two edges of one line are paired only if `within_lines`. Two that leave the same hub are paired only if
    they leave it in the same direction.
    """
    edges, count = lines.edges, len(lines.starts)
    groups = np.arange(count) if within_lines else edges.owners.copy()
    spokes, hubs = _spokes(lines)
    groups[spokes] = count + len(lines) + hubs
    found, total = [_parallel_spokes(lines, spokes, hubs)], 0
    for pairs in _by_region(lines, groups):
        found.append(pairs)
        if total := total + pairs.shape[1]:
            refuse_crowd(total, lines, *(axis[pairs[0, :1]].sum() for axis in edges[:2]))
    keys = np.concatenate([pairs.min(axis=0) << 32 | pairs.max(axis=0) for pairs in found])
    keys.sort()
    keys = keys[np.diff(keys, prepend=-1) > 0]
    first, second = keys >> 32, keys & 0xFFFFFFFF
    kept = slice(None) if within_lines else edges.owners[first] != edges.owners[second]
    return first[kept], second[kept]


def _spokes(lines: Lines) -> tuple[Ints, Ints]:
    """The edges that leave a hub, and for each an end that lies at its hub."""
    ends = np.flatnonzero(np.bincount(lines.spots)[lines.spots] > HUB_LINES)
    ends = ends[lines.lengths[ends >> 1] > 0]
    spokes, first = np.unique(lines.starts.searchsorted(lines.ends[ends]) - (ends & 1), return_index=True)
    return spokes, lines.spots[ends[first]]


def _parallel_spokes(lines: Lines, spokes: Ints, hubs: Ints) -> Ints:
    """The pairs of spokes that leave one hub in the same direction, to within rounding, in two rows."""
    edges, x, y = lines.edges.select(spokes), lines.end_x[hubs], lines.end_y[hubs]
    dx, dy = (edges.x0 - x) + (edges.x1 - x), (edges.y0 - y) + (edges.y1 - y)
    # Angles wrap round at a direction that no grid favours.
    angles = (np.arctan2(dy, dx) + 1) % (2 * np.pi)
    order = np.lexsort((angles, hubs))
    errors = (boxes.rounding(edges.boxes) / np.hypot(dx, dy))[order]
    parallel = (np.diff(angles[order]) <= errors[1:] + errors[:-1]) & (np.diff(hubs[order]) == 0)
    bundles = np.r_[0, np.cumsum(~parallel)][: len(order)]
    return spokes[order[_later_pairs(lines, spokes[order], bundles.searchsorted(bundles, "right"))]]


def _later_pairs(lines: Lines, edges: Ints, stops: Ints | int, starts: Ints | None = None) -> Ints:
    """Pair each position among `edges` with those from its start, by default the next, up to its stop."""
    positions = np.arange(len(edges))
    starts = positions + 1 if starts is None else starts
    if len(counts := stops - starts):
        busiest = edges[counts.argmax()]
        refuse_crowd(int(counts.sum()), lines, lines.edges.x0[busiest], lines.edges.y0[busiest])
    return np.array([positions.repeat(counts), spread(starts, counts)])


def _by_region(lines: Lines, groups: Ints) -> Iterator[Ints]:
    """Yield the pairs of edges of different groups whose boxes meet.

    A crowded region is halved, and its edges are clipped to each half, so that long edges get small boxes.
    """
    if (groups[1:] >= groups[:-1]).all() and (pairs := _grid_pairs(lines.grid, groups)) is not None:
        yield pairs
        return
    order, reach = groups.argsort(kind="stable"), lines.reach
    waiting = [(order, lines.edge_boxes[order], 0)]
    while waiting:
        chosen, bounds, in_vain = waiting.pop()
        if not len(chosen) or groups[chosen[0]] == groups[chosen[-1]]:
            continue
        own = groups[chosen]
        if (pairs := _grid_pairs(BoxGrid(bounds), own)) is not None:
            yield chosen[pairs]
            continue
        low, high = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
        axis = int((high - low).argmax())
        if in_vain == _HALVINGS_IN_VAIN or high[axis] - low[axis] <= 8 * reach[chosen].max():
            yield chosen[_later_pairs(lines, chosen, len(chosen), own.searchsorted(own, "right"))]
            continue
        cut = (low[axis] + high[axis]) / 2
        across = (bounds[:, axis] < cut) & (bounds[:, axis + 2] > cut)
        in_vain = in_vain + 1 if across.mean() > 0.9 else 0
        for side, inside in ((axis + 2, bounds[:, axis] <= cut), (axis, bounds[:, axis + 2] >= cut)):
            region, some, halved, long = np.r_[low, high], chosen[inside], bounds[inside], across[inside]
            region[side] = cut
            halved[long] = _clipped(lines.edges.select(some[long]), reach[some[long]], region)
            kept = (halved[:, 0] <= halved[:, 2]) & (halved[:, 1] <= halved[:, 3])
            waiting.append((some[kept], halved[kept], in_vain))


def _grid_pairs(grid: BoxGrid, groups: Ints) -> Ints | None:
    return grid.pairs(groups, _CANDIDATES + _CANDIDATES_AN_EDGE * len(groups))


def _clipped(edges: Edges, reach: Floats, region: Floats) -> Floats:
    """The box of what lies in the region and within reach of each edge. It is inside out if nothing does."""
    enter, leave = np.zeros(len(reach)), np.ones(len(reach))
    for axis, (start, end) in enumerate(((edges.x0, edges.x1), (edges.y0, edges.y1))):
        with np.errstate(all="ignore"):
            shares = (np.array([region[axis] - reach, region[axis + 2] + reach]) - start) / (end - start)
        enter, leave = np.fmax(enter, shares.min(axis=0)), np.fmin(leave, shares.max(axis=0))
    inside = Edges(*edges.point_along(enter.clip(0, 1)), *edges.point_along(leave.clip(0, 1)), edges.owners)
    bounds = boxes.common(boxes.padded(inside.boxes, reach), region[None])
    bounds[enter > leave] = -boxes.EVERYWHERE
    return bounds
