"""pandera on a GeoDataFrame that was read through Arrow."""

import geopandas
import pandas
import pandera.pandas as pandera

from benchmarks.peers.common import EAST, HIGH, LOW, NORTH, PATTERN, SOUTH, WEST, main


def inside(shapes: geopandas.GeoSeries) -> pandas.Series:
    box = geopandas.GeoSeries(shapes).bounds
    return (box.minx >= WEST) & (box.miny >= SOUTH) & (box.maxx <= EAST) & (box.maxy <= NORTH)


schema = pandera.DataFrameSchema(
    {
        "id": pandera.Column(unique=True),
        "uprn": pandera.Column(checks=pandera.Check.str_matches(PATTERN)),
        "area_m2": pandera.Column(checks=pandera.Check.in_range(LOW, HIGH)),
        "geometry": pandera.Column(
            checks=[
                pandera.Check(lambda shapes: geopandas.GeoSeries(shapes).is_valid),
                pandera.Check(inside),
                pandera.Check(lambda shapes: ~geopandas.GeoSeries(shapes).to_wkb().duplicated(keep=False)),
            ]
        ),
    }
)


def count_offenders(path: str, layer: str) -> list[int]:
    features = geopandas.read_file(path, layer=layer, columns=["id", "uprn", "area_m2"], use_arrow=True)
    try:
        schema.validate(features, lazy=True, inplace=True)
    except pandera.errors.SchemaErrors as errors:
        cases = errors.failure_cases
        counts = [(cases.column == column).sum() for column in ("id", "uprn", "area_m2")]
        return counts + [((cases.column == "geometry") & (cases.check_number == n)).sum() for n in range(3)]
    return [0] * 6


main(count_offenders)
