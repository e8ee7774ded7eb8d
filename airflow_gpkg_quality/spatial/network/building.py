"""Build a network tile by tile, so that only the ends of its lines are ever in memory together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property, partial
from operator import call
from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.coverage import arcs
from airflow_gpkg_quality.spatial.coverage.tiles import FeatureBounds, Tile, cut_into_tiles
from airflow_gpkg_quality.spatial.network.ends import Ends
from airflow_gpkg_quality.spatial.network.graph import components
from airflow_gpkg_quality.spatial.network.insides import feature_pairs, meetings
from airflow_gpkg_quality.spatial.network.lines import Lines, Tolerances
from airflow_gpkg_quality.spatial.network.reading import Rows
from airflow_gpkg_quality.spatial.network.tables import (
    Crossings,
    Junctions,
    NearMisses,
    Stretches,
    joined,
    renumbered,
    select,
)

# Within a tile, a line is known by its feature and, in these low bits, its part.
_PART_BITS = 28


class Search(IntEnum):
    """What `build_network` looks for, besides what the ends of lines meet."""

    ENDS = auto()
    INSIDES = auto()  # Crossings and shared stretches, which near misses depend on too.
    SELF_OVERLAPS = auto()  # Only the stretches that a feature shares with itself.


@dataclass(frozen=True)
class Network:
    """The lines of a layer, and where they meet. End `2 * line + side` is a line's start (0) or end (1)."""

    tolerances: Tolerances
    # The fid of each feature, ascending.
    fids: Ints
    # For each line: its feature, its length, and the most that it climbs above a point before, in metres.
    features: Ints
    lengths: Floats
    climbs: Floats
    # For each end: where it is, its height in metres, the first end of its node, and if it touches nothing.
    x: Floats
    y: Floats
    heights: Floats
    nodes: Ints
    loose: Bools
    junctions: Junctions
    crossings: Crossings
    stretches: Stretches
    near_misses: NearMisses

    @cached_property
    def degrees(self) -> Ints:
        """For each end, the number of ends at its node."""
        return np.bincount(self.nodes)[self.nodes]

    @cached_property
    def joins(self) -> Junctions:
        """The junctions that connect: those on one level, and those of an end that has no other way on."""
        junctions = self.junctions
        return select(junctions, ~junctions.apart | (self.degrees[2 * junctions.line + junctions.side] == 1))

    @cached_property
    def on_inside(self) -> Bools:
        """For each end, whether its node joins the inside of a line."""
        joined_nodes = np.zeros(len(self.nodes), dtype=bool)
        joined_nodes[self.nodes[2 * self.joins.line + self.joins.side]] = True
        return joined_nodes[self.nodes]

    @cached_property
    def has_parts(self) -> bool:
        return bool((self.features[1:] == self.features[:-1]).any())

    @cached_property
    def free_ends(self) -> Bools:
        """The ends at which no other part continues the feature. Each feature has one on each side."""
        free = np.ones((len(self.features), 2), dtype=bool)
        if self.has_parts:
            keys = self.features[:, None] << 32 | self.nodes.reshape(-1, 2)
            for side in (0, 1):
                free[:, side] = ~np.isin(keys[:, side], keys[:, 1 - side])
            # Parts that form a ring start and end as they are stored.
            changes = np.diff(self.features, prepend=-1, append=-1) != 0
            for side, outer in enumerate((changes[:-1], changes[1:])):
                free[:, side] |= outer & (np.bincount(self.features, free[:, side])[self.features] == 0)
        return free.ravel()


class _OwnLines(NamedTuple):
    key: Ints
    length: Floats
    climb: Floats


class _OwnEnds(NamedTuple):
    key: Ints
    x: Floats
    y: Floats
    height: Floats
    loose: Bools


class NetworkTile(NamedTuple):
    """What lies in one tile. Lines and ends are known by keys that are the same in every tile."""

    lines: _OwnLines
    ends: _OwnEnds
    # Pairs of ends that meet, in two rows.
    meeting: Ints
    junctions: Junctions
    crossings: Crossings
    stretches: Stretches
    near_misses: NearMisses


def bounds_of(geometries: Geometries, fids: Ints, tolerances: Tolerances) -> FeatureBounds:
    """The bounds that `build_network` needs for some rows."""
    curved, scale = geometries.curved & boxes.measurable(geometries), tolerances.scale
    chords = arcs.chord_counts(geometries, curved, tolerances.touch_m, scale)
    # What a loose end misses depends on what its line meets, a little farther on.
    return FeatureBounds.of(geometries, fids, 2 * tolerances.touch_m + 3 * tolerances.miss_m, scale, chords)


def with_chords(geometries: Geometries, tolerances: Tolerances) -> Geometries:
    """The geometries with their arcs drawn as `build_network` draws them."""
    curved = geometries.curved & boxes.measurable(geometries)
    return arcs.with_fine_chords(geometries, curved, tolerances.touch_m, tolerances.scale)


