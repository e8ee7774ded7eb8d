"""What a contract says of a column that stores an area, a length or a coordinate of the geometry."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from airflow_gpkg_quality.contract.geometry import CrsText
from airflow_gpkg_quality.contract.setting import Setting, as_list, one_of

# The unit of a size that was measured on the plane of the layer's CRS, as ArcGIS's Shape_Area is.
CRS_UNITS = "crs"
_FOOT_M = 0.3048
# Metres, or square metres, in each unit. The first is the default.
_LENGTH_UNITS = {"m": 1, "km": 1000, "ft": _FOOT_M, "mi": 5280 * _FOOT_M}
_AREA_UNITS = {"m2": 1, "a": 100, "ha": 1e4, "km2": 1e6, "ft2": _FOOT_M**2, "acre": 43_560 * _FOOT_M**2}
UNITS: dict[str, dict[str, float]] = {"area": _AREA_UNITS, "length": _LENGTH_UNITS}


def _tolerance(written: str) -> str:
    number = written.strip().removesuffix("%").strip()
    if not number.replace(".", "", 1).isdecimal():
        raise ValueError(f"{written!r} is not a tolerance; write a share, as 1%, or an amount, as 0.5")
    return number + "%" * written.strip().endswith("%")


class EqualsSetting(Setting[Annotated[str, one_of("area", "length", "x", "y", "z")]]):
    """The measure of the geometry that a column stores."""

    # Shares of the measure, or amounts in the column's unit. The widest one applies.
    tolerance: (
        Annotated[
            tuple[Annotated[str, AfterValidator(_tolerance)], ...],
            BeforeValidator(as_list),
            Field(min_length=1),
        ]
        | None
    ) = None
    unit: Annotated[str, one_of(*_AREA_UNITS, *_LENGTH_UNITS, CRS_UNITS)] | None = None
    # That of a stored x or y, if it is not the layer's.
    crs: CrsText | None = None

    @property
    def share(self) -> float:
        return max((float(one[:-1]) / 100 for one in self.tolerance or () if one.endswith("%")), default=0)

    @property
    def amount(self) -> float:
        return max((float(one) for one in self.tolerance or () if not one.endswith("%")), default=0)

    @model_validator(mode="after")
    def _options_fit_the_measure(self) -> Self:
        units = UNITS.get(self.value)
        if units is None and (self.unit or self.share):
            raise ValueError("a coordinate takes no unit, and its tolerance is an amount and not a share")
        if units and self.unit not in (None, CRS_UNITS, *units):
            raise ValueError(f"{self.unit} is no unit of {self.value}; use {', '.join(units)} or {CRS_UNITS}")
        if self.crs and self.value not in ("x", "y"):
            raise ValueError("crs goes with x or y")
        return self
