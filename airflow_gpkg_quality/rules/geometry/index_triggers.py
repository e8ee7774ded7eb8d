"""Whether an R-tree's triggers do their job, found by trying each kind of edit on a table in memory."""

import sqlite3
from contextlib import closing, suppress
from functools import partial

from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.identifiers import fold, quote

# In the trial a number stands for a geometry, and has a box with four different sides.
_EMPTY = 0
_SIDES = ("ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY")
_MOST_STEPS = 100_000
_EDITS = {
    "a new feature": "INSERT INTO {table} ({fid}, {geometry}) VALUES (8, 80), (9, NULL)",
    "a changed geometry": "UPDATE {table} SET {geometry} = 50 WHERE {fid} = 1",
    "a first geometry": "UPDATE {table} SET {geometry} = 50 WHERE {fid} = 2",
    "a geometry set to NULL": "UPDATE {table} SET {geometry} = NULL WHERE {fid} = 1",
    "a geometry set to EMPTY": f"UPDATE {{table}} SET {{geometry}} = {_EMPTY} WHERE {{fid}} = 1",
    "a changed fid": "UPDATE {table} SET {fid} = 7 WHERE {fid} = 1",
    "a changed fid with a NULL geometry": "UPDATE {table} SET {fid} = 7, {geometry} = NULL WHERE {fid} = 1",
    "a deleted feature": "DELETE FROM {table} WHERE {fid} = 1",
}


def _side(offset: int, shape: object) -> int | None:
    return shape + offset if isinstance(shape, int) and shape != _EMPTY else None


def mishandled_edits(layer: Layer, triggers: dict[str, str]) -> list[str]:
    """The edits after which the layer's index would be wrong. `triggers` has their SQL by folded name."""
    if not (layer.geometry and layer.rtree and layer.fid_sql):
        return []
    table, index, geometry, fid = *map(quote, (layer.name, layer.rtree, layer.geometry.name)), layer.fid_sql
    columns = [
        quote(column.name) + " INTEGER PRIMARY KEY" * (column.name == layer.fid_column)
        for column in layer.columns
    ]
    suffixes = ("insert", "delete", *(f"update{number}" for number in range(1, 8)))
    boxes = ", ".join(f"{side}({geometry})" for side in _SIDES)
    right = f"SELECT {fid}, {boxes} FROM {table} WHERE {geometry} != {_EMPTY} ORDER BY 1"
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as trial:
        trial.create_function("ST_IsEmpty", 1, lambda shape: None if shape is None else shape == _EMPTY)
        for offset, side in enumerate(_SIDES):
            trial.create_function(side, 1, partial(_side, offset))
        trial.execute(f"CREATE TABLE {table} ({', '.join([geometry, *columns])})")
        trial.execute(f"CREATE VIRTUAL TABLE {index} USING rtree (id, minx, maxx, miny, maxy)")
        trial.execute(f"INSERT INTO {table} ({fid}, {geometry}) VALUES (1, 10), (2, NULL), (3, 30)")
        trial.execute(f"INSERT INTO {index} {right}")
        own = [triggers[name] for suffix in suffixes if (name := fold(f"{layer.rtree}_{suffix}")) in triggers]

        def is_handled(edit: str) -> bool:
            try:
                trial.execute(edit.format(table=table, fid=fid, geometry=geometry))
                return (
                    trial.execute(f"SELECT * FROM {index} ORDER BY 1").fetchall()
                    == trial.execute(right).fetchall()
                )
            except sqlite3.Error:
                return False

        for definition in own:
            # One that is on another table is left out, and the edit that it should serve then shows it.
            with suppress(sqlite3.Error):
                trial.execute(definition)
        trial.set_progress_handler(lambda: True, _MOST_STEPS)
        mishandled = []
        for name, edit in _EDITS.items():
            trial.execute("BEGIN")
            if not is_handled(edit):
                mishandled.append(name)
            trial.rollback()
        return mishandled
