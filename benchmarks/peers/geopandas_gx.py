"""GeoPandas reads and derives the geometric columns; Great Expectations judges."""

import os

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import geopandas
import great_expectations as gx
import great_expectations.expectations as gxe
import pandas

from benchmarks.peers.common import EAST, HIGH, LOW, NORTH, PATTERN, SOUTH, WEST, main

context = gx.get_context(mode="ephemeral")
context.variables.progress_bars = {"globally": False}
batches = (
    context.data_sources.add_pandas("files")
    .add_dataframe_asset("layer")
    .add_batch_definition_whole_dataframe("all")
)
expectations = {
    "id": gxe.ExpectColumnValuesToBeUnique(column="id"),
    "uprn": gxe.ExpectColumnValuesToMatchRegex(column="uprn", regex=PATTERN),
    "area_m2": gxe.ExpectColumnValuesToBeBetween(column="area_m2", min_value=LOW, max_value=HIGH),
    "valid": gxe.ExpectColumnValuesToBeInSet(column="valid", value_set=[True]),
    "inside": gxe.ExpectColumnValuesToBeInSet(column="inside", value_set=[True]),
    "wkb": gxe.ExpectColumnValuesToBeUnique(column="wkb"),
}
suite = gx.ExpectationSuite("race", expectations=list(expectations.values()))


def count_offenders(path: str, layer: str) -> list[int]:
    features = geopandas.read_file(path, layer=layer, columns=["id", "uprn", "area_m2"], use_arrow=True)
    box = features.bounds
    frame = pandas.DataFrame(features.drop(columns="geometry")).assign(
        valid=features.is_valid,
        inside=(box.minx >= WEST) & (box.miny >= SOUTH) & (box.maxx <= EAST) & (box.maxy <= NORTH),
        wkb=features.geometry.to_wkb(),
    )
    results = batches.get_batch({"dataframe": frame}).validate(suite).results
    counts = {one.expectation_config.kwargs["column"]: one.result["unexpected_count"] for one in results}
    return [counts[column] for column in expectations]


main(count_offenders)
