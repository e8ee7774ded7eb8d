"""How far a delivery may differ from the published one."""

from __future__ import annotations

import math
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator

from airflow_gpkg_quality.contract.setting import Options, Section, Share, as_list, one_of

_SWITCHES = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


def _percentage(written: object) -> float:
    text = str(written).strip()
    try:
        share = TypeAdapter(Share).validate_python(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a share; write one such as 10% or 0.1") from None
    if share >= 1 and not text.endswith("%"):
        raise ValueError(f"{text} could mean {text}% or {share:.0%}; write it with a percent sign")
    return float(share)


def _side(written: object) -> float | str:
    return "any" if str(written).strip().casefold() == "any" else _percentage(written)


def _share_or_switch(written: object) -> float | bool:
    word = str(written).strip().casefold()
    return _SWITCHES[word] if word in _SWITCHES else _percentage(written)


Side = Annotated[float | Literal["any"], BeforeValidator(_side, json_schema_input_type=float | str)]
ShareOrSwitch = Annotated[
    bool | float, BeforeValidator(_share_or_switch, json_schema_input_type=bool | float | str)
]
Against = Annotated[Literal["last", "median"], one_of("last", "median")]
Window = Annotated[int, Field(ge=1, le=30)]


class DriftSetting(Options):
    """What all drift rules share. The bare value is short for `{value: ...}`."""

    about_rows: ClassVar[bool] = False

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        return written if isinstance(written, dict) else {"value": written}

    @model_validator(mode="after")
    def _refuse_allowances(self) -> Self:
        if self.mostly is not None or self.max_count is not None:
            raise ValueError("mostly and max_count count rows, and a drift rule compares totals")
        return self


class DriftSwitch(DriftSetting):
    value: bool = True


class Limit(DriftSetting):
    """A share, or `true` for the default one."""

    value: ShareOrSwitch = True

    def share(self, default: float) -> float:
        return default if isinstance(self.value, bool) else self.value


class IdentityLimit(Limit):
    # How far a feature may move and still be where it was.
    moved_m: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 10


Percentage = Annotated[float, BeforeValidator(_percentage, json_schema_input_type=float | str)]


class ColumnChange(Section):
    # The share of the features in which the column may change.
    changed: Percentage | None = None
    # Its values may change in any way.
    volatile: bool = False

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        if written is None or isinstance(written, dict):
            return written or {}
        return {"volatile": True} if str(written).strip().casefold() == "volatile" else {"changed": written}


class ValueLimits(DriftSwitch):
    """A bare share is short for `{changed: ...}`."""

    # The share of the features that may change, in their geometry or a column that has no setting of its own.
    changed: Percentage | None = None
    volatile: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    columns: dict[str, ColumnChange] = {}

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        if isinstance(written, dict):
            return written
        return {"value" if str(written).strip().casefold() in _SWITCHES else "changed": written}

    def _of_column(self, name: str) -> ColumnChange:
        found = (one for key, one in self.columns.items() if key.casefold() == name.casefold())
        return next(found, ColumnChange.model_construct())

    def is_volatile(self, column: str) -> bool:
        return column.casefold() in map(str.casefold, self.volatile) or self._of_column(column).volatile

    def limit_of(self, column: str) -> float | None:
        return self._of_column(column).changed


class Band(Limit):
    """How much a total may shrink and grow. `value` sets both sides."""

    shrink: Side | None = None
    grow: Side | None = None
    against: Against = "last"
    window: Window = 7

    def sides(self, default: float) -> tuple[float, float]:
        """The largest fall and rise, as shares. Infinite for `any`."""
        fall, rise = (
            self.share(default) if side is None else math.inf if side == "any" else side
            for side in (self.shrink, self.grow)
        )
        return fall, rise


class SlidingBand(Band):
    # The largest loss in small steps. `true` is twice what one step may lose, and at least 10%.
    slide: ShareOrSwitch = True


class CountBand(SlidingBand):
    # Rows that may come or go whatever share of the layer they are.
    handful: Annotated[int, Field(ge=0)] | None = None


class LayerDrift(Section):
    """`drift: false`, `drift: watch` and `drift: field_survey` are short for the first three keys."""

    enabled: bool | None = None
    watch: bool | None = None
    field_survey: bool | None = None
    against: Against | None = None
    window: Window | None = None
    feature_count: CountBand | None = None
    schema_: DriftSwitch | None = Field(None, alias="schema")
    crs: DriftSwitch | None = None
    extent: Band | None = None
    area: SlidingBand | None = None
    identity: IdentityLimit | None = None
    distribution: Limit | None = None
    violation_rate: Limit | None = None
    nulls: Limit | None = None
    values: ValueLimits | None = None
    # The share of the published features that may be gone. With `true` they are only listed.
    lost: Limit | None = None

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        if written is None or isinstance(written, dict):
            return written or {}
        word = str(written).strip().casefold().replace(" ", "_").replace("-", "_")
        return {"enabled": _SWITCHES[word]} if word in _SWITCHES else {word: True}


class FileDrift(LayerDrift):
    """The defaults for every layer, and the rules about the whole file."""

    layers: DriftSwitch | None = None
    size: Band | None = None


class DriftLayerKeys(Section):
    """The keys of a layer."""

    drift: LayerDrift | None = None


class DriftKeys(Section):
    """The keys at the top of a contract."""

    drift: FileDrift | None = None
