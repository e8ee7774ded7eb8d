"""The type and dimensions that each blob really has, against the catalogue and the contract."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Self

import numpy as np

from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import TYPE_NAMES, Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints
from airflow_gpkg_quality.geopackage.types import geometry_type, is_kind_of
from airflow_gpkg_quality.rules.base import RowRule, Tally, Target, WaivedBy
from airflow_gpkg_quality.rules.geometry.base import GeometryRule

DIMENSIONS = ("XY", "XYZ", "XYM", "XYZM")
# Readers convert between the types of one family, but drop or refuse a feature of another.
_FAMILIES = (("Point", "MultiPoint"), ("Curve", "MultiCurve"), ("Surface", "MultiSurface"))
_PROHIBITED, _MANDATORY = 0, 1


def of_other_type(geometries: Geometries, allowed: Sequence[str]) -> Bools:
    """Rows that are no kind of any allowed type, by the standard's hierarchy. NULL and unreadable are not."""
    return _refused_codes(tuple(allowed))[geometries.types]


@cache
def _refused_codes(allowed: tuple[str, ...]) -> Bools:
    refused = np.zeros(max(TYPE_NAMES) + 1, dtype=bool)
    for code, name in TYPE_NAMES.items():
        refused[code] = not any(one == "Geometry" or is_kind_of(name, one) for one in allowed)
    return refused


def dimensions(geometries: Geometries) -> Ints:
    """Each row's position in `DIMENSIONS`; 0 if it is NULL or unreadable."""
    return geometries.has_z + 2 * geometries.has_m.astype(np.int64)


def of_other_dimensions(geometries: Geometries, wanted: str) -> Bools:
    """Rows that do not have exactly those dimensions. Rows without vertices have none to judge."""
    return geometries.present & np.not_equal(dimensions(geometries), DIMENSIONS.index(wanted))


class Type(GeometryRule, RowRule):
    """Each stored geometry is of the type that the layer declares, and of one that the contract allows."""

    id = "geometry.type"
    waived_by = WaivedBy.VALUE
    offence = "are of another type"

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        contract = target.layer_contract
        if contract.geometry.type is None and contract.geometry_type:
            return [cls(target, contract.geometry_type)]
        return super().plan(target)

    @property
    def allowed(self) -> tuple[str, ...]:
        setting = self.target.layer_contract.geometry_type
        return setting.value if setting else ("Geometry",)

    @property
    def declared_type(self) -> str:
        return geometry_type(self.declared.type_name) or "Geometry"

    @property
    def expectation(self) -> str:
        names = self.allowed if self.target.layer_contract.geometry_type else (self.declared_type,)
        return f"Every geometry is a {' or '.join(names)}"

    def measure(self, batch: Batch) -> Tally:
        geometries, declared = batch.geometries, self.declared_type
        forbidden = of_other_type(geometries, self.allowed)
        undeclared = of_other_type(geometries, [declared]) & ~forbidden
        findings = self._findings(
            batch, forbidden, f"the contract asks for {' or '.join(self.allowed)}", None
        )
        if undeclared.any():
            family = next(
                (f for f in _FAMILIES if any(is_kind_of(declared, one) for one in f)), ("Geometry",)
            )
            grave = of_other_type(geometries, family) & geometries.present
            mild = Severity.ERROR if self.target.layer_contract.geometry.type else Severity.WARNING
            for rows, severity in ((undeclared & grave, None), (undeclared & ~grave, mild)):
                findings += self._findings(batch, rows, f"the layer declares {declared}", severity)
        return Tally(int(np.count_nonzero(geometries.readable)), findings)

    @staticmethod
    def _findings(batch: Batch, offends: Bools, wanted: str, severity: Severity | None) -> list[Finding]:
        rows = np.flatnonzero(offends)
        codes = batch.geometries.types[rows].tolist()
        messages = {code: f"it is a {TYPE_NAMES[code]}, but {wanted}" for code in set(codes)}
        return batch.findings(rows, map(messages.__getitem__, codes), severity)


class Dimensions(GeometryRule, RowRule):
    """Geometries have Z and M as the layer declares (a warning), and as the contract asks (an error)."""

    id = "geometry.dimensions"
    waived_by = WaivedBy.VALUE
    offence = "have other dimensions"
    default_severity, error_if_stated = Severity.WARNING, True

    @property
    def expectation(self) -> str:
        return f"Every geometry is {self.value}" if self.value else "Z and M are as the layer declares them"

    def measure(self, batch: Batch) -> Tally:
        geometries = batch.geometries
        tests: list[tuple[Bools, str, Severity | None]] = []
        if self.value:
            tests.append(
                (of_other_dimensions(geometries, self.value), f"the contract asks for {self.value}", None)
            )
        for axis, flag, has in (
            ("Z", self.declared.z, geometries.has_z),
            ("M", self.declared.m, geometries.has_m),
        ):
            if flag == _PROHIBITED:
                tests.append((has, f"the layer declares {axis} prohibited", Severity.WARNING))
            elif flag == _MANDATORY:
                tests.append((~has, f"the layer declares {axis} mandatory", Severity.WARNING))
        findings, unreported = [], geometries.present.copy()
        for offends, wanted, severity in tests:
            if len(rows := np.flatnonzero(offends & unreported)):
                unreported[rows] = False
                messages = np.array([f"it is {name}, but {wanted}" for name in DIMENSIONS], dtype=object)
                findings += batch.findings(rows, messages[dimensions(geometries)[rows]], severity)
        return Tally(int(np.count_nonzero(geometries.present)), findings)
