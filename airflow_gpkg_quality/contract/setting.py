"""The shape that every rule has in a contract, and the base of all its sections."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)
from pydantic_core import PydanticCustomError

from airflow_gpkg_quality.contract.extensions import installed_names
from airflow_gpkg_quality.contract.sql import as_condition
from airflow_gpkg_quality.errors import suggest
from airflow_gpkg_quality.findings import Severity

T = TypeVar("T")


def one_of(*choices: str) -> BeforeValidator:
    """Accept one of `choices` in any letter case."""

    def choose(value: object) -> str:
        for choice in choices:
            if choice.casefold() == str(value).strip().casefold():
                return choice
        raise ValueError(f"{str(value)!r} is not known; {suggest(str(value), choices)}")

    return BeforeValidator(choose)


def as_list(value: object) -> object:
    """Let one value stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def each_of(value: T | tuple[T, ...] | None) -> tuple[T, ...]:
    """The entries of a `OneOrMore` or a `Repeatable`, of which there are none if the key is left out."""
    return value if isinstance(value, tuple) else () if value is None else (value,)


def _one_or_more(written: object) -> str:
    return "(more)" if isinstance(written, list | tuple) else "(one)"


def _once_or_repeated(written: object) -> str:
    """A list is a rule's value, such as a range, unless a whole setting is among its entries."""
    repeated = isinstance(written, list | tuple) and any(isinstance(one, dict | Options) for one in written)
    return "(more)" if repeated else "(one)"


# One stays one, and is not made a list, so that contracts from before lists keep their hashes.
_Either = Annotated[T, Tag("(one)")] | Annotated[tuple[T, ...], Field(min_length=1), Tag("(more)")]
# A value, or a list of them.
OneOrMore = Annotated[_Either[T], Discriminator(_one_or_more)]
# A rule's setting, or a list of settings, usually each with its own `where`.
Repeatable = Annotated[_Either[T], Discriminator(_once_or_repeated)]


def _share(value: object) -> object:
    if isinstance(value, str) and value.strip().endswith("%"):
        return round(float(value.strip()[:-1]) / 100, 12)
    return value


# 0.99, or 99%.
Share = Annotated[float, BeforeValidator(_share), Field(ge=0, allow_inf_nan=False)]
SeverityName = Annotated[Severity, one_of(*map(str, Severity))]
Condition = Annotated[str, AfterValidator(as_condition)]


class Section(BaseModel):
    """A mapping in the contract. An unknown key is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, populate_by_name=True, coerce_numbers_to_str=True
    )

    # What the names of the entry points that add keys to this section start with. None if none can.
    extension_prefix: ClassVar[str | None] = None

    @classmethod
    def spellings(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def _required_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items() if field.is_required()]

    @classmethod
    def _added_keys(cls) -> list[str]:
        parts = (name.rpartition(".") for name in sorted(installed_names()))
        return [key for section, dot, key in parts if section + dot == cls.extension_prefix]

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        """Override this to accept something shorter than the full mapping."""
        return {} if written is None else written

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, written: Any) -> Any:
        written = written if isinstance(written, cls) else cls.from_shorthand(written)
        if isinstance(written, str | list) and (needed := cls._required_keys()):
            raise ValueError(f"expected keys with values here, with at least {', '.join(needed)}")
        if not isinstance(written, dict):
            return written
        for key, value in written.items():
            if key not in cls.model_fields and key not in cls.spellings():
                problem = f"unknown key {key!r}; {suggest(str(key), cls.spellings() + cls._added_keys())}"
            elif value is None and key in cls.model_fields and _is_rule(cls.model_fields[key].annotation):
                problem = f"{key!r} has no value; give it one, or take the key out"
            else:
                continue
            raise PydanticCustomError("key", "{problem}", {"problem": problem, "key": key})
        return written


def _is_rule(annotation: Any) -> bool:
    """A rule left blank is more likely a slip than a wish to check less."""
    return any(
        issubclass(kind, Options) if isinstance(kind, type) else _is_rule(kind)
        for kind in get_args(annotation)
    )


class Options(Section):
    """How a rule's findings are judged."""

    severity: SeverityName | None = None
    mostly: Annotated[Share, Field(gt=0, le=1)] | None = None
    max_count: Annotated[int, Field(ge=0)] | None = None
    where: Condition | None = None
    reason: str | None = None

    # False for a rule about a whole file or layer, where a choice of rows would be ignored.
    about_rows: ClassVar[bool] = True

    @property
    def is_off(self) -> bool:
        return getattr(self, "value", None) is False

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        if self.mostly is not None and self.max_count is not None:
            raise ValueError("give mostly or max_count, not both")
        if self.where and not self.about_rows:
            raise ValueError("where chooses rows, and this rule is not about single rows")
        return self


class Setting(Options, Generic[T]):
    """A rule with a value. The bare value is short for `{value: ...}`."""

    value: T

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        return written if isinstance(written, dict) else {"value": written}


class Switch(Setting[bool]):
    """A rule that is on or off."""

    value: bool = True


class WholeSwitch(Switch):
    about_rows: ClassVar[bool] = False
