"""Read the `quality` rules of an ODCS contract: the library's metrics, and SQL that SQLite understands."""

from __future__ import annotations

import math
import re
import sqlite3
from contextlib import closing
from typing import Any

from airflow_gpkg_quality.drafting.specifications.translation import (
    Keys,
    Table,
    as_names,
    as_values,
    sql_literals,
)
from airflow_gpkg_quality.geopackage.identifiers import quote

# Each as an SQL condition on a value. The standard's "between" excludes both ends.
_OPERATORS = {
    "mustBe": "value = {}",
    "mustNotBe": "value != {}",
    "mustBeGreaterThan": "value > {}",
    "mustBeGreaterOrEqualTo": "value >= {}",
    "mustBeLessThan": "value < {}",
    "mustBeLessOrEqualTo": "value <= {}",
    "mustBeBetween": "value > {} AND value < {}",
    "mustNotBeBetween": "(value <= {} OR value >= {})",
}
# What version 3.0 called the metrics.
_EARLIER_NAMES = {
    "nullCheck": "nullValues",
    "duplicateCount": "duplicateValues",
    "validValues": "invalidValues",
    "countCheck": "rowCount",
}
_SEVERITIES = {"warning": "warning", "warn": "warning", "info": "record"}
_PLACEHOLDER = re.compile(r"\$?\{(object|table|model|property|column|field)\}")
# Makes "less than 1%" fail at exactly 1%, which `mostly` would pass.
_HAIR = 1e-9


class _Untranslatable(Exception):
    """Says why a rule has no counterpart in a contract."""


def read_quality(check: Keys, table: Table, column: str | None) -> None:
    metric = check.get("metric") or check.get("rule")
    kind = check.get("type") or ("library" if metric else "sql" if "query" in check else "text")
    label = check.get("id") or check.get("name") or metric or check.get("description") or kind
    stated = {
        "severity": _SEVERITIES.get(str(check.get("severity")).lower()),
        "reason": check.get("description"),
    }
    options = {key: value for key, value in stated.items() if value}
    try:
        if kind == "sql":
            name = re.sub(r"\W+", "_", str(check.get("id") or check.get("name") or column or "quality"))
            table.add_named("sql", name, _query_rule(check, table, column) | options)
        elif kind == "library":
            _read_metric(_EARLIER_NAMES.get(str(metric), metric), check, table, column, options)
        else:
            raise _Untranslatable(
                "it is prose" if kind == "text" else f"it needs {check.get('engine', kind)}"
            )
    except _Untranslatable as cause:
        table.leave_out(f"the quality rule {label!r}: {cause}", column)


def _read_metric(metric: Any, check: Keys, table: Table, column: str | None, options: Keys) -> None:
    arguments = check | (check.get("arguments") or {})
    if metric == "rowCount":
        counts = _row_counts(check)
        if "feature_count" in table.keys:
            counting = check | {"query": "SELECT count(*) FROM {object}"}
            table.add_named("sql", "row_count", _query_rule(counting, table, None) | options)
        else:
            table.set("feature_count", value={"value": counts, **options} if options else counts)
        return
    threshold = _threshold(check)
    options = options | threshold
    if metric == "duplicateValues" and (column or arguments.get("properties")):
        table.add_unique([column] if column else as_names(arguments["properties"]), **options)
    elif column and metric == "nullValues":
        table.add_rule(column, "required", True, **options)
    elif column and metric == "missingValues":
        markers = arguments.get("missingValues") or [None, ""]
        texts = sql_literals(as_values(markers))
        missing = f"{quote(column)} IN ({texts})" + (f" OR {quote(column)} IS NULL" * (None in markers))
        query = f"SELECT {{fid}}, {quote(column)} AS value FROM {{layer}} WHERE {missing}"
        setting = {"value": query, "message": "{value} stands for a missing value", **options}
        table.add_named("sql", re.sub(r"\W+", "_", f"{column} missing"), setting)
    elif column and metric == "invalidValues" and (arguments.get("validValues") or arguments.get("pattern")):
        if codes := arguments.get("validValues"):
            table.add_rule(column, "allowed", as_values(codes), **options)
        if pattern := arguments.get("pattern"):
            table.add_rule(column, "pattern", str(pattern), **options)
    else:
        raise _Untranslatable("the metric is not known here, or lacks its arguments")


