"""The `${variables}` of a contract."""

from __future__ import annotations

import re
from collections.abc import Mapping as AnyMapping
from typing import Any

from airflow_gpkg_quality.contract.document import Mapping, Sequence
from airflow_gpkg_quality.errors import ContractError, suggest

_VARIABLE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)\}")


def with_variables(document: Mapping, variables: AnyMapping[str, Any], address: str) -> Any:
    """The contract with `variables`, or else the defaults under its own key `variables`, filled in."""
    defaults = document.pop("variables", None) or {}
    if not isinstance(defaults, dict):
        raise ContractError(
            f"{document.places.get('variables', address)}: variables must be names with values"
        )
    known = {*defaults, *filter(None, _VARIABLE.findall(repr(document)))}
    for name in variables:
        if name not in known:  # A misspelt one would leave the default in force.
            raise ContractError(f"{address} has no variable {name!r}; {suggest(name, known)}")
    return filled(document, {**defaults, **variables}, address)


def filled(value: Any, variables: dict[str, Any], place: str) -> Any:
    """A copy of `value` with its variables filled in. `place` is where it is written, for errors."""

    def look_up(match: re.Match[str]) -> Any:
        if match[1] is None:
            return "${"
        if variables.get(match[1]) is None:
            others = [name for name in variables if name != match[1]]
            advice = f"; {suggest(match[1], others)}" if others and match[1] not in variables else ""
            raise ContractError(f"{place}: the variable {match[1]!r} was given no value{advice}")
        return variables[match[1]]

    if isinstance(value, str) and "${" in value:
        whole = _VARIABLE.fullmatch(value)
        return look_up(whole) if whole else _VARIABLE.sub(lambda match: str(look_up(match)), value)
    places = getattr(value, "places", {})
    if isinstance(value, dict):
        mapping = Mapping()
        for key, item in value.items():
            name = str(filled(key, variables, places.get(key, place)))
            mapping[name] = filled(item, variables, places.get(key, place))
            mapping.places[name] = places.get(key, place)
        return mapping
    if isinstance(value, list):
        sequence = Sequence()
        sequence += (filled(item, variables, places.get(index, place)) for index, item in enumerate(value))
        sequence.places = places
        return sequence
    return value
