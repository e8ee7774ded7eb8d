"""Columns that are stored well enough to be checked, but that readers hide or misread."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import compress, repeat
from typing import NamedTuple, Self

import numpy as np

from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.findings import Finding, Severity, show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.catalogue import Column, Layer
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.wkb import BARE_HEADER
from airflow_gpkg_quality.geopackage.types import geometry_type, is_hidden_by_gdal
from airflow_gpkg_quality.geopackage.values import Rows, Values
from airflow_gpkg_quality.rules.base import AggregatingRule, Phase, Rule, Sample, Scan, Tally, Target

_STANDARD_TYPES = {"real": "DOUBLE", None: "TEXT"}
_DATE_LAYOUTS = {"0000-00-00"}
_TIME_LAYOUTS = {f"0000-00-00T00:00{end}Z" for end in ("", ":00", ":00.0", ":00.00", ":00.000")}
_STARTS_WITH_A_DATE = re.compile(r"0000([-/])00\1(00)($|[T ])")
# A GeoPackage blob, or little-endian WKB of one of the seven plain types.
_GEOMETRY_STARTS = (b"GP\0", *(bytes([1, code, 0, 0, 0]) for code in range(1, 8)))


class Visible(Rule):
    """GDAL shows the column. In a feature layer it hides one declared `VARCHAR`, `BIGINT` or the like."""

    id = "column.visible"
    phase = Phase.CATALOGUE
    shown_by_sample = Sample.IGNORED
    unit, offence = "columns", "are hidden by GDAL"
    column: str

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        for column in target.layer.columns:
            stated = named(target.layer_contract.columns, column.name)
            options = stated.visible if stated else None
            if options or _is_hidden(column, target.layer):
                yield cls(target, options, column.name)

    @property
    def expectation(self) -> str:
        return f"GDAL shows the column {self.column}"

    def evaluate(self, scan: Scan) -> Tally:
        column = self.target.layer.column(self.column)
        if not (column and _is_hidden(column, self.target.layer)):
            return Tally(1, message="GDAL shows it")
        message = f"GDAL, and so QGIS and GeoPandas, hides {column.name}, which is declared {column.declared}"
        if geometry_type(column.declared):
            # Some writers keep a second geometry on purpose, for readers of their own.
            severity = None if self.stated else Severity.WARNING
            return Tally(
                1, [Finding(f"{message}: a layer has one geometry", severity=severity)], absolute=True
            )
        advice = _STANDARD_TYPES.get(column.type) or str(column.type).upper()
        return Tally(1, [Finding(f"{message}; declare it {advice}")], absolute=True)


def _is_hidden(column: Column, layer: Layer) -> bool:
    has_geometry = layer.geometry is not None and layer.data_type == "features"
    return is_hidden_by_gdal(column.name, column.declared, has_geometry=has_geometry)


def _outside_layouts(values: Values, standard: set[str]) -> Rows:
    """Dates and times that are written in another way. Text that is no date is left to `column.type`."""
    assert values.layouts
    layouts = values.layouts.distinct
    odd = {layout for layout in layouts - standard if _STARTS_WITH_A_DATE.match(layout)}
    if not odd or odd == layouts:
        return np.arange(values.count if odd else 0)
    return np.flatnonzero(np.fromiter(map(odd.__contains__, values.layouts.each), np.bool_))


def _beyond_single_precision(numbers: Values) -> Rows:
    """Numbers that become infinite or zero, and whole numbers that become another. Rounding is expected."""
    exact = np.fromiter(numbers.present, np.float64, numbers.count)
    with np.errstate(all="ignore"):
        single = exact.astype(np.float32)
    is_whole = (exact == np.floor(exact)) & (np.abs(exact) < 2**53)
    return np.flatnonzero((single != exact) & (np.isinf(single) | (single == 0) | is_whole))


def _geometries(values: Values) -> Rows:
    blobs = values.present
    rows = np.flatnonzero(np.fromiter(map(bytes.startswith, blobs, repeat(_GEOMETRY_STARTS)), np.bool_))
    if not len(rows):
        return rows
    whole = [blobs[row] if blobs[row][0] != 1 else BARE_HEADER + blobs[row] for row in rows.tolist()]
    return rows[Geometries(whole).readable]


class _Misreading(NamedTuple):
    kinds: set[type]
    find: Callable[[Values], Rows]
    offence: str


_MISREADINGS = {
    "DATE": _Misreading(
        {str},
        lambda texts: _outside_layouts(texts, _DATE_LAYOUTS),
        "are not written like 2024-12-31, so readers drop a part of them or refuse them",
    ),
    "DATETIME": _Misreading(
        {str},
        lambda texts: _outside_layouts(texts, _TIME_LAYOUTS),
        "are not written like 2024-12-31T23:59:59.000Z, so readers may shift them or drop them",
    ),
    "FLOAT": _Misreading(
        {int, float},
        _beyond_single_precision,
        "are beyond the 32 bits of a FLOAT, so GDAL gives another number; declare the column DOUBLE",
    ),
    "BLOB": _Misreading(
        {bytes}, _geometries, "are geometries, which readers do not show outside a layer's geometry column"
    ),
}


def _misreading(column: Column, layer: Layer) -> _Misreading | None:
    lost_geometry = not layer.geometry and (not column.declared or geometry_type(column.declared))
    return _MISREADINGS.get("BLOB" if lost_geometry or column.type == "blob" else column.declared.upper())


class _Misread(NamedTuple):
    values: int
    first: list[Finding]


class Portable(AggregatingRule[_Misread]):
    """Readers get what is stored: times have the standard's form, a FLOAT fits, no BLOB is a geometry.

    A writer's habit affects every row, so the column has one finding, which counts the values.
    """

    id = "column.portable"
    unit, offence = "columns", "hold values that readers misread"
    default_severity, error_if_stated = Severity.WARNING, True
    column: str

    def __init__(self, target: Target, column: Column, misreading: _Misreading) -> None:
        stated = named(target.layer_contract.columns, column.name)
        super().__init__(target, stated.portable if stated else None, column.name)
        self.misreading = misreading

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        layer = target.layer
        for column in () if layer.is_tiles or layer.is_housekeeping else layer.columns:
            if misreading := _misreading(column, layer):
                yield cls(target, column, misreading)

    @property
    def expectation(self) -> str:
        return f"Readers get the values of {self.column} as they are stored"

    def measure(self, batch: Batch) -> _Misread:
        values, kinds = batch.values(self.column), self.misreading.kinds
        if not values.kinds & kinds:
            return _Misread(0, [])
        suspects, rows = values, values.rows
        if not values.kinds <= kinds:
            chosen = [type(value) in kinds for value in values.present]
            suspects, rows = Values.of(compress(values.present, chosen)), rows[chosen]
        rows = rows[self.misreading.find(suspects)]
        return _Misread(len(rows), batch.findings(rows[:1], (show(values.stored[row]) for row in rows[:1])))

    def merge(self, partials: list[_Misread], scan: Scan) -> Tally:
        count = sum(partial.values for partial in partials)
        if not count:
            return Tally(1, message="readers get its values as they are stored", details={"values": 0})
        first = next(partial.first[0] for partial in partials if partial.first)
        message = f"{count:,} of the values of {self.column} {self.misreading.offence}"
        message += f"; the first is {first.message}, at fid {first.fid}"
        return Tally(1, [first._replace(message=message)], message=message, details={"values": count})
