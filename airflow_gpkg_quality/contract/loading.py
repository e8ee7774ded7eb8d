"""From a file to a `Contract`: what it extends, its variables, and errors that give the line."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping as AnyMapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.document import Mapping, Sequence, parse, place_of
from airflow_gpkg_quality.contract.model import Contract
from airflow_gpkg_quality.contract.setting import suggest
from airflow_gpkg_quality.errors import ContractError, GpkgQualityError
from airflow_gpkg_quality.storage import Address, Location, locate

ContractSource = Location | AnyMapping[str, Any] | Contract
_VARIABLE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)\}")
_MOST_FILES = 50
_MOST_PROBLEMS = 10
_PLAINER = {
    "missing": "{key} is missing",
    "dict_type": "expected keys with values here",
    "model_type": "expected keys with values here",
    "tuple_type": "expected a list here",
    "string_type": "expected text here; put it in single quotes",
}


def load_contract(
    source: ContractSource, variables: AnyMapping[str, Any] | None = None, *, folder: str = "."
) -> Contract:
    """Read a contract from an address, or from a mapping of the same shape. Raises `ContractError`.

    The files that a mapping names are looked for in `folder`. Those that a file names are beside that file.
    """
    if isinstance(source, Contract):
        return source
    if isinstance(source, AnyMapping):
        address, document = locate(Path(folder).absolute()) / "contract", _copy(source)
        document.setdefault("name", "contract")
    else:
        address = locate(source)
        document = read_document(address)
        document.setdefault("name", address.name.partition(".")[0])
    read = [] if isinstance(source, AnyMapping) else [address]
    document = _extended(document, address, read)
    defaults = document.pop("variables", None) or {}
    if not isinstance(defaults, dict):
        raise ContractError(
            f"{document.places.get('variables', address)}: variables must be names with values"
        )
    known = {*defaults, *filter(None, _VARIABLE.findall(repr(document)))}
    for name in variables or {}:
        if name not in known:  # A misspelt one would leave the default in force.
            raise ContractError(f"{address} has no variable {name!r}; {suggest(name, known)}")
    document = filled(document, {**defaults, **(variables or {})}, str(address))
    try:
        # Validators find files that the contract names through `folder`, and add what they read.
        contract = Contract.model_validate(document, context={"folder": address.parent, "read": read})
    except ValidationError as error:
        problems = dict.fromkeys(_explain(problem, document, address) for problem in error.errors())
        raise ContractError("\n".join(list(problems)[:_MOST_PROBLEMS])) from None
    contract._documents = tuple(read)
    return contract


def read_document(address: Address) -> Mapping:
    try:
        with address.local_file() as path, path.open("rb") as file:
            text = file.read(limits.LARGEST_CONTRACT_BYTES + 1)
    except (OSError, GpkgQualityError) as error:
        raise ContractError(
            f"cannot read the contract {address}: {getattr(error, 'strerror', error)}"
        ) from error
    document = parse(text, str(address))
    if not isinstance(document, Mapping):
        raise ContractError(
            f"{address} is {'empty' if document is None else 'not a mapping of keys to values'}"
        )
    return document


def beside(folder: Address, written: str) -> Address:
    """An address that a contract names, relative to that contract's folder."""
    return locate(written) if "://" in written or os.path.isabs(written) else folder / written


def _copy(mapping: AnyMapping[str, Any]) -> Mapping:
    copy = Mapping()
    copy.update(mapping)
    copy.places.update(getattr(mapping, "places", {}))
    return copy


def _extended(document: Mapping, address: Address, seen: list[Address]) -> Mapping:
    written = document.pop("extends", None) or []
    merged = Mapping()
    for name in written if isinstance(written, list) else [written]:
        base = beside(address.parent, str(name))
        seen.append(base)
        if len(seen) > _MOST_FILES:
            place = document.places.get("extends", address)
            raise ContractError(
                f"{place}: extends goes in a circle, or through more than {_MOST_FILES} files"
            )
        merged = _merged(merged, _extended(read_document(base), base, seen))
    return _merged(merged, document)


def _merged(base: AnyMapping[str, Any], overlay: AnyMapping[str, Any]) -> Mapping:
    """Mappings merge key by key, and waivers add up. Any other value replaces the base's."""
    merged = _copy(base)
    spellings = {key.casefold(): key for key in base}
    for written, value in overlay.items():
        key = spellings.pop(written.casefold(), written)
        inherited = merged.get(key)
        if isinstance(value, dict) and isinstance(inherited, dict):
            value = _merged(inherited, value)
        elif isinstance(value, dict) and inherited is not None and "value" not in value:
            value = _merged({"value": inherited}, value)  # Options on top of a bare value.
        elif key == "waivers" and isinstance(value, list) and isinstance(inherited, list):
            both = Sequence()
            both += inherited + value
            places = (getattr(part, "places", {}).values() for part in (inherited, value))
            both.places.update(enumerate(place for part in places for place in part))
            value = both
        merged[key] = value
        if place := getattr(overlay, "places", {}).get(written):
            merged.places[key] = place
    return merged


def escape_variables(text: str) -> str:
    """For text from the data that goes into a contract."""
    return text.replace("${", "$${")


def filled(value: Any, variables: dict[str, Any], place: str) -> Any:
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


def _explain(problem: ErrorDetails, document: Mapping, address: Address) -> str:
    context, path = problem.get("ctx", {}), problem["loc"]
    place, name = place_of(document, path)
    if problem["type"] == "key":
        place = place_of(document, (*path, context["key"]))[0]
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] in _PLAINER:
        message = _PLAINER[problem["type"]].format(key=path[-1] if path else "")
    elif message.startswith("Input should") and isinstance(problem["input"], str | int | float):
        message = f"{str(problem['input'])[:80]!r} {message.removeprefix('Input ').partition(', unable')[0]}"
    return f"{place or address}: {name + ': ' if name else ''}{message}"
