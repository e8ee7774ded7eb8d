"""Contract keys that installed packages add, each with its rules, through an entry point."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from airflow_gpkg_quality.errors import ContractError

GROUP = "gpkg_quality.rules"
# An entry point is named after its key. The name of a column's key starts with this, and a layer's does not.
COLUMNS = "columns."


@dataclass(frozen=True)
class Extension:
    """What an entry point of the group `gpkg_quality.rules` points at.

    :param settings: The type that pydantic makes of what a contract writes under the key.
    :param rules: The subclasses of `Rule` that are planned for a contract that has the key.
    :param default: The value where the key is left out.
    :param prepare: For a layer's key: takes its settings and the layer's name before a check starts, reads
        the files or code that they name, and returns the settings to run. It may raise `SettingError`,
        or an `ExceptionGroup` of several.
    """

    settings: Any
    rules: Sequence[type[Any]]
    default: Any = None
    prepare: Callable[[Any, str], Any] | None = None


class SettingError(ValueError):
    """What is wrong with an extension's settings. `path` leads from its key to the entry that is to blame."""

    def __init__(self, problem: str, *path: str | int) -> None:
        super().__init__(problem)
        self.path = path


def installed_names() -> set[str]:
    """The names of the installed extensions. This imports none of them."""
    return entry_points(group=GROUP).names


def load_extension(name: str) -> Extension:
    """Import the installed extension of that name. Raises `ContractError` if it is broken, or one of two."""
    first, *others = entry_points(group=GROUP, name=name)
    if others:
        packages = " and ".join(sorted(map(_package, (first, *others))))
        raise ContractError(f"the packages {packages} each add the key {name!r}; uninstall all but one")
    try:
        extension = first.load()
    except (Exception, SystemExit) as error:
        raise unusable(name, f"{first.value} cannot be imported: {error!r}") from error
    if not isinstance(extension, Extension) or not extension.rules:
        raise unusable(name, f"{first.value} must be an Extension with at least one rule")
    try:
        TypeAdapter(extension.settings)
    except PydanticUserError as error:
        raise unusable(name, f"pydantic cannot validate its settings, {extension.settings!r}") from error
    if extension.prepare and name.startswith(COLUMNS):
        raise unusable(name, "only a layer's key can have prepare")
    return extension


def unusable(name: str, problem: str) -> ContractError:
    """The error for a faulty extension, which names the package to mend or uninstall."""
    package = _package(entry_points(group=GROUP)[name])
    return ContractError(f"the key {name!r} of the package {package} cannot be used: {problem}")


def _package(point: EntryPoint) -> str:
    return point.dist.name if point.dist else point.module
