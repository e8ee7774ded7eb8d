"""Rules about which columns a layer has, and whether they hold what they promise."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Self

import numpy as np

from airflow_gpkg_quality.contract.columns import ColumnContract
from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.contract.setting import Options
from airflow_gpkg_quality.errors import suggest
from airflow_gpkg_quality.findings import Finding, Severity, show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.connection import BrokenText
from airflow_gpkg_quality.geopackage.types import ColumnType, is_integer_to_gdal
from airflow_gpkg_quality.geopackage.values import Values, parse_instant
from airflow_gpkg_quality.rules.base import Phase, RowRule, Rule, Sample, Scan, Tally, Target

_KINDS: dict[ColumnType, set[type]] = {
    "integer": {int},
    "boolean": {int},
    "real": {int, float},
    "text": {str},
    "date": {str},
    "datetime": {str},
    "blob": {bytes},
}
_NOUNS: dict[ColumnType, str] = {
    "integer": "an integer",
    "boolean": "0 or 1",
    "real": "a number",
    "text": "text",
    "date": "a date written as 2024-12-31",
    "datetime": "a time written as 2024-12-31T23:59:59Z",
    "blob": "a blob",
}
_INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "MEDIUMINT": 32}
# (the contract's type, the declared type): the usual way to store a type that a writer lacks.
_MAY_BE_DECLARED_AS = {("date", "text"), ("datetime", "text"), ("boolean", "integer")}


class Present(Rule):
    """Each column that the contract names exists, and with `other_columns: false` no other does."""

    id = "column.present"
    prerequisite = True
    phase = Phase.CATALOGUE
    shown_by_sample = Sample.IGNORED
    unit, offence = "columns", "are not in the contract"

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        for name, column in _named_columns(target).items():
            yield cls(target, column.present, target.column(name))
        others = target.layer_contract.other_columns
        if others and not others.value:
            yield cls(target, others)

    @property
    def expectation(self) -> str:
        return f"The column {self.column} exists" if self.column else "There are no other columns"

    def evaluate(self, scan: Scan) -> Tally:
        layer = self.target.layer
        if self.column is None:
            expected = _named_columns(self.target)
            others = [
                Finding(f"column {column.name!r} is not in the contract", id=column.name)
                for column in layer.columns
                if column.name != layer.fid_column and named(expected, column.name) is None
            ]
            return Tally(len(layer.columns), others)
        if layer.column(self.column):
            return Tally(1, message="it exists")
        message = layer.lacks(self.column)
        if not layer.is_geometry_column(self.column):
            message += f"; {suggest(self.column, (column.name for column in layer.columns))}"
        return Tally(1, [Finding(message)], absolute=True)


def _named_columns(target: Target) -> dict[str, ColumnContract]:
    columns = dict(target.layer_contract.columns)
    for name in (*target.layer_contract.key_columns, target.layer_contract.change_column):
        if name and named(columns, name) is None:
            columns[name] = ColumnContract.model_construct()
    return columns


class StoredType(RowRule):
    """The column has the contract's type, and each stored value fits that type or the declared one."""

    id = "column.type"
    unit = "values"
    column: str

    def __init__(self, target: Target, options: Options | None, column: str, kind: ColumnType) -> None:
        super().__init__(target, options, column)
        found = target.layer.column(column)
        self.kind = kind
        self.declared = found.declared.upper() if found else ""
        self.declared_kind = found.type if found else None
        self.offence = f"do not fit the type {self.declared if self.declared_kind == kind else kind}"
        length = re.search(r"\(\s*(\d{1,9})\s*\)", self.declared)
        self.longest = int(length[1]) if length and kind in ("text", "blob") else 0
        self.bits = _INTEGER_BITS.get(self.declared) if kind == "integer" else None

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        layer = target.layer
        stated = {target.column(name): c.type for name, c in target.layer_contract.columns.items() if c.type}
        declared: dict[str, ColumnType | None] = {
            c.name: "integer" if is_integer_to_gdal(c.declared) else c.type
            for c in layer.columns
            if not layer.is_tiles
        }
        for name in declared | stated:
            setting = stated.get(name)
            kind = setting.kind_for(declared.get(name)) if setting else declared.get(name)
            if kind and (setting or name != layer.fid_column):
                yield cls(target, setting, name, kind)

    @property
    def expectation(self) -> str:
        return f"{self.column} holds {self.kind} values"

    def measure(self, batch: Batch) -> Tally:
        values = batch.values(self.column)
        if self._all_fit(values):
            return Tally(values.count)
        faults = {row: fault for row, value in enumerate(values.stored) if (fault := self._fault(value))}
        findings = []
        for severity in (None, Severity.WARNING):
            rows = [row for row, fault in faults.items() if fault[1] is severity]
            messages = (f"{self.column} is {show(values.stored[row])}, {faults[row][0]}" for row in rows)
            findings += batch.findings(rows, messages, severity)
        return Tally(values.count, findings)

    def evaluate(self, scan: Scan) -> Tally:
        if self.declared_kind in (None, self.kind) or (self.kind, self.declared_kind) in _MAY_BE_DECLARED_AS:
            return scan.merged(self)
        message = f"{self.column} is declared as {self.declared}, but the contract asks for {self.kind}"
        return Tally(1, [Finding(message)], absolute=True)

    def _all_fit(self, values: Values) -> bool:
        if not values.kinds or not values.kinds <= _KINDS[self.kind]:
            return not values.kinds
        if self.kind in ("date", "datetime"):
            return values.are_instants
        if self.kind == "boolean" or self.bits:
            return not any(self._fault(int(end(values.integers))) for end in (np.min, np.max))
        if self.kind == "text" and values.layouts and values.layouts.hold_nul:
            return False
        return not self.longest or max(map(len, values.present)) <= self.longest

    def _fault(self, value: object) -> tuple[str, Severity | None] | None:
        """Say what is wrong with a value. It is only a warning if readers still give what was meant."""
        if value is None:
            return None
        if isinstance(value, BrokenText):
            return "which is not valid UTF-8", None
        if self.kind == "text" and isinstance(value, bytes) and _reads_as_text(value):
            return "which holds text but is not stored as text", None if self.stated else Severity.WARNING
        if (
            type(value) not in _KINDS[self.kind]
            or (self.kind == "boolean" and value not in (0, 1))
            or (self.kind in ("date", "datetime") and not parse_instant(value))
        ):
            readable = self.kind == "blob" or (self.kind == "text" and not isinstance(value, bytes))
            return (
                f"which is not {_NOUNS[self.kind]}",
                Severity.WARNING if readable and self.declared_kind == self.kind else None,
            )
        if (
            self.bits
            and isinstance(value, int)
            and not -(2 ** (self.bits - 1)) <= value < 2 ** (self.bits - 1)
        ):
            # GDAL has no 8-bit field, and reads a TINYINT into 16 bits.
            return f"which {self.declared} cannot hold", Severity.WARNING if abs(value) < 2**15 else None
        if self.longest and isinstance(value, str | bytes) and len(value) > self.longest:
            return f"which is longer than {self.declared} allows", Severity.WARNING
        if self.kind == "text" and isinstance(value, str) and "\0" in value.rstrip("\0"):
            return "which GDAL cuts short at its NUL character", Severity.WARNING
        return None


def _reads_as_text(blob: bytes) -> bool:
    """Whether GDAL gives the blob as the text that was meant. QGIS styles are often stored so."""
    return b"\0" not in blob and blob.decode(errors="ignore").encode() == blob
