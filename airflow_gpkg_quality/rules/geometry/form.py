"""How a geometry is drawn: the direction of its rings, its parts and its number of vertices."""

import numpy as np

from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Geometries, wkb
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.rules.base import Tally, WaivedBy
from airflow_gpkg_quality.rules.geometry.base import OptionalRule

_OTHER_WAY = {"counterclockwise": "clockwise", "clockwise": "counterclockwise"}


def backward_rings(geometries: Geometries, outer: str) -> Ints:
    """The first ring of each row that runs the wrong way, if outer rings should run `outer`.

    The sign of a ring's area is its direction, so one that crosses itself goes by its larger loops.
    """
    vertices = geometries.vertices
    areas = vertices.ring_areas * (1 if outer == "counterclockwise" else -1)
    rings = np.flatnonzero(np.where(vertices.shells, areas < 0, areas > 0))
    return rings[np.unique(vertices.rows[rings], return_index=True)[1]]


class Orientation(OptionalRule):
    """Outer rings run the way that the contract asks, and holes the other way. Invalid rings count too."""

    id = "geometry.orientation"
    waived_by = WaivedBy.SHAPE
    unit, offence = "polygons", "have a ring that runs the wrong way"

    @property
    def expectation(self) -> str:
        return f"Outer rings run {self.value}, and holes {_OTHER_WAY[self.value]}"

    def measure(self, batch: Batch) -> Tally:
        vertices, rings = batch.geometries.vertices, backward_rings(batch.geometries, self.value)
        outer, hole = f"an outer ring runs {_OTHER_WAY[self.value]}", f"a hole runs {self.value}"
        messages = (outer if is_shell else hole for is_shell in vertices.shells[rings].tolist())
        starts = vertices.offsets[rings]
        places = np.column_stack([vertices.x[starts], vertices.y[starts]])
        polygons = int(np.count_nonzero(vertices.sum_by_row(vertices.shells.astype(float))))
        return Tally(polygons, batch.findings(vertices.rows[rings], messages, at=places))


class SinglePart(OptionalRule):
    """No geometry has more than one point, line or polygon. A multipart of one passes."""

    id = "geometry.single_part"
    waived_by = WaivedBy.VALUE
    expectation = "Every geometry has a single part"
    offence = "have several parts"

    def measure(self, batch: Batch) -> Tally:
        geometries, vertices = batch.geometries, batch.geometries.vertices
        parts = np.bincount(vertices.rows[vertices.kinds != wkb.Kind.HOLE.value], minlength=len(batch))
        # The faces of one surface are not parts.
        rows = np.flatnonzero((parts > 1) & ~np.isin(geometries.types, (wkb.POLYHEDRALSURFACE, wkb.TIN)))
        return self.tally(batch, rows, (f"it has {count:,} parts" for count in parts[rows].tolist()))


class MaxVertices(OptionalRule):
    """No geometry has more stored vertices than the contract allows. A ring's closing vertex counts."""

    id = "geometry.max_vertices"
    waived_by = WaivedBy.VALUE
    offence = "have too many vertices"

    @property
    def expectation(self) -> str:
        return f"Every geometry has at most {self.value:,} vertices"

    def measure(self, batch: Batch) -> Tally:
        vertices = batch.geometries.stored_vertices
        counts = vertices.sum_by_row(vertices.counts.astype(float))
        rows = np.flatnonzero(counts > self.value)
        return self.tally(batch, rows, (f"it has {count:,.0f} vertices" for count in counts[rows].tolist()))
