"""Inputs of different shapes. All have the columns that `contract.yaml` names."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from benchmarks.harness import cached
from fixtures.parcels import SOUTH, WEST, parcel_shapes, parcel_table, write_parcels, write_tables

Change = Callable[[pa.Table, np.ndarray], pa.Table]


def _tables(count: int, change: Change, step: int = 50_000) -> Iterator[pa.Table]:
    for start in range(0, count, step):
        numbers = np.arange(start, min(start + step, count))
        yield change(parcel_table(numbers, count), numbers)


def _with(table: pa.Table, **columns: object) -> pa.Table:
    return pa.table({name: table[name] for name in table.column_names} | columns)


def reshaped(
    path: Path, count: int, kind: str, shapes: Callable[[np.ndarray], np.ndarray], step: int = 50_000
) -> None:
    def change(table: pa.Table, numbers: np.ndarray) -> pa.Table:
        return _with(table, geom=pa.array(shapely.to_wkb(shapes(numbers)), pa.binary()))

    write_tables(path, _tables(count, change, step), geometry_type=kind)


def parcels(count: int = 1_000_000) -> Path:
    return cached(f"parcels_{count}.gpkg", lambda path: write_parcels(path, count))


def points(path: Path, count: int) -> None:
    reshaped(path, count, "Point", lambda numbers: shapely.centroid(parcel_shapes(numbers, count)))


def lines(path: Path, count: int) -> None:
    def open_rings(numbers: np.ndarray) -> np.ndarray:
        return shapely.linestrings(
            shapely.get_coordinates(parcel_shapes(numbers, count)).reshape(-1, 21, 2)[:, :12]
        )

    reshaped(path, count, "LineString", open_rings)


def coastlines(path: Path, count: int) -> None:
    """A thousandth as many polygons, of 50,000 vertices each, with inlets that hide part of the shore."""
    turn = np.linspace(0, 2 * math.pi, 50_000, endpoint=False)

    def islands(numbers: np.ndarray) -> np.ndarray:
        radius = 900 + 150 * np.sin(37 * turn + numbers[:, None]) + 20 * np.sin(911 * turn)
        angle = turn + radius / 600  # A twist, which keeps the ring simple but not star-shaped.
        x, y = WEST + 3000 * (numbers[:, None] % 40), SOUTH + 3000 * (numbers[:, None] // 40)
        return shapely.polygons(np.stack([x + radius * np.cos(angle), y + radius * np.sin(angle)], axis=-1))

    reshaped(path, max(count // 1000, 1), "Polygon", islands, step=50)


def wide(path: Path, count: int) -> None:
    """A tenth as many rows, with 200 columns."""
    chance = np.random.default_rng(0)

    def change(table: pa.Table, numbers: np.ndarray) -> pa.Table:
        makers = (
            lambda: chance.integers(0, 10**6, len(numbers)),
            lambda: chance.random(len(numbers)),
            lambda: pa.array(chance.integers(0, 10**4, len(numbers))).cast(pa.string()),
        )
        return _with(table, **{f"extra_{index}": makers[index % 3]() for index in range(196)})

    write_tables(path, _tables(count // 10, change))


def layers(path: Path, count: int) -> None:
    """300 layers of 200 rows."""
    for index in range(300):
        table = parcel_table(np.arange(200 * index, 200 * (index + 1)), 60_000)
        write_tables(path, iter([table]), layer=f"parcels_{index}" if index else "parcels")


def sparse(path: Path, count: int) -> None:
    """Fids in clusters, far apart."""
    write_tables(
        path, _tables(count, lambda table, n: _with(table, fid=1 + 3 * n + (n * 7 // count) ** 3 * 10**10))
    )


def half_bad(path: Path, count: int) -> None:
    """Every other row has a self-intersection, a bad reference and an area out of range."""

    def change(table: pa.Table, numbers: np.ndarray) -> pa.Table:
        bad = numbers % 2 == 0
        rings = shapely.get_coordinates(parcel_shapes(numbers, count)).reshape(-1, 21, 2)
        rings[bad, 2] = rings[bad, 12] + 9
        return _with(
            table,
            uprn=np.where(bad, "unknown", table["uprn"].to_numpy()),
            area_m2=np.where(bad, -1.0, table["area_m2"].to_numpy()),
            geom=pa.array(
                shapely.to_wkb(shapely.multipolygons(shapely.polygons(rings)[:, None])), pa.binary()
            ),
        )

    write_tables(path, _tables(count, change))


SHAPES = {build.__name__: build for build in (points, lines, coastlines, wide, layers, sparse, half_bad)}
