"""Choose the edits that make a network's lines meet at nodes, and make them to a line's vertices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.spatial.network.building import Network
from airflow_gpkg_quality.spatial.network.tables import NearMisses, first_of_each, select

# An undershoot is taken to a node that is at most this many times as far as the line, to make no tiny link.
_NODE_PULL = 2


class Action(IntEnum):
    TRIM = 0
    EXTEND = 1
    SPLIT = 2


class Change(NamedTuple):
    """One edit to a line, after which it has an end at x and y."""

    line: int
    # The end that moves. A split has none.
    side: int
    # Where the line is cut. An extension has none.
    station: float
    x: float
    y: float
    # In metres, for an extension. NaN keeps the height of the end.
    height: float


def changes(network: Network) -> Iterator[tuple[Action, list[Change]]]:
    """The edits that the network needs, in the order in which to try them.

    Each kind alters what the later ones would find, so the network is built again once one is made.
    """
    misses = network.near_misses
    short = np.isnan(misses.station)
    past = select(misses, ~short)
    yield Action.TRIM, _listed(past.line, past.side, past.station, past.x, past.y, past.z)
    near = _extensions(network, select(misses, short))
    yield Action.EXTEND, _listed(near.line, near.side, near.station, near.x, near.y, near.z)
    crossed, joins = network.crossings, select(network.junctions, ~network.junctions.apart)
    ends = 2 * joins.line + joins.side
    lines = np.r_[crossed.line, crossed.other, joins.other]
    stations = np.r_[crossed.station, crossed.other_station, joins.other_station]
    x, y = np.r_[crossed.x, crossed.x, network.x[ends]], np.r_[crossed.y, crossed.y, network.y[ends]]
    yield Action.SPLIT, _listed(lines, np.zeros_like(lines), stations, x, y, np.full(len(x), np.nan))


def _listed(*columns: Ints | Floats) -> list[Change]:
    return sorted(map(Change, *(column.tolist() for column in columns)))


def _extensions(network: Network, misses: NearMisses) -> NearMisses:
    """The undershoots that can be closed at the same time, each with the point to extend it to."""
    # Of two lines that miss each other, only one moves.
    misses = select(misses, first_of_each(*np.sort(misses[:2], axis=0), by=[misses.distance, misses.line]))
    ends, (x, y, z) = 2 * misses.line + misses.side, misses[4:7]
    local = network.tolerances.scale.at(x, y)
    nearest = np.minimum(_NODE_PULL * misses.distance, network.tolerances.miss_m)
    targets = np.full(len(ends), -1)
    for nodes in (2 * misses.other, 2 * misses.other + 1):
        distances = np.hypot(
            *local.metres(network.x[nodes] - network.x[ends], network.y[nodes] - network.y[ends])
        )
        pulled = (distances <= nearest) & (nodes != ends)
        targets[pulled], nearest[pulled] = nodes[pulled], distances[pulled]
    x, y, z = (
        np.where(targets < 0, own, axis[targets])
        for own, axis in zip((x, y, z), (network.x, network.y, network.heights), strict=True)
    )
    return select(misses._replace(x=x, y=y, z=z), ~np.isin(targets, ends))


def extended(points: Floats, changes: Sequence[Change], height_unit_m: float) -> Floats:
    """A line's x, y, Z and M, with a vertex added beyond each end that moves."""
    for change in changes:
        point = points[-change.side].copy()
        point[:2] = change.x, change.y
        if not np.isnan(change.height + point[2]):
            point[2] = change.height / height_unit_m
        points = np.vstack([points, point] if change.side else [point, points])
    return points


def trimmed(points: Floats, changes: Sequence[Change], touch: Floats) -> Floats:
    """A line's x, y, Z and M without what lies beyond the cuts. A line that would vanish stays whole."""
    pieces = split(points, changes, touch)
    in_order = len(changes) == 1 or changes[0].station < changes[1].station
    return pieces[1 - changes[0].side] if in_order and len(pieces) == len(changes) + 1 else points


def split(points: Floats, changes: Sequence[Change], touch: Floats) -> list[Floats]:
    """The pieces of a line that is cut at some stations, where Z and M are interpolated.

    A vertex or an earlier cut that is within `touch`, the tolerance in units of x and y, stands for a cut.
    """

    def meet(first: Floats, second: Floats) -> bool:
        return bool(np.hypot(*(first[:2] - second[:2]) / touch) <= 1)

    pieces, start, following = [], points[0], 1
    for change in sorted(changes, key=lambda one: one.station):
        before = min(int(change.station), len(points) - 2)
        point = points[before] + (points[before + 1] - points[before]) * (change.station - before)
        point[:2] = change.x, change.y
        stop, resume = before + 1, before + 1
        if at_vertex := [at for at in (before, before + 1) if meet(points[at], point)]:
            stop, resume = at_vertex[0], at_vertex[-1] + 1
            point[2:] = points[stop, 2:]
        if resume == len(points) or (stop <= following and meet(start, point)):
            continue
        pieces.append(np.vstack([start, points[following:stop], point]))
        start, following = point, max(following, resume)
    return [*pieces, np.vstack([start, points[following:]])]
