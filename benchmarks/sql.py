"""What one SQL rule adds to the default check, beside the same test in GeoPandas.

python -m benchmarks.sql [--features N] [--repeats N]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import ours, race
from benchmarks.shapes import parcels

# The condition in SQL, and for a GeoDataFrame called `rows`.
CASES = {
    "REGEXP": (r"uprn NOT REGEXP '^\d+$'", r"~rows.uprn.str.contains(r'^\d+$', na=True)"),
    "ST_Area_m2": ("ST_Area_m2(geom) < 1", "rows.area < 1"),
    "ST_IsValid": ("NOT ST_IsValid(geom)", "~rows.is_valid"),
}


def main(count: int, repeats: int) -> None:
    path = parcels(count)
    commands = {"default rules alone": ours("check", path)}
    with tempfile.TemporaryDirectory() as folder:
        for name, (condition, mask) in CASES.items():
            contract = Path(folder) / f"{name}.yaml"
            query = f"SELECT fid FROM parcels WHERE {condition}"
            contract.write_text(json.dumps({"every_layer": {"sql": {"timed": query}}}))
            commands[f"with {name}"] = ours("check", path, "--contract", contract)
            script = f"import geopandas; rows = geopandas.read_file({str(path)!r}); print(({mask}).sum())"
            commands[f"GeoPandas, {name} alone"] = [sys.executable, "-c", script]
        race(f"SQL on {count:,} parcels", commands, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    main(arguments.features, arguments.repeats)
