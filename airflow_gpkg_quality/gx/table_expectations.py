"""Expectations about a layer as a whole: its CRS, and how its features fit together."""

from __future__ import annotations

from typing import Annotated, Any

from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
from great_expectations.expectations.metrics.metric_provider import metric_value
from great_expectations.expectations.metrics.table_metric_provider import TableMetricProvider
from pydantic import BeforeValidator, Field

from airflow_gpkg_quality.contract.classes import DEFAULT_TOLERANCE_M, WITHOUT_TOLERANCE, RuleName, Tolerance
from airflow_gpkg_quality.contract.geometry import UNDEFINED_CRS, CrsText
from airflow_gpkg_quality.findings import SHOWN
from airflow_gpkg_quality.geopackage.crs import Crs, crs_from_text
from airflow_gpkg_quality.gx.base import DescribedExpectation, checked_as
from airflow_gpkg_quality.gx.cells import GEOMETRY, decode, labels
from airflow_gpkg_quality.rules.topology.kinds import kinds_in, require_kind
from airflow_gpkg_quality.rules.topology.measures import find_defects
from airflow_gpkg_quality.rules.topology.rules import BY_NAME

_Count = Annotated[int, Field(ge=0)] | None


def _crs_of(frame: Any) -> Crs:
    """A GeoDataFrame's own, or else the one that `read_layer` noted."""
    try:
        return Crs(wkt=frame.crs and frame.crs.to_wkt())
    except (AttributeError, ValueError):  # A plain frame, which may even have a column called crs.
        return Crs(wkt=frame.attrs.get("crs"))


class _TableCrs(TableMetricProvider):
    metric_name = "table.crs"

    @metric_value(engine=PandasExecutionEngine)
    def _pandas(cls, execution_engine: Any, metric_domain_kwargs: Any, **_: Any) -> Crs:
        return _crs_of(execution_engine.get_domain_records(metric_domain_kwargs))


class _TableDefects(TableMetricProvider):
    metric_name = "table.topology_defects"
    value_keys = ("rule", "tolerance_m", "geometry_column", "ignore_unreadable")

    @metric_value(engine=PandasExecutionEngine)
    def _pandas(
        cls, execution_engine: Any, metric_domain_kwargs: Any, metric_value_kwargs: Any, **_: Any
    ) -> dict[str, Any]:
        frame, asked = execution_engine.get_domain_records(metric_domain_kwargs), metric_value_kwargs
        cells = frame[asked["geometry_column"]].to_numpy(dtype=object)
        geometries, rule = decode(cells), asked["rule"]
        if geometries.problems and not asked["ignore_unreadable"]:
            row = next(iter(geometries.problems))
            raise ValueError(f"a geometry {labels(cells[row : row + 1])[0]}")
        crs, metres = _crs_of(frame).proj, asked["tolerance_m"]
        require_kind(rule, BY_NAME[rule].looks_at, kinds_in(geometries))
        findings = find_defects(geometries, [rule], crs=crs, tolerance_m=metres)[rule].findings
        rows = sorted({row for one in findings for row in (one.fid, *one.other_fids) if row is not None})
        return {"count": len(findings), "index": frame.index[rows].tolist()}


class ExpectTableCrsToBe(DescribedExpectation):
    """The CRS is `crs` by meaning, as in `layer.crs`. Write it as `EPSG:27700`, as WKT or as `undefined`."""

    crs: Any = ...

    metric_dependencies = ("table.crs",)
    success_keys = args_keys = ("crs",)
    sentence = "The CRS must be $crs"
    _check = checked_as("crs", Annotated[CrsText, BeforeValidator(str)])

    def _validate(
        self, metrics: dict[str, Any], runtime_configuration: Any = None, execution_engine: Any = None
    ) -> dict[str, Any]:
        found, expected = (
            metrics["table.crs"],
            Crs() if self.crs == UNDEFINED_CRS else crs_from_text(self.crs),
        )
        return {"success": found.same_as(expected), "result": {"observed_value": found.label}}


class ExpectTableTopologyCountToBeBetween(DescribedExpectation):
    """The number of defects that a topology `rule`, such as "overlaps", finds is within the bounds.

    By default there may be none. The result lists the features that take part in any.
    """

    rule: Any = ...
    min_value: Any = None
    max_value: Any = 0
    tolerance_m: Any = DEFAULT_TOLERANCE_M
    geometry_column: str = GEOMETRY
    ignore_unreadable: bool = False

    metric_dependencies = ("table.topology_defects",)
    success_keys = (*_TableDefects.value_keys, "min_value", "max_value")
    args_keys = ("rule",)
    _check_rule = checked_as("rule", RuleName)
    _check_min = checked_as("min_value", _Count)
    _check_max = checked_as("max_value", _Count)
    _check_tolerance = checked_as("tolerance_m", Tolerance)

    @classmethod
    def _sentence_for(cls, arguments: dict[str, Any]) -> str:
        ends = {"min_value": "at least $min_value", "max_value": "at most $max_value"}
        bounds = " and ".join(words for end, words in ends.items() if arguments[end] is not None)
        tolerance = "" if arguments["rule"] in WITHOUT_TOLERANCE else ", at a tolerance of $tolerance_m m"
        return f"The number of $rule must be {bounds or 'known'}{tolerance}"

    def _validate(
        self, metrics: dict[str, Any], runtime_configuration: Any = None, execution_engine: Any = None
    ) -> dict[str, Any]:
        count, index = metrics["table.topology_defects"]["count"], metrics["table.topology_defects"]["index"]
        result = {
            "observed_value": count,
            "details": {"features": len(index)},
            "partial_unexpected_index_list": index[:SHOWN],
        }
        if (runtime_configuration or {}).get("result_format", {}).get("result_format") == "COMPLETE":
            result["unexpected_index_list"] = index
        success = (self.min_value or 0) <= count and (self.max_value is None or count <= self.max_value)
        return {"success": success, "result": result}
