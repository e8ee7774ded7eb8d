"""Read an R-tree from its shadow tables, and check its structure on the way.

The nodes are plain arrays, so NumPy reads them and proves what `rtreecheck()` checks in less time than that
function takes alone. `rtreecheck()` has the last word whenever the proof fails.
"""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

import apsw
import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.connection import Connection
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.geopackage.identifiers import quote

CELL = np.dtype([("id", ">i8"), ("box", ">f4", 4)])  # min x, max x, min y, max y
ROOT = 1
_NODE_HEADER_BYTES = 4
_SMALLEST_NODE_BYTES = 448
_MAX_DEPTH = 40
_BYTES_PER_READ = 1 << 20
_IDS_PER_READ = 1 << 16

Boxes = NDArray[np.float32]


class BrokenIndexError(Exception):
    """The tree cannot be walked, so a query on it fails or misses rows."""


@dataclass(frozen=True)
class Entries:
    """The ids and boxes that a query on an R-tree can find. Each entry takes 28 bytes."""

    ids: Ints  # ascending
    damage: list[str]  # what rtreecheck() says; empty if the structure is sound
    _order: NDArray[np.uint32]
    _boxes: Boxes

    def boxes_at(self, positions: Ints | slice) -> Boxes:
        """Min x, max x, min y, max y for those positions of `ids`."""
        return self._boxes.take(self._order[positions], axis=0)


def read_entries(db: sqlite3.Connection, index: str, *, nodes_only: bool = False) -> Entries:
    """Read the two-dimensional R-tree of that name. Raises `BrokenIndexError`.

    `nodes_only` checks what a spatial search walks, and not the tables that edits use to find a node.
    """
    try:
        return _Tree(db, index).read(nodes_only)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_INTERRUPT, sqlite3.SQLITE_IOERR):
            raise  # no fault of the index
        raise BrokenIndexError(str(error)) from error


