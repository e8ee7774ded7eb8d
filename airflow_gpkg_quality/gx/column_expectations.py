"""Expectations about each geometry in a column. They call the measures of the `geometry.*` rules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
from great_expectations.expectations.expectation import ColumnMapExpectation
from great_expectations.expectations.metrics.map_metric_provider.column_condition_partial import (
    column_condition_partial,
)
from great_expectations.expectations.metrics.map_metric_provider.column_map_metric_provider import (
    ColumnMapMetricProvider,
)
from pydantic import Field

from airflow_gpkg_quality.contract.geometry import Box, GeometryTypes
from airflow_gpkg_quality.contract.setting import one_of
from airflow_gpkg_quality.geopackage.batches import BATCH_ROWS
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools
from airflow_gpkg_quality.gx.base import DescribedExpectation, checked_as
from airflow_gpkg_quality.gx.cells import in_batches, labels
from airflow_gpkg_quality.rules.geometry import extent, precision, types, unique

# For each failing row, what is wrong with it, if its type and place do not say.
Faults = Mapping[int, str]


def _rows(offends: Bools) -> Faults:
    return dict.fromkeys(np.flatnonzero(offends).tolist(), "")


class GeometryExpectation(DescribedExpectation, ColumnMapExpectation):
    """The column holds shapely geometries or WKB. A value that is neither fails, unless it is ignored."""

    ignore_unreadable: bool = False

    success_keys: ClassVar[tuple[str, ...]] = ("mostly", "ignore_unreadable")
    args_keys: ClassVar[tuple[str, ...]] = ("column",)
    compares_rows: ClassVar[bool] = False
    judges_nulls: ClassVar[bool] = False

    @staticmethod
    def faults(geometries: Geometries, arguments: Mapping[str, Any]) -> Faults:
        raise NotImplementedError

    @classmethod
    def offences(cls, cells: Any, arguments: Mapping[str, Any]) -> Faults:
        found: dict[int, str] = {}
        for start, geometries in in_batches(cells, len(cells) + 1 if cls.compares_rows else BATCH_ROWS):
            unreadable = () if arguments.get("ignore_unreadable") else geometries.problems
            faults = {**dict.fromkeys(unreadable, ""), **cls.faults(geometries, arguments)}
            found.update((start + row, fault) for row, fault in faults.items())
        return found

    def explain(self, cells: Any) -> list[str]:
        """A line for each of some failing cells."""
        faults = self.offences(cells, self.dict())
        return [
            f"{label}: {faults[row]}" if faults.get(row) else label for row, label in enumerate(labels(cells))
        ]

    def _validate(
        self, metrics: dict[str, Any], runtime_configuration: Any = None, execution_engine: Any = None
    ) -> Any:
        # GX can neither sort geometries nor write every type of them to a store.
        metrics, key = dict(metrics), f"{self.map_metric}.unexpected_values"
        if key in metrics:
            metrics[key] = self.explain(metrics[key])
        if self.judges_nulls:
            metrics["column_values.nonnull.unexpected_count"] = 0
        return super()._validate(metrics, runtime_configuration, execution_engine)


Kind = TypeVar("Kind", bound=type[GeometryExpectation])


def _with_metric(expectation: Kind) -> Kind:
    """GX registers a metric when the class that provides it is defined."""

    class Provider(ColumnMapMetricProvider):
        condition_metric_name = expectation.map_metric
        condition_value_keys = tuple(key for key in expectation.success_keys if key != "mostly")
        filter_column_isnull = not expectation.judges_nulls

        @column_condition_partial(engine=PandasExecutionEngine)
        def _pandas(cls, column: Any, **arguments: Any) -> Any:
            passes = np.ones(len(column), dtype=bool)
            passes[list(expectation.offences(column.to_numpy(dtype=object), arguments))] = False
            return pd.Series(passes, index=column.index)

    return expectation


@_with_metric
class ExpectColumnGeometriesToBeReadable(GeometryExpectation):
    """Every value decodes, as in `geometry.readable`."""

    map_metric = "column_values.geometry_readable"
    sentence = "geometries must be readable"

    @staticmethod
    def faults(geometries: Geometries, arguments: Mapping[str, Any]) -> Faults:
        return dict.fromkeys(geometries.problems, "")


@_with_metric
class ExpectColumnGeometriesToBePresent(GeometryExpectation):
    """No geometry is NULL or EMPTY, as in `geometry.present`."""

    map_metric = "column_values.geometry_present"
    sentence = "geometries must be neither NULL nor EMPTY"
    judges_nulls = True

    @staticmethod
    def faults(geometries: Geometries, arguments: Mapping[str, Any]) -> Faults:
        return _rows(geometries.null | geometries.empty)


@_with_metric
class ExpectColumnGeometriesToBeValid(GeometryExpectation):
    """Every geometry is valid by the Simple Features rules, as in `geometry.valid`."""

    map_metric = "column_values.geometry_valid"
    sentence = "geometries must be valid"

    @staticmethod
    def faults(geometries: Geometries, arguments: Mapping[str, Any]) -> Faults:
        return {row: f"{why} at ({x:.12g}, {y:.12g})" for row, (why, x, y) in geometries.faults.items()}


@_with_metric
class ExpectColumnGeometriesToBeWithinExtent(GeometryExpectation):
    """Every vertex lies in `extent`, which is [min_x, min_y, max_x, max_y], as in `geometry.extent`."""

    extent: Any = ...

    map_metric = "column_values.geometry_within_extent"
    success_keys = (*GeometryExpectation.success_keys, "extent")
    sentence = "geometries must lie within $extent"
    _check = checked_as("extent", Box)

    @staticmethod
    def faults(geometries: Geometries, arguments: Mapping[str, Any]) -> Faults:
        return _rows(extent.outside(geometries, tuple(arguments["extent"])))


@_with_metric
class ExpectColumnGeometriesToBeOfType(GeometryExpectation):
    """Every geometry is a kind of `geometry_type`, which is one name or a list, as in `geometry.type`."""

    geometry_type: Any = ...

    map_metric = "column_values.geometry_of_type"
    success_keys = (*GeometryExpectation.success_keys, "geometry_type")
    sentence = "geometries must be of type $geometry_type"
    _check = checked_as("geometry_type", GeometryTypes)

    @staticmethod
    def faults(geometries: Geometries, arguments: Mapping[str, Any]) -> Faults:
        return _rows(types.of_other_type(geometries, arguments["geometry_type"]))


@_with_metric
class ExpectColumnGeometriesToHaveDimensions(GeometryExpectation):
    """Every geometry has exactly the `dimensions` XY, XYZ, XYM or XYZM, as in `geometry.dimensions`."""

    dimensions: Any = ...

    map_metric = "column_values.geometry_dimensions"
    success_keys = (*GeometryExpectation.success_keys, "dimensions")
    sentence = "geometries must have the dimensions $dimensions"
    _check = checked_as("dimensions", Annotated[str, one_of(*types.DIMENSIONS)])

    @staticmethod
    def faults(geometries: Geometries, arguments: Mapping[str, Any]) -> Faults:
        found = types.dimensions(geometries)
        rows = _rows(types.of_other_dimensions(geometries, arguments["dimensions"]))
        return {row: f"it is {types.DIMENSIONS[found[row]]}" for row in rows}


@_with_metric
class ExpectColumnGeometriesToHavePrecision(GeometryExpectation):
    """No x or y has more than `decimals` decimal places, as in `geometry.precision`."""

    decimals: Any = ...

    map_metric = "column_values.geometry_precision"
    success_keys = (*GeometryExpectation.success_keys, "decimals")
    sentence = "geometries must have coordinates of at most $decimals decimal places"
    _check = checked_as("decimals", Annotated[int, Field(ge=0, le=15)])

    @staticmethod
    def faults(geometries: Geometries, arguments: Mapping[str, Any]) -> Faults:
        places = precision.too_precise(geometries, arguments["decimals"])
        return {row: f"it has the vertex {place}" for row, place in places.items()}


@_with_metric
class ExpectColumnGeometriesToBeUnique(GeometryExpectation):
    """No two rows have the same type and vertices, as in `geometry.unique`. Each of a group fails."""

    map_metric = "column_values.geometry_unique"
    sentence = "geometries must be unique"
    compares_rows = True

    @staticmethod
    def faults(geometries: Geometries, arguments: Mapping[str, Any]) -> Faults:
        return _rows(unique.repeated(geometries))
