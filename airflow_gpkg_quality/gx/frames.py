"""A layer as a pandas frame, in which no stored value has been repaired or coerced."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from airflow_gpkg_quality.errors import InputError, UsageError, suggest
from airflow_gpkg_quality.geopackage.batches import Selection, read_batches
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.package import open_package
from airflow_gpkg_quality.geopackage.series import StoredColumn, free_name
from airflow_gpkg_quality.gx.cells import GEOMETRY, WKB, shape_cells, wkb_cells
from airflow_gpkg_quality.storage import Location


def geometry_names(layer: Layer) -> tuple[str, ...]:
    """What a frame calls its shapes and its WKB. An attribute of such a name keeps it."""
    return (free_name(layer, GEOMETRY), free_name(layer, WKB)) if layer.geometry else ()


def frame_names(layer: Layer) -> list[str]:
    return [*(column.name for column in layer.columns), *geometry_names(layer)]


def read_columns(
    connection: sqlite3.Connection,
    layer: Layer,
    names: Iterable[str],
    selection: Selection,
    *,
    linearise: bool = False,
) -> tuple[Any, dict[str, list[Any]]]:
    """In one pass, the fids and the cells of some of `frame_names`."""
    cells: dict[str, list[Any]] = {name: [] for name in names}
    shapes, wkb = geometry_names(layer) or (None, None)
    attributes = [name for name in cells if name not in (shapes, wkb)]
    fids = [np.empty(0, np.int64)]
    for batch in read_batches(
        connection, layer, attributes, selection, geometry=len(attributes) < len(cells)
    ):
        fids.append(batch.fids)
        for name, values in cells.items():
            if name == shapes:
                values += shape_cells(batch.geometries, linearise=linearise)
            else:
                values += wkb_cells(batch.geometries) if name == wkb else batch.stored(name)
    return np.concatenate(fids), cells


def with_crs(frame: Any, layer: Layer, shapes: str | None) -> Any:
    """The frame with the layer's CRS, as a GeoDataFrame if every cell under `shapes` is a shape or NULL."""
    crs = layer.crs.proj
    if shapes is not None and shapes in frame and str not in set(map(type, frame[shapes].to_numpy())):
        import geopandas

        frame = geopandas.GeoDataFrame(frame, geometry=shapes, crs=crs)
    frame.attrs["crs"] = crs and crs.to_wkt()
    return frame


def read_layer(
    path: Location,
    layer: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    where: str | None = None,
    linearise: bool = False,
) -> Any:
    """The layer's attributes, `geometry` and `wkb`, or only `columns`, indexed by fid.

    `layer` may be left out if there is only one. `where` is an SQL condition.
    """
    with open_package(path) as package:
        found = package.choose_layer(layer)
        available = frame_names(found)
        wanted = [columns] if isinstance(columns, str) else available if columns is None else columns
        names = [column.name if (column := found.column(name)) else name for name in wanted]
        if missing := [name for name in names if name not in available]:
            raise UsageError(f"{found.name} has no column {missing[0]!r}; {suggest(missing[0], available)}")
        rows = Selection(where=(where,) if where else ())
        try:
            fids, cells = read_columns(package.connection, found, names, rows, linearise=linearise)
        except sqlite3.Error as error:
            raise InputError(f"{package.label}: {found.name} cannot be read: {error}") from error
    series = {
        name: StoredColumn(values, column.type).series()
        if (column := found.column(name))
        else pd.Series(values, dtype=object)
        for name, values in cells.items()
    }
    # With a name, the index would make GX list each failing row as a mapping and not as its fid.
    frame = pd.DataFrame(series, index=pd.RangeIndex(len(fids)), copy=False).set_axis(pd.Index(fids))
    return with_crs(frame, found, next(iter(geometry_names(found)), None))
