"""From a file to a `Contract`: what it extends, its variables, and errors that give the line."""

from __future__ import annotations

from collections.abc import Mapping as AnyMapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from airflow_gpkg_quality.contract.document import Mapping, Sequence, place_of, read_document
from airflow_gpkg_quality.contract.extensions import COLUMNS
from airflow_gpkg_quality.contract.files import beside
from airflow_gpkg_quality.contract.model import (
    BUILT_IN_KEYS,
    MOST_PROBLEMS,
    Contract,
    contract_model,
    extension_names,
)
from airflow_gpkg_quality.contract.variables import with_variables
from airflow_gpkg_quality.errors import ContractError
from airflow_gpkg_quality.storage import Address, Location, locate

ContractSource = Location | AnyMapping[str, Any] | Contract
_MOST_FILES = 50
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
    Loading runs no code that the contract names; `Contract.prepared` does.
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
    document = with_variables(document, variables or {}, str(address))
    model = contract_model(_extension_names(document))
    try:
        # Validators find files that the contract names through `folder`, and add what they read.
        contract = model.model_validate(document, context={"folder": address.parent, "read": read})
    except ValidationError as error:
        problems = dict.fromkeys(_explain(problem, document, address) for problem in error.errors())
        raise ContractError("\n".join(list(problems)[:MOST_PROBLEMS])) from None
    contract._documents = tuple(read)
    if contract.extensions:
        contract._written = document, address
    return contract


def _extension_names(document: Mapping) -> frozenset[str]:
    """The installed extensions whose keys the contract uses. With only built-in keys, none is looked for."""

    def sections(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
        children = parent[key].values() if isinstance(parent.get(key), dict) else ()
        return [child for child in children if isinstance(child, dict)]

    layers = sections(document, "layers")
    names = {key for layer in layers for key in layer}
    names |= {COLUMNS + key for layer in layers for column in sections(layer, "columns") for key in column}
    return frozenset(names & extension_names() if names - BUILT_IN_KEYS else ())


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
