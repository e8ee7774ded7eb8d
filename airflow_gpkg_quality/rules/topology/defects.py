"""What the measures find, and how that is put to the user."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.findings import BusinessId, Finding
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.rules.topology.ground import Ground

_MESSAGES = {
    "self_intersections": "crosses or touches itself in {size:,.0f} {places}",
    "slivers": "has a part of {size:,.4g} {area} that is narrower than the tolerance",
    "duplicate_vertices": "repeats a vertex in {size:,.0f} {places}",
    "overlaps": "shares {size:,.6g} {area} with {others}",
    "gaps": "borders a gap of {size:,.6g} {area}",
    "mismatched_edges": "runs beside {others} for {size:,.6g} {length} without sharing its vertices",
    "dangles": "ends without touching a line, after {size:,.6g} {length}",
}


class Features(NamedTuple):
    """Names the rows that measures refer to by position."""

    fids: Ints
    ids: Callable[[Ints], Sequence[BusinessId]]


class Defects(NamedTuple):
    places: Shapes
    sizes: Floats
    # A defect's position and a row that it involves, sorted by both.
    defect_of: Ints
    rows: Ints

    @classmethod
    def of_rows(cls, places: Shapes, sizes: Floats, *rows: Ints) -> Defects:
        """Defects that each involve the same number of rows."""
        involved = np.column_stack(rows).ravel()
        return cls(places, sizes, np.arange(len(places)).repeat(len(rows)), involved)

    def select(self, which: Bools) -> Defects:
        kept = which[self.defect_of]
        renumbered = which.cumsum() - 1
        return Defects(
            self.places[which], self.sizes[which], renumbered[self.defect_of[kept]], self.rows[kept]
        )

    def findings(self, rule: str, features: Features, ground: Ground) -> Iterator[Finding]:
        places = shapely.force_2d(self.places) if shapely.has_z(self.places).any() else self.places
        points = shapely.point_on_surface(places)
        spots = zip(shapely.get_x(points).tolist(), shapely.get_y(points).tolist(), strict=True)
        fids, ids = tuple(features.fids[self.rows].tolist()), tuple(features.ids(self.rows))
        spans = pairwise(np.searchsorted(self.defect_of, np.arange(len(places) + 1)).tolist())
        message = _MESSAGES[rule].replace("{area}", ground.area_unit).replace("{length}", ground.length_unit)
        for place, at, size, (start, end) in zip(
            shapely.to_wkb(places).tolist(), spots, self.sizes.tolist(), spans, strict=True
        ):
            others = f"fid {fids[end - 1]}" if end > start else ""
            text = message.format(size=size, others=others, places="place" if size == 1 else "places")
            fid, name = (fids[start], ids[start]) if end > start else (None, None)
            yield Finding(text, fid, name, at, place, size, None, fids[start + 1 : end], ids[start + 1 : end])


def distinct_pairs(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Sorted, and without repeats."""
    keys = np.sort(first << 32 | second)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return keys >> 32, keys & 0xFFFFFFFF
