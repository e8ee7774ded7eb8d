"""What a contract says under `sql`: queries, and the messages that their findings get."""

from __future__ import annotations

from itertools import takewhile
from string import Formatter
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from airflow_gpkg_quality.contract.document import Unquoted
from airflow_gpkg_quality.contract.setting import Setting
from airflow_gpkg_quality.contract.sql import as_query, placeholders_in

_LONGEST_NUMBER = 80


class MessagePart(NamedTuple):
    """Plain text, then a column's name if one follows, with a format for numbers such as `.1f`."""

    text: str
    column: str | None
    number_format: str


def message_parts(message: str) -> list[MessagePart]:
    """Split a message at its `{columns}`. Raises `ValueError`."""
    try:
        parts = [MessagePart(text, name, form or "") for text, name, form, _ in Formatter().parse(message)]
    except ValueError:
        raise ValueError(
            "a brace has no partner; write a column as {name}, and a plain brace twice"
        ) from None
    for part in parts:
        if part.column == "":
            raise ValueError("{} names no column; write one as {name}")
        if not _formats_numbers(part.number_format):
            raise ValueError(f"{part.number_format!r} is not a format for numbers, such as .1f")
    return parts


def _formats_numbers(form: str) -> bool:
    widths = "".join(character if character.isdecimal() else " " for character in form).split()
    try:
        return all(int(width) <= _LONGEST_NUMBER for width in widths) and bool(format(1, form))
    except ValueError:
        return False


class SqlSetting(Setting[Annotated[str, AfterValidator(as_query)]]):
    timeout_s: Annotated[float, Field(gt=0, le=86_400)] | None = None
    message: Annotated[str, Field(min_length=1)] | None = None

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        """Join a query again that YAML cut at its commas, as it does to unquoted text between braces."""
        keys = super().from_shorthand(written)
        if not isinstance(keys.get("value"), Unquoted):
            return keys
        later = list(keys)[list(keys).index("value") + 1 :]
        pieces = list(takewhile(lambda key: keys[key] is None and key not in cls.model_fields, later))
        # A comma inside quotes may have had no space after it, so such a query is not guessed at.
        if any(piece.count("'") % 2 or piece.count('"') % 2 for piece in pieces):
            return keys
        rest = {key: value for key, value in keys.items() if key not in pieces}
        return rest | {"value": ", ".join([keys["value"], *pieces])}

    @field_validator("message")
    @classmethod
    def _refuse_bad_braces(cls, message: str | None) -> str | None:
        message_parts(message or "")
        return message


class FileSqlSetting(SqlSetting):
    """A query about the whole file."""

    about_rows: ClassVar[bool] = False

    @model_validator(mode="after")
    def _refuse_what_needs_a_layer(self) -> Self:
        if placeholders := placeholders_in(self.value):
            raise ValueError(f"{{{min(placeholders)}}} needs a layer; put this query under every_layer")
        if self.mostly is not None:
            raise ValueError("mostly is a share of a layer's rows; for the whole file, give max_count")
        return self