class _Tree:
    def __init__(self, db: sqlite3.Connection, index: str) -> None:
        self.db, self.index = db, index
        self.quick = db.quick if isinstance(db, Connection) else db
        self.node_table, self.parent_table, self.rowid_table = (
            quote(f"{index}_{suffix}") for suffix in ("node", "parent", "rowid")
        )
        self.proven = True
        root = db.execute(f"SELECT data FROM {self.node_table} WHERE nodeno = {ROOT}").fetchone()
        if not root or not isinstance(root[0], bytes) or len(root[0]) < _SMALLEST_NODE_BYTES:
            raise BrokenIndexError("its root node is missing or too short")
        self.node_bytes = len(root[0])
        self.depth = int.from_bytes(root[0][:2])
        if self.depth > _MAX_DEPTH:
            raise BrokenIndexError(f"it claims to be {self.depth:,} levels deep")

    def read(self, nodes_only: bool) -> Entries:
        numbers = seen = np.array([ROOT])
        covers = np.array([[-np.inf, np.inf, -np.inf, np.inf]], np.float32)
        parents = np.zeros(1, np.int64)
        for _ in range(self.depth):
            children, covers, holders = self._level(numbers, covers)
            seen, parents = np.concatenate([seen, children]), np.concatenate([parents, numbers[holders]])
            # rtreecheck() would follow such a loop for an exponential time.
            if (np.diff(np.sort(seen)) == 0).any():
                raise BrokenIndexError("a node is reached by two paths")
            if np.isnan(covers).any():
                raise BrokenIndexError("the box of a node is not a number")
            ascending = children.argsort()
            numbers, covers = children[ascending], covers[ascending]
        ids, boxes, holders = self._level(numbers, covers)
        ids, order = _sorted(ids)
        if self.proven and not nodes_only:
            children, found_at = _sorted(seen[1:])
            self.proven = self._maps(
                self.parent_table, "nodeno", "parentnode", children, parents[1:], found_at
            ) and self._maps(self.rowid_table, "rowid", "nodeno", ids, numbers, holders[order])
        return Entries(ids, [] if self.proven else self._rtreecheck(), order, boxes)

    def _level(self, numbers: Ints, covers: Boxes) -> tuple[Ints, Boxes, NDArray[np.uint32]]:
        """The cells of the nodes with those ascending numbers: id, box, and the position of their node."""
        capacity = (self.node_bytes - _NODE_HEADER_BYTES) // CELL.itemsize
        node_type = np.dtype(
            {
                "names": ["count", "cells"],
                "formats": [">u2", (f"V{CELL.itemsize}", capacity)],
                "offsets": [2, _NODE_HEADER_BYTES],
                "itemsize": self.node_bytes,
            }
        )
        # Room that is never written takes no memory. The cap keeps a false root from asking for too much.
        (file_bytes,) = self.db.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()
        room = min(len(numbers) * capacity, file_bytes // CELL.itemsize)
        ids, boxes, holders = (
            np.empty(room, np.int64),
            np.empty((room, 4), np.float32),
            np.empty(room, np.uint32),
        )
        end = 0
        for first, data in self._nodes(numbers):
            nodes = np.frombuffer(data, node_type)
            counts = nodes["count"].astype(np.int64)
            if counts.max() > capacity:
                raise BrokenIndexError("a node claims more cells than it can hold")
            cells = nodes["cells"][np.arange(capacity) < counts[:, None]].view(CELL)
            start, end = end, end + len(cells)
            ids[start:end], boxes[start:end] = cells["id"], cells["box"]
            holders[start:end] = np.arange(first, first + len(nodes)).repeat(counts)
            own, cover = boxes[start:end].T, covers[first : first + len(nodes)].repeat(counts, axis=0).T
            for low, high in ((0, 1), (2, 3)):
                nested = (cover[low] <= own[low]) & (own[low] <= own[high]) & (own[high] <= cover[high])
                self.proven &= bool(nested.all())
        return ids[:end], boxes[:end], holders[:end]

    def _nodes(self, numbers: Ints) -> Iterator[tuple[int, bytes]]:
        """The position of the first of some nodes, and their data end to end."""
        step = max(1, _BYTES_PER_READ // self.node_bytes)
        for first in range(0, len(numbers), step):
            wanted = numbers[first : first + step].tolist()
            rows = self.db.execute(
                f"SELECT data FROM {self.node_table} WHERE nodeno IN ({str(wanted)[1:-1]})"
                " AND typeof(data) = 'blob' AND length(data) = ? ORDER BY nodeno",
                (self.node_bytes,),
            ).fetchmany(len(wanted) + 1)
            if len(rows) != len(wanted):
                raise BrokenIndexError("a node is missing or has the wrong size")
            yield first, b"".join([data for (data,) in rows])

    def _maps(
        self, table: str, key: str, value: str, keys: Ints, targets: Ints, choices: NDArray[np.uint32]
    ) -> bool:
        """Whether the table maps exactly the ascending `keys`, each to its entry in `targets[choices]`."""
        if self.db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] != len(keys):
            return False
        for start in range(0, len(keys), _IDS_PER_READ):
            some = keys[start : start + _IDS_PER_READ]
            span = int(some[0]), int(some[-1])
            expected = {value: targets[choices[start : start + _IDS_PER_READ]]}
            # If every number in the span is a key, then as many values can only be theirs.
            if span[1] - span[0] + 1 != len(some) or (some[1:] == some[:-1]).any():
                expected[key] = some
            lists = ", ".join(f"json_group_array({column})" for column in expected)
            try:
                (texts,) = self.quick.execute(
                    f"SELECT {lists} FROM {table} WHERE {key} BETWEEN ? AND ?", span
                )
            except (apsw.Error, sqlite3.OperationalError, UnicodeDecodeError):  # JSON holds no blob
                return False
            for text, numbers in zip(texts, expected.values(), strict=True):
                digits = text[1:-1]
                if digits.encode().translate(None, b"0123456789,-"):
                    return False
                if not np.array_equal(np.fromstring(digits, np.int64, sep=","), numbers):
                    return False
        return True

    def _rtreecheck(self) -> list[str]:
        (report,) = self.db.execute("SELECT rtreecheck(?)", (self.index,)).fetchone()
        return [] if report == "ok" else report.splitlines()


def _sorted(ids: Ints) -> tuple[Ints, NDArray[np.uint32]]:
    """The ids in ascending order, and where each one was. Overwrites the ids."""
    if len(ids) and (span := int(ids.max()) - (lowest := int(ids.min())) + 1) <= 2 * len(ids):
        # Most layers number their rows with few gaps, and then each id can be dropped into its slot.
        ids -= lowest
        slots = np.zeros(span, np.uint32)
        slots[ids] = np.arange(1, len(ids) + 1, dtype=np.uint32)
        if np.count_nonzero(slots) == len(ids):
            if span == len(ids):
                ids[:], order = np.arange(span, dtype=np.uint32), slots
            else:
                ids[:] = np.flatnonzero(slots)
                order = slots[ids]
            order -= 1
            ids += lowest
            return ids, order
        ids += lowest
    order = ids.argsort().astype(np.uint32)
    ids.sort()
    return ids, order
