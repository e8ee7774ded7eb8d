"""Keys of one or several columns, as `id_column`, `unique` and `references` name them."""

from __future__ import annotations

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from airflow_gpkg_quality.contract.setting import Setting, as_list


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if len({name.casefold() for name in names}) < len(names):
        raise ValueError("this key names a column twice")
    return names


def _list_of_keys(written: object) -> object:
    """Refuse `[a, b]`, which some would read as one key and others as two."""
    if (
        isinstance(written, list | tuple)
        and len(written) > 1
        and all(isinstance(one, str) for one in written)
    ):
        together, apart = ", ".join(written), "], [".join(written)
        raise ValueError(f"write [[{together}]] for one key of these columns, or [[{apart}]] for a key each")
    return as_list(written)


ColumnName = Annotated[str, Field(min_length=1)]
KeyColumns = Annotated[
    tuple[ColumnName, ...], BeforeValidator(as_list), Field(min_length=1), AfterValidator(_distinct)
]


class KeySetting(Setting[KeyColumns]):
    """Columns whose values are unique together."""


UniqueKeys = Annotated[tuple[KeySetting, ...], BeforeValidator(_list_of_keys)]
