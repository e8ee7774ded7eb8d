"""The features of another layer, ready to be asked which of ours are within, meet or enter them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import repeat

import numpy as np
import shapely
from pydantic import JsonValue

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.relations import OtherLayer
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.geopackage.geometry.vertices import Vertices, spread
from airflow_gpkg_quality.rules.base import Target
from airflow_gpkg_quality.rules.relations.other_layer import OtherRows
from airflow_gpkg_quality.rules.relations.other_shapes import other_shapes, valid_shapes
from airflow_gpkg_quality.spatial.coverage.arcs import with_arcs_followed
from airflow_gpkg_quality.spatial.predicates import Predicates, Test
from airflow_gpkg_quality.spatial.raster import Raster
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.workers import run_isolated

NO_MATCH = -1
_MOST_CELLS = 4_000_000
_FILE_BYTES_A_CELL = 64
_FEWEST_CELLS_A_SHAPE = 32
_PAIRS_AT_ONCE = 4096
_WORTH_PREPARING = 16


def rows_with_bounds(geometries: Geometries) -> Ints:
    """The rows that can be related to anything. The geometry rules report the others."""
    return np.flatnonzero(np.isfinite(geometries.bounds).all(axis=1))


class Boundaries:
    """Another layer's indexed shapes. `shapes[i]` is its row `rows[i]`, or all those merged with it."""

    def __init__(
        self,
        target: Target,
        other: OtherLayer,
        read: OtherRows,
        keys: Sequence[Hashable] | None = None,
        *,
        merge: bool = False,
    ) -> None:
        """With `merge`, the rows of one key become one shape; without keys, all rows do."""
        self.read, self.scale = read, MetricScale(target.layer.crs.proj)
        self.shapes, self.repaired = other_shapes(target, other, read)
        self._numbers: dict[Hashable, int] = {}
        for key in keys or ():
            if key is not None:
                self._numbers.setdefault(key, len(self._numbers))
        codes = np.zeros(len(self.shapes), np.int64) if keys is None else self.codes_of(keys)
        self.rows: Ints = np.flatnonzero(codes != NO_MATCH)
        self.shapes, self.codes = self.shapes[self.rows], codes[self.rows]
        if merge:
            self._merge()
        self.bounds: Floats = shapely.bounds(self.shapes)
        shapely.prepare(self.shapes[shapely.get_num_coordinates(self.shapes) >= _WORTH_PREPARING])
        self._tree = shapely.STRtree(self.shapes)
        self._raster = self._raster_for(target)
        self._predicates = Predicates(self.shapes, self.scale)

    def codes_of(self, keys: Sequence[Hashable]) -> Ints:
        """A number for each key, or `NO_MATCH`. After a merge it is the position in `shapes`."""
        return np.fromiter(map(self._numbers.get, keys, repeat(NO_MATCH)), np.int64, len(keys))

    @property
    def details(self) -> dict[str, JsonValue]:
        return {"other_features": len(self.read.fids), "other_repaired": self.repaired}

    def with_repairs(self, message: str) -> str:
        """Add to a message how many of the shapes were invalid, if any were."""
        return message + f" ({self.repaired:,} invalid, and repaired for this rule)" * bool(self.repaired)

    def pairs(
        self,
        geometries: Geometries,
        rows: Ints,
        test: Test,
        metres: float = 0,
        *,
        codes: Ints | None = None,
        centroids: bool = False,
        one_is_enough: bool = False,
    ) -> tuple[Ints, Ints]:
        """The pairs of one of `rows` and one of `shapes` that pass `test`, in no order.

        `codes`, one for each of `rows`, limits them to equal keys. With `centroids`, each feature is taken
        for its centroid. With `one_is_enough`, a row that has a pair may lack its others.
        """
        geometries = with_arcs_followed(geometries, self.scale)
        boxes = grown = geometries.bounds.T.take(rows, axis=1).T
        reach = np.zeros(len(rows))
        if metres:
            reach = self.scale.reach(metres, *geometries.centres.T.take(rows, axis=1))
            grown = boxes + np.outer([-1, -1, 1, 1], reach).T
        clear, ours, theirs = np.zeros(len(rows), dtype=bool), rows[:0], rows[:0]
        if self._raster:
            clear, ours, theirs = self._raster.settle(grown)

        def keyed(ours: Ints, theirs: Ints) -> tuple[Ints, Ints]:
            same = slice(None) if codes is None else codes[ours] == self.codes[theirs]
            return ours[same], theirs[same]

        found = [keyed(ours, theirs)]
        near = np.flatnonzero(~clear)
        which, theirs = self._tree.query(shapely.box(*grown[near].T))
        ours, theirs = keyed(near[which], theirs)
        if test in (Test.COVERED, Test.WITHIN) and not centroids:
            spare = (self.bounds[theirs] - boxes[ours]) * [-1, -1, 1, 1]
            fits = np.asarray((spare >= -reach[ours, None]).all(axis=1))
            fits[fits] = ~self._strays(geometries.vertices, rows[ours[fits]], theirs[fits], reach[ours[fits]])
            # Its repair may take a spike off an invalid feature, and so shrink its bounds.
            fits |= np.isin(rows[ours], list(geometries.invalid))
            ours, theirs = ours[fits], theirs[fits]
        if len(ours):
            needed, positions = np.unique(ours, return_inverse=True)
            features = valid_shapes(geometries, rows[needed])
            features = shapely.centroid(features) if centroids else features
            passed = self._passing(test, features[positions], ours, theirs, metres, one_is_enough)
            found.append((ours[passed], theirs[passed]))
        return rows[np.concatenate([one for one, _ in found])], np.concatenate([one for _, one in found])

    def nearest(self, features: Shapes, codes: Ints | None) -> tuple[Ints, Ints]:
        """Pairs of a feature and a shape, among which are its nearest of those with its key."""
        if codes is None:
            # GEOS would measure every edge to find the nearest. The nearest box tells how far to look.
            boxes, reach = shapely.STRtree(shapely.envelope(self.shapes)), np.zeros(len(features))
            ours, theirs = boxes.query_nearest(shapely.envelope(features), exclusive=True, all_matches=False)
            reach[ours] = 1.001 * shapely.length(shapely.shortest_line(self.shapes[theirs], features[ours]))
            grown = shapely.bounds(features) + np.outer(reach, [-1, -1, 1, 1])
            ours, theirs = self._tree.query(shapely.box(*grown.T))
            return ours, theirs
        order = self.codes.argsort()
        firsts, ends = (self.codes[order].searchsorted(codes + step) for step in (0, 1))
        return np.arange(len(codes)).repeat(ends - firsts), order[spread(firsts, ends - firsts)]

    def _strays(self, vertices: Vertices, rows: Ints, theirs: Ints, reach: Floats) -> Bools:
        """Whether one of a few vertices is out of reach. Most features that stick out are never built."""
        firsts, ends = (vertices.offsets[vertices.rows.searchsorted(rows + step)] for step in (0, 1))
        strays = np.zeros(len(rows), dtype=bool)
        for eighths in (0, 4, 2, 6, 1, 5, 3, 7):
            open_ = np.flatnonzero(~strays)
            tried = firsts[open_] + (ends - firsts)[open_] * eighths // 8
            shapes, x, y = self.shapes[theirs[open_]], vertices.x[tried], vertices.y[tried]
            out = ~shapely.intersects_xy(shapes, x, y) & np.isfinite(x + y)
            if reach.any():
                out[out] = ~shapely.dwithin(shapes[out], shapely.points(x[out], y[out]), reach[open_[out]])
            strays[open_] = out
        return strays

    def _passing(
        self, test: Test, features: Shapes, ours: Ints, theirs: Ints, metres: float, one_is_enough: bool
    ) -> Bools:
        passed = self._predicates.exactly(test, features, theirs)
        if metres:
            # The tolerance forgives: it can excuse a feature that enters, or admit one that is not inside.
            doubtful = passed if test is Test.ENTERS else ~passed
            if one_is_enough and test is not Test.ENTERS:
                doubtful = ~np.isin(ours, ours[passed])
            pairs = np.flatnonzero(doubtful)
            for start in range(0, len(pairs), _PAIRS_AT_ONCE):
                some = pairs[start : start + _PAIRS_AT_ONCE]
                passed[some] = self._predicates.tolerantly(test, features[some], theirs[some], metres)
        return passed

    def _merge(self) -> None:
        order = self.codes.argsort(kind="stable")
        self.codes, firsts = np.unique(self.codes[order], return_index=True)
        if len(firsts) < len(order):
            groups = np.split(self.shapes[order], firsts[1:])
            seconds = limits.job_seconds(160 * int(shapely.get_num_coordinates(self.shapes).sum()))
            unions = run_isolated(
                lambda: [g[0] if len(g) == 1 else shapely.union_all(g) for g in groups], seconds
            )
            self.shapes, self.rows = np.array(unions, dtype=object), self.rows[order[firsts]]

    def _raster_for(self, target: Target) -> Raster | None:
        """A raster over the layer's declared extent, if one pays. Features off it only take longer."""
        bounds = self.bounds[np.isfinite(self.bounds).all(axis=1)]
        if not len(bounds):
            return None
        box = np.concatenate([bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)])
        if declared := target.layer.declared_extent:
            box = np.concatenate([np.fmax(box[:2], declared[:2]), np.fmin(box[2:], declared[2:])])
        cells = min(target.package.snapshot.bytes // _FILE_BYTES_A_CELL, _MOST_CELLS)
        if target.scope == "sampled" or cells < _FEWEST_CELLS_A_SHAPE * len(bounds):
            return None
        # Cells must be far larger than the rounding of a coordinate.
        if not (box[2:] - box[:2] > 1e-7 * np.abs(box).max()).all():
            return None
        return Raster(self.shapes, self._tree, box, cells)