def build_network(
    several: Sequence[FeatureBounds],
    load: Callable[[Ints], Rows],
    tolerances: Tolerances,
    search: Search,
    run: Callable[[Sequence[Callable[[], NetworkTile]]], Iterable[NetworkTile]] | None = None,
) -> Network:
    """Find how the lines of a layer meet.

    :param several: What `bounds_of` gave for each batch of the layer's rows.
    :param load: Reads the rows that have some fids.
    :param run: Gives the results of some tasks, side by side. Without it they run here, in turn.
    """
    bounds = FeatureBounds.joined(several or [bounds_of(Geometries([]), np.empty(0, np.int64), tolerances)])
    fids = np.sort(bounds.fids)
    fids = fids[np.r_[True, fids[1:] != fids[:-1]][: len(fids)]]

    def build_tile(tile: Tile) -> NetworkTile:
        rows = load(bounds.fids[tile.members])
        lines = Lines(
            with_chords(rows.geometries, tolerances), fids.searchsorted(rows.fids), rows.levels, tolerances
        )
        return _build_tile(lines, tile.box, search)

    tasks = [partial(build_tile, tile) for tile in cut_into_tiles(bounds)]
    return _network(list(run(tasks) if run and len(tasks) > 1 else map(call, tasks)), fids, tolerances)


def _build_tile(lines: Lines, tile: Floats, search: Search) -> NetworkTile:
    ends, numbers = Ends(lines), np.arange(2 * len(lines))
    crossings, stretches = meetings(
        lines, insides=search > Search.ENDS, self_overlaps=search is Search.SELF_OVERLAPS
    )
    junctions, misses = ends.junctions, ends.near_misses(crossings)
    keys = lines.features << _PART_BITS | np.arange(len(lines)) - lines.features.searchsorted(lines.features)
    end_keys, ours = 2 * keys.repeat(2) + (numbers & 1), boxes.owns(tile, lines.end_x, lines.end_y)
    heights = lines.heights_at(numbers >> 1, lines.end_stations(numbers))
    # A tile holds its features whole, so the one in which a stretch starts reports all of it.
    pairs = feature_pairs(lines.features, stretches)
    starts_here = boxes.owns(tile, stretches.x0, stretches.y0)[pairs.searchsorted(pairs)]
    return NetworkTile(
        select(_OwnLines(keys, lines.lengths, _climbs(lines)), ours[::2]),
        select(_OwnEnds(end_keys, lines.end_x, lines.end_y, heights, ends.loose), ours),
        np.array([end_keys, end_keys[ends.nodes]])[:, ends.nodes != numbers],
        renumbered(select(junctions, ours[2 * junctions.line + junctions.side]), keys.take),
        renumbered(select(crossings, boxes.owns(tile, crossings.x, crossings.y)), keys.take),
        renumbered(select(stretches, starts_here), keys.take),
        renumbered(select(misses, ours[2 * misses.line + misses.side]), keys.take),
    )


def _climbs(lines: Lines) -> Floats:
    """The most that each line climbs above an earlier point of its own, or NaN if it has no heights."""
    if lines.heights is None:
        return np.full(len(lines), np.nan)
    # Complex numbers compare by their real parts first, which restarts the running minimum for each line.
    depths = np.arange(len(lines)).repeat(lines.paths.counts).astype(np.complex128)
    depths.imag = np.nan_to_num(-lines.heights, nan=-np.inf)
    return np.fmax.reduceat(lines.heights + np.maximum.accumulate(depths).imag, lines.paths.offsets[:-1])


def _network(tiles: list[NetworkTile], fids: Ints, tolerances: Tolerances) -> Network:
    """Put the tiles together. They are taken out of the list, to free their memory."""
    features = np.sort(np.concatenate([tile.lines.key >> _PART_BITS for tile in tiles]))
    first_lines, count = features.searchsorted(np.arange(len(fids))), len(features)

    def line_of(keys: Ints) -> Ints:
        lines: Ints = first_lines[keys >> _PART_BITS] + keys % (1 << _PART_BITS)
        return lines

    def end_of(keys: Ints) -> Ints:
        return 2 * line_of(keys >> 1) + (keys & 1)

    junctions = renumbered(joined([tile.junctions for tile in tiles]), line_of)
    crossings = renumbered(joined([tile.crossings for tile in tiles]), line_of)
    stretches = renumbered(joined([tile.stretches for tile in tiles]), line_of)
    misses = renumbered(joined([tile.near_misses for tile in tiles]), line_of)
    (lengths, climbs), (x, y, heights) = np.empty((2, count)), np.empty((3, 2 * count))
    loose, meeting = np.empty(2 * count, dtype=bool), []
    while tiles:
        tile = tiles.pop()
        lines, ends = line_of(tile.lines.key), end_of(tile.ends.key)
        lengths[lines], climbs[lines] = tile.lines[1:]
        x[ends], y[ends], heights[ends], loose[ends] = tile.ends[1:]
        meeting.append(end_of(tile.meeting))
    nodes = components(2 * count, *np.hstack(meeting))
    return Network(
        tolerances,
        fids,
        features,
        lengths,
        climbs,
        x,
        y,
        heights,
        nodes,
        loose,
        junctions,
        crossings,
        stretches,
        misses,
    )
