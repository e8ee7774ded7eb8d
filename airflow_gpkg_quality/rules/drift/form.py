"""What a layer's list of columns leaves out: its key, its data type, and how many rows have a shape."""

from __future__ import annotations

import numpy as np
from pydantic import JsonValue

from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.rules.base import Aggregator, Scan

# What a row can have, by its name in the manifest and in words.
PARTS = {"geometry": "geometry", "z": "Z values", "m": "M values"}


class FormAggregator(Aggregator[Ints, JsonValue]):
    def measure(self, batch: Batch) -> Ints:
        if batch.layer.geometry is None:
            return np.zeros(len(PARTS), np.int64)
        shapes = batch.geometries
        present = shapes.present
        return np.array([*map(np.count_nonzero, (present, present & shapes.has_z, present & shapes.has_m))])

    def merge(self, partials: list[Ints], scan: Scan) -> JsonValue:
        counts = sum(partials, np.zeros(len(PARTS), np.int64)).tolist()
        layer = scan.target.layer
        form: dict[str, JsonValue] = {"fid": layer.fid_column, "data_type": layer.data_type}
        form |= dict(zip(PARTS, counts, strict=True))
        # The next delivery may lack both this table and the row that registers it.
        return form | {"of_extension": True} if layer.is_of_extension else form
