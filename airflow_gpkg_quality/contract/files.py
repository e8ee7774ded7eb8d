"""The files that a contract is made of or refers to, which no output may replace."""

from __future__ import annotations

from collections.abc import Iterator

from pydantic import BaseModel

from airflow_gpkg_quality.contract.model import Contract
from airflow_gpkg_quality.contract.relations import OtherLayer, Spreadsheet
from airflow_gpkg_quality.storage import Address


def contract_files(contract: Contract, *, references: bool = True) -> dict[str, Address]:
    """Each file under the words for it in a message. `references` are the other GeoPackages that it names."""
    files = {f"contract file {file}": file for file in contract._documents}
    for kind, file in _named_in(contract):
        if references or kind != "reference":
            files[f"{kind} file {file}"] = file
    return files


def _named_in(value: object) -> Iterator[tuple[str, Address]]:
    if isinstance(value, OtherLayer) and value.file:
        yield "reference", value.address("file")
    if isinstance(value, Spreadsheet):
        yield "rules", value.address("rules")
        if value.organisations:
            yield "organisations", value.address("organisations")
        for source in (written.rpartition(":")[0] for written in value.operations.values()):
            if source.endswith(".py"):
                yield "operations", value.address("operations", source)
    if isinstance(value, BaseModel | dict):
        for inner in dict(value).values():
            yield from _named_in(inner)
