"""The `ST_` functions that a contract's SQL may call. Each gives NULL for a NULL or unreadable geometry."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry, GeometryType

from airflow_gpkg_quality.geopackage.connection import BASIC_FUNCTIONS, SqlFunction
from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Shapes
from airflow_gpkg_quality.geopackage.geometry.lookahead import ahead_or_now
from airflow_gpkg_quality.geopackage.geometry.single import blob_shape, blob_srs_id, blob_walk
from airflow_gpkg_quality.geopackage.geometry.wkb import Walk, blob_header
from airflow_gpkg_quality.spatial.single_scale import SingleScale

_Z, _M = 2, 3


def _parts(shape: Geometry, kind: type[Geometry]) -> Iterator[Any]:
    if isinstance(shape, kind):
        yield shape
    for member in getattr(shape, "geoms", ()):
        yield from _parts(member, kind)


def _single(shape: Geometry, kind: type[Geometry]) -> Any:
    """The only part of that kind, or None. Many layers store single lines and points as multipart ones."""
    parts = list(_parts(shape, kind))
    return parts[0] if len(parts) == 1 and not parts[0].is_empty else None


def _of_single(kind: type[Geometry], read: Callable[..., Any]) -> Callable[..., Any]:
    return lambda shape, *more: None if (part := _single(shape, kind)) is None else read(part, *more)


def _of_points(read: Callable[[Shapes], Floats]) -> Callable[[Shapes], Floats]:
    def of_points(shapes: Shapes) -> Floats:
        points = shapes.copy()
        is_plain = (shapely.get_type_id(shapes) == GeometryType.POINT) & ~shapely.is_empty(shapes)
        for at in np.flatnonzero(~is_plain):
            points[at] = _single(shapes[at], shapely.Point)
        return read(points)

    return of_points


def _nth(read: Callable[[Geometry, int], Geometry]) -> Callable[[Geometry, int], Geometry | None]:
    return lambda shape, number: read(shape, number - 1) if number >= 1 else None


def _extreme(axis: int, choose: np.ufunc, shape: Geometry) -> float | None:
    ordinates = shapely.get_coordinates(shape, include_z=True, include_m=True)[:, axis]
    return float(choose.reduce(ordinates)) if len(ordinates) else None


def _is_oriented(counterclockwise: bool, shape: Geometry) -> bool:
    """Whether outer rings run that way, and holes the other."""
    return all(
        shapely.is_ccw(ring) == (counterclockwise == (position == 0))
        for polygon in _parts(shape, shapely.Polygon)
        for position, ring in enumerate(shapely.get_rings(polygon))
    )


def _perimeter(shape: Geometry) -> float:
    return float(sum(polygon.length for polygon in _parts(shape, shapely.Polygon)))


def _dimensions(walk: Walk) -> int:
    return 2 + walk.has_z + walk.has_m


_of_line, _of_polygon = (partial(_of_single, kind) for kind in (shapely.LineString, shapely.Polygon))
# What the blob says of itself, which for a curve is not what its linearised form does.
_OF_BLOB: dict[str, Callable[[Walk], Any]] = {
    "ST_Is3D": operator.attrgetter("has_z"),
    "ST_IsMeasured": operator.attrgetter("has_m"),
    "ST_NDims": _dimensions,
    "ST_CoordDim": _dimensions,
    "ST_NPoints": lambda walk: sum(walk.runs[1::5]),
    "ST_NumPoints": lambda walk: sum(walk.runs[1::5]),
}
# Functions of one geometry that take an array of them.
_OF_ARRAYS: dict[str, Callable[..., Any]] = {
    "ST_X": _of_points(shapely.get_x),
    "ST_Y": _of_points(shapely.get_y),
    "ST_Z": _of_points(shapely.get_z),
    "ST_M": _of_points(shapely.get_m),
    "ST_Dimension": shapely.get_dimensions,
    "ST_NumGeometries": lambda shapes: shapely.get_num_geometries(shapes) * ~shapely.is_empty(shapes),
    "ST_IsValid": shapely.is_valid,
    "ST_IsValidReason": shapely.is_valid_reason,
    "ST_AsText": partial(shapely.to_wkt, rounding_precision=-1),
    "ST_Centroid": shapely.centroid,
    "ST_PointOnSurface": shapely.point_on_surface,
    "ST_Envelope": shapely.envelope,
    "ST_Boundary": shapely.boundary,
    "ST_ConvexHull": shapely.convex_hull,
}
# The same, after the scale of the geometries' CRS.
_OF_ARRAYS_IN_METRES: dict[str, Callable[..., Any]] = {
    "ST_Area_m2": SingleScale.areas,
    "ST_Length_m": SingleScale.lengths,
}
# By the number of geometries that they take, and of the arguments after those.
_OF_SHAPES: dict[tuple[int, int], dict[str, Callable[..., Any]]] = {
    (1, 0): {
        "ST_MinZ": partial(_extreme, _Z, np.fmin),
        "ST_MaxZ": partial(_extreme, _Z, np.fmax),
        "ST_MinM": partial(_extreme, _M, np.fmin),
        "ST_MaxM": partial(_extreme, _M, np.fmax),
        "ST_NRings": lambda shape: sum(len(shapely.get_rings(one)) for one in _parts(shape, shapely.Polygon)),
        **dict.fromkeys(
            ("ST_NumInteriorRing", "ST_NumInteriorRings"),
            lambda shape: sum(len(one.interiors) for one in _parts(shape, shapely.Polygon)),
        ),
        "ST_Perimeter": _perimeter,
        "ST_IsSimple": lambda shape: all(map(shapely.is_simple, _members(shape))),
        "ST_IsClosed": lambda shape: all(line.is_closed for line in _parts(shape, shapely.LineString)),
        "ST_IsRing": _of_line(shapely.is_ring),
        "ST_IsPolygonCCW": partial(_is_oriented, True),
        "ST_IsPolygonCW": partial(_is_oriented, False),
        "ST_StartPoint": _of_line(lambda line: shapely.get_point(line, 0)),
        "ST_EndPoint": _of_line(lambda line: shapely.get_point(line, -1)),
        "ST_ExteriorRing": _of_polygon(shapely.get_exterior_ring),
    },
    (1, 1): {
        "ST_GeometryN": _nth(shapely.get_geometry),
        "ST_PointN": _of_line(_nth(shapely.get_point)),
        "ST_InteriorRingN": _of_polygon(_nth(shapely.get_interior_ring)),
        "ST_Buffer": shapely.buffer,
    },
    (2, 0): {
        "ST_Intersects": shapely.intersects,
        "ST_Disjoint": shapely.disjoint,
        "ST_Contains": shapely.contains,
        "ST_Within": shapely.within,
        "ST_Covers": shapely.covers,
        "ST_CoveredBy": shapely.covered_by,
        "ST_Touches": shapely.touches,
        "ST_Crosses": shapely.crosses,
        "ST_Overlaps": shapely.overlaps,
        "ST_Equals": shapely.equals,
        "ST_Relate": shapely.relate,
        "ST_Distance": shapely.distance,
        "ST_Intersection": shapely.intersection,
        "ST_Difference": shapely.difference,
        "ST_Union": shapely.union,
    },
    (2, 1): {"ST_Relate": shapely.relate_pattern, "ST_DWithin": shapely.dwithin},
}
# These take the scale of their geometries' CRS first.
_IN_METRES: dict[tuple[int, int], dict[str, Callable[..., Any]]] = {
    (2, 0): {"ST_Distance_m": SingleScale.distance},
    (2, 1): {"ST_DWithin_m": lambda scale, first, second, metres: scale.distance(first, second) <= metres},
}
# By the number of arguments, after which an srs_id may follow.
_CONSTRUCTORS: dict[str, tuple[int, Callable[..., Geometry]]] = {
    "ST_GeomFromText": (1, shapely.from_wkt),
    "ST_Point": (2, shapely.Point),
}
FUNCTION_NAMES = sorted(
    {
        *BASIC_FUNCTIONS,
        *_OF_BLOB,
        *_OF_ARRAYS,
        *_OF_ARRAYS_IN_METRES,
        *_CONSTRUCTORS,
        *(name for group in (*_OF_SHAPES.values(), *_IN_METRES.values()) for name in group),
    }
)


def spatial_functions(crs_by_id: Mapping[int, Crs]) -> Iterator[SqlFunction]:
    """Make the functions that a connection lacks, for a file whose `srs_id`s mean these CRSs."""
    evaluator = _Evaluator(crs_by_id)
    for name, read in _OF_BLOB.items():
        yield SqlFunction(name, 1, partial(_of_blob, read))
    for name, function in {**_OF_ARRAYS, **_OF_ARRAYS_IN_METRES}.items():
        yield SqlFunction(name, 1, evaluator.of_arrays(function, name in _OF_ARRAYS_IN_METRES))
    for table, in_metres in ((_OF_SHAPES, False), (_IN_METRES, True)):
        for (geometries, others), group in table.items():
            for name, function in group.items():
                call = partial(evaluator.call, function, geometries, in_metres)
                yield SqlFunction(name, geometries + others, call)
    for name, (count, make) in _CONSTRUCTORS.items():
        yield from (SqlFunction(name, count + extra, partial(_construct, make, count)) for extra in (0, 1))


def _members(shape: Geometry) -> list[Any]:
    """GEOS will not say whether a mixed collection is simple, so its members are asked."""
    return list(shape.geoms) if isinstance(shape, shapely.GeometryCollection) else [shape]


def _of_blob(read: Callable[[Walk], Any], blob: object) -> Any:
    return read(walk) if (walk := blob_walk(blob)) else None


def _construct(make: Callable[..., Geometry], count: int, *arguments: Any) -> Any:
    if None in arguments:
        return None
    srs_id = arguments[count] if len(arguments) > count else 0
    return _for_sqlite(np.array([make(*arguments[:count])]), srs_id)[0]


def _for_sqlite(results: NDArray[Any], srs_id: int) -> list[Any]:
    """Python's own values, as SQLite would store a NumPy number as a blob. It turns NaN into NULL itself."""
    if results.dtype != object or not any(isinstance(one, Geometry) for one in results):
        return list(results.tolist())
    header = blob_header(srs_id)
    return [body and header + body for body in shapely.to_wkb(results, flavor="iso")]


