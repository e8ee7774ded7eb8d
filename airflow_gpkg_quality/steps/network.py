"""Repair a network: close its near misses, and split its lines where others cross or join them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import attrgetter

import numpy as np
import shapely
from shapely import GeometryType

from airflow_gpkg_quality.contract.classes import DEFAULT_TOLERANCE_M
from airflow_gpkg_quality.contract.network import Z_TOLERANCE_M
from airflow_gpkg_quality.errors import CannotJudge, InputError
from airflow_gpkg_quality.geopackage.batches import Batch, Selection, read_batches
from airflow_gpkg_quality.geopackage.geometry import Geometries, wkb
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.encoding import encode
from airflow_gpkg_quality.spatial.boxes import measurable
from airflow_gpkg_quality.spatial.coverage.tiles import FeatureBounds
from airflow_gpkg_quality.spatial.network import faults, mending
from airflow_gpkg_quality.spatial.network.building import (
    Network,
    Search,
    bounds_of,
    build_network,
    with_chords,
)
from airflow_gpkg_quality.spatial.network.lines import Tolerances
from airflow_gpkg_quality.spatial.network.mending import Action, Change
from airflow_gpkg_quality.spatial.network.point_defects import PointDefects
from airflow_gpkg_quality.spatial.network.reading import Rows, rows_of
from airflow_gpkg_quality.spatial.parts import parts_of
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.steps.editing import Edit
from airflow_gpkg_quality.steps.ordinates import build, coordinates
from airflow_gpkg_quality.steps.patch import Patch

# Real networks settle in three or four rounds. What is left after these is noted as unrepaired.
_MOST_ROUNDS = 12
_FEATURES_AT_ONCE = 5000


def repair_network(
    edit: Edit, scale: MetricScale, tolerance_m: float, level_column: str | None = None
) -> None:
    """Mend the layer's lines. No end moves by more than `tolerance_m`, and a split line keeps its row."""
    tolerances = Tolerances(scale, min(DEFAULT_TOLERANCE_M, tolerance_m), Z_TOLERANCE_M, tolerance_m)
    try:
        draft = _Draft(edit, tolerances, level_column and edit.source.column(level_column).name)
        network = draft.build()
        if not len(network.features):
            raise CannotJudge("it has no lines")
        edit.counts.update({f"{name}_before": len(found.x) for name, found in _defects(network).items()})
        sharing = _sharing(network)
        for _ in range(_MOST_ROUNDS):
            if not any(draft.make(network, action, changes) for action, changes in mending.changes(network)):
                break
            network = draft.build()
            # A new shared stretch, as when an end is led along another line, is worse than what was mended.
            while draft.withdraw(fid for pair in _sharing(network) - sharing for fid in pair):
                network = draft.build()
    except CannotJudge as error:
        raise InputError(
            f"{edit.source.address}: {edit.source.layer.name} cannot be repaired: {error}"
        ) from None
    left = _defects(network)
    edit.counts.update({f"{name}_after": len(found.x) for name, found in left.items()})
    unrepaired = network.fids[np.concatenate([found.rows.ravel() for found in left.values()])]
    edit.apply(edit.source.scan(partial(draft.patch, unrepaired)))


def _sharing(network: Network) -> set[tuple[int, int]]:
    """The pairs of fids that share a stretch."""
    first, second = (network.fids[network.features[lines]].tolist() for lines in network.stretches[:2])
    return set(zip(first, second, strict=True))


def _defects(network: Network) -> dict[str, PointDefects]:
    return {
        find.__name__: find(network)
        for find in (faults.near_misses, faults.crossings, faults.unsplit_junctions)
    }


