"""Combine the values of a column over groups of rows, exactly."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from airflow_gpkg_quality.errors import InputError, UsageError, suggest
from airflow_gpkg_quality.geopackage.catalogue import Column
from airflow_gpkg_quality.geopackage.connection import BrokenText
from airflow_gpkg_quality.geopackage.values import parse_instant
from airflow_gpkg_quality.steps.source import Source

# By output column: a function of that same column, or (function, input column).
Aggregations = Mapping[str, str | Sequence[str]]

_FUNCTIONS = ("first", "last", "min", "max", "sum", "mean", "median", "count")
_ARITHMETIC = ("sum", "mean", "median")
_NARROW_TYPES = ("BOOLEAN", "BOOL", "TINYINT", "SMALLINT", "MEDIUMINT", "INT2", "INT4", "INT16", "INT32")


@dataclass(frozen=True)
class Aggregation:
    output: str
    function: str
    column: Column

    @property
    def declared(self) -> str:
        """The type that the results need. It never depends on the data, so the schema is stable."""
        if self.function in ("mean", "median"):
            return self.column.declared if self.column.type == "real" else "REAL"
        narrow = self.column.declared.upper() in _NARROW_TYPES
        return (
            "INTEGER"
            if self.function == "count" or (self.function == "sum" and narrow)
            else self.column.declared
        )

    def over(self, stored: Sequence[Any], fids: Sequence[int], groups: Sequence[Sequence[int]]) -> list[Any]:
        """One value for each group of positions. NULLs are passed over, and only NULLs give NULL."""
        self._require_usable(stored, fids)
        order = parse_instant if self.column.type in ("date", "datetime") else None
        functions: dict[str, Callable[[list[Any]], Any]] = {
            "first": lambda values: values[0],
            "last": lambda values: values[-1],
            "min": lambda values: min(values, key=order),  # type: ignore[arg-type]
            "max": lambda values: max(values, key=order),  # type: ignore[arg-type]
            "sum": _total,
            "mean": lambda values: _total(values) / len(values),
            "median": _median,
            "count": len,
        }
        combine, nothing = functions[self.function], 0 if self.function == "count" else None
        present = ([stored[row] for row in group if stored[row] is not None] for group in groups)
        try:
            return [combine(values) if values else nothing for values in present]
        except (OverflowError, ValueError, TypeError) as error:
            raise InputError(f"cannot take the {self.function} of {self.column.name}: {error}") from error

    def _require_usable(self, stored: Sequence[Any], fids: Sequence[int]) -> None:
        if self.function == "count":
            return
        ordered, kind = self.function in ("min", "max"), self.column.type
        numeric = self.function in _ARITHMETIC or (ordered and kind in ("integer", "real", "boolean"))
        dated = ordered and kind in ("date", "datetime")
        for fid, value in zip(fids, stored, strict=True):
            if value is not None and (
                isinstance(value, BrokenText)
                or (numeric and not isinstance(value, int | float))
                or (dated and parse_instant(value) is None)
            ):
                wanted = "a number" if numeric else "a date" if dated else "UTF-8 text"
                raise InputError(
                    f"cannot take the {self.function} of {self.column.name}: "
                    f"fid {fid} holds {value!r:.60}, which is not {wanted}"
                )


def _total(values: list[Any]) -> int | float:
    if float in map(type, values):
        return math.fsum(values)
    total: int = sum(values)
    if not -(2**63) <= total < 2**63:
        raise OverflowError("a group's total does not fit in a 64-bit integer")
    return total


def _median(values: list[Any]) -> float:
    values.sort()
    return float(values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2


def read_aggregations(source: Source, written: Aggregations, keys: Sequence[str]) -> list[Aggregation]:
    if not isinstance(written, Mapping) or not all(
        isinstance(name, str) and name.strip() for name in written
    ):
        raise UsageError(f"aggregations must name columns, as in {{'area': 'sum'}}, and not be {written!r}")
    found: dict[str, Aggregation] = {}
    reserved = {name.casefold() for name in (*keys, source.geometry.name, source.layer.fid_column) if name}
    for output, recipe in written.items():
        words = [recipe, output] if isinstance(recipe, str) else recipe
        if (
            not isinstance(words, list | tuple)
            or len(words) != 2
            or not all(isinstance(w, str) for w in words)
        ):
            raise UsageError(
                f"the aggregation for {output!r} must be like 'sum' or ('sum', 'area'), not {recipe!r}"
            )
        function, name = words
        if function.lower() not in _FUNCTIONS and name.lower() in _FUNCTIONS:  # The order that pandas uses.
            function, name = name, function
        if function.lower() not in _FUNCTIONS:
            raise UsageError(f"{function!r} is not an aggregation; {suggest(function, _FUNCTIONS)}")
        if output.casefold() in reserved or output.casefold() in found:
            raise UsageError(
                f"{output!r} cannot hold an aggregation: it is a key, the fid, the geometry or taken"
            )
        column = source.column(name)
        if function.lower() in _ARITHMETIC and column.type not in ("integer", "real", "boolean", None):
            raise UsageError(f"cannot take the {function} of {column.name}, which is {column.declared}")
        found[output.casefold()] = Aggregation(output, function.lower(), column)
    return list(found.values())
