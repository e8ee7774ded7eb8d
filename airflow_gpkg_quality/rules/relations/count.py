"""How many features lie inside a boundary."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

import numpy as np

from airflow_gpkg_quality.contract.classes import DEFAULT_TOLERANCE_M
from airflow_gpkg_quality.contract.relations import CountSetting
from airflow_gpkg_quality.findings import Finding, show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.rules.base import CannotJudge, NotApplicable, Scan, Tally, Target
from airflow_gpkg_quality.rules.layer import between
from airflow_gpkg_quality.rules.relations.base import CrossLayerRule
from airflow_gpkg_quality.rules.relations.keys import key_of

if TYPE_CHECKING:
    from airflow_gpkg_quality.rules.relations.boundaries import Boundaries


class Count(CrossLayerRule["Boundaries", tuple[Ints, Ints]]):
    """The number of features inside a boundary, or inside each of several, is the expected one."""

    id = "count.NAME"
    level = "topology"
    unit, offence = "boundaries", "hold another number of features"
    needs_crs = needs_all_rows = counts_rows = True

    def __init__(self, target: Target, name: str, setting: CountSetting) -> None:
        self.setting, self.metres = setting, 0.0
        super().__init__(target, setting, ())
        self.name = f"count.{name}"

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        return [cls(target, *entry) for entry in target.layer_contract.counts.items()]

    @property
    def expectation(self) -> str:
        setting = self.setting
        number = between(*setting.expected) if setting.expected else f"its {setting.expected_column}"
        return f"The number of features in {'each of ' * setting.is_for_each}{setting.inside} is {number}"

    def fetch(self) -> Boundaries:
        from airflow_gpkg_quality.rules.relations.boundaries import Boundaries
        from airflow_gpkg_quality.rules.relations.other_layer import read_other
        from airflow_gpkg_quality.rules.relations.other_shapes import require_geometry
        from airflow_gpkg_quality.rules.relations.sizes import tolerance

        require_geometry(self.target)
        setting, other = self.setting, self.setting.inside
        columns = [name for name in (other.column, setting.expected_column) if name]
        rows = read_other(self.target, other, columns, geometry=True)
        if not rows.fids and not setting.is_for_each:
            raise CannotJudge(f"{other} cannot be used: it has no rows")
        boundaries = Boundaries(self.target, other, rows, merge=not setting.is_for_each)
        default = DEFAULT_TOLERANCE_M if setting.by == "within" else 0
        self.metres = tolerance(boundaries.scale, setting.tolerance_m, default)
        return boundaries

    def measure(self, batch: Batch) -> tuple[Ints, Ints]:
        from airflow_gpkg_quality.rules.relations.boundaries import rows_with_bounds
        from airflow_gpkg_quality.spatial.predicates import Test

        by, geometries = self.setting.by, batch.geometries
        test = Test.COVERED if by == "within" else Test.MEETS
        _, theirs = self.fetched.pairs(
            geometries, rows_with_bounds(geometries), test, self.metres, centroids=by == "centroid"
        )
        return np.unique(theirs, return_counts=True)

    def merge(self, partials: list[tuple[Ints, Ints]], scan: Scan) -> Tally:
        boundaries = self.fetched
        if not boundaries.read.fids:
            raise NotApplicable(f"{self.setting.inside} has no rows to count features in")
        counts = np.zeros(len(boundaries.shapes), np.int64)
        for theirs, numbers in partials:
            counts[theirs] += numbers
        findings = [found for pair in enumerate(counts.tolist()) if (found := self._finding(*pair))]
        details = {**boundaries.details, "tolerance_m": self.metres, "features_inside": int(counts.sum())}
        if self.setting.is_for_each:
            first = f"; first: {findings[0].message}" if findings else ""
            message = boundaries.with_repairs(self.headline(len(findings), len(counts))) + first
        else:
            held = findings[0].message if findings else f"{self.setting.inside} holds {counts[0]:,} features"
            message = boundaries.with_repairs(held)
        return Tally(len(counts), findings, message=message, details=details)

    def _finding(self, position: int, count: int) -> Finding | None:
        setting, read = self.setting, self.fetched.read
        row, column = self.fetched.rows[position], setting.inside.column
        label, identifier = str(setting.inside), None
        if setting.is_for_each:
            identifier = str(key_of(read.cells[column][row])) if column else None
            label = f"{read.layer.name} {show(identifier) if column else f'fid {read.fids[row]}'}"
        if setting.expected:
            low, high = setting.expected
        else:
            stored = read.cells[str(setting.expected_column)][row]
            if not (number := str(key_of(stored)).strip()).isdecimal():
                raise CannotJudge(
                    f"{label} has {show(stored)} for its {setting.expected_column}, not a count"
                )
            low = high = int(number)
        if (low or 0) <= count and (high is None or count <= high):
            return None
        message = f"{label} holds {count:,} features, but should hold {between(low, high)}"
        shape = self.fetched.shapes[position]
        if shape is None or shape.is_empty:
            return Finding(message, id=identifier)
        return Finding(message, id=identifier, at=shape.point_on_surface().coords[0], place=shape.wkb)
