"""Where features lie in relation to those of another layer, and how many lie inside a boundary."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
import shapely

from airflow_gpkg_quality.contract.relations import CountSetting, RelationSetting
from airflow_gpkg_quality.findings import Finding, show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.rules.base import CannotJudge, NotApplicable, Scan, Tally, Target
from airflow_gpkg_quality.rules.layer import between
from airflow_gpkg_quality.rules.relations.base import CrossLayerRule, once_a_check
from airflow_gpkg_quality.rules.relations.keys import key_of, keys_of

if TYPE_CHECKING:
    from airflow_gpkg_quality.rules.relations.boundaries import Boundaries

_VERBS = {"within": "lies within", "intersects": "intersects", "avoids": "avoids"}
_OFFENCES = {"within": "are not within", "intersects": "do not intersect", "avoids": "do not avoid"}


def _require_geometry(target: Target) -> None:
    if target.layer.geometry is None:
        raise CannotJudge(f"{target.layer.name} has no geometry column")


def _with_repairs(message: str, boundaries: Boundaries) -> str:
    repaired = f" ({boundaries.repaired:,} invalid, and repaired for this rule)"
    return message + repaired * bool(boundaries.repaired)


class Relation(CrossLayerRule["Boundaries", Tally]):
    """Each feature is within, intersects or avoids the features of another layer, or those with its key."""

    id = "relation.NAME"
    level = "geometry"
    unit = "features"
    needs_crs = True

    def __init__(self, target: Target, name: str, setting: RelationSetting) -> None:
        self.setting, self.metres = setting, 0.0
        # Set when the other layer is this one, in which a feature is not related to itself.
        self._own_fids: Ints | None = None
        self.offence = f"{_OFFENCES[setting.relation]} {setting.other}"
        super().__init__(target, setting, setting.key)
        self.name = f"relation.{name}"

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        return [cls(target, *entry) for entry in target.layer_contract.relations.items()]

    @property
    def expectation(self) -> str:
        setting = self.setting
        matched = " and ".join(f"{theirs} equals its {ours}" for ours, theirs in setting.key.items())
        return (
            f"Each feature {_VERBS[setting.relation]} {setting.other}"
            + (f", where {matched}" if matched else "")
            + (f", give or take {setting.tolerance_m:g} m" if setting.tolerance_m else "")
            + (f", by more than {setting.clearance_m:g} m" if setting.clearance_m is not None else "")
        )

    def fetch(self) -> Boundaries:
        from airflow_gpkg_quality.rules.relations.boundaries import Boundaries
        from airflow_gpkg_quality.rules.relations.other_layer import read_other

        _require_geometry(self.target)
        setting, columns = self.setting, list(self.setting.key.values())
        rows = read_other(self.target, setting.other, columns, geometry=True)
        keys = keys_of(*(rows.cells[name] for name in columns)) if columns else None
        merge = setting.merge or bool(setting.within and columns)
        boundaries = once_a_check(
            self.target,
            (self.target.layer.name, id(setting)),
            lambda: Boundaries(self.target, setting.other, rows, keys, merge=merge),
        )
        if not (merge or setting.other.file) and rows.layer.name == self.target.layer.name:
            self._own_fids = np.array(rows.fids, np.int64)[boundaries.rows]
        stated = setting.tolerance_m if setting.clearance_m is None else setting.clearance_m
        self.metres = boundaries.tolerance(stated)
        self.offence = _with_repairs(self.offence, boundaries)
        return boundaries

    def _codes(self, batch: Batch) -> Ints | None:
        return self.fetched.codes_of(keys_of(*map(batch.stored, self.columns))) if self.columns else None

    def _pairs(self, batch: Batch, rows: Ints, codes: Ints | None) -> tuple[Ints, Ints]:
        """The pairs of a row and a shape that meet the relation or, with `avoids`, that break it."""
        from airflow_gpkg_quality.spatial.predicates import Test

        setting = self.setting
        enters = setting.avoids and setting.clearance_m is None
        ours, theirs = self.fetched.pairs(
            batch.geometries,
            rows,
            Test.COVERED if setting.within else Test.ENTERS if enters else Test.MEETS,
            self.metres,
            codes=None if codes is None else codes[rows],
            one_is_enough=not (setting.avoids or self._own_fids is not None),
        )
        return self._without_itself(batch, ours, theirs)

    def _without_itself(self, batch: Batch, ours: Ints, theirs: Ints) -> tuple[Ints, Ints]:
        others = slice(None) if self._own_fids is None else batch.fids[ours] != self._own_fids[theirs]
        return ours[others], theirs[others]

    def measure(self, batch: Batch) -> Tally:
        from airflow_gpkg_quality.rules.relations.boundaries import NO_MATCH, rows_with_bounds

        setting, boundaries, rows = self.setting, self.fetched, rows_with_bounds(batch.geometries)
        codes = self._codes(batch)
        ours, theirs = self._pairs(batch, rows, codes)
        name = boundaries.read.layer.name
        if setting.avoids:
            order = np.lexsort([theirs, ours])
            offenders, firsts = np.unique(ours[order], return_index=True)
            verb = "enters" if setting.clearance_m is None else f"is within {self.metres:g} m of"
            fids = (boundaries.read.fids[row] for row in boundaries.rows[theirs[order[firsts]]].tolist())
            return Tally(
                len(rows), batch.findings(offenders, (f"it {verb} {name} fid {fid}" for fid in fids))
            )

        def messages(offenders: Ints) -> Iterator[str]:
            fault = "it is not within" if setting.within else "it does not intersect"
            for row in offenders.tolist():
                if codes is None:
                    yield f"{fault} {'' if setting.merge else 'any one feature of '}{name}"
                    continue
                pairs = zip(self.columns, setting.key.values(), strict=True)
                key = " and ".join(f"{theirs} {show(batch.stored(ours)[row])}" for ours, theirs in pairs)
                yield f"{name} has no {key}" if codes[row] == NO_MATCH else f"{fault} {name} with {key}"

        related = np.zeros(len(batch), dtype=bool)
        related[ours] = True
        offenders = rows[~related[rows]]
        return Tally(len(rows), batch.findings(offenders, messages(offenders)))

    def fault_sizes(self, fids: Sequence[int]) -> Iterator[tuple[int, tuple[float, bytes | None]]]:
        for batch in self.target.batches(self.columns, fids=fids):
            yield from zip(batch.fids.tolist(), self._weigh(batch), strict=True)

    def _weigh(self, offenders: Batch) -> Iterator[tuple[float, bytes | None]]:
        """The size of each offender's fault, and the WKB of its part on the wrong side."""
        from airflow_gpkg_quality.rules.relations.other_shapes import valid_shapes
        from airflow_gpkg_quality.rules.relations.sizes import ROUND_THE_EARTH_M, amounts, distances

        setting, boundaries, rows = self.setting, self.fetched, np.arange(len(offenders))
        features, codes = valid_shapes(offenders.geometries, rows), self._codes(offenders)
        if setting.avoids:
            ours, theirs = self._pairs(offenders, rows, codes)
        else:
            ours, theirs = self._without_itself(offenders, *boundaries.nearest(features, codes))
        features, shapes = features[ours], boundaries.shapes[theirs]
        wrong = (shapely.difference if setting.within else shapely.intersection)(features, shapes)
        apart = distances(shapes, features, boundaries.scale)
        misses = apart if not setting.avoids else ((setting.clearance_m or 0) - apart).clip(0)
        sizes, order = amounts(wrong, boundaries.scale) + misses, ours.argsort()
        for pairs in np.split(order, ours[order].searchsorted(rows[1:])):
            if not len(pairs):
                yield ROUND_THE_EARTH_M, None
                continue
            # It has to avoid them all, but to be within or to intersect only one.
            counted = pairs if setting.avoids else pairs[[sizes[pairs].argmin()]]
            place = shapely.geometrycollections(wrong[counted])
            yield float(sizes[counted].sum()), None if place.is_empty else place.wkb

    def merge(self, partials: list[Tally], scan: Scan) -> Tally:
        tally = Tally.merged(partials)
        if self.setting.avoids and not self.fetched.read.fids:
            raise NotApplicable(f"{self.setting.other} has no rows to avoid")
        tally.details = {**self.fetched.details, "tolerance_m": self.metres}
        return tally


class Count(CrossLayerRule["Boundaries", tuple[Ints, Ints]]):
    """The number of features inside a boundary, or inside each of several, is the expected one."""

    id = "count.NAME"
    level = "geometry"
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
        from airflow_gpkg_quality.rules.relations.boundaries import DEFAULT_TOLERANCE_M, Boundaries
        from airflow_gpkg_quality.rules.relations.other_layer import read_other

        _require_geometry(self.target)
        setting, other = self.setting, self.setting.inside
        columns = [name for name in (other.column, setting.expected_column) if name]
        rows = read_other(self.target, other, columns, geometry=True)
        if not rows.fids and not setting.is_for_each:
            raise CannotJudge(f"{other} cannot be used: it has no rows")
        boundaries = Boundaries(self.target, other, rows, merge=not setting.is_for_each)
        default = DEFAULT_TOLERANCE_M if setting.by == "within" else 0
        self.metres = boundaries.tolerance(setting.tolerance_m, default)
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
            message = _with_repairs(self.headline(len(findings), len(counts)), boundaries) + first
        else:
            held = findings[0].message if findings else f"{self.setting.inside} holds {counts[0]:,} features"
            message = _with_repairs(held, boundaries)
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
