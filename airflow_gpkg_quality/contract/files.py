"""The files that a contract is made of or refers to."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ModelWrapValidatorHandler, PrivateAttr, ValidationInfo, model_validator

from airflow_gpkg_quality.contract.document import Mapping
from airflow_gpkg_quality.contract.setting import Section
from airflow_gpkg_quality.storage import Address, locate


def beside(folder: Address, written: str) -> Address:
    """An address that a contract names, relative to that contract's folder."""
    return locate(written) if "://" in written or os.path.isabs(written) else folder / written


def folder_of(place: str, otherwise: Address | None) -> Address:
    """The folder of the file in a `place` such as "a.yaml, line 3". A contract in Python has no places."""
    file = place.rpartition(", line ")[0]
    return locate(file).parent if file else otherwise or locate(Path.cwd())


def placed(written: Any, keys: Iterable[str] | None = None) -> Any:
    """Write out the bare values under a mapping's `keys` as `{value: ...}`, which can remember its line.

    A file that such a value names is then found beside the contract that names it, also under `extends`.
    """
    if not isinstance(written, Mapping):
        return written
    full = dict(written)
    for key in written if keys is None else keys:
        if isinstance(written.get(key), str) and key in written.places:
            full[key] = setting = Mapping()
            setting["value"], setting.places["value"] = written[key], written.places[key]
    return full


class NamesFiles(Section):
    """A section whose file names are relative to the contract in which each is written."""

    _folder: Address | None = PrivateAttr(default=None)
    _places: dict[str, str] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _remember_place(
        cls, written: Any, build: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        section = build(written)
        if section is not written:
            section._folder = (info.context or {}).get("folder")
            section._places = getattr(written, "places", {})
        return section

    def address(self, key: str, written: str | None = None) -> Address:
        """The address of the file that is named under `key`, or of `written`, which stands there."""
        return beside(folder_of(self._places.get(key, ""), self._folder), written or getattr(self, key))

    def files(self) -> Iterator[tuple[str, Address]]:
        """The files that the section reads and no output may replace, each after a word for its kind."""
        return iter(())


def contract_files(contract: Section, *, references: bool = True) -> dict[str, Address]:
    """Each file under the words for it in a message. `references` are the other GeoPackages that it names."""
    found = ((kind, file) for kind, file in _named_in(contract) if references or kind != "reference")
    return {f"{kind} file {file}": file for kind, file in found}


def _named_in(value: object) -> Iterator[tuple[str, Address]]:
    if isinstance(value, NamesFiles):
        yield from value.files()
    if isinstance(value, BaseModel | dict | tuple):
        for inner in value if isinstance(value, tuple) else dict(value).values():
            yield from _named_in(inner)
