"""Add drafted waivers to a file of waivers, and name that file in a contract."""

from __future__ import annotations

import json
import re
from contextlib import suppress

from airflow_gpkg_quality.contract.document import parse
from airflow_gpkg_quality.contract.files import beside
from airflow_gpkg_quality.contract.waivers import FORMAT
from airflow_gpkg_quality.errors import ContractError, UsageError
from airflow_gpkg_quality.storage import Address


def save_in_contract(contract: Address, items: str) -> Address:
    """Add waivers to the first file that the contract names, or else to a new one beside it. Return it."""
    old = contract.read_bytes()
    document = parse(old, str(contract)) or {}
    if "format" in document:  # A file of waivers, which serves as the contract.
        add_to_file(contract, items)
        return contract
    written = document.get("waivers") or []
    entries = written if isinstance(written, list) else [written]
    name = next((entry for entry in entries if isinstance(entry, str)), None)
    new = old
    if name is None:
        name = f"{contract.name.rpartition('.')[0] or contract.name}.waivers.yaml"
        new = _naming(old, name)
        is_as_meant = False
        with suppress(ContractError):
            is_as_meant = parse(new, str(contract)) == {**document, "waivers": [name, *entries]}
        if not is_as_meant:
            raise UsageError(f"cannot add to {contract} as it is laid out; use -o, and name that file in it")
    add_to_file(file := beside(contract.parent, name), items)
    if new != old:
        contract.write_bytes(new)
    return file


def _naming(contract: bytes, name: str) -> bytes:
    """Return the contract with the name as the first of its waivers, and all else as it was written."""
    item = json.dumps(name, ensure_ascii=False).encode()
    end = b"\r\n" if b"\r\n" in contract else b"\n"
    if block := re.search(
        rb"^waivers:[ \t]*(?:(?:#.*)?\r?\n[ \t]*)*?(?:#.*)?\r?\n( *- )", contract, re.MULTILINE
    ):
        return contract[: block.end()] + item + end + contract[block.start(1) :]
    if flow := re.search(rb"^waivers:[ \t]*\[\s*", contract, re.MULTILINE):
        return contract[: flow.end()] + item + b", " + contract[flow.end() :]
    return contract + end * (not contract.endswith(b"\n")) + b"waivers: [" + item + b"]" + end


def add_to_file(address: Address, items: str) -> None:
    """Append to a file of waivers, or make one. What it holds already stays as it was written."""
    old = address.read_bytes() if address.exists() else b""
    document = parse(old, str(address))
    if document is None:
        old += b"\n" * bool(old) + f"format: {FORMAT}\nwaivers:\n".encode()
    elif not isinstance(document, dict) or document.keys() - {"format"} != {"waivers"}:
        raise UsageError(f"{address} is not a file of waivers, and was left as it is")
    new = old + b"\n" * (not old.endswith(b"\n")) + items.encode()
    expected = [*((document or {}).get("waivers") or ()), *parse(items.encode(), "the draft")]
    try:
        problem = (
            None if parse(new, str(address))["waivers"] == expected else "its list is laid out otherwise"
        )
    except ContractError as error:
        problem = str(error)
    if problem:
        raise UsageError(f"cannot add to {address}, so write to another file and name both ({problem})")
    address.write_bytes(new)
