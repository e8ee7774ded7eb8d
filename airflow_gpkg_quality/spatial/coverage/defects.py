"""What the measures find, and how that is put to the user."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import repeat
from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.findings import SHOWN, BusinessId, Finding, Findings, feature_name
from airflow_gpkg_quality.geopackage.geometry import Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.spatial.paths import Places, shapes_of, take_rows
from airflow_gpkg_quality.spatial.scale import MetricScale

# The search for the crossings of one feature stops at this many.
MOST_PLACES = 1000
_MESSAGES = {
    "self_intersections": "crosses or touches itself; places: {0}",
    "slivers": "has a part of {0} AREA that is narrower than the tolerance",
    "duplicate_vertices": "repeats a vertex; places: {0}",
    "overlaps": "shares {0} AREA with {1}",
    "gaps": "borders a gap of {0} AREA",
    "mismatched_edges": "runs beside {1} for {0} LENGTH without sharing its vertices",
    "dangles": "has a loose end, on a line of {0} LENGTH",
}


class Features(NamedTuple):
    """Names the rows that measures refer to by position."""

    fids: Ints
    ids: Callable[[Ints], Sequence[BusinessId]]


class Defects(NamedTuple):
    places: Places
    sizes: Floats
    # A defect's position and a row that it involves, sorted by both.
    defect_of: Ints
    rows: Ints

    @classmethod
    def of_rows(cls, places: Places, sizes: Floats, *rows: Ints) -> Defects:
        """Defects that each involve the same number of rows."""
        involved = np.column_stack(rows).ravel()
        return cls(places, sizes, np.arange(len(sizes)).repeat(len(rows)), involved)

    def select(self, which: Bools) -> Defects:
        kept = which[self.defect_of]
        renumbered = which.cumsum() - 1
        places = take_rows(self.places, which) if isinstance(self.places, Vertices) else self.places[which]
        return Defects(places, self.sizes[which], renumbered[self.defect_of[kept]], self.rows[kept])

    def findings(self, rule: str, features: Features, scale: MetricScale) -> Findings:
        """A broken fabric has more defects than features, and a plain check shows only the first few."""
        message = _MESSAGES[rule].replace("AREA", scale.area_unit).replace("LENGTH", scale.length_unit)
        rows, positions = np.unique(self.rows, return_inverse=True)
        build = partial(_build, message, features.fids[rows], features.ids(rows))
        defects = self._replace(rows=positions)
        if not isinstance(self.places, Vertices) or len(self.sizes) <= SHOWN:
            return Findings(build(defects))
        first_rows = positions[self.defect_of.searchsorted(np.arange(len(self.sizes)))]
        first = defects.select(first_rows <= np.partition(first_rows, SHOWN)[SHOWN])
        return Findings.deferred(len(self.sizes), list(build(first)), partial(build, defects))


def _build(
    message: str, row_fids: Ints, row_ids: Sequence[BusinessId], defects: Defects
) -> Iterator[Finding]:
    places = shapes_of(defects.places) if isinstance(defects.places, Vertices) else defects.places
    places = shapely.force_2d(places) if shapely.has_z(places).any() else places
    points = shapely.point_on_surface(places)
    spots = zip(shapely.get_x(points).tolist(), shapely.get_y(points).tolist(), strict=True)
    starts = np.searchsorted(defects.defect_of, np.arange(len(places) + 1))
    # A gap may have no known neighbour; it then takes the None that ends each column.
    firsts = np.where(starts[1:] > starts[:-1], starts[:-1], -1).tolist()
    rests = list(map(slice, (starts[:-1] + 1).tolist(), starts[1:].tolist()))
    fids = (*row_fids[defects.rows].tolist(), None)
    ids = (*map(row_ids.__getitem__, defects.rows.tolist()), None)
    sizes, other_fids = defects.sizes.tolist(), list(map(fids.__getitem__, rests))
    # Exact enough to be copied into a waiver.
    amounts = (f"{size:.0f}" if size >= 1e6 else f"{size:.7g}" for size in sizes)
    if message == _MESSAGES["self_intersections"]:
        amounts = (amount + " or more" * (amount == str(MOST_PLACES)) for amount in amounts)
    lasts = (starts[1:] - 1).tolist()
    neighbours = map(feature_name, map(fids.__getitem__, lasts), map(ids.__getitem__, lasts))
    return map(
        Finding,
        map(message.format, amounts, neighbours),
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
    return rows_of(keys[np.diff(keys, prepend=-1) > 0])


def rows_of(pairs: Ints) -> tuple[Ints, Ints]:
    """The two halves of each `first << 32 | second`."""
    return pairs >> 32, pairs & 0xFFFFFFFF
