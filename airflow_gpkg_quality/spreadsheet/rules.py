"""The expectations of a spreadsheet, as rules."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, date
from typing import Any, Self

from airflow_gpkg_quality.contract.extensions import Extension
from airflow_gpkg_quality.contract.model import LayerContract
from airflow_gpkg_quality.contract.setting import Setting
from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.python_rules.functions import FunctionRule
from airflow_gpkg_quality.results import record_key
from airflow_gpkg_quality.rules.base import (
    CannotJudge,
    NotApplicable,
    Phase,
    Rule,
    Sample,
    Scan,
    Tally,
    Target,
    WaivedBy,
)
from airflow_gpkg_quality.rules.relations.base import once_a_check
from airflow_gpkg_quality.spreadsheet.dataset import Dataset
from airflow_gpkg_quality.spreadsheet.outcome import Outcome, tally_of
from airflow_gpkg_quality.spreadsheet.settings import Spreadsheet
from airflow_gpkg_quality.spreadsheet.sheet import Expectation, Sheet, load_sheet

_IGNORE_SHAPES = ("count_deleted_entities", "check_fields_required_after_plan_event")
_NEED_A_CRS = ("count_lpa_boundary",)


def _settings(layer: LayerContract) -> Spreadsheet | None:
    return getattr(layer, "spreadsheet", None)


def _today(target: Target) -> date:
    return target.now.astimezone(UTC).date()


def _outcomes(target: Target, settings: Spreadsheet | None) -> dict[str, Outcome]:
    """The outcomes of the spreadsheet's expectations that have run, which the log needs."""
    return once_a_check(target, id(settings), dict)


class Expect(FunctionRule):
    """A row of a spreadsheet holds for one organisation. It sees every row, also in a sampled run."""

    id = "expect.OPERATION"

    def __init__(self, target: Target, one: Expectation, dataset: Dataset) -> None:
        options = Setting[Any].model_construct(
            value=one.parameters, severity=one.severity, reason=one.description or None
        )
        super().__init__(target, options, one.rule, one.function)
        # The operations share most of their work through the dataset.
        self.one, self.dataset, self.group = one, dataset, Expect
        self.needs_crs = one.operation in _NEED_A_CRS  # type: ignore[misc]

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        if (settings := _settings(target.layer_contract)) is None:
            return []
        sheet: Sheet = settings._sheet
        dataset = Dataset(target, sheet.dataset, settings)
        return [cls(target, one, dataset) for one in sheet.expectations]

    @property
    def expectation(self) -> str:
        return f"{self.one.name} ({self.one.organisation})" if self.one.organisation else self.one.name

    @property
    def waived_by(self) -> WaivedBy:
        return WaivedBy.VALUE if self.one.operation in _IGNORE_SHAPES else WaivedBy.VALUE_AND_SHAPE

    def evaluate(self, scan: Scan) -> Tally:
        if reason := self.one.period.why_not_on(_today(self.target)):
            raise NotApplicable(reason)
        try:
            returned = self.call(self.dataset, **self.one.arguments)
        except NotApplicable as reason:
            if self.one.severity is Severity.ERROR:
                raise CannotJudge(reason) from None  # A row that could block is not skipped.
            raise
        return tally_of(returned, self.dataset, self.one)

    def receive(self, attachment: Outcome) -> None:
        _outcomes(self.target, _settings(self.target.layer_contract))[self.name] = attachment


class ExpectLog(Rule):
    """The results of a spreadsheet's rules are written to its Parquet log. A warning if they cannot be."""

    id = "expect.log"
    about_file = True
    phase = Phase.LAST
    shown_by_sample = Sample.IGNORED
    default_severity = Severity.WARNING
    expectation = "The results of the spreadsheet's rules are logged"

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        sheets = map(_settings, target.contract.all_layers().values())
        return [cls(target)] if any(sheet and sheet.is_logged for sheet in sheets) else []

    def evaluate(self, scan: Scan) -> Tally:
        from airflow_gpkg_quality.spreadsheet.log import write_log

        assert scan.comparison
        messages = {record.key.casefold(): record.message for record in scan.comparison.records}
        logs: dict[Any, list[tuple[Expectation, Outcome | str]]] = {}
        for name, layer in self.target.contract.all_layers().items():
            if (settings := _settings(layer)) and settings.is_logged:
                outcomes = _outcomes(self.target, settings)
                logs.setdefault((settings.address("log"), settings._sheet.dataset), []).extend(
                    (one, outcomes.get(one.rule) or messages[record_key(one.rule, name, None).casefold()])
                    for one in settings._sheet.expectations
                    if not one.period.why_not_on(_today(self.target))
                )
        written, faults = [], []
        for (folder, dataset), results in logs.items():
            try:
                written.append(f"{len(results):,} results are in {write_log(folder, dataset, results)}")
            except StorageError as error:
                faults.append(Finding(f"{error}; set the spreadsheet's log to a folder that can be written"))
        return Tally(len(logs), faults, message=None if faults else "; ".join(written))


def _prepare(settings: Spreadsheet, layer: str) -> Spreadsheet:
    prepared = settings.model_copy()
    prepared._sheet = load_sheet(settings, layer)
    return prepared


EXTENSION = Extension(Spreadsheet, [Expect, ExpectLog], prepare=_prepare)
