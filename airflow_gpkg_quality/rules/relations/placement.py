"""The relations `within`, `intersects` and `avoids`, which compare whole features one with one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.rules.base import Scan, Tally
from airflow_gpkg_quality.rules.relations.base import once_a_check
from airflow_gpkg_quality.rules.relations.boundaries import NO_MATCH, Boundaries, rows_with_bounds
from airflow_gpkg_quality.rules.relations.other_shapes import valid_shapes
from airflow_gpkg_quality.rules.relations.relation import Relation
from airflow_gpkg_quality.rules.relations.sizes import ROUND_THE_EARTH_M, amounts, distances
from airflow_gpkg_quality.spatial.coverage.arcs import with_arcs_followed
from airflow_gpkg_quality.spatial.predicates import Test


class Placement(Relation[Boundaries]):
    """Each feature is within, intersects or avoids the features of another layer, or those with its key."""

    def fetch(self) -> Boundaries:
        setting, rows = self.setting, self.read_theirs()
        merge = setting.merge or bool(setting.within and setting.key)
        boundaries = once_a_check(
            self.target,
            (self.target.layer.name, id(setting)),
            lambda: Boundaries(self.target, setting.other, rows, self.their_keys, merge=merge),
        )
        # Set when the other layer is this one, in which a feature is not related to itself.
        self._own_fids = self.their_fids[boundaries.rows] if self.is_own_layer and not merge else None
        self.offence = boundaries.with_repairs(self.offence)
        return boundaries

    def _codes(self, batch: Batch) -> Ints | None:
        return None if (keys := self.our_keys(batch)) is None else self.fetched.codes_of(keys)

    def _pairs(self, batch: Batch, rows: Ints, codes: Ints | None) -> tuple[Ints, Ints]:
        """The pairs of a row and a shape that meet the relation or, with `avoids`, that break it."""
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
        setting, boundaries, rows = self.setting, self.fetched, np.arange(len(offenders))
        features, codes = (
            valid_shapes(with_arcs_followed(offenders.geometries, self.scale), rows),
            self._codes(offenders),
        )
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
        tally = super().merge(partials, scan)
        tally.details |= self.fetched.details
        return tally
