"""One SedonaDB query over the Arrow stream that GDAL gives."""

import sedonadb

from benchmarks.peers.common import EAST, HIGH, LOW, NORTH, PATTERN, SOUTH, WEST, main

database = sedonadb.connect()
# The two uniqueness counts are of surplus rows, which is cheaper than counting whole groups.
QUERY = f"""
SELECT count(id) - count(DISTINCT id) AS ids,
       count(*) FILTER (WHERE NOT regexp_like(uprn, '{PATTERN}')) AS patterns,
       count(*) FILTER (WHERE area_m2 NOT BETWEEN {LOW} AND {HIGH}) AS ranges,
       count(*) FILTER (WHERE NOT ST_IsValid(geom)) AS invalid,
       count(*) FILTER (WHERE ST_XMin(geom) < {WEST} OR ST_YMin(geom) < {SOUTH}
                           OR ST_XMax(geom) > {EAST} OR ST_YMax(geom) > {NORTH}) AS outside,
       count(geom) - count(DISTINCT ST_AsBinary(geom)) AS repeated
FROM features
"""


def count_offenders(path: str, layer: str) -> list[int]:
    database.read_pyogrio(path, options={"layer": layer}).to_view("features", overwrite=True)
    return list(database.sql(QUERY).to_arrow_table().to_pylist()[0].values())


main(count_offenders)
