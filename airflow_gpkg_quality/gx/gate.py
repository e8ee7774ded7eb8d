"""Run a contract's expectations in GX, on columns that are read once for all of a layer's."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import cached_property
from string import Template
from typing import Any

import numpy as np
import pandas as pd
from great_expectations.core.batch import Batch
from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
from great_expectations.util import convert_to_json_serializable
from great_expectations.validator.validator import Validator

from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.contract.ranges import parse_number, resolve_instant
from airflow_gpkg_quality.errors import suggest
from airflow_gpkg_quality.findings import Finding, digest_of_unshown, show
from airflow_gpkg_quality.geopackage.batches import Selection, select_sql
from airflow_gpkg_quality.geopackage.series import StoredColumn
from airflow_gpkg_quality.gx import needs
from airflow_gpkg_quality.gx.base import DescribedExpectation
from airflow_gpkg_quality.gx.column_expectations import GeometryExpectation
from airflow_gpkg_quality.gx.frames import frame_names, geometry_names, read_columns, with_crs
from airflow_gpkg_quality.gx.needs import Reach
from airflow_gpkg_quality.gx.results import failing_rows, raised
from airflow_gpkg_quality.gx.workflow import python_patterns
from airflow_gpkg_quality.rules.base import CannotJudge, Scan, Tally, Target
from airflow_gpkg_quality.rules.column.allowed import TRUTHS

# These get dates as instants. All others get the text that is stored.
_ORDERS_VALUES = re.compile(
    r"(values|min|max|mean|median)_to_be_(between|increasing|decreasing|greater)|a_to_be_g"
)
_LONGEST_TEXT = 300
_EVIDENCE = {
    "observed_value": "observed",
    "partial_unexpected_list": "unexpected",
    "partial_missing_list": "missing",
}


class _QuietValidator(Validator):
    def _determine_progress_bars(self) -> bool:
        return False


class BoundExpectation:
    """One expectation, and how the columns that it names are found in a layer."""

    def __init__(self, expectation: Any, target: Target, where: str | None) -> None:
        self.expectation, self.target, self.where = expectation, target, where
        self.reach, self.subjects = needs.reach_of(expectation), needs.subjects_of(expectation)
        available = frame_names(target.layer)
        self.conditions = needs.condition_columns(expectation, available)
        written = [*self.subjects, *self.conditions]
        # From each name as it is written to the name in a frame, or to None if there is no such column.
        self.sources = {
            name: self.source(name)
            for name in (written if self.subjects or needs.is_known(expectation) else available)
        }

    def source(self, name: str) -> str | None:
        layer = self.target.layer
        if column := layer.column(name):
            return column.name
        if layer.geometry is None:
            return None
        shapes, wkb = geometry_names(layer)
        if name.casefold() in (shapes, layer.geometry.name.casefold()):
            # Ours read WKB faster than shapes can be built.
            return wkb if isinstance(self.expectation, DescribedExpectation) else shapes
        return wkb if name.casefold() == wkb else None

    @cached_property
    def sentence(self) -> str:
        """The expectation in the words of Data Docs."""
        expectation = self.expectation
        words = f"{expectation.expectation_type} {expectation.configuration.kwargs}"
        with suppress(Exception):  # A renderer is optional, and no verdict depends on it.
            content = expectation._prescriptive_renderer(configuration=expectation.configuration)[0]
            written = content.string_template
            words = Template(written["template"]).safe_substitute(written["params"])
        return _short(expectation.description or words).rstrip(".")


class LayerValidator:
    """Validates the expectations of one layer. Their columns are read when the first is validated."""

    def __init__(self, target: Target, expectations: list[BoundExpectation]) -> None:
        self.target = target
        # The rows that changed say nothing of a mean or of uniqueness, and such a run does publish.
        self.reads_all = target.scope == "incremental" and any(
            bound.reach in (Reach.ROWS, Reach.LAYER) for bound in expectations
        )
        self._expectations = [bound for bound in expectations if self.can_validate(bound)]
        self._fids: Any = None
        self._columns: dict[str, StoredColumn] = {}

    def can_validate(self, bound: BoundExpectation) -> bool:
        return not (self.target.scope == "sampled" and bound.reach is Reach.LAYER)

    def validate(self, bound: BoundExpectation, scan: Scan) -> Tally:
        layer = self.target.layer
        if bound.reach is Reach.SCHEMA:
            asked = getattr(bound.expectation, "column", "")
            names = [asked if asked and name == bound.source(asked) else name for name in frame_names(layer)]
            return _verdict(_validate(bound.expectation, with_crs(pd.DataFrame(columns=names), layer, None)))
        for name, source in bound.sources.items():
            if source is None:
                raise CannotJudge(f"column {name!r} is missing; {suggest(name, frame_names(layer))}")
        self._read(scan)
        columns = {name: self._columns[str(source)] for name, source in bound.sources.items()}
        chosen = self._chosen(bound.where, scan)
        misfits = self._misfits(bound, columns, chosen)
        chosen[list(misfits)] = False
        expectation = self._adapted(bound, columns)
        result = _validate(expectation, self._frame(bound, columns, chosen))
        rows, count = failing_rows(result)
        if count != len(rows):
            raise CannotJudge(f"GX counted {count:,} failing rows, but listed {len(rows):,}")
        messages = dict(zip(rows, _messages(bound, columns, rows), strict=True)) | misfits
        if {"element_count", "unexpected_count"} <= result.result.keys() and (rows or result.success):
            checked = result.result["element_count"] - (result.result.get("missing_count") or 0)
            return Tally(checked + len(misfits), self._findings(bound, messages))
        tally = _verdict(result)
        if messages and (misfits or not result.success):
            findings = self._findings(bound, messages)
            return Tally(int(chosen.sum()) + len(misfits), findings, details=tally.details, absolute=True)
        return tally

    def _read(self, scan: Scan) -> None:
        if self._fids is not None:
            return
        layer, contract = self.target.layer, self.target.layer_contract
        names = [source for bound in self._expectations for source in bound.sources.values() if source]
        selection = Selection() if self.reads_all else scan.selection
        fids, cells = read_columns(scan.connection, layer, names, selection)
        for name, values in cells.items():
            column, stated = layer.column(name), named(contract.columns, name)
            declared = column.type if column else "blob"
            kind = stated.type.kind_for(declared) if stated and stated.type else declared
            self._columns[name] = StoredColumn(values, kind)
        self._fids = fids

    def _chosen(self, where: str | None, scan: Scan) -> Any:
        if where is None:
            return np.ones(len(self._fids), dtype=bool)
        query = select_sql(self.target.layer, (), Selection(fids=scan.selection.fids, where=(where,)))
        return np.isin(self._fids, [fid for (fid,) in scan.connection.execute(query)])

    def _is_attribute(self, bound: BoundExpectation, name: str) -> bool:
        return self.target.layer.column(str(bound.sources[name])) is not None

    def _misfits(
        self, bound: BoundExpectation, columns: dict[str, StoredColumn], chosen: Any
    ) -> dict[int, str]:
        """The rows with a value of the wrong type. If no single row can fail, one raises `CannotJudge`."""
        found: dict[int, str] = {}
        if _asks_for_nulls(bound) and not bound.conditions:
            return found
        for name, column in columns.items():
            for row in column.misfits if self._is_attribute(bound, name) else ():
                if chosen[row]:
                    found[row] = f"{name} is {show(column.stored[row])}, which is not of type {column.type}"
        if found and (bound.conditions or not needs.judges_rows(bound.expectation)):
            raise CannotJudge(f"in fid {self._fids[min(found)]}, {found[min(found)]}")
        return found

    def _frame(self, bound: BoundExpectation, columns: dict[str, StoredColumn], chosen: Any) -> Any:
        """The frame that the expectation sees. It is indexed by position, since a view may repeat a fid."""
        orders = _ORDERS_VALUES.search(bound.expectation.expectation_type) or not bound.subjects
        series = {}
        for name, column in columns.items():
            as_instants = orders and (name in bound.subjects or name not in bound.conditions)
            as_stored = not self._is_attribute(bound, name) or (column.holds_dates and not as_instants)
            as_stored |= _asks_for_nulls(bound) and name not in bound.conditions
            values = column.objects if as_stored else column.typed
            # A comparison with pandas' NA is neither true nor false, so `n != 3` would drop the NULL rows.
            compared = len(bound.subjects) > 1 or name in bound.conditions
            if compared and not as_stored and column.type in ("integer", "boolean"):
                plain = values.to_numpy(object, na_value=np.nan) if values.hasnans else values.to_numpy()
                values = pd.Series(plain)
            series[name] = values
        frame = pd.DataFrame(series, index=pd.RangeIndex(len(chosen)), copy=False)
        frame = frame if chosen.all() else frame[chosen]
        if bound.expectation.expectation_type == "expect_column_values_to_be_in_type_list":
            # It finds `int` in no nullable dtype, though `to_be_of_type` does.
            name = bound.expectation.column
            if (dtype := getattr(frame[name].dtype, "numpy_dtype", None)) is not None:
                frame = frame.dropna(subset=name).astype({name: dtype})
        shapes = geometry_names(self.target.layer)[:1]
        written = next((name for name, source in bound.sources.items() if source in shapes), None)
        return with_crs(frame, self.target.layer, written)

    def _adapted(self, bound: BoundExpectation, columns: dict[str, StoredColumn]) -> Any:
        """The expectation with arguments that compare with the column's values, and without `mostly`."""
        expectation = bound.expectation
        changes: dict[str, Any] = {"mostly": 1} if needs.judges_rows(expectation) else {}
        column = columns.get(getattr(expectation, "column", ""))
        if column and column.holds_dates:
            for end, strict in (("min_value", "strict_min"), ("max_value", "strict_max")):
                if isinstance(limit := getattr(expectation, end, None), date):
                    upper = (end == "max_value") != bool(getattr(expectation, strict, False))
                    changes[end] = resolve_instant(limit.isoformat(), self.target.now, upper=upper)
        if column and (values := getattr(expectation, "value_set", None)):
            changes["value_set"] = _comparable_set(list(values), column, expectation.column)
        return expectation.copy(update=changes)

    def _findings(self, bound: BoundExpectation, messages: dict[int, str]) -> Iterator[Finding]:
        """A finding for each failing row, which is read again for its business id and location."""
        fids = self._fids[list(messages)].tolist()
        features = {
            feature.fid: feature
            for batch in self.target.batches(fids=sorted(set(fids)))
            for feature in batch.findings(range(len(batch)), "")
        }
        attributes = [name for name in bound.subjects if self._is_attribute(bound, name)]
        judged = [self._columns[str(bound.sources[name])].stored for name in attributes]
        for fid, (row, message) in zip(fids, messages.items(), strict=True):
            unshown = digest_of_unshown(stored[row] for stored in judged)
            yield Finding(message, fid, features[fid].id, features[fid].at, unshown=unshown)


