"""One DuckDB query over `ST_Read`."""

from importlib.resources import files

import duckdb

from benchmarks.peers.common import EAST, HIGH, LOW, NORTH, PATTERN, SOUTH, WEST, main

database = duckdb.connect()
version = f"v{duckdb.__version__}"
database.load_extension(
    str(files("duckdb_extension_spatial") / "extensions" / version / "spatial.duckdb_extension")
)
# The two uniqueness counts are of surplus rows, which is cheaper than counting whole groups.
QUERY = f"""
SELECT count(id) - count(DISTINCT id),
       count(*) FILTER (NOT regexp_matches(uprn, '{PATTERN}')),
       count(*) FILTER (area_m2 NOT BETWEEN {LOW} AND {HIGH}),
       count(*) FILTER (NOT ST_IsValid(geom)),
       count(*) FILTER (ST_XMin(geom) < {WEST} OR ST_YMin(geom) < {SOUTH}
                        OR ST_XMax(geom) > {EAST} OR ST_YMax(geom) > {NORTH}),
       count(geom) - count(DISTINCT hash(geom))
FROM ST_Read($path, layer = $layer)
"""


def count_offenders(path: str, layer: str) -> list[int]:
    return list(database.execute(QUERY, {"path": path, "layer": layer}).fetchone())


main(count_offenders)
