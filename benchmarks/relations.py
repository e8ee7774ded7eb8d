"""Rules between layers, against the same checks with GeoPandas.

python -m benchmarks.relations [--features N] [--repeats N] [--case NAME] [--like FILE LAYER]

Three cases hold parcels to 300 detailed boundaries. The others are ArcGIS's rules on a cadastre, which
`--like` makes from copies of a real layer of polygons in metres.
"""

import argparse
import json
import math
import tempfile
from pathlib import Path

from benchmarks import cadastre

COLUMNS, ROWS, VERTICES_A_SIDE = 20, 15, 1250
CASES = {
    "within": ("within", "EPSG:27700"),
    "intersects": ("intersects", "EPSG:27700"),
    "reprojected": ("within", "EPSG:4326"),
}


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


def with_geopandas(parcels: str, boundaries: str, predicate: str, manner: str) -> None:
    """The tuned manner reads through Arrow, leaves the attributes out and prepares the boundaries."""
    import geopandas

    options = {"columns": [], "use_arrow": True} if manner == "tuned" else {}
    features = geopandas.read_file(parcels, **options)
    zones = geopandas.read_file(boundaries, **options).to_crs(features.crs)
    if manner == "tuned":
        joined = geopandas.sjoin(zones, features, predicate={"within": "contains"}.get(predicate, predicate))
        print(len(features) - joined["index_right"].nunique())
    else:
        print(len(features) - geopandas.sjoin(features, zones, predicate=predicate).index.nunique())


def against_boundaries(count: int, repeats: int, cases: list[str]) -> None:
    from benchmarks.harness import OURS, cached, ours, python, race
    from benchmarks.shapes import parcels

    for relation, crs in map(CASES.__getitem__, cases):
        name = f"boundaries_{count}_{crs[5:]}.gpkg"
        zones = cached(name, lambda path, crs=crs: write_boundaries(path, count, crs))
        with tempfile.TemporaryDirectory() as folder:
            whole, usual = (Path(folder, f"{name}.yaml") for name in ("whole", "usual"))
            layer = {"relations": {"zones": {relation: str(zones)}}}
            usual.write_text(json.dumps({"layers": {"parcels": layer}}))
            layer = {"relations": {"zones": {relation: str(zones), "tolerance_m": 0}}}
            whole.write_text(json.dumps({"layers": {"parcels": layer}}))
            check = ("check", parcels(count), "--json", "-", "--contract")
            peer = ("benchmarks.relations", "--peer", parcels(count), zones, relation)
            commands = {
                f"{OURS}, the relation": ours(*check, whole, "--level", "topology"),
                f"{OURS}, and all defaults": ours(*check, whole),
                f"{OURS}, and 1 cm to spare": ours(*check, usual),
                "read_file, sjoin": python(*peer, "plain"),
                "read_file, sjoin, tuned": python(*peer, "tuned"),
            }
            timings = race(f"{count:,} parcels, {relation}, boundaries in {crs}", commands, repeats)
        report, _, _, *peers = (json.loads(timing.output) for timing in timings.values())
        found = next(one["count"] for one in report["results"] if one["rule"] == "relation.zones")
        print(f"  offenders: {found:,} by us, {peers[0]:,} and {peers[1]:,} by the peers")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time a relation against geopandas.sjoin.")
    parser.add_argument("--features", type=int, help="by default 100,000 for a cadastre, else 1,000,000")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer", nargs=4, help=argparse.SUPPRESS)
    parser.add_argument("--case", action="append", choices=[*CASES, *cadastre.RULES])
    parser.add_argument("--like", nargs=2, metavar=("FILE", "LAYER"))
    arguments = parser.parse_args()
    if arguments.peer:
        with_geopandas(*arguments.peer)
    else:
        chosen = arguments.case or [*cadastre.RULES, *([] if arguments.like else CASES)]
        rules, others = ([name for name in chosen if name in kind] for kind in (cadastre.RULES, CASES))
        cadastre.race_rules(arguments.features or 100_000, arguments.repeats, rules, arguments.like)
        against_boundaries(arguments.features or 1_000_000, arguments.repeats, others)
