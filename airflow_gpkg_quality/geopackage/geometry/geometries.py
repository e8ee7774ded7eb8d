"""A batch of geometry values, with everything that rules ask of it worked out once, on demand."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from airflow_gpkg_quality.geopackage.geometry import curves, validity, wkb
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Hashes, Ints, Shapes
from airflow_gpkg_quality.geopackage.geometry.hashing import row_hashes
from airflow_gpkg_quality.geopackage.geometry.headers import Headers
from airflow_gpkg_quality.geopackage.geometry.layout import Layout
from airflow_gpkg_quality.geopackage.geometry.soundness import proven_valid
from airflow_gpkg_quality.geopackage.geometry.vertices import Vertices, read_ordinates


class Geometries:
    """The raw SQLite values of a geometry column. Arrays have one entry a row, and are not to be changed.

    Measures are planar, in the units of the coordinates, and of the linearised form of a curve.
    """

    def __init__(self, values: Sequence[object]) -> None:
        self._values = values

    @classmethod
    def from_shapes(cls, shapes: Any) -> Self:
        """Make a batch from an array, list or GeoSeries of shapely geometries, in which None is NULL."""
        import shapely

        array = np.array(shapes, dtype=object)
        geometries = cls([body and wkb.BARE_HEADER + body for body in shapely.to_wkb(array, flavor="iso")])
        geometries.shapes = np.where(geometries.readable, array, np.array(None))
        return geometries

    def __len__(self) -> int:
        return len(self._values)

    @cached_property
    def _stored(self) -> Layout:
        return Layout(self._values)

    @cached_property
    def _linear(self) -> Layout:
        """The batch in the types that GEOS knows."""
        stored = self._stored
        if not (stored.curved.any() or stored.faceted.any()):
            return stored
        values: list[Any] = list(self._values)
        rows = np.flatnonzero(stored.curved)
        if len(rows):
            for row, body in zip(rows.tolist(), curves.linearise(stored.wkb_at(rows)), strict=True):
                values[row] = wkb.BARE_HEADER + (body or b"")
        for row in np.flatnonzero(stored.faceted).tolist():
            if len(values[row]) > len(wkb.BARE_HEADER):
                values[row] = wkb.facets_as_polygons(values[row])
        linear = Layout(values)
        for row in rows.tolist():
            if values[row] == wkb.BARE_HEADER:
                linear.problems[row] = (
                    "the curve is malformed: its pieces do not join, or a ring is not closed"
                )
        return linear

    @property
    def null(self) -> Bools:
        return self._stored.buffer.null

    @cached_property
    def readable(self) -> Bools:
        """Whether each row is not NULL and decodes."""
        return self._linear.types > 0

    @property
    def problems(self) -> dict[int, str]:
        """Why each row that is neither NULL nor readable does not decode, in row order."""
        return self._linear.problems

    @cached_property
    def present(self) -> Bools:
        """Whether each row is readable and has vertices."""
        present = np.zeros(len(self), dtype=bool)
        present[self._linear.runs.rows] = True
        return present

    @cached_property
    def empty(self) -> Bools:
        """Whether each row is readable and has no vertices, whatever the header's flag says."""
        return self.readable & ~self.present

    @property
    def has_empty_part(self) -> Bools:
        """Whether each row has vertices, and also a member or a hole without any."""
        return self.present & self._stored.empty_part

    @cached_property
    def types(self) -> Ints:
        """The stored WKB type without Z and M, a key of `TYPE_NAMES`; 0 if NULL or unreadable."""
        return self._stored.types * self.readable

    @cached_property
    def has_z(self) -> Bools:
        return self.readable & (self._stored.dimensions & 1 > 0)

    @cached_property
    def has_m(self) -> Bools:
        return self.readable & (self._stored.dimensions & 2 > 0)

    @cached_property
    def curved(self) -> Bools:
        """Whether each row is of a curve type, or holds a member that is."""
        return self.readable & self._stored.curved

    @property
    def faceted(self) -> Bools:
        """Whether each row is or holds a triangle, TIN or polyhedral surface, which GEOS cannot judge."""
        return self._stored.faceted

    @property
    def headers(self) -> Headers:
        """What the blobs' headers claim: `srs_ids`, `empty_flags`, `has_envelope` and `envelopes`."""
        return self._stored.headers

    @cached_property
    def vertices(self) -> Vertices:
        return Vertices.read(self._linear.buffer, self._linear.runs)

    def ordinates(self) -> Floats:
        """Z and M for each of `vertices`; NaN where it has none, as for the M of a linearised curve."""
        buffer, runs = self._linear.buffer, self._linear.runs
        values = np.full((int(runs.counts.sum()), 2), np.nan)
        both, z = runs.ordinates == 4, self.has_z[runs.rows]
        either = runs.ordinates == 3
        for chosen, stored_at, column in ((both | either & z, 2, 0), (either & ~z, 2, 1), (both, 3, 1)):
            found = read_ordinates(buffer, runs.select(chosen), stored_at, 1)
            values[chosen.repeat(runs.counts), column] = found[:, 0]
        return values

    @cached_property
    def stored_vertices(self) -> Vertices:
        """Like `vertices`, but a curve has the points that the file holds, and none that were invented."""
        if self._linear is self._stored:
            return self.vertices
        runs = self._stored.runs
        return Vertices.read(self._stored.buffer, runs.select(self.readable[runs.rows]))

    @cached_property
    def bounds(self) -> Floats:
        """Min x, min y, max x, max y from the coordinates; NaN for a row without any."""
        return self.vertices.row_bounds()

    @cached_property
    def stored_bounds(self) -> Floats:
        """Like `bounds`, but without what an arc bulges beyond the points that define it."""
        return self.stored_vertices.row_bounds() if self.curved.any() else self.bounds

    @cached_property
    def centres(self) -> Floats:
        """The middle of each row's bounds."""
        with np.errstate(all="ignore"):
            return (self.bounds[:, :2] + self.bounds[:, 2:]) / 2

    @cached_property
    def centroids(self) -> Floats:
        """The x and y of each row's centroid; NaN for a row without vertices."""
        centroids = self.centres.copy()
        if len(rows := np.flatnonzero(self.present & (self.types != wkb.POINT))):
            import shapely

            with np.errstate(all="ignore"):
                centroids[rows] = shapely.bounds(shapely.centroid(self.shapes_at(rows)))[:, :2]
        return centroids

    @cached_property
    def areas(self) -> Floats:
        """The area of each row, which is 0 for points, lines and rows without vertices."""
        vertices = self.vertices
        sizes = np.abs(vertices.ring_areas)
        return vertices.sum_by_row(np.where(vertices.shells, sizes, -sizes))

    @cached_property
    def lengths(self) -> Floats:
        """The length of lines and the perimeter of polygons; 0 for points and rows without vertices."""
        return self.vertices.sum_by_row(self.vertices.ring_lengths)

    @cached_property
    def line_lengths(self) -> Floats:
        """The length of lines; 0 for points, polygons and rows without vertices."""
        vertices = self.vertices
        is_line = vertices.kinds == wkb.Kind.LINE.value
        return vertices.sum_by_row(vertices.ring_lengths * is_line) if is_line.any() else np.zeros(len(self))

    @cached_property
    def hashes(self) -> Hashes:
        """A hash of each row's type and vertices in order, with Z and M; 0 if NULL or unreadable."""
        stored = self._stored
        vertices = self.vertices if self._linear is stored else Vertices.read(stored.buffer, stored.runs)
        return row_hashes(stored, vertices) * self.readable

    @cached_property
    def invalid(self) -> dict[int, validity.Fault]:
        """GEOS's reason and location for each `present` row that is invalid in plan, in row order.

        These are the rows that an overlay or a predicate cannot be trusted with. For a verdict, see `faults`.
        """
        rows = np.flatnonzero(~proven_valid(self.vertices) & ~self.faceted)
        if not len(rows):
            return {}
        found = validity.faults(self.shapes_at(rows))
        invalid = dict(zip(rows[list(found)].tolist(), found.values(), strict=True))
        if curved := [row for row in rows[self.curved[rows]].tolist() if row in invalid]:
            suspects = dict(zip(curved, self.wkb_at(curved), strict=True))
            return validity.without_faults_of_chords(invalid, suspects)
        return invalid

    @cached_property
    def faults(self) -> dict[int, validity.Fault]:
        """Like `invalid`, but without the rows that heights make valid, such as boreholes and buildings."""
        with_z = {row: fault for row, fault in self.invalid.items() if self.has_z[row]}
        if not with_z:
            return self.invalid
        from airflow_gpkg_quality.geopackage.geometry.faces import faults_in_3d

        left = faults_in_3d(self.shapes_at(list(with_z)), with_z)
        return {
            row: left.get(row, fault)
            for row, fault in self.invalid.items()
            if row in left or row not in with_z
        }

    @cached_property
    def shapes(self) -> Shapes:
        """Shapely geometries, with curves linearised; None if NULL or unreadable."""
        return self.shapes_at(np.arange(len(self)))

    def shapes_at(self, rows: ArrayLike) -> Shapes:
        """The shapely geometries of some rows, without building the others."""
        import shapely

        positions = self._positions(rows)
        if "shapes" in self.__dict__:
            return self.shapes[positions]
        bodies = np.array(self._linear.wkb_at(positions), dtype=object)
        with np.errstate(all="ignore"):
            shapes: Shapes = shapely.from_wkb(bodies, on_invalid="ignore")
        return shapes

    def wkb_at(self, rows: ArrayLike) -> list[bytes | None]:
        """The WKB as stored, curves included, without the header; None if it does not decode."""
        return self._stored.wkb_at(self._positions(rows))

    @staticmethod
    def _positions(rows: ArrayLike) -> Ints:
        array = np.asarray(rows)
        return np.flatnonzero(array) if array.dtype == bool else array.astype(np.int64, copy=False)
