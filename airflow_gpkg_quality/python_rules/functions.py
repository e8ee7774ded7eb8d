"""Load a function that a contract names, and run it as a rule."""

from __future__ import annotations

import hashlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from importlib import import_module
from types import ModuleType
from typing import Any

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.setting import Options
from airflow_gpkg_quality.errors import GpkgQualityError, suggest
from airflow_gpkg_quality.rules.base import CannotJudge, Phase, Rule, Sample, Target
from airflow_gpkg_quality.storage import Address

Function = Callable[..., Any]
LONGEST_MESSAGE = 1000


def file_in(written: str) -> str | None:
    """The file that `file.py:function` names. None for `package.module:function`."""
    source = written.rpartition(":")[0]
    return source if source.endswith(".py") else None


class FunctionLoader:
    """Loads functions by name. Each loader runs a file anew, so that a long-lived process sees an edit."""

    def __init__(self) -> None:
        self._modules: dict[Address, ModuleType] = {}

    def load(self, written: str, locate: Callable[[str], Address]) -> tuple[Function, str | None]:
        """Give the function and a hash of its file, which `locate` finds. Raises `ValueError`."""
        source, _, name = written.rpartition(":")
        if not (source and name.isidentifier()):
            raise ValueError("must be like file.py:function or package.module:function")
        try:
            with redirect_stdout(sys.stderr):  # Standard output may be the JSON report.
                module = self._run_file(locate(source)) if file_in(written) else import_module(source)
        except (Exception, SystemExit) as error:
            cause = error if isinstance(error, GpkgQualityError) else repr(error)
            raise ValueError(f"cannot be loaded from {source}: {cause}") from error
        if not callable(function := getattr(module, name, None)):
            known = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            raise ValueError(
                f"cannot be loaded from {source}: it has no function {name!r}; {suggest(name, known)}"
            )
        return function, _digest(module)

    def _run_file(self, address: Address) -> ModuleType:
        if address not in self._modules:
            module, code = (
                ModuleType(f"gpkg_quality_rules_{os.path.splitext(address.name)[0]}"),
                address.read_bytes(),
            )
            vars(module).update(__file__=str(address), __source__=code)
            sys.modules[module.__name__] = module  # Dataclasses look for their module there.
            exec(compile(code, str(address), "exec", dont_inherit=True), vars(module))
            self._modules[address] = module
        return self._modules[address]


def _digest(module: ModuleType) -> str | None:
    try:
        code = vars(module).get("__source__") or inspect.getsource(module).encode()
    except (OSError, TypeError):
        return None
    return hashlib.sha256(code.replace(b"\r\n", b"\n")).hexdigest()


def require_fit(function: Function, leading: int, parameters: Mapping[str, Any]) -> None:
    """Raise `ValueError` unless the function takes that many of our arguments, and then `parameters`."""
    signature = inspect.signature(function)
    try:
        signature.bind(*[None] * leading, **parameters)
    except TypeError as error:
        names = list(signature.parameters)[leading:]
        unknown = [name for name in parameters if name not in names]
        raise ValueError(
            f"there is no parameter {unknown[0]!r}; {suggest(unknown[0], names)}" if unknown else str(error)
        ) from None


class FunctionRule(Rule):
    """A rule that calls a function. It has its own job and time limit, so a crash harms no other rule."""

    phase = Phase.BESIDE_SCAN
    shown_by_sample = Sample.IGNORED

    def __init__(self, target: Target, options: Options, name: str, function: Function) -> None:
        super().__init__(target, options)
        self.name, self.function = name, function
        self.seconds = limits.job_seconds(target.package.snapshot.bytes)

    def call(self, *arguments: Any, **parameters: Any) -> Any:
        """Call the function. If it raises, the record says at which line of its file."""
        try:
            with redirect_stdout(sys.stderr):
                returned = self.function(*arguments, **parameters)
                return list(returned) if inspect.isgenerator(returned) else returned
        except (GpkgQualityError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            own = [frame for frame in frames if frame.filename == frames[0].filename]
            place = f" ({os.path.basename(own[-1].filename)}, line {own[-1].lineno})" if own else ""
            raise CannotJudge(f"{type(error).__name__}: {str(error)[:LONGEST_MESSAGE]}{place}") from None