def _comparable_set(values: list[Any], column: StoredColumn, name: str) -> list[Any]:
    """`7` never equals `'7'`, so a set of forbidden values in the wrong spelling would forbid nothing."""
    numbers = {value: parse_number(value) for value in values if isinstance(value, str)}
    if column.type == "boolean":
        return [TRUTHS.get(str(value).lower(), value) for value in values]
    if column.type in ("integer", "real"):
        return [value if numbers.get(value) is None else numbers[value] for value in values]
    spelt = set(numbers.values())
    for value in values if column.type == "text" else ():
        if isinstance(value, int | float) and value not in spelt:
            raise CannotJudge(f"{name} holds text, so put {value} in quotes in value_set")
    return values


def _asks_for_nulls(bound: BoundExpectation) -> bool:
    return bool(re.search(r"be_null$|non_null", bound.expectation.expectation_type))


def _validate(expectation: Any, frame: Any) -> Any:
    """Validate without a Data Context, so that the user's stays current and nothing is stored or sent."""
    configuration = expectation.configuration
    configuration.kwargs.pop("batch_id", None)
    validator = _QuietValidator(PandasExecutionEngine(), batches=[Batch(data=frame)])
    with python_patterns():
        (result,) = validator.graph_validate([configuration], {"result_format": "COMPLETE"})
    if (error := raised(result)) is not None:
        raise CannotJudge(f"GX raised: {_short(error)}")
    return result


