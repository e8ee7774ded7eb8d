"""The vertices that a simplified path needs in order to keep its heights and measures."""

from __future__ import annotations

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.vertices import spread
from airflow_gpkg_quality.steps.thinning import DEEPEST, thin
from airflow_gpkg_quality.steps.vertex_graph import VertexGraph


def thin_in_space(graph: VertexGraph, fixed: Bools, zm: Floats, tolerance_m: float) -> Bools:
    """Like `thin`, with the tolerance measured in three dimensions and holding for M too.

    `zm` has Z in metres and M for each stored position. Neighbours share a vertex in plan but each has its
    own height there, so heights are followed path by path, and a vertex that one needs stays for all.
    """
    paths, stored = graph.paths, graph.stored
    lasts = np.cumsum(paths.sizes) - 1
    firsts = lasts - paths.sizes + 1
    known = np.isfinite(zm)
    zm = np.where(known, zm, 0)
    fixed = fixed.copy()
    # Where values begin or cease to be known, and where a ring ends on other values than it began with.
    changes = (known[1:] != known[:-1]).any(axis=1)
    changes[lasts[:-1]] = False
    fixed[stored[1:][changes]] = fixed[stored[:-1][changes]] = True
    seam = (zm[firsts] != zm[lasts]).any(axis=1)
    fixed[stored[firsts[seam]]] = True
    path = np.arange(len(firsts)).repeat(paths.sizes)
    while True:
        kept = thin(graph, fixed, tolerance_m)
        # A ring that loses its first vertex is walked from one that it keeps.
        stops = np.flatnonzero(kept[stored])
        turn = (stops[np.searchsorted(stops, firsts)] - firsts)[path]
        along = np.arange(len(path)) - firsts[path]
        walk = firsts[path] + np.where(turn > 0, (along + turn) % np.maximum(paths.sizes - 1, 1)[path], along)
        needed = _needed(graph, stored[walk], zm[walk], kept, tolerance_m)
        if not len(needed):
            return kept
        fixed = kept
        fixed[needed] = True


def _needed(graph: VertexGraph, chain: Ints, zm: Floats, kept: Bools, tolerance_m: float) -> Ints:
    """Douglas-Peucker between the kept vertices of the chain: the others that must stay."""
    stops = np.flatnonzero(kept[chain])
    first, last = stops[:-1], stops[1:]
    needed = [chain[:0]]
    while (bent := last - first > 1).any():
        first, last = first[bent], last[bent]
        sizes = last - first - 1
        starts, inner = np.cumsum(sizes) - sizes, spread(first + 1, sizes)
        a, b = first.repeat(sizes), last.repeat(sizes)
        point = np.c_[*graph.metres(chain[inner], chain[a], chain[inner]), zm[inner] - zm[a]]
        step = np.c_[*graph.metres(chain[inner], chain[a], chain[b]), zm[b] - zm[a]]
        length = (step[:, :3] ** 2).sum(axis=1)
        share = np.clip((point * step)[:, :3].sum(axis=1) / np.where(length > 0, length, 1), 0, 1)
        off = point - share[:, None] * step
        distance = np.maximum(np.linalg.norm(off[:, :3], axis=1), np.abs(off[:, 3]))
        greatest = np.maximum.reduceat(distance, starts)
        hits = np.flatnonzero(~(distance < greatest.repeat(sizes)))
        split = inner[hits[np.searchsorted(hits, starts)]] if len(needed) <= DEEPEST else (first + last) // 2
        coarse = ~(greatest <= tolerance_m)
        needed.append(chain[split[coarse]])
        first, last = np.r_[first[coarse], split[coarse]], np.r_[split[coarse], last[coarse]]
    return np.concatenate(needed)
