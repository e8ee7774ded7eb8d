"""The places where lines meet or nearly meet, as tables with an array for each column.

`line` and `other` are line numbers. A `side` is 0 for a line's start and 1 for its end. A `station` is a
position along a line: the number of a vertex, plus the share of the edge that follows it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.vertices import spread

Table = TypeVar("Table", bound=NamedTuple)


class Crossings(NamedTuple):
    """The points at which the insides of two lines cross or touch, on one level."""

    line: Ints
    other: Ints
    station: Floats
    other_station: Floats
    x: Floats
    y: Floats


class Stretches(NamedTuple):
    """The straight pieces of `line` along which `other` runs too."""

    line: Ints
    other: Ints
    x0: Floats
    y0: Floats
    x1: Floats
    y1: Floats
    length: Floats


class Junctions(NamedTuple):
    """The ends of `line` that lie on the inside of `other`."""

    line: Ints
    other: Ints
    side: Ints
    other_station: Floats
    # Whether Z or their levels set the two apart.
    apart: Bools


class NearMisses(NamedTuple):
    """The loose ends of `line` that just miss `other`, with the point at which each should end."""

    line: Ints
    other: Ints
    side: Ints
    distance: Floats
    x: Floats
    y: Floats
    z: Floats
    # Where an overshoot should end on its own line. NaN for an undershoot.
    station: Floats


def select(table: Table, which: Bools | Ints) -> Table:
    return table._make(column[which] for column in table)


def joined(tables: Sequence[Table]) -> Table:
    return tables[0]._make(map(np.concatenate, zip(*tables, strict=True)))


def renumbered(table: Table, number: Callable[[Ints], Ints]) -> Table:
    """The table with new numbers for its lines."""
    line, other, *rest = table
    return table._make([number(line), number(other), *rest])


def first_of_each(*keys: Any, by: Sequence[Any] = ()) -> Ints:
    """The position of one row for each combination of `keys`, in their order: the lowest `by`."""
    order = np.lexsort((*keys, *by)[::-1])
    first = np.ones(len(order), dtype=bool)
    first[1:] = np.any([key[order[1:]] != key[order[:-1]] for key in keys], axis=0)
    return order[first]


def matches(wanted: Ints, ascending: Ints) -> tuple[Ints, Ints]:
    """Each pair of positions at which `wanted` and `ascending` have the same value."""
    starts = ascending.searchsorted(wanted)
    counts = ascending.searchsorted(wanted, "right") - starts
    return np.arange(len(wanted)).repeat(counts), spread(starts, counts)
