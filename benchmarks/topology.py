"""A whole check of a parcel fabric as a partition, against shapely's validity and coverage checks.

python -m benchmarks.topology [--features 1000000] [--damage 0 1 50] [--how vertex] [--growth]
"""

import argparse
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from benchmarks.harness import OURS, Command, cached, ours, python, race
from fixtures.fabrics import DAMAGE, damaged
from fixtures.parcels import parcel_shapes, parcel_table, write_parcels, write_tables

CONTRACT = Path(__file__).with_name("partition.yaml")
PEER = "is_valid + coverage_invalid_edges"
_CHUNK = 50_000


def fabric(features: int, percent: float = 0, how: str = "vertex") -> Path:
    def tables() -> Iterator[pa.Table]:
        for start in range(0, features, _CHUNK):
            numbers = np.arange(start, min(start + _CHUNK, features))
            shapes = damaged(parcel_shapes(numbers, features), percent / 100, how, seed=start)
            blobs = pa.array(shapely.to_wkb(shapely.multipolygons(shapes[:, None])), pa.binary())
            yield parcel_table(numbers, features).drop_columns("geom").append_column("geom", blobs)

    if not percent:
        return cached(f"parcels_{features}.gpkg", partial(write_parcels, count=features))
    return cached(f"parcels_{features}_{how}_{percent:g}.gpkg", lambda path: write_tables(path, tables()))


def check(path: Path) -> Command:
    return ours("check", path, "--contract", CONTRACT, "--json", "-")


def found(output: str) -> str:
    """What a check counted. A rule that did not run would make its time meaningless."""
    records = [record for record in json.loads(output)["results"] if record["level"] == "topology"]
    if not records or any(record["count"] is None for record in records):
        raise RuntimeError(f"the topology rules did not all run: {[record['message'] for record in records]}")
    return ", ".join(f"{record['count']:,} {record['rule'].partition('.')[2]}" for record in records)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the topology rules.")
    parser.add_argument("--features", type=int, default=1_000_000)
    parser.add_argument("--damage", type=float, nargs="*", default=[0, 1, 50], help="percentages of polygons")
    parser.add_argument("--how", choices=DAMAGE, nargs="+", default=["vertex", "shift"])
    parser.add_argument("--growth", action="store_true", help="also time a sound fabric ten times as large")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    features = arguments.features

    cases = [
        (percent, how) for percent in arguments.damage for how in arguments.how[: None if percent else 1]
    ]
    for percent, how in cases:
        path = fabric(features, percent, how)
        title = f"{features:,} parcels, {percent:g}% damaged" + (f" ({how})" if percent else "")
        commands = {OURS: check(path), PEER: python("benchmarks.peers.coverage_edges", path)}
        timings = race(title, commands, arguments.repeats)
        print(f"  we found {found(timings[OURS].output)}\n  the peer found {timings[PEER].output.strip()}")
    if arguments.growth:
        sizes = {f"{count:,} parcels": check(fabric(count)) for count in (features, 10 * features)}
        for timing in race("Growth", sizes, arguments.repeats).values():
            print(f"  we found {found(timing.output)}")


if __name__ == "__main__":
    main()
