"""Write a layer's R-tree and extent. The nodes are written directly, ten times as fast as row by row."""

from __future__ import annotations

import math
import sqlite3
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.rtree import CELL, ROOT

_ROWS_AT_ONCE = 400


def create_index(db: sqlite3.Connection, table: str, key: str) -> str:
    """Give the column `geom` of a new table an empty R-tree, and return its name. No name is quoted."""
    index = f"rtree_{table}_geom"
    box = ", ".join(f"ST_{end}(NEW.geom)" for end in ("MinX", "MaxX", "MinY", "MaxY"))
    script = Path(__file__).with_name("spatial_index.sql").read_text("utf-8")
    present = "(NEW.geom NOT NULL AND NOT ST_IsEmpty(NEW.geom))"
    put = f"INSERT OR REPLACE INTO {index} VALUES (NEW.{key}, {box})"
    db.executescript(script.format(table=table, key=key, index=index, present=present, put=put))
    return index


def declare_extent(db: sqlite3.Connection, table: str, bounds: Floats) -> None:
    """Set a layer's extent in `gpkg_contents` to the box around the finite `bounds`, or else to NULL."""
    finite = bounds[np.isfinite(bounds).all(axis=1)]
    extent = [*finite[:, :2].min(axis=0), *finite[:, 2:].max(axis=0)] if len(finite) else [None] * 4
    db.execute(
        "UPDATE gpkg_contents SET (min_x, min_y, max_x, max_y) = (?, ?, ?, ?)"
        " WHERE table_name = ? COLLATE NOCASE",
        (*extent, table),
    )


def fill_index(db: sqlite3.Connection, index: str, fids: Ints, bounds: Floats) -> None:
    """Replace the index's entries. `bounds` are (minx, miny, maxx, maxy); a row with NaN gets no entry."""
    nodes, parents, rows = (quote(f"{index}_{part}") for part in ("node", "parent", "rowid"))
    (definition,) = db.execute("SELECT sql FROM sqlite_master WHERE name = ?", (index,)).fetchone()
    db.execute(f"DROP TABLE {quote(index)}")
    db.execute(definition)
    (node_bytes,) = db.execute(f"SELECT length(data) FROM {nodes}").fetchone()
    capacity = (node_bytes - 4) // CELL.itemsize
    present = ~np.isnan(bounds).any(axis=1)
    ids, boxes = fids[present], _rounded_outwards(bounds[present])
    depth, next_node = 0, ROOT + 1
    while len(ids):
        count = math.ceil(len(ids) / capacity)
        order = _tiled(boxes, capacity)
        cells = np.empty(len(ids), dtype=CELL)
        cells["id"], cells["box"] = ids[order], boxes[order]
        numbers = np.arange(next_node, next_node + count) if count > 1 else np.array([ROOT])
        starts = np.arange(count) * capacity
        for number, start in zip(numbers.tolist(), starts.tolist(), strict=True):
            own = cells[start : start + capacity]
            head = (depth if number == ROOT else 0).to_bytes(2) + len(own).to_bytes(2)
            data = (head + own.tobytes()).ljust(node_bytes, b"\0")
            db.execute(f"INSERT OR REPLACE INTO {nodes} VALUES (?, ?)", (number, data))
        holder = np.empty(len(ids), dtype=np.int64)
        holder[order] = numbers[np.arange(len(ids)) // capacity]
        entries = np.column_stack([ids, holder])
        for start in range(0, len(entries), _ROWS_AT_ONCE):
            some = entries[start : start + _ROWS_AT_ONCE]
            values = ", ".join(["(?, ?)"] * len(some))
            db.execute(f"INSERT INTO {parents if depth else rows} VALUES {values}", some.ravel().tolist())
        if count == 1:
            break
        members = boxes[order]
        ids, boxes = numbers, np.minimum.reduceat(members, starts)
        boxes[:, 1::2] = np.maximum.reduceat(members[:, 1::2], starts)
        depth, next_node = depth + 1, next_node + count


def _rounded_outwards(bounds: Floats) -> NDArray[np.float32]:
    exact = bounds[:, [0, 2, 1, 3]]
    outwards = np.array([-np.inf, np.inf, -np.inf, np.inf], dtype=np.float32)
    with np.errstate(over="ignore"):
        boxes = exact.astype(np.float32)
        cut_short = np.where(outwards < 0, boxes > exact, boxes < exact)
        return np.where(cut_short, np.nextafter(boxes, outwards), boxes)


def _tiled(boxes: NDArray[np.float32], capacity: int) -> NDArray[np.intp]:
    """Sort-tile-recursive order: slices from west to east, each from south to north."""
    per_slice = math.ceil(math.sqrt(len(boxes) / capacity)) * capacity
    slices = np.empty(len(boxes), dtype=np.int64)
    slices[np.argsort(boxes[:, 0])] = np.arange(len(boxes)) // per_slice
    return np.lexsort((boxes[:, 2], slices))
