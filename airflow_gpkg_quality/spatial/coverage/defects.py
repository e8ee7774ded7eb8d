"""The defects that the topology measures find, and the findings that report them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import repeat
from math import isnan
from typing import Literal, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from airflow_gpkg_quality.findings import SHOWN, BusinessId, Finding, Findings, feature_name
from airflow_gpkg_quality.geopackage.geometry import Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.spatial.paths import Locations, shapes_of, take_rows
from airflow_gpkg_quality.spatial.scale import MetricScale

FineArcs = Literal["all", "lines", "none"]


class Measure(NamedTuple):
    """What a topology rule asks to have measured, and how it words each defect."""

    name: str
    metres: float
    # `{0}` is the size, `{1}` the other feature and `{2}` the remark. AREA and LENGTH stand for the units.
    message: str
    # Whether a defect counts only if it is wider than `metres`.
    by_width: bool
    # Whose arcs are redrawn with finer chords before a feature is measured alone.
    fine_arcs: FineArcs


class Features(NamedTuple):
    """The fids and business ids of the rows that measures refer to by position."""

    fids: Ints
    ids: Callable[[Ints], Sequence[BusinessId]]


class Defects(NamedTuple):
    locations: Locations
    # NaN for a defect that has no size.
    sizes: Floats
    # A defect's position and a row that it involves, sorted by position. Its first row is the offender.
    defect_of: Ints
    rows: Ints
    # The size at which the measure stopped counting, if it does.
    most: int | None = None
    # A few words on each defect, for its message.
    remarks: NDArray[np.object_] | None = None

    @classmethod
    def of_rows(cls, locations: Locations, sizes: Floats, *rows: Ints) -> Defects:
        """Makes defects that each involve one row from each of the arrays in `rows`."""
        involved = np.column_stack(rows).ravel()
        return cls(locations, sizes, np.arange(len(sizes)).repeat(len(rows)), involved)

    def select(self, which: Bools) -> Defects:
        kept = which[self.defect_of]
        renumbered = which.cumsum() - 1
        locations = (
            take_rows(self.locations, which)
            if isinstance(self.locations, Vertices)
            else self.locations[which]
        )
        remarks = None if self.remarks is None else self.remarks[which]
        return Defects(
            locations,
            self.sizes[which],
            renumbered[self.defect_of[kept]],
            self.rows[kept],
            self.most,
            remarks,
        )

    def findings(self, message: str, features: Features, scale: MetricScale) -> Findings:
        """The defects as findings. There may be millions, so all but the first few are built on demand."""
        message = message.replace("AREA", scale.area_unit).replace("LENGTH", scale.length_unit)
        rows, positions = np.unique(self.rows, return_inverse=True)
        build = partial(_build, message, features.fids[rows], features.ids(rows))
        defects = self._replace(rows=positions)
        if len(self.sizes) <= SHOWN:
            return Findings(build(defects))
        # A gap may have no known neighbour, and is then shown last.
        first_rows = np.full(len(self.sizes), len(rows))
        first_rows[self.defect_of[::-1]] = positions[::-1]
        first = defects.select(first_rows <= np.partition(first_rows, SHOWN)[SHOWN])
        return Findings.deferred(len(self.sizes), list(build(first)), partial(build, defects.packed()))

    def packed(self) -> Defects:
        """The same with any GEOS shapes as WKB, which pickles many times faster and serves for findings."""
        if isinstance(self.locations, Vertices) or not shapely.is_geometry(self.locations[:1]).any():
            return self
        return self._replace(locations=shapely.to_wkb(self.locations))


def _build(
    message: str, row_fids: Ints, row_ids: Sequence[BusinessId], defects: Defects
) -> Iterator[Finding]:
    locations = defects.locations
    if isinstance(locations, Vertices):
        locations = shapes_of(locations)
    elif not shapely.is_geometry(locations[:1]).all():
        locations = shapely.from_wkb(locations)
    locations = shapely.force_2d(locations) if shapely.has_z(locations).any() else locations
    points = shapely.point_on_surface(locations)
    spots = zip(shapely.get_x(points).tolist(), shapely.get_y(points).tolist(), strict=True)
    starts = np.searchsorted(defects.defect_of, np.arange(len(locations) + 1))
    # A gap may have no known neighbour; it then takes the None that ends each column.
    firsts = np.where(starts[1:] > starts[:-1], starts[:-1], -1).tolist()
    rests = list(map(slice, (starts[:-1] + 1).tolist(), starts[1:].tolist()))
    fids = (*row_fids[defects.rows].tolist(), None)
    ids = (*map(row_ids.__getitem__, defects.rows.tolist()), None)
    sizes, other_fids = defects.sizes.tolist(), list(map(fids.__getitem__, rests))
    # Exact enough to be copied into a waiver.
    amounts = (
        (f"{size:.0f}" if size >= 1e6 else f"{size:.7g}") + " or more" * (size == defects.most)
        for size in sizes
    )
    lasts = (starts[1:] - 1).tolist()
    neighbours = map(feature_name, map(fids.__getitem__, lasts), map(ids.__getitem__, lasts))
    return map(
        Finding,
        map(message.format, amounts, neighbours, repeat("") if defects.remarks is None else defects.remarks),
        map(fids.__getitem__, firsts),
        map(ids.__getitem__, firsts),
        spots,
        shapely.to_wkb(locations).tolist(),
        (None if isnan(size) else size for size in sizes),
        repeat(None),
        other_fids,
        map(ids.__getitem__, rests),
    )


def distinct_pairs(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """The pairs of `first` and `second`, sorted and without repeats."""
    keys = first << 32 | second
    # Repeats mostly stand together, and are cheaper to drop than to sort.
    keys = np.sort(keys[np.diff(keys, prepend=-1) != 0])
    return rows_of(keys[np.diff(keys, prepend=-1) > 0])


def rows_of(pairs: Ints) -> tuple[Ints, Ints]:
    """The two halves of each `first << 32 | second`."""
    return pairs >> 32, pairs & 0xFFFFFFFF
