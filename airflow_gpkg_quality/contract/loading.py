"""From a file to a `Contract`: what it extends, its variables, and errors that give the line."""

from __future__ import annotations

from collections.abc import Mapping as AnyMapping
from pathlib import Path
from typing import Any

from airflow_gpkg_quality.contract.document import Mapping, Sequence, read_document
from airflow_gpkg_quality.contract.extensions import COLUMNS
from airflow_gpkg_quality.contract.files import beside
from airflow_gpkg_quality.contract.merging import copied, joined, merged, without_idle_rules
from airflow_gpkg_quality.contract.model import BUILT_IN_KEYS, Contract, contract_model, extension_names
from airflow_gpkg_quality.contract.origin import Origin
from airflow_gpkg_quality.contract.policy import Policy
from airflow_gpkg_quality.contract.variables import with_variables
from airflow_gpkg_quality.contract.waivers import FORMAT
from airflow_gpkg_quality.errors import ContractError
from airflow_gpkg_quality.storage import Address, Location, locate

ContractSource = Location | AnyMapping[str, Any] | Contract
_MOST_FILES = 50
# `false` takes away an inherited rule under these keys at the top.
_REMOVABLE = ("sql", "layer_names", "column_names")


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
        address, document = locate(Path(folder).absolute()) / "contract", copied(source)
        document.setdefault("name", "contract")
    else:
        address = locate(source)
        document = read_document(address)
        if document.keys() == {"format", "waivers"} and str(document["format"]) == str(FORMAT):
            del document["format"]  # A file of waivers is the contract that says nothing else.
        document.setdefault("name", address.name.partition(".")[0])
    read = [] if isinstance(source, AnyMapping) else [address]
    document = _extended(document, address, read)
    document = with_variables(document, variables or {}, str(address))
    model = contract_model(_extension_names(document))
    removable = {key: document.pop(key) for key in _REMOVABLE if key in document}
    document.update(without_idle_rules(removable, model))
    policy = _take_policy(document, model)
    origin = Origin(document, address)
    contract = origin.validate(model, read=read)
    contract._documents, contract._policy = tuple(read), policy
    contract._source = None if isinstance(source, AnyMapping) else (address, dict(variables or {}))
    if contract.extensions or policy:
        contract._origin = origin
    return contract


def _take_policy(document: Mapping, model: type[Contract]) -> Policy | None:
    """Keep `every_layer` as it is written, and leave in the document all that each part may inherit."""
    entries, layers = document.get("every_layer"), document.get("layers", {})
    if not entries or not isinstance(layers, dict):
        return None
    if not all(isinstance(one, dict) for one in (*entries, *(keys or {} for keys in layers.values()))):
        return None  # Validation refuses it.
    policy = Policy(entries, layers, model.layer_model)
    document["every_layer"], document["layers"] = policy.widest_entries(), copied(layers)
    document["layers"].update({name: policy.widest_layer(name) for name in layers})
    return policy


def _extension_names(document: Mapping) -> frozenset[str]:
    """The installed extensions whose keys the contract uses. With only built-in keys, none is looked for."""

    def sections(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
        children = parent[key].values() if isinstance(parent.get(key), dict) else ()
        return [child for child in children if isinstance(child, dict)]

    layers = sections(document, "layers")
    layers += (entry for entry in document.get("every_layer", ()) if isinstance(entry, dict))
    names = {key for layer in layers for key in layer}
    names |= {COLUMNS + key for layer in layers for column in sections(layer, "columns") for key in column}
    return frozenset(names & extension_names() if names - BUILT_IN_KEYS else ())


def _extended(document: Mapping, address: Address, seen: list[Address]) -> Mapping:
    written = document.pop("extends", None) or []
    inherited = Mapping()
    for name in written if isinstance(written, list) else [written]:
        base = beside(address.parent, str(name))
        seen.append(base)
        if len(seen) > _MOST_FILES:
            place = document.places.get("extends", address)
            raise ContractError(
                f"{place}: extends goes in a circle, or through more than {_MOST_FILES} files"
            )
        inherited = _overlaid(inherited, _extended(read_document(base), base, seen))
    return _overlaid(inherited, document)


def _overlaid(base: Mapping, overlay: Mapping) -> Mapping:
    """Merge two contracts. Their entries of `every_layer` add up, since each may choose other layers."""
    result = merged(base, copied(overlay, without=frozenset({"every_layer"})))
    if "every_layer" in overlay:
        written = overlay["every_layer"]
        entries = written if isinstance(written, list) else [written or {}]
        result["every_layer"] = joined(base.get("every_layer", Sequence()), entries)
        if place := overlay.places.get("every_layer"):
            result.places["every_layer"] = place
    return result


def escape_variables(text: str) -> str:
    """For text from the data that goes into a contract."""
    return text.replace("${", "$${")
