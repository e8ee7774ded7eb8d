"""Reading GX's validation results, and making them safe to show."""

from __future__ import annotations

import html
import re
from typing import Any

import pandas as pd
from great_expectations.util import convert_to_json_serializable

from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.errors import UsageError, suggest
from airflow_gpkg_quality.findings import SHOWN, business_id

_MOST_FAILURES = 50


def raised(result: Any) -> str | None:
    """What an expectation raised, if it did. GX reports that as a failure, in one of two layouts."""
    info = result.exception_info or {}
    errors = [info] if "raised_exception" in info else info.values()
    return next((str(error["exception_message"]) for error in errors if error["raised_exception"]), None)


def failing_rows(result: Any) -> tuple[list[Any], int]:
    """The rows that one expectation's result lists, and how many there are in all."""
    found = result.result or {}
    rows = found.get("unexpected_index_list", found.get("partial_unexpected_index_list")) or []
    # Expectations about a column's distinct values have an unexpected_count too, which is not of rows.
    count = found.get("unexpected_count") if "element_count" in found else None
    return rows, count or (found.get("details") or {}).get("features") or len(rows)


def id_name(frame: Any, id_column: str) -> str:
    """The name of the id column as the frame spells it."""
    names = {str(name): name for name in frame.columns}
    if (found := id_column if id_column in names else named(names, id_column)) is None:
        raise UsageError(f"there is no column {id_column!r}; {suggest(id_column, names)}")
    return found


def business_ids(result: Any, batch: Any, id_column: str, *, partial: bool = False) -> list[Any]:
    """The `id_column` of each row that broke an expectation, or any in a suite or Checkpoint, in row order.

    `batch` is what was validated, or its frame. GX lists all such rows only with `result_format="COMPLETE"`;
    `partial` accepts fewer.
    """
    frame = batch if isinstance(batch, pd.DataFrame) else batch.data.dataframe
    id_column = id_name(frame, id_column)
    fids: list[Any] = []
    suites = result.run_results.values() if hasattr(result, "run_results") else [result]
    for one in (one for suite in suites for one in getattr(suite, "results", [suite])):
        rows, count = failing_rows(one)
        # With unexpected_index_column_names, GX lists values in place of the index.
        rows = [row for row in rows if not isinstance(row, dict)]
        name = one.expectation_config.type
        if not partial and (error := raised(one)):
            raise UsageError(f"{name} has no rows to list, because it raised: {error}")
        if not partial and (len(rows) < count or not (one.success or one.result)):
            raise UsageError(f"{name} does not list all of its fids; validate with result_format='COMPLETE'")
        fids += rows
    ids: list[Any] = frame.loc[frame.index.isin(fids), id_column].to_numpy(object, na_value=None).tolist()
    return ids


def summarise(checkpoint_result: Any, frame: Any, id_column: str | None) -> dict[str, Any]:
    """A Checkpoint's result, small enough for an XCom. Unlike in GX, only a critical failure fails it."""
    results = [one for suite in checkpoint_result.run_results.values() for one in suite.results]
    failures = [_failure(one, frame, id_column) for one in results if not one.success or raised(one)]
    failures.sort(key=lambda failure: failure["severity"] != "critical")
    return {
        "checkpoint": checkpoint_result.name,
        "passed": all(failure["severity"] != "critical" for failure in failures),
        "expectations": len(results),
        "met": len(results) - len(failures),
        "failures": failures[:_MOST_FAILURES],
    }


def _failure(result: Any, frame: Any, id_column: str | None) -> dict[str, Any]:
    configuration, error = result.expectation_config, raised(result)
    rows, count = failing_rows(result)
    fids = [row for row in rows[:SHOWN] if isinstance(row, int)]
    cells = frame.loc[fids, id_column].to_numpy(object, na_value=None).tolist() if id_column else []
    ids = list(map(business_id, cells))
    if error is not None:
        outcome = f"raised {html.unescape(error)}"
    elif count:
        first = f"; {'ids' if ids else 'fids'} {', '.join(map(str, ids or fids))}" if fids else ""
        outcome = f"{count:,} unexpected{first}"
    else:
        observed = (result.result or {}).get("observed_value")
        outcome = "not met" if observed is None else f"observed {html.unescape(str(observed))}"
    column = configuration.kwargs.get("column")
    return {
        "type": configuration.type,
        "column": column,
        "severity": configuration.severity.value if error is None else "critical",
        "count": count or None,
        "fids": fids,
        "ids": ids,
        "message": f"{configuration.type}{f' on {column}' if column else ''}: {outcome[:500]}",
    }


def looks_like_html(column: object) -> bool:
    """Data Docs write the column names of a suite into headings, where we cannot escape them."""
    return bool(re.search(r"<[A-Za-z/!?]", str(column)))


def escape_results(context: Any) -> None:
    """From now on, store this Data Context's results with the data's text escaped for HTML.

    Data Docs put stored values into their pages as they are, whoever builds them and whenever.
    """
    store = context.validation_results_store
    store_plainly = type(store).store_validation_results

    def store_escaped(suite_validation_result: Any, **identifiers: Any) -> Any:
        for result in suite_validation_result.results:
            result.result = _escaped(convert_to_json_serializable(result.result))
            result.exception_info = _escaped(convert_to_json_serializable(result.exception_info))
        return store_plainly(store, suite_validation_result, **identifiers)

    store.store_validation_results = store_escaped


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return html.escape(value, quote=False) if isinstance(value, str) else value
