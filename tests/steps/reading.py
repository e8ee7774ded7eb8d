"""Read a step's output with plain SQLite and shapely."""

import sqlite3
from contextlib import closing

import shapely


def rows(path, sql, *parameters):
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
        return connection.execute(sql, parameters).fetchall()


def decoded(blob):
    return None if blob is None else shapely.from_wkb(blob[8 + (0, 32, 48, 48, 64)[blob[3] >> 1 & 7] :])


def shapes(path, layer="parcels"):
    return {fid: decoded(blob) for fid, blob in rows(path, f'SELECT fid, geom FROM "{layer}"')}


def assert_sound(path, layer="parcels"):
    """The index, the cached count and the declared extent agree with the rows."""
    found = shapes(path, layer)
    placed = {fid: shape for fid, shape in found.items() if shape is not None and not shape.is_empty}
    assert rows(path, "PRAGMA integrity_check") == [("ok",)]
    assert rows(path, "SELECT rtreecheck(?)", f"rtree_{layer}_geom") == [("ok",)]
    index = rows(path, f'SELECT id, minx, miny, maxx, maxy FROM "rtree_{layer}_geom"')
    assert sorted(fid for fid, *_ in index) == sorted(placed)
    for fid, *box in index:
        x0, y0, x1, y1 = placed[fid].bounds
        slack = (x0 - box[0], y0 - box[1], box[2] - x1, box[3] - y1)
        assert all(0 <= side <= 1e-6 * max(map(abs, box)) for side in slack)
    own = "WHERE table_name = ?"
    assert rows(path, f"SELECT feature_count FROM gpkg_ogr_contents {own}", layer) == [(len(found),)]
    extent = tuple(shapely.total_bounds(list(placed.values()))) if placed else (None,) * 4
    assert rows(path, f"SELECT min_x, min_y, max_x, max_y FROM gpkg_contents {own}", layer) == [extent]
