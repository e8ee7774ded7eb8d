"""What the measures find, and how that is put to the user."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.findings import BusinessId, Finding
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.rules.topology.ground import Ground

_MESSAGES = {
    "self_intersections": "crosses or touches itself; places: {0:.0f}",
    "slivers": "has a part of {0:.6g} AREA that is narrower than the tolerance",
    "duplicate_vertices": "repeats a vertex; places: {0:.0f}",
    "overlaps": "shares {0:.7g} AREA with fid {1[0]}",
    "gaps": "borders a gap of {0:.7g} AREA",
    "mismatched_edges": "runs beside fid {1[0]} for {0:.6g} LENGTH without sharing its vertices",
    "dangles": "has a loose end, on a line of {0:.6g} LENGTH",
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
        """Built a column at a time, since a broken fabric has more defects than features."""
        places = shapely.force_2d(self.places) if shapely.has_z(self.places).any() else self.places
        points = shapely.point_on_surface(places)
        spots = zip(shapely.get_x(points).tolist(), shapely.get_y(points).tolist(), strict=True)
        starts = np.searchsorted(self.defect_of, np.arange(len(places) + 1))
        # A gap may have no known neighbour; it then takes the None that ends each column.
        firsts = np.where(starts[1:] > starts[:-1], starts[:-1], -1).tolist()
        rests = list(map(slice, (starts[:-1] + 1).tolist(), starts[1:].tolist()))
        fids, ids = (*features.fids[self.rows].tolist(), None), (*features.ids(self.rows), None)
        sizes, other_fids = self.sizes.tolist(), list(map(fids.__getitem__, rests))
        message = _MESSAGES[rule].replace("AREA", ground.area_unit).replace("LENGTH", ground.length_unit)
        return map(
            Finding,
            map(message.format, sizes, other_fids),
            map(fids.__getitem__, firsts),
            map(ids.__getitem__, firsts),
            spots,
            shapely.to_wkb(places).tolist(),
            sizes,
            repeat(None),
            other_fids,
            map(ids.__getitem__, rests),
        )


def distinct_pairs(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Sorted, and without repeats."""
    keys = np.sort(first << 32 | second)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return keys >> 32, keys & 0xFFFFFFFF