class _Evaluator:
    """Decodes the arguments of a function, and encodes its result."""

    def __init__(self, crs_by_id: Mapping[int, Crs]) -> None:
        self._crs_by_id = crs_by_id
        self._scales: dict[int, SingleScale] = {}

    def call(self, function: Callable[..., Any], geometries: int, in_metres: bool, *arguments: Any) -> Any:
        blobs, others = arguments[:geometries], arguments[geometries:]
        shapes = [blob_shape(blob) for blob in blobs]
        if None in others or any(shape is None for shape in shapes):
            return None
        srs_id = self._shared_srs_id(blobs)
        result = function(self._scale(srs_id), *shapes, *others) if in_metres else function(*shapes, *others)
        return _for_sqlite(np.array([result]), srs_id)[0]

    def of_arrays(self, function: Callable[..., Any], in_metres: bool) -> Callable[[object], Any]:
        """Make an SQL function of one geometry from one that takes an array."""

        def answers(shapes: Shapes, srs_id: int) -> list[Any]:
            results = function(self._scale(srs_id), shapes) if in_metres else function(shapes)
            return _for_sqlite(results, srs_id)

        def of_batch(geometries: Geometries) -> list[Any]:
            rows = ~shapely.is_missing(geometries.shapes)
            # A batch of several CRSs raises here, and is then answered row by row.
            (srs_id,) = set(geometries.headers.srs_ids[rows].tolist())
            found = np.full(len(rows), None)
            found[rows] = np.array(answers(geometries.shapes[rows], srs_id), object)
            return list(found)

        def of_one(blob: Any) -> Any:
            shape = blob_shape(blob)
            return None if shape is None else answers(np.array([shape]), blob_srs_id(blob))[0]

        return ahead_or_now(of_batch, of_one)

    def _shared_srs_id(self, blobs: tuple[Any, ...]) -> int:
        """A geometry without a CRS, such as one made from text, is taken to have the other's."""
        first, second = blob_srs_id(blobs[0]), blob_srs_id(blobs[-1])
        if first != second and min(first, second) > 0:
            one, other = (self._crs_by_id.get(srs_id, Crs()) for srs_id in (first, second))
            if not one.same_as(other):
                raise ValueError(f"one geometry is in {one.label} and the other in {other.label}")
        return max(first, second)

    def _scale(self, srs_id: int) -> SingleScale:
        if srs_id not in self._scales:
            if (crs := self._crs_by_id.get(srs_id, Crs()).proj) is None:
                raise ValueError("the geometry's CRS is undefined, so its size in metres is unknown")
            self._scales[srs_id] = SingleScale(crs)
        return self._scales[srs_id]