class _Draft:
    """The layer with the edits so far, which are held in memory until the last round."""

    def __init__(self, edit: Edit, tolerances: Tolerances, level_column: str | None) -> None:
        self.edit, self.tolerances, self.level_column = edit, tolerances, level_column
        self.blobs: dict[int, bytes] = {}
        self._barred: set[tuple[int, Action]] = set()
        # Its action, and the earlier edit of each feature that it changed.
        self._last_round: tuple[Action, dict[int, bytes | None]] = Action.TRIM, {}
        self.bounds = list(edit.source.scan(self._bounds))

    def _bounds(self, batch: Batch) -> FeatureBounds:
        geometries = batch.geometries
        if self.tolerances.scale.contradicted_by(geometries.bounds[measurable(geometries)]):
            raise CannotJudge("its CRS is in degrees but its coordinates are not, so its units are unknown")
        # With room for the lines to grow.
        return bounds_of(geometries, batch.fids, replace(self.tolerances, miss_m=2 * self.tolerances.miss_m))

    def _load(self, fids: Ints) -> Rows:
        source, columns = self.edit.source, [self.level_column] if self.level_column else []
        batches = read_batches(
            source.package.connection, source.layer, columns, Selection(fids=fids.tolist())
        )
        return rows_of(batches, self.level_column, self.blobs)

    def build(self) -> Network:
        return build_network(
            self.bounds, self._load, self.tolerances, Search.INSIDES, self.edit.source.side_by_side
        )

    def withdraw(self, fids: Iterable[int]) -> bool:
        """Undo the last round for those features, and bar its action. Return whether it had edited any."""
        action, before = self._last_round
        edited = before.keys() & fids
        for fid in edited:
            self._barred.add((fid, action))
            del self.blobs[fid]
            if blob := before.pop(fid):
                self.blobs[fid] = blob
        return bool(edited)

    def make(self, network: Network, action: Action, changes: list[Change]) -> bool:
        """Make those of the changes that can be made, and return whether there were any."""
        by_feature: dict[int, dict[int, list[Change]]] = {}
        for line, some in groupby(changes, attrgetter("line")):
            feature = int(network.features[line])
            by_feature.setdefault(feature, {})[line - int(network.features.searchsorted(feature))] = list(
                some
            )

        def redraw(features: list[int]) -> dict[int, bytes]:
            rows = self._load(network.fids[features])
            shapes = with_chords(rows.geometries, self.tolerances).shapes
            local = self.tolerances.scale.at(*rows.geometries.centres.T)
            touch = self.tolerances.touch_m / np.column_stack([local.xx, local.yy])
            redrawn = np.fromiter(
                map(partial(self._redrawn, action), shapes, map(by_feature.get, features), touch), object
            )
            changed = shapely.is_geometry(redrawn)
            return dict(
                zip(rows.fids[changed].tolist(), encode(redrawn[changed], self.edit.srs_id), strict=True)
            )

        features = [one for one in by_feature if (int(network.fids[one]), action) not in self._barred]
        starts = range(0, len(features), _FEATURES_AT_ONCE)
        tasks = [partial(redraw, features[start : start + _FEATURES_AT_ONCE]) for start in starts]
        blobs = {fid: blob for some in self.edit.source.side_by_side(tasks) for fid, blob in some.items()}
        self._last_round = action, {fid: self.blobs.get(fid) for fid in blobs}
        self.blobs |= blobs
        return bool(blobs)

    def _redrawn(
        self, action: Action, shape: shapely.Geometry, by_line: dict[int, list[Change]], touch: Floats
    ) -> shapely.Geometry | None:
        """A feature's shape with the changes to its lines, or None if none of them can be made."""
        parts = parts_of(np.array([shape]))[0]
        lines = np.flatnonzero(shapely.get_type_id(parts) == GeometryType.LINESTRING)
        if not np.isfinite(shapely.get_coordinates(shape)).all():
            return None
        pieces, changed = [[part] for part in parts], False
        for number, changes in by_line.items():
            if replacement := self._mended(action, parts[lines[number]], changes, touch):
                pieces[lines[number]], changed = replacement, True
        members = [piece for some in pieces for piece in some]
        if not changed:
            return None
        if isinstance(shape, shapely.GeometryCollection):
            return shapely.geometrycollections(members)
        return (
            members[0]
            if len(members) == 1 and isinstance(shape, shapely.LineString)
            else shapely.multilinestrings(members)
        )

    def _mended(
        self, action: Action, line: shapely.LineString, changes: Sequence[Change], touch: Floats
    ) -> list[shapely.LineString]:
        """The lines that replace one, or none if it stays as it is."""
        points = coordinates(line)[0]
        if action is Action.TRIM:
            runs = [mending.trimmed(points, changes, touch)]
        elif action is Action.EXTEND:
            runs = [mending.extended(points, changes, self.tolerances.scale.height_unit_m)]
        else:
            runs = mending.split(points, changes, touch)
        if len(runs) == 1 and np.array_equal(runs[0], points, equal_nan=True):
            return []
        lines = [build(wkb.LINESTRING, [run], line) for run in runs]
        # No line is made to meet itself, and one that does is for a person to untangle.
        return lines if shapely.is_simple([line, *lines]).all() else []

    def patch(self, unrepaired: Ints, batch: Batch) -> Patch:
        patch, fids = self.edit.patch(batch), batch.fids.tolist()
        patch.note("unrepaired", np.flatnonzero(np.isin(batch.fids, unrepaired)))
        rows = np.flatnonzero([fid in self.blobs for fid in fids])
        if len(rows):
            shapes = Geometries([self.blobs[fids[row]] for row in rows.tolist()]).shapes
            patch.linearise(rows, batch.geometries)
            patch.put_shapes(rows, shapes, batch.geometries.types[rows])
        return patch
