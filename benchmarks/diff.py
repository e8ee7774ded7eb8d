"""`gpkg-quality diff` against a GeoPandas merge, on nights that keep the fids and on ones that do not.

python -m benchmarks.diff [ROWS]
"""

import argparse
import json
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

COUNTS = ("added", "removed", "attributes_changed", "geometry_changed")
CASES = ("same fids", "renumbered", "shuffled", "all changed", "restamped")


def write_version(count: int, case: str | None, path: Path) -> None:
    """The old file, or a new one in which 1% of the rows have each kind of change."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute

    from fixtures.parcels import parcel_table, write_tables

    def table(numbers: np.ndarray) -> pa.Table:
        updated = datetime(2024, 1, 2 if case == "restamped" else 1, tzinfo=UTC)
        before, other = (parcel_table(numbers, count, seed, updated) for seed in (0, 1))
        for position, (name, remainder) in {2: ("area_m2", 1), 4: ("geom", 2)}.items() if case else ():
            chosen = (numbers % 100 == remainder) | (case == "all changed")
            changed = pa.compute.if_else(chosen, other[name], before[name])
            before = before.set_column(position, name, changed)
        return before if case in CASES[1:] else before.append_column("fid", pa.array(numbers + 1))

    numbers = np.arange(count + count // 100 if case else count)
    if case:
        numbers = numbers[numbers % 100 != 0]
    if case == "shuffled":
        np.random.default_rng(0).shuffle(numbers)
    write_tables(path, map(table, np.array_split(numbers, len(numbers) // 50_000 + 1)))


def merge(old: str, new: str) -> dict[str, int]:
    import geopandas
    import shapely

    before, after = (geopandas.read_file(path, use_arrow=True) for path in (old, new))
    merged = before.merge(after, on="id", how="outer", suffixes=("_old", "_new"), indicator=True)
    both = merged[merged["_merge"] == "both"]
    edited = False
    for name in before.columns.drop(["id", "geometry"]):
        was, now = both[f"{name}_old"], both[f"{name}_new"]
        edited |= (was != now) & ~(was.isna() & now.isna())
    moved = ~shapely.equals_identical(both["geometry_old"].values, both["geometry_new"].values)
    found = (merged["_merge"] == "right_only", merged["_merge"] == "left_only", edited, moved)
    return {name: int(rows.sum()) for name, rows in zip(COUNTS, found, strict=True)}


def main(count: int, repeats: int) -> None:
    from benchmarks.harness import OURS, cached, ours, python, race

    old = cached(f"diff_old_{count}.gpkg", partial(write_version, count, None))
    for case in CASES:
        new = cached(f"diff_{case.replace(' ', '_')}_{count}.gpkg", partial(write_version, count, case))
        commands = {
            # The merge only counts, as the text does. The JSON also lists every change.
            OURS: ours("diff", old, new, "--id-column", "id"),
            f"{OURS} --json": ours("diff", old, new, "--id-column", "id", "--json", "-"),
            "GeoPandas merge, with Arrow": python("benchmarks.diff", "--merge", old, new),
        }
        _, *timings = race(f"diff, {count:,} rows, {case}", commands, repeats).values()
        mine, theirs = (json.loads(one.output) for one in timings)
        if {name: mine["layers"][0][name] for name in COUNTS} != theirs:
            raise RuntimeError(f"the counts differ from those of the merge, {theirs}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time the diff against a GeoPandas merge.")
    parser.add_argument("rows", type=int, nargs="?", default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--merge", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.merge:
        print(json.dumps(merge(*arguments.merge)))
    else:
        main(arguments.rows, arguments.repeats)
