"""Geometries as short lists of integers, within a budget of vertices.

GEOS is not used: it would repair the invalid shapes that the map is there to show.
"""

from __future__ import annotations

import math

import numpy as np

from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats

# Rings, each of them its kind, its first vertex and then the steps to the others, in the layer's `unit`.
Sketch = list[list[int]]

# Beyond this many units, a browser's integers are no longer exact.
FARTHEST = 1e15
_DIGITS = 9
# The first of these change a feature by a pixel or two, even when it fills the map.
_FINE_GRIDS = (4096, 1024, 512, 256, 128)
_ROUGH_GRIDS = (64, 32, 16, 8, 4)


def choose_unit(positions: Floats) -> float:
    """A power of ten that is about a millimetre in a national grid, whatever a few stray features hold."""
    sizes = np.abs(positions).max(axis=1, initial=0)
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    exponent = round(math.log10(np.quantile(sizes, 0.5, method="lower"))) if len(sizes) else 0
    return float(10.0 ** (max(exponent, 0) - _DIGITS))


def sketch(
    geometries: Geometries, unit: float, budget: int, *, rough: bool = False, exact: Bools | None = None
) -> list[Sketch]:
    """Sketch each row. A sketch is empty if the row has no usable vertex, or the budget ran out before it.

    `rough` sketches make the budget go further, but neighbours then seem to overlap and to leave gaps.
    The vertices that `exact` marks are never simplified away.
    """
    vertices = geometries.vertices
    sketches: list[Sketch] = [[] for _ in range(len(geometries))]
    if not len(vertices.rows):
        return sketches
    with np.errstate(all="ignore"):
        points = np.stack([vertices.x, vertices.y], axis=1) / unit
        usable = (np.abs(points[:, 0]) < FARTHEST) & (np.abs(points[:, 1]) < FARTHEST)
        kept = _thinned(geometries, usable, budget, _FINE_GRIDS + _ROUGH_GRIDS * rough, exact)
    counts = np.add.reduceat(kept, vertices.offsets[:-1], dtype=np.int64)
    ends = counts.cumsum()
    rings = np.flatnonzero((counts > 0) & (ends <= budget))
    whole = np.rint(points[kept][:budget]).astype(np.int64)
    steps = np.diff(whole, axis=0, prepend=0)
    starts = (ends - counts)[rings]
    steps[starts] = whole[starts]
    flat = steps.ravel().tolist()
    for row, kind, start, end in np.stack(
        [vertices.rows[rings], vertices.kinds[rings], starts, ends[rings]], 1
    ).tolist():
        sketches[row].append([kind, *flat[2 * start : 2 * end]])
    return sketches


def _thinned(
    geometries: Geometries, usable: Bools, budget: int, grids: tuple[int, ...], exact: Bools | None
) -> Bools:
    """Lay ever coarser grids over each feature, and keep the vertices that step into another cell."""
    if usable.sum() <= budget:
        return usable
    vertices, bounds = geometries.vertices, geometries.bounds
    sizes = (bounds[:, 2:] - bounds[:, :2]).max(axis=1)[vertices.rows].repeat(vertices.counts)
    is_fixed = np.zeros(len(usable), bool) if exact is None else exact.copy()
    is_fixed[vertices.offsets[:-1]] = is_fixed[vertices.offsets[1:] - 1] = True
    rows = np.flatnonzero(usable)
    for across in grids:
        x, y = (np.floor(axis[rows] * across / sizes[rows]) for axis in (vertices.x, vertices.y))
        rows = rows[is_fixed[rows] | np.r_[True, (x[1:] != x[:-1]) | (y[1:] != y[:-1])]]
        if len(rows) <= budget:
            break
    kept = np.zeros(len(usable), bool)
    kept[rows] = True
    return kept
