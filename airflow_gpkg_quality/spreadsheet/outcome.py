"""From what an operation returned to its tally and its row of the log."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pydantic import JsonValue

from airflow_gpkg_quality.findings import SHOWN, Finding
from airflow_gpkg_quality.python_rules.functions import LONGEST_MESSAGE
from airflow_gpkg_quality.rules.base import CannotJudge, Tally
from airflow_gpkg_quality.spreadsheet.dataset import Dataset

if TYPE_CHECKING:
    from airflow_gpkg_quality.spreadsheet.sheet import Expectation

_LONGEST_DETAILS = 10_000


class Result(NamedTuple):
    passed: bool
    message: str
    details: Any
    # Without these, they are made from the message and the `entities` in the details.
    findings: list[Finding] | None = None
    checked: int | None = None


class Outcome(NamedTuple):
    """What the log keeps of a result."""

    passed: bool
    message: str
    # All of them, as JSON. The record has only the start of each list.
    details: str


def tally_of(returned: object, dataset: Dataset, expectation: Expectation) -> Tally:
    """Read an operation's result, message and details. The tally's attachment is the `Outcome`."""
    result = returned if isinstance(returned, Result) else _checked(expectation.operation, returned)
    findings, checked = result.findings, result.checked
    if findings is None:
        entities = result.details.get("entities") if isinstance(result.details, dict) else None
        text = result.message[:LONGEST_MESSAGE]
        if isinstance(entities, list | tuple | set | np.ndarray):
            findings = [] if result.passed else dataset.findings_for(json.loads(_json(entities)), text)
            checked = max(len(dataset.entities), len(findings)) if findings else None
        findings = findings or ([] if result.passed else [Finding(text)])
    whole = _json(result.details)
    start = _start_of(json.loads(whole, parse_constant=lambda _: None))
    details: dict[str, JsonValue] = {
        "organisation": expectation.organisation,
        "operation": expectation.operation,
        "responsibility": expectation.responsibility,
        "result": start if len(_json(start)) <= _LONGEST_DETAILS else None,
    }
    message = result.message
    if findings and message not in (first := findings[0]).message:
        message += f"; first: {'' if first.id is None else f'entity {first.id}: '}{first.message}"
    elif len(findings) == 1:
        message = findings[0].message
    return Tally(
        1 if checked is None else checked,
        findings,
        message=message[:LONGEST_MESSAGE],
        details=details,
        attachment=Outcome(result.passed, result.message, whole),
    )


def _checked(operation: str, returned: object) -> Result:
    if not isinstance(returned, tuple | list) or len(returned) != 3:
        raise CannotJudge(f"{operation} must return a result, a message and details")
    # The text "False" is true, and would open the gate.
    if not isinstance(returned[0], bool | np.bool_):
        raise CannotJudge(f"the result of {operation} must be True or False, not {returned[0]!r:.80}")
    return Result(bool(returned[0]), str(returned[1]), returned[2])


def _json(value: object) -> str:
    def plain(odd: object) -> object:
        if isinstance(odd, np.generic | np.ndarray):
            return odd.tolist()
        return list(odd) if isinstance(odd, set | frozenset) else str(odd)

    return json.dumps(value, default=plain)


def _start_of(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _start_of(item) for name, item in value.items()}
    return value[:SHOWN] if isinstance(value, list) else value
