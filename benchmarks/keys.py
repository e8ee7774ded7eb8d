"""The rules that a specification asks for, one at a time, against the same check in GeoPandas.

python -m benchmarks.keys [--features N] [--repeats N] [--case NAME]

Without `--repeats`, each command runs once, and watching its memory adds to its wall time.
Both sides must find the same number of rows. The case `nothing` is a check without any of these rules.
"""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import pyproj
import shapely

from benchmarks.harness import GEOMETRY_OFF, Command, Timing, cached, ours, python, run
from fixtures.parcels import SOUTH, WEST, write_tables

PEER = "benchmarks.peers.geopandas_keys"
# For each case: its file, the start of its rules' ids, and what the contract says of the layer.
CASES = {
    "nothing": ("plots", "none", {"geometry": GEOMETRY_OFF}),
    "unique": ("plots", "column.unique", {"unique": [["council", "ref"]], "id_column": ["council", "ref"]}),
    "references": (
        "plots",
        "reference",
        {"references": {"s": {"to": "streets", "key": ["council", "street"]}}},
    ),
    "allowed": ("plots", "column.allowed", {"columns": {"use": {"allowed": "codes.csv"}}}),
    "repeated": (
        "plots",
        "column.required",
        {"columns": {"size": {"required": [{"where": "use = 'U1'"}, {"where": "use = 'U2'"}]}}},
    ),
    "text": ("plots", "column.length", {"columns": {"name": {"length": [6, 12]}}}),
    "equals": ("plots", "column.equals", {"columns": {"size": {"equals": "area"}}}),
    "orientation": (
        "plots",
        "geometry.orientation",
        {"geometry": GEOMETRY_OFF | {"orientation": "counterclockwise"}},
    ),
    "single_part": ("plots", "geometry.single_part", {"geometry": GEOMETRY_OFF | {"single_part": True}}),
    "max_vertices": ("plots", "geometry.max_vertices", {"geometry": GEOMETRY_OFF | {"max_vertices": 12}}),
    "area": ("plots", "geometry.area", {"geometry": GEOMETRY_OFF | {"area": [100, 5000]}}),
    "area_degrees": ("degrees", "geometry.area", {"geometry": GEOMETRY_OFF | {"area": [100, 5000]}}),
    "simple": ("links", "geometry.simple", {"geometry": GEOMETRY_OFF | {"simple": True}}),
    "length": ("links", "geometry.length", {"geometry": GEOMETRY_OFF | {"length": [10, None]}}),
    "z": ("links", "geometry.z", {"geometry": GEOMETRY_OFF | {"z": [0, None]}}),
    "python": ("plots", "python", {"python": {"names": {"value": f"{PEER}:short_names", "batches": True}}}),
}
IN_PYTHON = "import sys; from airflow_gpkg_quality import check; check(*sys.argv[1:3], levels=sys.argv[3:])"


