"""Ranges of area, length and Z."""

import math
from functools import cached_property, partial

import numpy as np
from pydantic import JsonValue

from airflow_gpkg_quality.contract.ranges import SizeRange
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats
from airflow_gpkg_quality.rules.base import Scan, Tally, WaivedBy
from airflow_gpkg_quality.rules.geometry.base import OptionalRule
from airflow_gpkg_quality.rules.layer import between

# Without rounding, a square of 10 m could come to 99.999999999 m² and miss a range that starts at 100.
_DECIMALS = 6


def show_measure(value: float) -> str:
    return f"{value:,.10g}" if abs(value) < 1e9 else f"{value:,.0f}"


class MetricMeasure:
    """The `area` or the `length` of a layer's geometries, in metres. Without a CRS, in the layer's units."""

    def __init__(self, name: str, crs: Crs) -> None:
        # These load shapely, which a plain check does without.
        from airflow_gpkg_quality.spatial.scale import MetricScale
        from airflow_gpkg_quality.spatial.sizes import areas_m2, lengths_m

        scale = MetricScale(crs.proj)
        self.name, self.unit = name, scale.area_unit if name == "area" else scale.length_unit
        self.of = partial(areas_m2 if name == "area" else lengths_m, scale=scale)


def z_ranges(geometries: Geometries) -> tuple[Floats, Floats]:
    """The lowest and highest Z of each row. Both are NaN if it has no Z, or one that is NaN."""
    low, high = np.full((2, len(geometries)), np.nan)
    vertices = geometries.vertices
    if (geometries.has_z & geometries.present).any():
        z, rings = geometries.ordinates()[:, 0], vertices.first_rings
        with np.errstate(invalid="ignore"):
            low[vertices.rows[rings]] = np.minimum.reduceat(z, vertices.offsets[rings])
            high[vertices.rows[rings]] = np.maximum.reduceat(z, vertices.offsets[rings])
    return low, high


class _InRange(OptionalRule):
    options: SizeRange
    value: tuple[float | None, float | None]
    waived_by = WaivedBy.SHAPE

    @property
    def range_in_words(self) -> str:
        return between(*self.value, self.options.excluded_ends)

    def inside(self, values: Floats) -> Bools:
        """Which values lie in the range. NaN does not."""
        (low, high), (without_low, without_high) = self.value, self.options.excluded_ends
        inside = np.isfinite(values)
        if low is not None:
            inside &= values > low if without_low else values >= low
        if high is not None:
            inside &= values < high if without_high else values <= high
        return inside


class _Size(_InRange):
    """A range of a size on the ground."""

    needs_crs = True

    @cached_property
    def metric(self) -> MetricMeasure:
        return MetricMeasure(self.id.partition(".")[2], self.target.layer.crs)

    @property
    def expectation(self) -> str:
        return f"The {self.metric.name} of every geometry is {self.range_in_words} {self.metric.unit}"

    @property
    def offence(self) -> str:  # type: ignore[override]
        return f"do not measure {self.range_in_words} {self.metric.unit}"

    def measure(self, batch: Batch) -> Tally:
        ground, geometries = self.metric, batch.geometries
        with np.errstate(all="ignore"):
            sizes = ground.of(geometries).round(_DECIMALS)
        rows = np.flatnonzero(geometries.present & ~self.inside(sizes))
        messages = (
            f"its {ground.name} is {show_measure(size)} {ground.unit}"
            if math.isfinite(size)
            else f"its {ground.name} cannot be measured: its coordinates do not fit the CRS"
            for size in sizes[rows].tolist()
        )
        return self.tally(batch, rows, messages)


class Area(_Size):
    """Each area, in square metres on the ground, is within the contract's range. Points and lines have 0."""

    id = "geometry.area"


class Length(_Size):
    """Each length or perimeter, in metres on the ground and in plan, is within the contract's range."""

    id = "geometry.length"


class Z(_InRange):
    """Each vertex's Z, as stored, is within the contract's range. It fails if no geometry has a Z."""

    id = "geometry.z"
    waived_by = WaivedBy.VALUE_AND_SHAPE

    @property
    def expectation(self) -> str:
        return f"Every Z is {self.range_in_words}"

    @property
    def offence(self) -> str:  # type: ignore[override]
        return f"have a Z that is not {self.range_in_words}"

    def measure(self, batch: Batch) -> Tally:
        geometries, vertices = batch.geometries, batch.geometries.vertices
        judged = geometries.present & geometries.has_z
        details: dict[str, JsonValue] = {"without_z": int(np.count_nonzero(geometries.present & ~judged))}
        if not judged.any():
            return Tally(0, details=details)
        z, owners = geometries.ordinates()[:, 0], vertices.rows.repeat(vertices.counts)
        outside = np.flatnonzero(~self.inside(z) & judged[owners])
        rows, first = np.unique(owners[outside], return_index=True)
        at = outside[first]
        messages = (f"a vertex has Z {show_measure(height)}" for height in z[at].tolist())
        findings = batch.findings(rows, messages, at=np.column_stack([vertices.x[at], vertices.y[at]]))
        return Tally(int(np.count_nonzero(judged)), findings, details=details)

    def evaluate(self, scan: Scan) -> Tally:
        tally = scan.merged(self)
        if tally.checked or not tally.details.get("without_z") or self.target.scope != "full":
            return tally
        return Tally(1, [Finding("no geometry has a Z")], message="no geometry has a Z", absolute=True)
