"""What the ends of lines meet: other ends, the inside of a line, or nothing."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.coverage.nearness import edges_near
from airflow_gpkg_quality.spatial.coverage.tiles import within_reach
from airflow_gpkg_quality.spatial.network.graph import components
from airflow_gpkg_quality.spatial.network.lines import Lines
from airflow_gpkg_quality.spatial.network.pairs import refuse_crowd
from airflow_gpkg_quality.spatial.network.tables import (
    Crossings,
    Junctions,
    NearMisses,
    first_of_each,
    joined,
    matches,
    select,
)
from airflow_gpkg_quality.spatial.widths import RELATIVE_SLACK

# A line does not miss what it reaches anyway within this many times the distance of a near miss.
_DETOUR = 3


class _Near(NamedTuple):
    """The edges near each end, by end. Of ends that have the same coordinates, the first stands for all."""

    end: Ints
    edge: Ints
    # The share of the edge at which it comes closest.
    share: Floats
    distance: Floats
    touching: Floats


class _Met(NamedTuple):
    """The points at which a line meets another."""

    line: Ints
    other: Ints
    station: Floats
    x: Floats
    y: Floats
    # False where the other line merely continues this one.
    branches: Bools


class Ends:
    """The nodes, junctions and loose ends of some lines."""

    def __init__(self, lines: Lines) -> None:
        self.lines, count = lines, 2 * len(lines)
        alone = np.bincount(lines.spots, minlength=count) == 1
        self._near = near = _near(lines, alone)
        self._touches = touches = select(near, near.distance <= near.touching)
        others, x, y = lines.edges.owners[touches.edge], lines.end_x[touches.end], lines.end_y[touches.end]

        ours, theirs = [np.arange(count)], [lines.spots]
        for side in (0, 1):
            rows = np.flatnonzero(lines.spots[2 * others + side] != touches.end)
            rows = rows[
                lines.meet_ends(2 * others[rows] + side, x[rows], y[rows], lines.scale.at(x[rows], y[rows]))
            ]
            ours.append(touches.end[rows])
            theirs.append(2 * others[rows] + side)
        # For each end, the first end of its node. Ends that meet in plan are one node at any height.
        self.nodes = components(count, np.concatenate(ours), np.concatenate(theirs))

        # An end is always close to the stretch of its own line that leads up to it.
        own = np.flatnonzero((others == touches.end >> 1) & alone[touches.end])
        ways = [lines.way_from(touches.end[own], lines.stations(touches.edge[own], at)) for at in (0, 1)]
        self.loose = alone
        self.loose[np.delete(touches.end, own[np.minimum(*ways) <= 2 * touches.touching[own]])] = False
        self.junctions = self._junctions(select(touches, ~self._share_node(touches.end, others)))

    def _share_node(self, ends: Ints, lines: Ints) -> Bools:
        """Whether each line starts or ends at the node of its end."""
        nodes = self.nodes[ends]
        shared: Bools = (nodes == self.nodes[2 * lines]) | (nodes == self.nodes[2 * lines + 1])
        return shared

    def _junctions(self, inside: _Near) -> Junctions:
        lines = self.lines
        inside = select(
            inside, first_of_each(inside.end, lines.edges.owners[inside.edge], by=[inside.distance])
        )
        ends, rows = matches(lines.spots, inside.end)
        others, stations = (
            lines.edges.owners[inside.edge[rows]],
            lines.stations(inside.edge, inside.share)[rows],
        )
        apart = lines.apart(ends >> 1, lines.end_stations(ends), others, stations)
        return Junctions(ends >> 1, others, ends & 1, stations, apart)

    def near_misses(self, crossings: Crossings) -> NearMisses:
        """The loose ends that run just past a line, or else stop just short of one."""
        lines, limit = self.lines, self.lines.tolerances.miss_m * (1 - RELATIVE_SLACK)
        met = self._met(crossings)
        rows, sides = np.nonzero(self.loose.reshape(-1, 2)[met.line])
        met, ends = select(met, rows), 2 * met.line[rows] + sides
        ways = lines.way_from(ends, met.station)
        heights = lines.heights_at(met.line, met.station)
        past = NearMisses(met.line, met.other, sides, ways, met.x, met.y, heights, met.station)
        past = select(past, (ways < limit) & met.branches)

        near = select(self._near, self.loose[self._near.end] & (self._near.distance < limit))
        edges, stations = lines.edges.select(near.edge), lines.stations(near.edge, near.share)
        own, others = near.end >> 1, edges.owners
        reached = np.isin(near.end << 32 | others, (ends << 32 | met.other)[ways < _DETOUR * limit])
        itself = np.flatnonzero(own == others)
        reached[itself] = lines.way_from(near.end[itself], stations[itself]) < _DETOUR * limit
        apart = lines.apart(own, lines.end_stations(near.end), others, stations, near.distance)
        target = *edges.point_along(near.share), lines.heights_at(others, stations)
        short = NearMisses(own, others, near.end & 1, near.distance, *target, np.full(len(own), np.nan))

        both = joined([past, select(short, ~reached & ~apart)])
        return select(
            both, first_of_each(both.line, both.side, by=[np.isnan(both.station), both.distance, both.other])
        )

    def _met(self, crossings: Crossings) -> _Met:
        """Where lines are crossed or joined on their insides, and what the ends of short ones touch."""
        lines, touches = self.lines, self._touches
        line, other, station, other_station, x, y = crossings
        joins = select(self.junctions, ~self.junctions.apart)
        ends = 2 * joins.line + joins.side
        inside = [
            (line, other, station, x, y),
            (other, line, other_station, x, y),
            (joins.other, joins.line, joins.other_station, lines.end_x[ends], lines.end_y[ends]),
        ]
        far = np.flatnonzero(self.loose & (lines.lengths < _DETOUR * lines.tolerances.miss_m).repeat(2)) ^ 1
        positions, rows = matches(lines.spots[far], touches.end)
        far, others = far[positions], lines.edges.owners[touches.edge[rows]]
        branches = (np.bincount(self.nodes)[self.nodes[far]] > 2) | ~self._share_node(far, others)
        at_ends = _Met(
            far >> 1, others, lines.end_stations(far), lines.end_x[far], lines.end_y[far], branches
        )
        tables = [_Met(*columns, np.ones(len(columns[0]), dtype=bool)) for columns in inside]
        return joined([*tables, select(at_ends, others != far >> 1)])


def _near(lines: Lines, alone: Bools) -> _Near:
    """The edges that touch each end and, for an end that is `alone`, those that it may just miss."""
    tolerances, ends = lines.tolerances, np.flatnonzero(lines.spots == np.arange(len(alone)))
    x, y = lines.end_x[ends], lines.end_y[ends]
    scales, reaches = lines.scale.at(x, y), within_reach(boxes.around(x, y), tolerances.touch_m, lines.scale)
    if tolerances.miss_m > tolerances.touch_m:
        lone = alone[ends]
        reaches[lone] = within_reach(boxes.around(x[lone], y[lone]), tolerances.miss_m, lines.scale)
    found, count = [_Near(ends[:0], ends[:0], x[:0], x[:0], x[:0])], 0
    for point, edge in edges_near(lines.edges, reaches, lines.grid):
        near, local = lines.edges.select(edge), scales.select(point)
        along, left, length = near.locate(x[point], y[point], local)
        distances = np.hypot(along - along.clip(0, length), left)
        sizes = np.maximum(np.abs(near.x0), np.abs(near.x1)), np.maximum(np.abs(near.y0), np.abs(near.y1))
        touching = tolerances.touching(*sizes, local)
        shares = np.where((x[point] == near.x1) & (y[point] == near.y1), 1, (along / length).clip(0, 1))
        wanted = distances <= np.maximum(touching, tolerances.miss_m * alone[ends[point]])
        found.append(select(_Near(ends[point], edge, shares, distances, touching), wanted))
        if wanted.any():
            refuse_crowd(count := count + int(wanted.sum()), lines, x[point[0]], y[point[0]])
    everything = joined(found)
    return select(everything, everything.end.argsort(kind="stable"))