def _verdict(result: Any) -> Tally:
    """The tally of an expectation that passes or fails as a whole."""
    found = {word: result.result.get(key) for key, word in _EVIDENCE.items()}
    texts = {
        word: json.dumps(convert_to_json_serializable(value), ensure_ascii=False)
        for word, value in found.items()
        if value is not None and not (isinstance(value, list) and not value)
    }
    message = "; ".join(f"{word} {_short(text)}" for word, text in texts.items())
    message = message or ("it is met" if result.success else "it is not met")
    details = {
        word: json.loads(text, parse_constant=str)
        for word, text in texts.items()
        if len(text) <= _LONGEST_TEXT
    }
    findings = [] if result.success else [Finding(message)]
    return Tally(1, findings, message=message, details=details, absolute=True)


def _messages(bound: BoundExpectation, columns: dict[str, StoredColumn], rows: list[int]) -> list[str]:
    expectation = bound.expectation
    if isinstance(expectation, GeometryExpectation):
        return expectation.explain([columns[expectation.column].stored[row] for row in rows])
    if not needs.judges_rows(expectation):
        return ["it is one of the features concerned"] * len(rows)
    judged = [(name, columns[name].stored) for name in bound.subjects]
    return [", ".join(f"{name} is {show(stored[row])}" for name, stored in judged) for row in rows]


def _short(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]}..."