def _bounds(check: Keys) -> dict[str, list[float]]:
    """Return the numbers of each operator that the rule has."""
    found = {
        key: check[key] if isinstance(check[key], list) else [check[key]] for key in _OPERATORS & check.keys()
    }
    for key, numbers in found.items():
        are_numbers = all(isinstance(one, int | float) and math.isfinite(one) for one in numbers)
        if not are_numbers or len(numbers) != _OPERATORS[key].count("{}"):
            raise _Untranslatable(f"{key} is not given as the standard asks")
    return dict(sorted(found.items()))


def _threshold(check: Keys) -> Keys:
    """Return the options that let as many offenders pass as the rule does."""
    bounds = _bounds(check)
    if bounds in ({}, {"mustBe": [0]}, {"mustBeLessOrEqualTo": [0]}):
        return {}
    if [*bounds] not in (["mustBeLessThan"], ["mustBeLessOrEqualTo"]):
        raise _Untranslatable("only an upper limit on offenders can be stated")
    ((operator, (limit,)),) = bounds.items()
    is_strict = operator == "mustBeLessThan"
    if check.get("unit") == "percent":
        return {"mostly": round(1 - limit / 100 + _HAIR * is_strict, 12)}
    most = math.ceil(limit) - 1 if is_strict else math.floor(limit)
    return {"max_count": most} if most else {}


def _row_counts(check: Keys) -> list[int | None]:
    lowest, highest = list[int](), list[int]()
    for operator, numbers in _bounds(check).items():
        if operator.startswith("mustNot"):
            raise _Untranslatable(f"a feature count has no {operator}")
        is_strict = operator.endswith(("Than", "Between"))
        if "Less" not in operator:
            lowest.append(math.floor(numbers[0]) + 1 if is_strict else math.ceil(numbers[0]))
        if "Greater" not in operator:
            highest.append(math.ceil(numbers[-1]) - 1 if is_strict else math.floor(numbers[-1]))
    if not (lowest or highest):
        raise _Untranslatable("it states no limit")
    return [max(lowest, default=None), min(highest, default=None)]


def _query_rule(check: Keys, table: Table, column: str | None) -> Keys:
    """Turn a query that returns one number into one that returns a row if that number is wrong."""
    if not (bounds := _bounds(check)):
        raise _Untranslatable("it states no limit")

    def name_for(placeholder: re.Match[str]) -> str:
        is_column = placeholder[1] in ("property", "column", "field")
        return quote(column or "") if is_column else quote(table.name)

    inner = _PLACEHOLDER.sub(name_for, str(check.get("query"))).strip().rstrip(";")
    holds = " AND ".join(_OPERATORS[key].format(*numbers) for key, numbers in bounds.items())
    line_end = "\n" if "--" in inner else ""
    query = f"SELECT value FROM (SELECT ({inner}{line_end}) AS value) WHERE value IS NULL OR NOT ({holds})"
    _require_understood(query, table)
    return {"value": query, "message": f"the query gives {{value}}, and the rule is {holds}"}


def _require_understood(query: str, table: Table) -> None:
    """Compile the query against empty tables, since one in another dialect would block every delivery."""
    with closing(sqlite3.connect(":memory:")) as db:
        try:
            for layer in table.translation.layers.values():
                names = [*layer.keys.get("columns", ()), layer.geometry_column or "the geometry"]
                db.execute(f"CREATE TABLE {quote(layer.name)} ({', '.join(map(quote, names))})")
            db.execute(f"EXPLAIN {query}")
        except sqlite3.Error as error:
            raise _Untranslatable(f"SQLite cannot run its query: {error}") from None