def features(kind: str, numbers: np.ndarray) -> pa.Table:
    """Ten-sided plots, or winding links of ten vertices. One row in a thousand breaks every rule."""
    random, bad = np.random.default_rng(numbers[0]), numbers % 1000 == 7
    origins = np.column_stack([WEST + numbers % 1000 * 50.0, SOUTH + numbers // 1000 * 50.0])[:, None]
    if kind == "links":
        headings = random.normal(0, 0.35, (len(numbers), 10)).cumsum(axis=1)
        headings[bad] = np.arange(10) * 0.9
    else:
        headings = np.tile(np.linspace(0, 2 * np.pi, 10, endpoint=False), (len(numbers), 1))
    xy = np.stack([np.cos(headings), np.sin(headings)], axis=2) * random.uniform(
        10, 20, (len(numbers), 10, 1)
    )
    xy[bad] *= 0.01
    if kind == "links":
        heights = np.where(bad, -9999, 50)[:, None, None].repeat(10, axis=1)
        shapes = shapely.linestrings(np.concatenate([origins + xy.cumsum(axis=1), heights], axis=2))
    else:
        shapes = shapely.multipolygons(shapely.polygons(origins + xy)[:, None])
        specks = shapely.reverse(shapely.polygons(origins[bad] + xy[bad] + 1))
        shapes[bad] = shapely.multipolygons(np.column_stack([shapely.get_geometry(shapes[bad], 0), specks]))
    sizes = np.where(bad, 500, shapely.area(shapes).round(1))
    if kind == "degrees":
        to_degrees = pyproj.Transformer.from_crs(27700, 4326, always_xy=True).transform
        shapes = shapely.transform(shapes, to_degrees, interleaved=False)
    return pa.table(
        {
            "council": np.char.add("E0700", (numbers // 5000).astype(str)),
            "ref": numbers % 5000 - bad,
            "street": np.where(bad, -1, numbers % 100),
            "use": np.char.add("U", np.where(bad, 999, numbers % 200).astype(str)),
            "name": np.char.add(np.where(bad, "", "Plot "), (numbers % 10_000).astype(str)),
            "size": pa.array(sizes, mask=numbers % 1000 == 1),
            "geom": pa.array(shapely.to_wkb(shapes, flavor="iso"), pa.binary()),
        }
    )


def write_file(kind: str, count: int, path: Path) -> None:
    chunks = (np.arange(start, min(start + 100_000, count)) for start in range(0, count, 100_000))
    shape = "LineString Z" if kind == "links" else "MultiPolygon"
    crs = "EPSG:4326" if kind == "degrees" else "EPSG:27700"
    write_tables(
        path, (features(kind, one) for one in chunks), layer="features", geometry_type=shape, crs=crs
    )
    pairs = np.arange(100 * (count // 5000 + 1))
    streets = {"council": np.char.add("E0700", (pairs // 100).astype(str)), "street": pairs % 100}
    pyogrio.write_dataframe(pd.DataFrame(streets), path, layer="streets")


def timed(command: Command, repeats: int) -> Timing:
    """The memory of a first run, and the median times of the repeats or else of that run."""
    first = run(command, watch_memory=True)
    runs = [run(command) for _ in range(repeats)] or [first]
    wall, cpu = (
        statistics.median(times)
        for times in zip(*((one.seconds, one.cpu_seconds) for one in runs), strict=True)
    )
    return replace(first, seconds=wall, cpu_seconds=cpu)


def main(count: int, repeats: int, cases: list[str]) -> None:
    print(f"{count:,} rows, CPU seconds and peak MB. Ratios are the two peers' times to the command's.")
    heads = "".join(f"{name:>16}" for name in ("command", "Python", "GeoPandas", "tuned"))
    print(f"{'':14}{heads}{'CPU ratios':>14}{'wall ratios':>14}{'found':>8}")
    with tempfile.TemporaryDirectory() as folder:
        codes, contract = Path(folder, "codes.csv"), Path(folder, "contract.yaml")
        codes.write_text("code\n" + "".join(f"U{code}\n" for code in range(200)))
        for case in cases:
            kind, rule, layer = CASES[case]
            path = cached(f"keys_{kind}_{count}.gpkg", partial(write_file, kind, count))
            contract.write_text(json.dumps({"layers": {"features": layer}}))
            level = "geometry" if "geometry" in layer else "column"
            commands = (
                ours("check", path, "--contract", contract, "--level", level, "--json", "-"),
                [sys.executable, "-c", IN_PYTHON, path, contract, level],
                *(python(PEER, case, path, codes, manner) for manner in ("plain", "tuned")),
            )
            command, _, *peers = timings = [timed(one, repeats) for one in commands]
            records = json.loads(command.output)["results"]
            found = sum(one["count"] for one in records if one["rule"].startswith(rule))
            if any(int(peer.output) != found for peer in peers):
                raise SystemExit(f"{case}: we found {found} rows, and GeoPandas {peers[0].output}")
            figures = "".join(f"{one.cpu_seconds:9.2f}{one.peak_mb:7,.0f}" for one in timings)
            ratios = "".join(f"{peer.cpu_seconds / command.cpu_seconds:6.1f}x" for peer in peers)
            ratios += "".join(f"{peer.seconds / command.seconds:6.1f}x" for peer in peers)
            print(f"{case:14}{figures}{ratios}{found:8,}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time the rules of a specification against GeoPandas.")
    parser.add_argument("--features", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=0)
    parser.add_argument("--case", action="append", choices=CASES)
    arguments = parser.parse_args()
    main(arguments.features, arguments.repeats, arguments.case or list(CASES))
