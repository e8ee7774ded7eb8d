"""The lines of one tile in flat arrays. Each part of a multi-part feature is a line of its own."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from airflow_gpkg_quality.geopackage.geometry import Geometries, Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.mixing import hash_columns, sorted_with_positions
from airflow_gpkg_quality.geopackage.geometry.vertices import spread
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.box_grid import BoxGrid
from airflow_gpkg_quality.spatial.coverage.tiles import reach_around
from airflow_gpkg_quality.spatial.edges import Edges, moves_on
from airflow_gpkg_quality.spatial.paths import line_paths, take_paths
from airflow_gpkg_quality.spatial.scale import LocalScale, MetricScale
from airflow_gpkg_quality.spatial.widths import RELATIVE_SLACK

HEIGHT_ROUNDING_M = 1e-9


@dataclass(frozen=True)
class Tolerances:
    """The distances, in metres, by which a network is judged."""

    scale: MetricScale
    # Lines this close meet.
    touch_m: float
    # Lines whose heights differ by more pass over each other.
    height_m: float
    # A loose end that misses a line by less is a near miss.
    miss_m: float = 0

    def touching(self, x: Floats, y: Floats, local: LocalScale) -> Floats:
        """The greatest distance at which two things meet at each place, rounding included."""
        return self.touch_m * (1 + RELATIVE_SLACK) + rounding_m(x, y, local)


def rounding_m(x: Floats, y: Floats, local: LocalScale) -> Floats:
    """The distance at each place that floating-point error alone may account for."""
    metres: Floats = np.maximum(np.abs(x), np.abs(y)) * boxes.ROUNDING * local.most
    return metres


class Lines:
    """Some lines, with their edges and ends. End `2 * line + side` is a line's start (0) or its end (1).

    :param features: The number of each row's feature, ascending.
    :param levels: A number for each row, equal for rows on one level.
    """

    def __init__(self, geometries: Geometries, features: Ints, levels: Ints, tolerances: Tolerances) -> None:
        self.tolerances, self.scale = tolerances, tolerances.scale
        vertices, which = geometries.vertices, line_paths(geometries)
        self.paths: Vertices = take_paths(vertices, which, vertices.rows[which], len(geometries))
        self.features, self.levels = features[self.paths.rows], levels[self.paths.rows]
        self.heights: Floats | None = None
        if geometries.has_z.any():
            z = geometries.ordinates()[spread(vertices.offsets[which], self.paths.counts), 0]
            self.heights = np.where(np.isfinite(z), z * self.scale.height_unit_m, np.nan)
        # The vertex at which each edge starts. The owner of an edge is its line.
        self.starts = starts = np.flatnonzero(moves_on(self.paths))
        owners = np.arange(len(which)).repeat(self.paths.counts)[starts]
        self.edges = Edges.between(self.paths, starts, starts + 1, owners)
        self.ends = np.column_stack([self.paths.offsets[:-1], self.paths.offsets[1:] - 1]).ravel()
        self.end_x, self.end_y = self.paths.x[self.ends], self.paths.y[self.ends]

    def __len__(self) -> int:
        return len(self.features)

    @cached_property
    def reach(self) -> Floats:
        """For each edge, a distance in units that is surely more than the tolerance."""
        return reach_around(self.paths.ring_bounds.T, self.tolerances.touch_m, self.scale)[self.edges.owners]

    @cached_property
    def edge_boxes(self) -> Floats:
        return boxes.padded(self.edges.boxes, self.reach)

    @cached_property
    def grid(self) -> BoxGrid:
        return BoxGrid(self.edge_boxes)

    @cached_property
    def spots(self) -> Ints:
        """For each end, the first end that has exactly the same x and y."""
        order = sorted_with_positions(hash_columns(self.end_x, self.end_y))[1]
        x, y, is_new = self.end_x[order], self.end_y[order], np.ones(len(order), dtype=bool)
        is_new[1:] = (x[1:] != x[:-1]) | (y[1:] != y[:-1])
        spots = np.empty_like(order)
        spots[order] = order[is_new][is_new.cumsum() - 1]
        return spots

    @cached_property
    def _steps(self) -> Floats:
        """The metres from the vertex before to each vertex, at the scale of the middle of its line."""
        paths, steps = self.paths, np.zeros(len(self.paths.x))
        local = self.scale.at(*(paths.ring_bounds[:2] / 2 + paths.ring_bounds[2:] / 2))
        x0, y0, x1, y1, owners = self.edges
        dx, dy = local.select(owners).metres(x1 - x0, y1 - y0)
        steps[self.starts + 1] = np.sqrt(dx * dx + dy * dy)
        return steps

    @cached_property
    def lengths(self) -> Floats:
        return np.add.reduceat(self._steps, self.paths.offsets[:-1])

    @cached_property
    def _travelled(self) -> Floats:
        return self._steps.cumsum()

    def stations(self, edges: Ints, shares: Floats | float) -> Floats:
        """The positions along their lines of the points that lie at those shares of the edges."""
        return np.asarray(self.starts[edges] - self.paths.offsets[self.edges.owners[edges]] + shares, float)

    def way_from(self, ends: Ints, stations: Floats) -> Floats:
        """The metres along its own line from each end to a station."""
        way: Floats = np.abs(
            self._at(self._travelled, ends >> 1, stations) - self._travelled[self.ends[ends]]
        )
        return way

    def end_stations(self, ends: Ints) -> Floats:
        return np.asarray((self.paths.counts[ends >> 1] - 1) * (ends & 1), np.float64)

    def heights_at(self, lines: Ints, stations: Floats) -> Floats:
        """The height in metres at each station, or NaN where a line has none."""
        return (
            np.full(len(lines), np.nan) if self.heights is None else self._at(self.heights, lines, stations)
        )

    def apart(
        self, lines: Ints, stations: Floats, others: Ints, other_stations: Floats, gaps: Floats | float = 0
    ) -> Bools:
        """Whether levels or heights set each pair of points apart. Over a gap, a line may climb as far."""
        apart: Bools = self.levels[lines] != self.levels[others]
        if self.heights is not None:
            climb = np.abs(self.heights_at(lines, stations) - self.heights_at(others, other_stations))
            apart |= climb > self.tolerances.height_m * (1 + RELATIVE_SLACK) + gaps + HEIGHT_ROUNDING_M
        return apart

    def meet_ends(self, ends: Ints, x: Floats, y: Floats, local: LocalScale) -> Bools:
        """Whether each point is within the tolerance of its end."""
        distances = np.hypot(*local.metres(self.end_x[ends] - x, self.end_y[ends] - y))
        return np.less_equal(distances, self.tolerances.touching(x, y, local))

    def _at(self, values: Floats, lines: Ints, stations: Floats) -> Floats:
        """Interpolate between the values of the vertices."""
        before, after = (
            self.paths.offsets[lines] + pick(stations).astype(int) for pick in (np.floor, np.ceil)
        )
        between: Floats = values[before] + (values[after] - values[before]) * (stations % 1)
        return between
