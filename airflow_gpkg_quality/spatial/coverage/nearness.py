"""Which edges come close to which points, in portions of bounded size."""

from collections.abc import Iterator

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.box_grid import BoxGrid
from airflow_gpkg_quality.spatial.edges import Edges

_POINTS_AT_ONCE = 8000
_PAIRS_AT_ONCE = 50_000


def edges_near(edges: Edges, reaches: Floats, grid: BoxGrid | None = None) -> Iterator[tuple[Ints, Ints]]:
    """Positions of the boxes in `reaches`, each with that of an edge that may pass through it.

    All the pairs of one box come in the same portion. `grid` is an index of the edges, if there is one.
    """
    grid, crowded = grid or BoxGrid(edges.boxes), []
    for start in range(0, len(reaches), _POINTS_AT_ONCE):
        some = np.arange(start, min(start + _POINTS_AT_ONCE, len(reaches)))
        if (pairs := grid.meeting(reaches[some])) is None:
            crowded.append(some)
        else:
            yield some[pairs[0]], pairs[1]
    if crowded:
        yield from _by_halving(edges, edges.boxes, reaches, np.concatenate(crowded))


def _by_halving(edges: Edges, bounds: Floats, reaches: Floats, asked: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Finds the pairs by halving the boxes, and keeping for each half only the edges that cross it."""
    waiting = [(asked, np.arange(len(bounds)))]
    while waiting:
        asked, found = waiting.pop()
        theirs = reaches[asked].T
        low, high = theirs[:2].min(axis=1), theirs[2:].max(axis=1)
        found = found[boxes.meets(np.r_[low, high], bounds[found])]
        x0, y0, x1, y1, _ = edges.select(found)
        (x, y), (width, height), dx, dy = (low + high) / 2, (high - low) / 2, x1 - x0, y1 - y0
        found = found[np.abs(dx * (y - y0) - dy * (x - x0)) <= np.abs(dx) * height + np.abs(dy) * width]
        if len(asked) > 1 and len(asked) * len(found) > _PAIRS_AT_ONCE:
            order = theirs[int(height > width)].argpartition(len(asked) // 2)
            waiting += [(half, found) for half in np.split(asked[order], [len(asked) // 2])]
        else:
            box, edge = boxes.all_meeting(reaches[asked], bounds[found])
            yield asked[box], found[edge]
