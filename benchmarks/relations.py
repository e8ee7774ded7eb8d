"""Parcels against 300 detailed boundaries: our whole check, against `read_file` with `geopandas.sjoin`.

python -m benchmarks.relations [--features N] [--repeats N]
"""

import argparse
import json
import math
import tempfile
from pathlib import Path

COLUMNS, ROWS, VERTICES_A_SIDE = 20, 15, 1250


def write_boundaries(path: Path, count: int, crs: str) -> None:
    """A fabric over the parcels, whose borders wind like rivers, with 5,000 vertices to a boundary."""
    import numpy as np
    import pyarrow as pa
    import pyproj
    import shapely

    from fixtures.parcels import SIDE_M, SOUTH, WEST, write_tables

    side = math.ceil(math.sqrt(count)) * SIDE_M
    cells = shapely.box(*np.array([(x, y, x + 1, y + 1) for x in range(COLUMNS) for y in range(ROWS)]).T)
    transformer = pyproj.Transformer.from_crs(27700, crs, always_xy=True)

    def wind(along: np.ndarray) -> np.ndarray:
        return sum(np.sin(along * waves) * 0.3 / waves for waves in (5, 17, 61, 233))

    def place(xy: np.ndarray) -> np.ndarray:
        x = xy[:, 0] + wind(xy[:, 1])
        y = xy[:, 1] + wind(x) / 2
        east, north = WEST + side * (1.04 * x / COLUMNS - 0.02), SOUTH + side * (1.04 * y / ROWS - 0.02)
        return np.column_stack(transformer.transform(east, north))

    shapes = shapely.transform(shapely.segmentize(cells, 1.0001 / VERTICES_A_SIDE), place)
    table = pa.table({"code": np.arange(len(shapes)), "geom": pa.array(shapely.to_wkb(shapes), pa.binary())})
    write_tables(path, iter([table]), layer="boundaries", geometry_type="Polygon", crs=crs)


def with_geopandas(parcels: str, boundaries: str, predicate: str) -> None:
    """At its quickest: through Arrow, without attributes, and with the boundaries prepared."""
    import geopandas

    features = geopandas.read_file(parcels, columns=[], use_arrow=True)
    zones = geopandas.read_file(boundaries, use_arrow=True).to_crs(features.crs)
    joined = geopandas.sjoin(zones, features, predicate={"within": "covers"}.get(predicate, predicate))
    print(len(features) - joined["index_right"].nunique())


def main(count: int, repeats: int) -> None:
    from benchmarks.harness import OURS, cached, ours, python, race
    from benchmarks.shapes import parcels

    for relation, crs in (("within", "EPSG:27700"), ("intersects", "EPSG:27700"), ("within", "EPSG:4326")):
        name = f"boundaries_{count}_{crs[5:]}.gpkg"
        zones = cached(name, lambda path, crs=crs: write_boundaries(path, count, crs))
        with tempfile.TemporaryDirectory() as folder:
            contract = Path(folder, "contract.yaml")
            rule = {relation: str(zones), "tolerance_m": 0}
            contract.write_text(json.dumps({"layers": {"parcels": {"relations": {"zones": rule}}}}))
            commands = {
                OURS: ours("check", parcels(count), "--contract", contract, "--json", "-"),
                "read_file, sjoin": python("benchmarks.relations", "--peer", parcels(count), zones, relation),
            }
            timings = race(f"{count:,} parcels, {relation}, boundaries in {crs}", commands, repeats)
        report, peer = (json.loads(timing.output) for timing in timings.values())
        found = next(one["count"] for one in report["results"] if one["rule"] == "relation.zones")
        print(f"  offenders: {found:,} by us, {peer:,} by the peer")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time a relation against geopandas.sjoin.")
    parser.add_argument("--features", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with_geopandas(*arguments.peer) if arguments.peer else main(arguments.features, arguments.repeats)
