"""What a contract says under a layer's `expectations`."""

from __future__ import annotations

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator
from pydantic_core import to_jsonable_python

from airflow_gpkg_quality.contract.document import typed
from airflow_gpkg_quality.contract.files import NamesFiles
from airflow_gpkg_quality.contract.setting import Options, as_list
from airflow_gpkg_quality.findings import Severity

GX_SEVERITIES = {"critical": Severity.ERROR, "warning": Severity.WARNING, "info": Severity.RECORD}
# These are text even if they look like numbers.
_ALWAYS_TEXT = ("column", "column_A", "column_B", "column_list", "column_set", "regex", "regex_list")


def _arguments(written: Any) -> Any:
    if not isinstance(written, dict):
        return {} if written is None else written
    values = {str(key): value if key in _ALWAYS_TEXT else typed(value) for key, value in written.items()}
    # A contract that is written in Python may hold sets, dates and GX's conditions.
    values |= {key: sorted(value, key=repr) for key, value in values.items() if isinstance(value, set)}
    return to_jsonable_python(
        values, fallback=lambda value: value.dict() if hasattr(value, "dict") else str(value)
    )


Arguments = Annotated[dict[str, Any], BeforeValidator(_arguments)]


class ExpectationEntry(Options, NamesFiles):
    """One expectation, or a suite. Preparing the contract replaces a suite by its expectations."""

    type: str | None = None
    kwargs: Arguments = {}
    # Tells apart the records of two expectations of one type on one column.
    name: Annotated[str, Field(pattern=r"^[\w-]+$")] | None = None
    description: str | None = None
    suite: str | None = None
    project: str | None = None
    parameters: Arguments = {}
    # Imported first, because it defines expectations of the user's own.
    module: str | None = None

    # Once the contract is prepared: the id of its record, and GX's own object.
    _rule_id: str = PrivateAttr(default="")
    _expectation: Any = PrivateAttr(default=None)

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        if isinstance(written, dict) and (
            severity := GX_SEVERITIES.get(str(written.get("severity")).lower())
        ):
            return {**written, "severity": severity}
        return written

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if bool(self.type) == bool(self.suite):
            raise ValueError("give either the type of an expectation, or a suite")
        if (self.suite and self.kwargs) or (self.type and self.project):
            raise ValueError("kwargs go with a type, and a project goes with a suite")
        return self

    @property
    def column(self) -> str | None:
        column = self.kwargs.get("column")
        return column if isinstance(column, str) and "_geometries_" not in str(self.type) else None


ExpectationEntries = Annotated[tuple[ExpectationEntry, ...], BeforeValidator(as_list)]
