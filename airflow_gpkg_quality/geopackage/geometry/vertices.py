"""The vertices of a batch in flat arrays, and the planar measures that follow from them."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.buffer import Buffer
from airflow_gpkg_quality.geopackage.geometry.layout import Runs
from airflow_gpkg_quality.geopackage.geometry.wkb import Kind


def offsets_of(counts: Ints) -> Ints:
    """Where each of those runs starts when they are laid end to end, and where the last one ends."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=offsets[1:])
    return offsets


def spread(starts: Ints, counts: Ints, step: int | Ints = 1) -> Ints:
    """`count` positions from each start, `step` apart, end to end."""
    offsets = offsets_of(counts)
    positions = (starts - offsets[:-1] * step).repeat(counts)
    if isinstance(step, int):
        positions += np.arange(0, offsets[-1] * step, step)
    else:
        positions += np.arange(offsets[-1]) * step.repeat(counts)
    return positions


def read_ordinates(buffer: Buffer, runs: Runs, first: int, width: int) -> Floats:
    """A row for each vertex of the runs, of `width` ordinates from the `first`."""
    if not len(runs.rows):
        return np.empty((0, width))
    ordinates, big_endian = runs.ordinates, runs.big_endian
    step = 8 * int(ordinates[0]) if (ordinates == ordinates[0]).all() else 8 * ordinates
    big_endian = big_endian[:1] if (big_endian == big_endian[0]).all() else big_endian.repeat(runs.counts)
    return buffer.doubles(spread(runs.offsets + 8 * first, runs.counts, step), width, big_endian)


class Vertices:
    """Ring `i` is `x[offsets[i]:offsets[i + 1]]`, closing vertex included.

    A "ring" here is any run of vertices: `kinds` says whether it is a point, a line, a shell or a hole.
    Rings come in stored order, so `rows` and `parts` ascend. Empty rings and unreadable rows have none.
    """

    def __init__(self, x: Floats, y: Floats, counts: Ints, kinds: Ints, rows: Ints, row_count: int) -> None:
        self.x, self.y, self.counts, self.offsets = x, y, counts, offsets_of(counts)
        self.kinds, self.rows, self.row_count = kinds, rows, row_count

    @classmethod
    def read(cls, buffer: Buffer, runs: Runs) -> Vertices:
        xy = read_ordinates(buffer, runs, 0, 2)
        with np.errstate(invalid="ignore"):
            # Adding zero makes each column contiguous, and makes -0.0 hash like 0.0.
            return cls(xy[:, 0] + 0.0, xy[:, 1] + 0.0, runs.counts, runs.kinds, runs.rows, len(buffer.starts))

    def select(self, rings: Ints) -> Vertices:
        """Return those rings, which must ascend, with the rows that they belong to numbered from 0."""
        counts, opens_row = self.counts[rings], np.diff(self.rows[rings], prepend=-1) > 0
        positions, rows = spread(self.offsets[rings], counts), opens_row.cumsum() - 1
        x, y = self.x.take(positions), self.y.take(positions)
        chosen = Vertices(x, y, counts, self.kinds[rings], rows, int(np.count_nonzero(opens_row)))
        chosen.ring_bounds = self.ring_bounds.take(rings, axis=1)
        return chosen

    @cached_property
    def parts(self) -> Ints:
        """The point, line or polygon that each ring belongs to, numbered from 0 across the batch."""
        return np.cumsum(self.kinds != Kind.HOLE.value, dtype=np.int64) - 1

    @cached_property
    def shells(self) -> Bools:
        return np.equal(self.kinds, Kind.SHELL.value)

    @cached_property
    def closed(self) -> Bools:
        """Which rings are a polygon's: a shell or a hole."""
        return self.shells | np.equal(self.kinds, Kind.HOLE.value)

    @cached_property
    def first_rings(self) -> Ints:
        """The first ring of each row that has any."""
        opens_row = np.ones(len(self.rows), dtype=bool)
        np.not_equal(self.rows[1:], self.rows[:-1], out=opens_row[1:])
        return np.flatnonzero(opens_row)

    @cached_property
    def ring_bounds(self) -> Floats:
        """Four rows, min x, min y, max x and max y, with a column a ring. A NaN ordinate gives NaN."""
        if len(self.x) == len(self.rows):
            return np.array([self.x, self.y, self.x, self.y])
        starts = self.offsets[:-1]
        with np.errstate(invalid="ignore"):
            return np.array(
                [
                    pick.reduceat(axis, starts)
                    for pick in (np.minimum, np.maximum)
                    for axis in (self.x, self.y)
                ]
            )

    def row_bounds(self) -> Floats:
        """A row of four for each row of the batch. NaN ordinates are passed over."""
        boxes = self.ring_bounds
        if np.isnan(boxes).any():
            starts = self.offsets[self.first_rings]
            boxes = np.array(
                [pick.reduceat(axis, starts) for pick in (np.fmin, np.fmax) for axis in (self.x, self.y)]
            )
        elif len(self.first_rings) < len(self.rows):
            low = np.minimum.reduceat(boxes[:2], self.first_rings, axis=1)
            boxes = np.concatenate([low, np.maximum.reduceat(boxes[2:], self.first_rings, axis=1)])
        if len(self.first_rings) == self.row_count:
            return boxes.T
        bounds = np.full((4, self.row_count), np.nan)
        bounds[:, self.rows[self.first_rings]] = boxes
        return bounds.T

    def sum_edges(self, values: Floats) -> Floats:
        """Sum by ring a value for each vertex, which describes the edge that leaves it."""
        values[self.offsets[1:] - 1] = 0
        return np.add.reduceat(values, self.offsets[:-1])

    @cached_property
    def ring_areas(self) -> Floats:
        """Positive for a ring that runs anticlockwise; 0 for points and lines."""
        if not self.closed.any():
            return np.zeros(len(self.rows))
        with np.errstate(all="ignore"):
            # Measured from each ring's first vertex, so that large coordinates cost no digits.
            x = self.x[self.offsets[:-1]].repeat(self.counts)
            np.subtract(self.x, x, out=x)
            x[1:-1] *= self.y[2:] - self.y[:-2]
            return np.where(self.closed, self.sum_edges(x) / 2, 0.0)

    @cached_property
    def ring_lengths(self) -> Floats:
        if len(self.x) == len(self.rows):
            return np.zeros(len(self.rows))
        with np.errstate(all="ignore"):
            squares = np.zeros(len(self.x))
            np.subtract(self.x[1:], self.x[:-1], out=squares[:-1])
            squares *= squares
            rise = self.y[1:] - self.y[:-1]
            rise *= rise
            squares[:-1] += rise
            return self.sum_edges(np.sqrt(squares, out=squares))

    def sum_by_row(self, ring_values: Floats) -> Floats:
        return np.bincount(self.rows, ring_values, self.row_count).astype(np.float64, copy=False)
