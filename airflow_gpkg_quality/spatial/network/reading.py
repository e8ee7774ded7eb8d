"""Read the rows from which a network is built."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints


class Rows(NamedTuple):
    """Some rows of a layer in fid order, with a number for each that is equal for rows on one level."""

    fids: Ints
    geometries: Geometries
    levels: Ints


def level_of(value: Any) -> Hashable:
    """The level that a cell means. 1, 1.0 and '1' are one level, and NULL or a blank is level 0."""
    if value is None or not (text := str(value).strip().casefold()):
        return 0
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    return text


def rows_of(batches: Iterable[Batch], level_column: str | None, edited: Mapping[int, bytes] = {}) -> Rows:
    """Gather the batches. The blobs in `edited`, by fid, replace those that are stored."""
    some = list(batches)
    fids = np.concatenate([np.empty(0, np.int64), *(batch.fids for batch in some)])
    order = fids.argsort(kind="stable")

    def column(name: str) -> list[Any]:
        cells = chain.from_iterable(batch.stored(name) for batch in some)
        return list(np.fromiter(cells, object, len(fids))[order].tolist())

    blobs = column(some[0].layer.geometry.name) if some and some[0].layer.geometry else []
    if edited:
        blobs = list(map(edited.get, fids[order].tolist(), blobs))
    levels = np.zeros(len(fids), np.int64)
    if level_column:
        cells, numbers = column(level_column), dict[Hashable, int]()
        by_cell = {cell: numbers.setdefault(level_of(cell), len(numbers)) for cell in set(cells)}
        levels[:] = list(map(by_cell.__getitem__, cells))
    return Rows(fids[order], Geometries(blobs), levels)
