"""Geometries as the cells of a frame, and back. What shapely cannot hold is text, so nothing is lost."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import shapely

from airflow_gpkg_quality.geopackage.batches import BATCH_ROWS
from airflow_gpkg_quality.geopackage.geometry import TYPE_NAMES, Geometries
from airflow_gpkg_quality.geopackage.geometry.wkb import BARE_HEADER

GEOMETRY, WKB = "geometry", "wkb"
_UNDECODABLE = "cannot be decoded: "


def wkb_cells(geometries: Geometries) -> list[Any]:
    """The WKB as stored, or None for NULL."""
    return _with_problems(geometries.wkb_at(np.arange(len(geometries))), geometries)


def shape_cells(geometries: Geometries, *, linearise: bool) -> list[Any]:
    """Shapely geometries, or None for NULL. A curve or a TIN is its WKB in hexadecimal, unless linearised."""
    cells = geometries.shapes.tolist()
    if not linearise:
        rows = np.flatnonzero(geometries.curved | geometries.faceted).tolist()
        for row, body in zip(rows, geometries.wkb_at(rows), strict=True):
            cells[row] = body and body.hex()
    return _with_problems(cells, geometries)


def _with_problems(cells: list[Any], geometries: Geometries) -> list[Any]:
    # As None it would count as missing, and GX lets missing values pass.
    for row, problem in geometries.problems.items():
        cells[row] = _UNDECODABLE + problem
    return cells


def decode(cells: Any) -> Geometries:
    """Decode shapely geometries or WKB, as bytes or in hexadecimal. Anything else is unreadable."""
    values = np.fromiter(cells, object, len(cells))
    values[pd.isna(values)] = None
    shapes = shapely.is_geometry(values)
    values[shapes] = shapely.to_wkb(values[shapes], flavor="iso")
    return Geometries([BARE_HEADER + cell if type(cell) is bytes else _blob(cell) for cell in values])


def _blob(cell: Any) -> object:
    try:
        return BARE_HEADER + (bytes.fromhex(cell) if isinstance(cell, str) else memoryview(cell))
    except (TypeError, ValueError):
        return cell if cell is None else str(cell)


def in_batches(cells: Any, rows: int = BATCH_ROWS) -> Iterator[tuple[int, Geometries]]:
    """The cells decoded a batch at a time, each batch with the position of its first row."""
    return ((start, decode(cells[start : start + rows])) for start in range(0, len(cells), rows))


def labels(cells: Any) -> list[str]:
    """A few words for each cell, in place of a geometry that would fill a page."""
    geometries = decode(cells)

    def label(row: int, cell: object) -> str:
        if geometries.null[row]:
            return "NULL"
        if not geometries.readable[row]:
            known = isinstance(cell, str) and cell.startswith(_UNDECODABLE)
            return str(cell) if known else _UNDECODABLE + geometries.problems[row]
        name = TYPE_NAMES[int(geometries.types[row])]
        x, y = geometries.centres[row]
        return f"{name} at ({x:.10g}, {y:.10g})" if geometries.present[row] else f"{name} EMPTY"

    return [label(row, cell) for row, cell in enumerate(cells)]
