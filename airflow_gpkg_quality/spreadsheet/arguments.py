"""Find the function behind an operation's name, and hold a row's parameters to its signature."""

from __future__ import annotations

from functools import cache, partial
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from airflow_gpkg_quality.errors import ContractError
from airflow_gpkg_quality.python_rules.functions import Function, FunctionLoader, require_fit
from airflow_gpkg_quality.spreadsheet.operations import BUILT_IN
from airflow_gpkg_quality.spreadsheet.settings import Spreadsheet


def load_operations(settings: Spreadsheet) -> dict[str, Function]:
    """The built-in operations and the contract's own, by name. A row can only choose among these."""
    operations: dict[str, Function] = dict(BUILT_IN)
    loader = FunctionLoader()
    for name, written in settings.operations.items():
        try:
            operations[name.casefold()], _ = loader.load(written, partial(settings.address, "operations"))
        except ValueError as error:
            raise ContractError(f"the operation {name!r} {error}") from error
    return operations


def arguments_for(operation: Function, parameters: dict[str, Any]) -> dict[str, Any]:
    """A row's parameters as arguments, whose values are checked for built-in operations only.

    Raises `ValueError` with the cause.
    """
    require_fit(operation, 1, parameters)
    if operation not in BUILT_IN.values():
        return parameters
    arguments = {}
    for name, value in parameters.items():
        try:
            arguments[name] = _adapters(operation)[name].validate_python(value)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise ValueError(f"{name} is {value!r}: {problem}") from None
    return arguments


@cache
def _adapters(operation: Function) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(operation, include_extras=True)
    return {name: TypeAdapter(hint) for name, hint in hints.items() if name not in ("dataset", "return")}
