"""From the rows for one dataset to expectations, one for each organisation."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.csv_table import Row, plain_name, read_table
from airflow_gpkg_quality.errors import ContractError, suggest
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.python_rules.functions import Function
from airflow_gpkg_quality.spreadsheet.arguments import arguments_for, load_operations
from airflow_gpkg_quality.spreadsheet.operations import NEEDS
from airflow_gpkg_quality.spreadsheet.organisations import Organisation, Organisations, names_in
from airflow_gpkg_quality.spreadsheet.period import DATE_COLUMNS, Period, period_of, puts_day_first
from airflow_gpkg_quality.spreadsheet.settings import Spreadsheet
from airflow_gpkg_quality.spreadsheet.templates import fill

_REQUIRED = ("datasets", "operation", "parameters", "name", "severity")
_OPTIONAL = ("organisations", "description", "notes", "responsibility", "schedule", *DATE_COLUMNS)
_SEVERITIES = {
    **dict.fromkeys(("critical", "error"), Severity.ERROR),
    "warning": Severity.WARNING,
    **dict.fromkeys(("notice", "record", "info", "debug"), Severity.RECORD),
}
MOST_EXPECTATIONS = 20_000


@dataclass(frozen=True)
class Expectation:
    # The id of its record. Editing the row's parameters, or moving the row, does not change it.
    rule: str
    organisation: str
    name: str
    description: str
    operation: str
    function: Function
    # As the row gives them, and as the function takes them.
    parameters: dict[str, Any]
    arguments: dict[str, Any]
    severity: Severity
    severity_written: str
    responsibility: str
    period: Period


@dataclass(frozen=True)
class Sheet:
    dataset: str
    expectations: tuple[Expectation, ...]


def load_sheet(settings: Spreadsheet, layer: str) -> Sheet:
    """Read the rows for a layer's dataset, and no others. Raises `ContractError` with the line."""
    address, wanted = settings.address("rules"), plain_name(settings.dataset or layer)
    table = read_table(address, _REQUIRED, _OPTIONAL)
    datasets: dict[str, str] = {}
    rows = []
    for row in table:
        names = {plain_name(name): name for name in names_in(row["datasets"])}
        # A remark below the table fills one cell. A rule without a dataset would never run.
        if not names and (row["operation"] or row["parameters"]):
            raise row.refusal("it names no datasets")
        datasets = names | datasets
        rows += [row] * (wanted in names)
    if not rows:
        advice = suggest(settings.dataset or layer, datasets.values())
        raise ContractError(f"{address} has no rule for the dataset {settings.dataset or layer!r}; {advice}")
    day_first = puts_day_first(table) if settings.day_first is None else settings.day_first
    expectations, size = [], 0
    for one in _Expander(settings, day_first).expand(rows):
        expectations.append(one)
        size += len(one.name) + len(one.description) + len(str(one.parameters))
        if len(expectations) > MOST_EXPECTATIONS or size > limits.LARGEST_CONTRACT_BYTES:
            raise ContractError(
                f"{address} expands past the limit of {MOST_EXPECTATIONS:,} expectations "
                f"or {limits.LARGEST_CONTRACT_BYTES:,} characters"
            )
    return Sheet(datasets[wanted].lower(), tuple(expectations))


class _Expander:
    def __init__(self, settings: Spreadsheet, day_first: bool | None) -> None:
        self.settings, self.day_first = settings, day_first
        self.operations = load_operations(settings)
        self.organisations = Organisations(
            settings.address("organisations") if settings.organisations else None
        )
        self.seen: Counter[str] = Counter()

    def expand(self, rows: list[Row]) -> Iterator[Expectation]:
        for row in rows:
            operation, severity = row["operation"].casefold(), row["severity"].casefold()
            if operation not in self.operations:
                advice = suggest(operation[:80], self.operations)
                raise row.refusal(f"the operation {row['operation'][:80]!r} is not known; {advice}")
            if (key := NEEDS.get(self.operations[operation])) and getattr(self.settings, key) is None:
                raise row.refusal(f"{operation} needs {key} under the contract's spreadsheet")
            if severity not in _SEVERITIES:
                advice = suggest(severity[:80], _SEVERITIES)
                raise row.refusal(f"the severity {row['severity'][:80]!r} is not known; {advice}")
            period = period_of(row, self.day_first)
            organisations = self.organisations.meant_by(row)
            for organisation in organisations or (None,):
                yield self._expectation(row, operation, period, organisation)

    def _expectation(
        self, row: Row, operation: str, period: Period, organisation: Organisation | None
    ) -> Expectation:
        who, function = organisation["organisation"] if organisation else "", self.operations[operation]
        texts = {}
        try:
            for column in ("name", "description", "parameters"):
                texts[column] = fill(row[column], organisation, is_json=column == "parameters")
            parameters = _parameters(texts["parameters"])
            arguments = arguments_for(function, parameters)
        except ValueError as error:
            used = plain_name(row[column])
            blank = [name for name, cell in (organisation or {}).items() if not cell and f".{name}" in used]
            cause = f"the organisation's {blank[0]} is blank, and " if blank else ""
            raise row.refusal(f"its {column}{who and ' for '}{who} cannot be used: {cause}{error}") from None
        mark = hashlib.sha256(" ".join(row["name"].casefold().split()).encode()).hexdigest()[:4]
        rule = ".".join(filter(None, ("expect", operation, who, mark)))
        self.seen[rule] += 1
        return Expectation(
            rule if self.seen[rule] == 1 else f"{rule}-{self.seen[rule]}",
            who,
            texts["name"] or operation,
            texts["description"],
            operation,
            function,
            parameters,
            arguments,
            _SEVERITIES[row["severity"].casefold()],
            row["severity"].casefold(),
            row["responsibility"].casefold(),
            period,
        )


def _parameters(text: str) -> dict[str, Any]:
    try:
        parameters = json.loads(text or "{}", object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, RecursionError) as error:
        advice = '; write its quotes as plain "' if "\u201c" in text or "\u201d" in text else ""
        raise ValueError(f"{text[:200]} is not JSON ({error}){advice}") from None
    if not isinstance(parameters, dict):
        raise ValueError(f'{text[:200]} is not a JSON object, such as {{"expected": 0}}')
    return parameters


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{name!r} is given twice")
    return dict(pairs)
