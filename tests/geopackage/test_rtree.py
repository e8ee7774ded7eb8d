import random
import sqlite3
import struct

import numpy as np
import pytest

from airflow_gpkg_quality.geopackage import rtree
from airflow_gpkg_quality.geopackage.rtree import BrokenIndexError, read_entries


def tree(ids):
    rng = random.Random(1)
    db = sqlite3.connect(":memory:")
    db.execute("PRAGMA page_size = 512")  # small nodes, so a deep tree
    db.execute("CREATE VIRTUAL TABLE t USING rtree(id, minx, maxx, miny, maxy)")
    for id_ in ids:
        x, y = rng.uniform(-50, 50), rng.uniform(-50, 50)
        db.execute("INSERT INTO t VALUES (?, ?, ?, ?, ?)", (id_, x, x + 1, y, y + 2))
    db.commit()
    return db


@pytest.mark.parametrize(
    "ids",
    [[], [7], range(1, 900), range(-300, 900, 2), range(5, 10**9, 10**6), [-(2**63), 0, 2**63 - 1]],
    ids=["none", "one", "dense", "gaps", "sparse", "extreme"],
)
def test_a_sound_tree_is_read_whole_without_rtreecheck(ids, monkeypatch):
    monkeypatch.setattr(rtree, "_BYTES_PER_READ", 3000)
    monkeypatch.setattr(rtree, "_IDS_PER_READ", 100)
    db = tree(ids)
    db.create_function("rtreecheck", 1, lambda name: "called")
    entries = read_entries(db, "t")
    rows = db.execute("SELECT * FROM t ORDER BY id").fetchall()
    assert entries.damage == []
    assert entries.ids.tolist() == [row[0] for row in rows]
    assert entries.boxes_at(np.arange(len(rows))).tolist() == [list(row[1:]) for row in rows]


def passes_rtreecheck(db):
    try:
        return db.execute("SELECT rtreecheck('t')").fetchone()[0] == "ok"
    except MemoryError:  # its answer to a node of no bytes
        return False


def damage(db, rng):
    def some(table, column):
        return rng.choice(db.execute(f"SELECT {column} FROM {table}").fetchall())[0]

    node, row = some("t_node", "nodeno"), some("t_rowid", "rowid")
    data = bytearray(db.execute("SELECT data FROM t_node WHERE nodeno = ?", (node,)).fetchone()[0])
    cell = 4 + 24 * rng.randrange(3)
    at, patch = rng.choice(
        [
            (rng.randrange(4), bytes([rng.randrange(20)])),
            (cell, struct.pack(">q", rng.choice([node, row, some("t_node", "nodeno")]))),
            (cell + 8 + 4 * rng.randrange(4), struct.pack(">f", rng.choice([-60, 0, 60, float("nan")]))),
            (rng.randrange(len(data)), rng.randbytes(1)),
        ]
    )
    data[at : at + len(patch)] = patch
    junk = rng.choice([node, None, "x", b"1", 2.5])
    statement = rng.choice(
        [("UPDATE t_node SET data = ? WHERE nodeno = ?", (bytes(data), node))] * 8
        + [
            ("UPDATE t_node SET data = ? WHERE nodeno = ?", (junk, node)),
            ("DELETE FROM t_node WHERE nodeno = ?", (node,)),
            ("DELETE FROM t_rowid WHERE rowid = ?", (row,)),
            ("DELETE FROM t_parent WHERE nodeno = ?", (node,)),
            ("INSERT INTO t_rowid VALUES (9999, ?)", (node,)),
            ("INSERT INTO t_parent VALUES (9999, ?)", (node,)),
            ("UPDATE t_rowid SET nodeno = ? WHERE rowid = ?", (junk, row)),
            ("UPDATE OR IGNORE t_rowid SET rowid = rowid + 1 WHERE rowid = ?", (row,)),
            ("UPDATE t_parent SET parentnode = ? WHERE nodeno = ?", (junk, node)),
        ]
    )
    db.execute(*statement)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("step", [1, 3])
def test_the_verdict_on_a_damaged_tree_is_that_of_rtreecheck(step, seed=0):
    rng = random.Random(seed)
    db = tree(range(1, 500 * step, step))
    verdicts = []
    for _ in range(300):
        damage(db, rng)
        try:
            sound, why = not read_entries(db, "t").damage, ""
        except BrokenIndexError as error:
            sound, why = False, str(error)
        # rtreecheck() overlooks a NaN box, though it hides every row beneath it.
        if "not a number" not in why:
            assert sound == passes_rtreecheck(db), why
        verdicts.append(sound)
        db.rollback()
    assert 20 < sum(verdicts) < 200


def test_a_tree_that_leads_back_to_its_root_is_refused_at_once():
    db = tree([1])
    cells = struct.pack(">q4f", 1, 0, 1, 0, 1) * 18
    db.execute("UPDATE t_node SET data = ?", ((struct.pack(">HH", 40, 18) + cells).ljust(448, b"\0"),))
    with pytest.raises(BrokenIndexError, match="two paths"):
        read_entries(db, "t")


def test_a_missing_shadow_table_is_named():
    db = tree([1])
    db.execute("DROP TABLE t_rowid")
    with pytest.raises(BrokenIndexError, match="t_rowid"):
        read_entries(db, "t")
