"""The thresholds of `benchmarks/contract.yaml`, and the frame around each peer."""

import json
import sqlite3
import sys
from collections import Counter
from collections.abc import Callable

PATTERN = r"^\d{1,12}$"
LOW, HIGH = 1, 5_000_000
WEST, SOUTH, EAST, NORTH = 0, 0, 700_000, 1_300_000
RULES = (
    "column.unique",
    "column.pattern",
    "column.range",
    "geometry.valid",
    "geometry.extent",
    "geometry.unique",
)


def main(count_offenders: Callable[[str, str], list[int]]) -> None:
    """`count_offenders(path, layer)` gives a count for each of `RULES`."""
    path = sys.argv[1]
    connection = sqlite3.connect(f"file:{path}?mode=ro", uri=True)
    counts = Counter(
        {"file.integrity": int(connection.execute("PRAGMA integrity_check").fetchone() != ("ok",))}
    )
    for (layer,) in connection.execute("SELECT table_name FROM gpkg_geometry_columns"):
        counts.update(dict(zip(RULES, map(int, count_offenders(path, layer)), strict=True)))
    print(json.dumps(counts))
