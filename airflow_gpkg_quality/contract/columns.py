"""The rules that a contract can set on one column."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import BeforeValidator, model_validator

from airflow_gpkg_quality.contract.code_lists import AllowedSetting
from airflow_gpkg_quality.contract.extensions import COLUMNS
from airflow_gpkg_quality.contract.files import placed
from airflow_gpkg_quality.contract.measures import EqualsSetting
from airflow_gpkg_quality.contract.ranges import CountRange, Duration, ValueRange
from airflow_gpkg_quality.contract.setting import Repeatable, Section, Setting, Switch, WholeSwitch
from airflow_gpkg_quality.contract.sql import Pattern
from airflow_gpkg_quality.errors import suggest
from airflow_gpkg_quality.geopackage.types import ColumnType, column_type


def _type(written: object) -> str:
    if str(written).strip().casefold() == "number":
        return "number"
    if found := column_type(str(written)):
        return found
    raise ValueError(f"{str(written)!r} is not a column type; {suggest(str(written), get_args(ColumnType))}")


class TypeSetting(Setting[Any]):
    """Without a value, the options apply to the type that the file declares."""

    value: Annotated[ColumnType | Literal["number"], BeforeValidator(_type)] | None = None

    def kind_for(self, declared: ColumnType | None) -> ColumnType | None:
        """Return the type that a column must have. A `number` may be declared as integer or as real."""
        if self.value == "number":
            return "integer" if declared == "integer" else "real"
        return self.value or declared


class ColumnContract(Section):
    """What a contract says of one column."""

    extension_prefix: ClassVar[str | None] = COLUMNS

    description: str | None = None
    present: WholeSwitch | None = None
    visible: WholeSwitch | None = None
    type: TypeSetting | None = None
    portable: WholeSwitch | None = None
    required: Repeatable[Switch] | None = None
    unique: Repeatable[Switch] | None = None
    range: Repeatable[ValueRange] | None = None
    pattern: Repeatable[Setting[Pattern]] | None = None
    allowed: Repeatable[AllowedSetting] | None = None
    fresh: Repeatable[Setting[Duration]] | None = None
    length: Repeatable[Setting[CountRange]] | None = None
    equals: Repeatable[EqualsSetting] | None = None

    @model_validator(mode="before")
    @classmethod
    def _place_the_code_list(cls, written: Any) -> Any:
        return placed(written, ["allowed"])
