"""Run a layer's expectations in a process of their own, each under a time limit."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pydantic import JsonValue

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.findings import SHOWN, Finding
from airflow_gpkg_quality.rules.base import CannotJudge, Tally, Target
from airflow_gpkg_quality.spreadsheet.dataset import Dataset
from airflow_gpkg_quality.spreadsheet.operations import Result
from airflow_gpkg_quality.spreadsheet.settings import Spreadsheet
from airflow_gpkg_quality.spreadsheet.sheet import Expectation
from airflow_gpkg_quality.workers import Job, run_jobs

_LONGEST_MESSAGE = 1000
_LONGEST_DETAILS = 10_000


@dataclass(frozen=True)
class Outcome:
    passed: bool
    message: str
    # All of them, as JSON. The tally has only the start of each list.
    details: str
    tally: Tally


def run_expectations(
    target: Target, settings: Spreadsheet, expectations: Sequence[Expectation]
) -> dict[str, Outcome | Exception]:
    """The outcomes by rule id. One worker runs all expectations, since they share most of their work."""
    shared = Dataset(target, settings._sheet.dataset, settings)
    seconds = limits.job_seconds(target.package.snapshot.bytes)
    outcomes = run_jobs([Job(partial(_run, shared, one), seconds) for one in expectations], workers=1)
    return {one.rule: outcome for one, outcome in zip(expectations, outcomes, strict=True)}


def _run(dataset: Dataset, expectation: Expectation) -> Outcome:
    with redirect_stdout(sys.stderr):  # Standard output may be the JSON report.
        returned = expectation.function(dataset, **expectation.arguments)
    result = returned if isinstance(returned, Result) else _checked(expectation.operation, returned)
    findings, checked = result.findings, result.checked
    if findings is None:
        entities = result.details.get("entities") if isinstance(result.details, dict) else None
        text = result.message[:_LONGEST_MESSAGE]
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
    tally = Tally(
        1 if checked is None else checked, findings, message=message[:_LONGEST_MESSAGE], details=details
    )
    return Outcome(result.passed, result.message, whole, tally)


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
