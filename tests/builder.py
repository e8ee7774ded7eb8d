"""Tiny real GeoPackages, built in code, and a way to damage them."""

import sqlite3
import struct
from contextlib import closing

import shapely

from fixtures.writer import create_geopackage, create_layer, finish_layer


def blob(geometry, srs_id=27700):
    """A GeoPackage blob from WKT or a shapely geometry. Bytes and None are stored as they are."""
    if geometry is None or isinstance(geometry, bytes):
        return geometry
    shape = shapely.from_wkt(geometry) if isinstance(geometry, str) else geometry
    wkb = shapely.to_wkb(shape, flavor="iso", byte_order=1, output_dimension=4)
    if shape.is_empty:
        return struct.pack("<2sBBi", b"GP", 0, 0b10001, srs_id) + wkb
    min_x, min_y, max_x, max_y = shape.bounds
    return struct.pack("<2sBBi4d", b"GP", 0, 0b11, srs_id, min_x, max_x, min_y, max_y) + wkb


def square(index, size=10):
    """The `index`th of a row of touching squares in Great Britain."""
    return shapely.box(450_000 + index * size, 200_000, 450_000 + (index + 1) * size, 200_000 + size)


def build(path, geometries=3, *, layer="parcels", columns=None, fids=None, srs_id=27700, **options):
    """Add a sound layer to the file at `path`, creating the file if need be.

    `geometries` is a number of squares, or a list of what `blob` takes. `columns` maps definitions such as
    "id INTEGER" to lists of values. `options` are `geometry_type` (None for an attribute table), `z`, `m`
    and `index`.
    """
    if isinstance(geometries, int):
        geometries = [square(index) for index in range(geometries)]
    columns = columns or {}
    index = options.pop("index", True)
    options.setdefault("geometry_type", "POLYGON")
    with closing(sqlite3.connect(path)) as connection, connection:
        create_geopackage(connection)
        create_layer(connection, layer, list(columns), srs_id=srs_id, **options)
        cells = [fids or range(1, len(geometries) + 1)]
        if options["geometry_type"]:
            cells.append([blob(geometry, srs_id) for geometry in geometries])
        cells += columns.values()
        table = '"' + layer.replace('"', '""') + '"'
        marks = ", ".join("?" * len(cells))
        connection.executemany(f"INSERT INTO {table} VALUES ({marks})", zip(*cells, strict=True))
        finish_layer(connection, layer, index=index)
    return path


def edit(path, sql, *parameters):
    """Run one statement with the triggers off, as a careless tool would."""
    with closing(sqlite3.connect(path)) as connection, connection:
        triggers = connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
        if "TRIGGER" in sql.upper() or sql.upper().startswith("DROP TABLE"):
            triggers = []
        for name, _ in triggers:
            connection.execute('DROP TRIGGER "{}"'.format(name.replace('"', '""')))
        connection.execute(sql, parameters)
        for _, definition in triggers:
            connection.execute(definition)
    return path


def contract(layer="parcels", **keys):
    """A contract, as a mapping, that says `keys` of one layer."""
    return {"name": "parcels", "version": 1, "layers": {layer: keys}}
