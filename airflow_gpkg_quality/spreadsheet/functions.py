"""Find the function behind an operation's name, and hold a row's parameters to its signature."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from airflow_gpkg_quality.errors import ContractError, suggest
from airflow_gpkg_quality.spreadsheet.operations import BUILT_IN
from airflow_gpkg_quality.spreadsheet.settings import Spreadsheet
from airflow_gpkg_quality.storage import Address

Operation = Callable[..., Any]


def load_operations(settings: Spreadsheet) -> dict[str, Operation]:
    """The built-in operations and the contract's own, by name. A row can only choose among these."""
    operations: dict[str, Operation] = dict(BUILT_IN)
    run_file = cache(_run_file)
    for name, written in settings.operations.items():
        source, _, function = written.rpartition(":")
        if not (source and function.isidentifier()):
            raise ContractError(
                f"the operation {name!r} must be like file.py:function or package.module:function"
            )
        try:
            is_file = source.endswith(".py")
            with redirect_stdout(sys.stderr):  # Standard output may be the JSON report.
                module = (
                    run_file(settings.address("operations", source)) if is_file else import_module(source)
                )
            operations[name.casefold()] = getattr(module, function)
            inspect.signature(operations[name.casefold()])
        except (Exception, SystemExit) as error:
            raise ContractError(
                f"the operation {name!r} cannot be loaded from {source}: {error!r}"
            ) from error
    return operations


def _run_file(address: Address) -> ModuleType:
    """Run a Python file as a new module each time, so that a long-lived process sees an edit too."""
    module = ModuleType(f"gpkg_quality_operations_{os.path.splitext(address.name)[0]}")
    module.__file__ = str(address)
    sys.modules[module.__name__] = module  # Dataclasses look for their module there.
    exec(compile(address.read_bytes(), str(address), "exec", dont_inherit=True), module.__dict__)
    return module


def arguments_for(operation: Operation, parameters: dict[str, Any]) -> dict[str, Any]:
    """A row's parameters as arguments, whose values are checked for built-in operations only.

    Raises `ValueError` with the cause.
    """
    signature = inspect.signature(operation)
    try:
        signature.bind(None, **parameters)
    except TypeError as error:
        names = list(signature.parameters)[1:]
        unknown = [name for name in parameters if name not in names]
        raise ValueError(
            f"there is no parameter {unknown[0]!r}; {suggest(unknown[0], names)}" if unknown else str(error)
        ) from None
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
def _adapters(operation: Operation) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(operation, include_extras=True)
    return {name: TypeAdapter(hint) for name, hint in hints.items() if name not in ("dataset", "return")}
