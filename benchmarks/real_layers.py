"""Real layers, repeated to a size, with the columns that `contract.yaml` names."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pyogrio
import shapely

from airflow_gpkg_quality.geopackage.geometry import Geometries
from benchmarks import shapes
from benchmarks.harness import cached
from fixtures.parcels import SOUTH, WEST

NATURAL_EARTH = Path(pyogrio.__file__).parent / "tests/fixtures/naturalearth_lowres/naturalearth_lowres.shp"
_SIDE_M = 100_000
# What a row takes besides its WKB: the blob's header, the other columns and the R-tree's entry.
_OTHER_BYTES = 150


def files(sources: list[str], megabytes: int) -> Iterator[tuple[str, Path]]:
    """Yield a title and a file for each source, which is `FILE` for its longest layer, or `FILE:LAYER`.

    Without sources, the layers are the countries that pyogrio ships, their borders and their vertices.
    """
    for name, geometries in map(_read, sources) if sources else _natural_earth():
        vertices = shapely.get_num_coordinates(geometries).mean()
        rows = int(megabytes * 1e6 / (np.mean([*map(len, shapely.to_wkb(geometries))]) + _OTHER_BYTES))
        path = cached(f"{name}_{megabytes}mb.gpkg", partial(_repeat, geometries=geometries, rows=rows))
        yield f"{name}: {rows:,} rows of {vertices:,.0f} vertices", path


def _natural_earth() -> list[tuple[str, np.ndarray]]:
    countries = pyogrio.read_dataframe(NATURAL_EARTH).geometry.to_numpy()
    borders = shapely.get_parts(shapely.boundary(countries))
    points = shapely.points(np.unique(shapely.get_coordinates(countries), axis=0))
    return [("countries", countries), ("borders", borders), ("border_points", points)]


def _read(source: str) -> tuple[str, np.ndarray]:
    file, _, layer = source.partition(":")
    # GDAL would fold a journal into the source, and SQLite in this mode never writes.
    with closing(sqlite3.connect(f"{Path(file).absolute().as_uri()}?immutable=1", uri=True)) as connection:
        columns = dict(connection.execute("SELECT table_name, column_name FROM gpkg_geometry_columns"))
        blobs = {
            table: [blob for (blob,) in connection.execute(f'SELECT "{column}" FROM "{table}"') if blob]
            for table, column in columns.items()
            if layer in ("", table)
        }
    if not blobs:
        raise SystemExit(f"{file} has no layer {layer!r} with geometry; it has {', '.join(columns)}")
    table = max(blobs, key=lambda name: len(blobs[name]))
    geometries = Geometries(blobs[table])
    return f"{Path(file).stem}_{table}", geometries.shapes[geometries.present]


def _repeat(path: Path, geometries: np.ndarray, rows: int) -> None:
    """Write the geometries again and again inside the contract's extent, each copy shifted a little."""
    box = shapely.total_bounds(geometries)
    scale = _SIDE_M / max(box[2:] - box[:2])
    geometries = shapely.transform(geometries, lambda xy: (xy - box[:2]) * scale + (WEST, SOUTH))
    step = _SIDE_M / -(-rows // len(geometries))

    def copies(numbers: np.ndarray) -> np.ndarray:
        chosen = geometries[numbers % len(geometries)]
        shifts = np.repeat(numbers // len(geometries) * step, shapely.get_num_coordinates(chosen))
        return shapely.transform(chosen, lambda xy: xy + shifts[:, None])

    kinds = {one.geom_type for one in geometries}
    shapes.reshaped(path, rows, kinds.pop() if len(kinds) == 1 else "Unknown", copies, step=10_000)
