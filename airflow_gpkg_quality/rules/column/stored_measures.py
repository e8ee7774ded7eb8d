"""Columns that store an area, a length or a coordinate of their row's geometry."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from airflow_gpkg_quality.contract.geometry import stated_crss
from airflow_gpkg_quality.contract.measures import CRS_UNITS, UNITS, EqualsSetting
from airflow_gpkg_quality.contract.ranges import parse_number
from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.crs import Crs, metres_per_unit
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats
from airflow_gpkg_quality.geopackage.values import Values
from airflow_gpkg_quality.rules.base import CannotJudge, Tally, WaivedBy
from airflow_gpkg_quality.rules.column.base import ValueRule
from airflow_gpkg_quality.rules.geometry.sizes import MetricMeasure, show_measure, z_ranges

# Without a tolerance. A grid that is taken at its word may be 0.5% off in length, so 1% in area.
_USUAL_SHARE, _USUAL_METRES = 0.01, 1.0
_ROUNDING = 1e-12


class Equals(ValueRule[str]):
    """A stored area, length or coordinate agrees with the row's geometry, to a tolerance."""

    id = "column.equals"
    needs_crs = True
    waived_by = WaivedBy.VALUE_AND_SHAPE
    options: EqualsSetting

    @property
    def expectation(self) -> str:
        share, amount = self.tolerance
        within = [f"{share * 100:g}%"] * bool(share) + [f"{amount:.3g}"] * bool(amount or not share)
        return f"{self.column} is the geometry's {self.value}, to within {' or '.join(within)}"

    @property
    def offence(self) -> str:  # type: ignore[override]
        return f"differ from the geometry's {self.value}"

    @cached_property
    def crs(self) -> Crs:
        """The CRS of a stored coordinate."""
        return stated_crss(self.options.crs)[0] if self.options.crs else self.target.layer.crs

    @cached_property
    def tolerance(self) -> tuple[float, float]:
        """A share of the measure, and an amount. A difference may be as large as either."""
        if self.options.tolerance:
            return self.options.share, self.options.amount
        if self.value in UNITS:
            return _USUAL_SHARE, 0
        if self.value == "z" or (crs := self.crs.proj) is None:
            return 0, _USUAL_METRES
        return 0, _USUAL_METRES / metres_per_unit(crs)

    @cached_property
    def metric(self) -> MetricMeasure:
        return MetricMeasure(self.value, self.target.layer.crs)

    def measure(self, batch: Batch) -> Tally:
        values, geometries = batch.values(self.column), batch.geometries
        judged, (share, amount) = values.is_present & geometries.present, self.tolerance
        with np.errstate(all="ignore"):
            stored = _numbers(values)
            measured = self._measured(geometries, stored)
            allowed = np.maximum(share * np.abs(measured), amount) + _ROUNDING * np.abs(measured)
            rows = np.flatnonzero(judged & ~((np.abs(stored - measured) <= allowed) & np.isfinite(measured)))
        messages = (
            f"{self.column} is {show(values.stored[row])}, but the geometry's {self.value} is "
            + (show_measure(found) if math.isfinite(found) else "unknown")
            for row, found in zip(rows.tolist(), measured[rows].tolist(), strict=True)
        )
        return Tally(int(np.count_nonzero(judged)), batch.findings(rows, messages))

    def _measured(self, geometries: Geometries, stored: Floats) -> Floats:
        unit = self.options.unit
        if self.value == "z":
            # A line or polygon has many heights, and the column may hold any of them or their mean.
            low, high = z_ranges(geometries)
            return np.clip(np.nan_to_num(stored), low, high)
        if self.value not in UNITS:
            return self._centroids(geometries)["xy".index(self.value)]
        if unit == CRS_UNITS:
            return geometries.areas if self.value == "area" else geometries.lengths
        return self.metric.of(geometries) / (UNITS[self.value][unit] if unit else 1)

    def _centroids(self, geometries: Geometries) -> tuple[Floats, Floats]:
        x, y = geometries.centroids.T
        if not self.options.crs:
            return x, y
        x, y = self._transformer.transform(x.tolist(), y.tolist())
        return np.array(x), np.array(y)

    @cached_property
    def _transformer(self) -> Any:
        from pyproj import Transformer

        ours, theirs = self.target.layer.crs.proj, self.crs.proj
        if ours is None or theirs is None:
            raise CannotJudge(f"coordinates cannot be transformed from {self.target.layer.crs} to {self.crs}")
        return Transformer.from_crs(ours, theirs, always_xy=True)


def _numbers(values: Values) -> Floats:
    """Each cell as a number, also if it is stored as text. NaN if it is none."""
    if values.kinds <= {int, float}:
        return np.array(values.stored, float)
    return np.array(
        [None if isinstance(one, bytes) else parse_number(str(one)) for one in values.stored], float
    )
