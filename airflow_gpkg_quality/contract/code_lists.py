"""The values that `allowed` accepts: a list in the contract, a CSV file or a column of another layer."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ModelWrapValidatorHandler, model_validator

from airflow_gpkg_quality.contract.csv_table import MissingHeader, plain_name, read_table
from airflow_gpkg_quality.contract.files import NamesFiles
from airflow_gpkg_quality.contract.keys import ColumnName
from airflow_gpkg_quality.contract.setting import Setting, as_list
from airflow_gpkg_quality.errors import ContractError
from airflow_gpkg_quality.storage import Address

_OTHER_FORMATS = (".xls", ".xlsx", ".ods", ".json", ".xml")
# A bare value with one of these endings is a file. To allow such a text, write it in a list.
_FILE_ENDINGS = (".csv", ".tsv", ".txt", ".gpkg", *_OTHER_FORMATS)


def _spellings(written: Any) -> list[Any]:
    """Allowed values stay as they were typed, since only the column can say whether `007` is a number."""
    values: Any = as_list(written)
    return [str(value) if isinstance(value, bool | date) else value for value in values if value is not None]


class AllowedSetting(Setting[Any], NamesFiles):
    """A list of values, or where to find one. A bare name of a file is short for `{file: ...}`."""

    # A CSV file's codes are put here as it is loaded, so they are part of the contract's hash.
    value: Annotated[tuple[str, ...], BeforeValidator(_spellings)]
    file: ColumnName | None = None
    layer: ColumnName | None = None
    column: ColumnName | None = None

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        keys = super().from_shorthand(written)
        value = keys.get("value")
        if isinstance(value, str) and value.lower().endswith(_FILE_ENDINGS):
            return {"file": value, **keys, "value": ()}
        return {"value": (), **keys} if keys.get("file") or keys.get("layer") else keys

    @property
    def is_from_layer(self) -> bool:
        return bool(self.layer or (self.file or "").lower().endswith((".gpkg", ".zip")))

    @property
    def code_column(self) -> str:
        return self.column or "code"

    @property
    def list_address(self) -> Address:
        return self.address("file" if "file" in self._places else "value", self.file)

    def files(self) -> Iterator[tuple[str, Address]]:
        if self.file:
            yield "reference" if self.is_from_layer else "code list", self.list_address

    @model_validator(mode="wrap")
    @classmethod
    def _read_the_file(cls, written: Any, build: ModelWrapValidatorHandler[Self]) -> Self:
        setting = build(written)
        if setting is written:
            return setting
        if setting.value and (setting.file or setting.layer):
            raise ValueError("give either a list of values, or the file or layer that holds them")
        if setting.column and not (setting.file or setting.layer):
            raise ValueError("column goes with a file or a layer")
        if setting.file is None or setting.is_from_layer:
            return setting
        try:
            return setting.model_copy(
                update={"value": _read_codes(setting.list_address, setting.code_column)}
            )
        except ContractError as error:
            raise ValueError(str(error)) from None


def _read_codes(address: Address, column: str) -> tuple[str, ...]:
    """Read a CSV file's codes, sorted and once each, so that only a change of the codes changes a hash."""
    if address.name.lower().endswith(_OTHER_FORMATS):
        raise ContractError(f"{address} is not a CSV file; save it as CSV UTF-8")
    name = plain_name(column)
    try:
        rows = read_table(address, [name])
    except MissingHeader as error:
        raise ContractError(
            f"{error}; give the header of the codes, as {{file: ..., column: NAME}}"
        ) from None
    if not (codes := {row[name] for row in rows} - {""}):
        raise ContractError(f"{address} has no codes under {name!r}")
    return tuple(sorted(codes))
