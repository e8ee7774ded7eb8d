"""Recognise the format of a specification, and turn it into the text of a contract."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.document import Unquoted, parse
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.drafting.specifications.frictionless import read_frictionless
from airflow_gpkg_quality.drafting.specifications.odcs import read_odcs
from airflow_gpkg_quality.drafting.specifications.pdok import read_pdok
from airflow_gpkg_quality.drafting.specifications.translation import Keys, Translation
from airflow_gpkg_quality.errors import ContractError, UsageError
from airflow_gpkg_quality.storage import Address, Location, locate

_FORMATS = "PDOK table definitions, an ODCS v3 contract or a Frictionless Table Schema"


class TranslatedContract(NamedTuple):
    text: str
    # A sentence for each thing that the contract does not enforce. The text lists them too.
    not_carried_over: list[str]


def translate(
    specification: Location, *, name: str | None = None, layer: str | None = None
) -> TranslatedContract:
    """Turn PDOK table definitions, an ODCS v3 contract or a Frictionless Table Schema into a YAML contract.

    :param name: The contract's. By default the specification's own, or else its file's.
    :param layer: The layer that a specification of one table describes, in place of that table's name.
    """
    address = locate(specification)
    document, stem = _read(address), re.sub(r"[-_]schema$", "", address.name.partition(".")[0])
    into = Translation({"name": str(name or document.get("name") or stem)[:100], "version": 1})
    try:
        kind = _translate(document, into, address, stem, layer)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        cause = (
            f"an entry has no {error}" if isinstance(error, KeyError) else f"an entry is malformed ({error})"
        )
        raise UsageError(f"{address} does not keep to its format: {cause}") from error
    if not into.layers:
        raise UsageError(". ".join([f"{address} describes no table", *into.left_out]))
    if layer and [*into.layers] != [layer]:
        raise UsageError(f"--layer is for a Table Schema, and {address} names its own tables")
    text = into.as_yaml(f"Made from {address.name}, {kind}.")
    try:
        load_contract(parse(text.encode(), "the draft"))
    except ContractError as error:
        raise UsageError(f"{address} cannot be made into a contract: {error}") from error
    return TranslatedContract(text, into.not_carried_over())


def _translate(document: Keys, into: Translation, address: Address, stem: str, layer: str | None) -> str:
    """Read the document with its format's reader, and return what that format is called."""
    if document.get("kind") == "DataContract" or "apiVersion" in document:
        if not (version := str(document.get("apiVersion", "v3"))).lstrip("v").startswith("3"):
            raise UsageError(f"{address} is of ODCS {version}, and only version 3 can be read")
        into.top["version"] = str(document.pop("version", 1))
        document.pop("name", None)
        read_odcs(document, into)
        return "an ODCS contract"
    if "tables" in document:
        read_pdok(document, into)
        return "which holds PDOK table definitions"
    if document.keys() & {"fields", "resources"} or isinstance(document.get("schema"), dict):
        is_named = layer or document.get("name") or "resources" in document
        read_frictionless(document | ({"name": layer} if layer else {}), into, stem)
        advice = (
            "" if is_named else ". It names no table, so the layer is called after it; --layer changes that"
        )
        return f"a Frictionless Table Schema{advice}"
    raise UsageError(f"{address} is not {_FORMATS}")


def _read(address: Address) -> Keys:
    with address.local_file() as path:
        try:
            with path.open("rb") as file:
                text = file.read(limits.LARGEST_CONTRACT_BYTES + 1)
        except OSError as error:
            raise UsageError(f"cannot read {address}: {error.strerror}") from error
    if text.startswith((b"SQLite", b"PK\x03\x04")):
        raise UsageError(f"{address} is data, and --from takes {_FORMATS}. Leave --from out.")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        document = _typed(parse(text, str(address)))
    if not isinstance(document, dict):
        raise UsageError(f"{address} is not {_FORMATS}")
    return document


def _typed(value: Any) -> Any:
    """Give YAML's unquoted numbers and booleans their types. `NO` and `007` stay text, as in a contract."""
    if isinstance(value, dict):
        return {str(key): _typed(one) for key, one in value.items()}
    if isinstance(value, list):
        return [*map(_typed, value)]
    if isinstance(value, Unquoted) and re.fullmatch(r"(?i:true|false)|-?\d[\d.eE+-]*", value):
        with suppress(ValueError):
            return json.loads(value.lower())
    return str(value) if isinstance(value, str) else value
