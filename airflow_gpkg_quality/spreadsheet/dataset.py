"""What an operation is handed: a layer's entities, with the work that operations share done once."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyproj
import shapely

from airflow_gpkg_quality.contract.relations import OtherLayer
from airflow_gpkg_quality.findings import BusinessId, Finding, business_id, show
from airflow_gpkg_quality.geopackage.batches import Batch, read_batches
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints, Shapes
from airflow_gpkg_quality.rules.base import CannotJudge, NotApplicable, Target
from airflow_gpkg_quality.rules.relations.base import spelt_as_in
from airflow_gpkg_quality.rules.relations.boundaries import Boundaries, rows_with_bounds
from airflow_gpkg_quality.rules.relations.keys import key_of, keys_of
from airflow_gpkg_quality.rules.relations.other_layer import read_other
from airflow_gpkg_quality.rules.relations.other_shapes import valid_shapes
from airflow_gpkg_quality.spatial.predicates import Test
from airflow_gpkg_quality.spatial.reprojection import transformed
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spreadsheet.settings import Spreadsheet

T = TypeVar("T")
_ORGANISATION_COLUMNS = ("organisation_entity", "organisation-entity")


@dataclass(frozen=True)
class Active:
    """The active entities, each with its organisation if their layer says whose they are."""

    keys: frozenset[Hashable]
    by_organisation: bool


class Dataset:
    """An entity is a row of the layer, and is known here by its position among the rows."""

    def __init__(self, target: Target, name: str, settings: Spreadsheet) -> None:
        """Fetches the other layers, so it is made in the main process. The rest runs in a worker."""
        self.name, self.layer, self._target = name, target.layer.name, target
        self._boundaries = _attempt(lambda: _load_boundaries(target, settings))
        self._active = _attempt(lambda: _load_active(target, settings))
        self._timetable = _attempt(lambda: _load_timetable(target, settings))
        self.today = target.now.astimezone(UTC).date()
        self.scale = MetricScale(target.layer.crs.proj)
        self._related: dict[str, tuple[Ints, Ints]] = {}

    @property
    def connection(self) -> sqlite3.Connection:
        """To the whole delivery, read-only."""
        return self._target.package.connection

    @property
    def boundaries(self) -> Boundaries:
        return _or_raise(self._boundaries)

    @property
    def active(self) -> Active:
        return _or_raise(self._active)

    @property
    def plan_timetable(self) -> list[tuple[Hashable, object, object]]:
        """The plan, the event and the actual date of each row of the timetable."""
        if self._timetable is None:
            raise NotApplicable("there is no timetable; set plan_timetable under the contract's spreadsheet")
        return _or_raise(self._timetable)

    def _batches(self, *columns: str, geometry: bool = True) -> Iterator[Batch]:
        return read_batches(self.connection, self._target.layer, columns, geometry=geometry)

    def column(self, name: str) -> list[object]:
        """A column's values as stored, one for each entity."""
        stored = spelt_as_in(self._target.layer, name)
        return [cell for batch in self._batches(stored, geometry=False) for cell in batch.stored(stored)]

    def field(self, name: str) -> list[object]:
        """The values of one of digital-land's fields, with `-` or `_`. Exports leave an all-blank one out."""
        stored = next(filter(self._target.layer.column, _spellings(name)), None)
        return self.column(stored) if stored else [None] * len(self.entities)

    @cached_property
    def entities(self) -> list[BusinessId]:
        """The values of the contract's `id_column`, or else of `entity`."""
        target = self._target
        names = [spelt_as_in(target.layer, name) for name in target.layer_contract.id_columns or ["entity"]]
        batches = read_batches(self.connection, target.layer, id_columns=names, geometry=False)
        return [entity for batch in batches for entity in batch.ids(range(len(batch)))]

    @cached_property
    def organisation_entities(self) -> list[BusinessId]:
        """None for each if the layer does not say."""
        name = self._organisation_column
        return list(map(business_id, self.column(name))) if name else [None] * len(self.entities)

    @property
    def _organisation_column(self) -> str | None:
        return next((name for name in _ORGANISATION_COLUMNS if self._target.layer.column(name)), None)

    @cached_property
    def _by_organisation(self) -> dict[Hashable, list[int]]:
        spelt_as_in(self._target.layer, self._organisation_column or _ORGANISATION_COLUMNS[0])
        rows: dict[Hashable, list[int]] = {}
        for row, key in enumerate(keys_of(self.organisation_entities)):
            rows.setdefault(key, []).append(row)
        return rows

    def rows_of(self, organisation_entity: int | None) -> Ints:
        """The organisation's entities, or all."""
        if organisation_entity is None:
            return np.arange(len(self.entities))
        return np.array(self._by_organisation.get(key_of(organisation_entity), ()), np.int64)

    @cached_property
    def shapes(self) -> Shapes:
        """Each entity's geometry, made valid; None if it has none."""
        if self._target.layer.geometry is None:
            raise CannotJudge(f"{self._target.layer.name} has no geometry column")
        return np.concatenate([np.empty(0, object), *(_sound(one.geometries) for one in self._batches())])

    @cached_property
    def points(self) -> Shapes:
        """Each entity's `point`, or else its centroid."""
        points = [np.empty(0, object)]
        for batch, stated in self._with_points():
            points.append(np.where(stated.present, stated.shapes, shapely.centroid(_sound(batch.geometries))))
        return np.concatenate(points)

    @cached_property
    def has_location(self) -> Bools:
        places = (batch.geometries.present | stated.present for batch, stated in self._with_points())
        return np.concatenate([np.empty(0, bool), *places])

    def related(self, relation: str, boundary: int) -> Ints:
        """The entities that are `within`, `centroid_within` or that `intersects` one of the boundaries."""
        if relation not in self._related:
            self._related[relation] = self._relate(relation)
        rows, boundaries = self._related[relation]
        return rows[slice(*boundaries.searchsorted([boundary, boundary + 1]))]

    def _relate(self, relation: str) -> tuple[Ints, Ints]:
        """All boundaries in one pass, since there is usually a row for each."""
        test, centroids = (
            Test.MEETS if relation == "intersects" else Test.WITHIN,
            relation == "centroid_within",
        )
        found, start = [np.empty((2, 0), np.int64)], 0
        for batch, points in self._with_points():
            by_point = points.present if centroids else ~batch.geometries.present
            for geometries, chosen in ((batch.geometries, ~by_point), (points, by_point)):
                rows = rows_with_bounds(geometries)
                ours, theirs = self.boundaries.pairs(
                    geometries, rows[chosen[rows]], test, centroids=centroids
                )
                found.append(np.array([start + ours, theirs]))
            start += len(batch)
        pairs = np.concatenate(found, axis=1)
        ours, theirs = pairs[:, np.lexsort(pairs)]
        return ours, theirs

    def _with_points(self) -> Iterator[tuple[Batch, Geometries]]:
        layer = self._target.layer
        column = layer.column("point")
        if layer.geometry is None:
            raise CannotJudge(f"{layer.name} has no geometry column")
        for batch in self._batches(*([column.name] if column else [])):
            yield (
                batch,
                self._stated_points(batch, column.name) if column else Geometries([None] * len(batch)),
            )

    def _stated_points(self, batch: Batch, column: str) -> Geometries:
        texts = [None if cell is None else str(cell).strip() or None for cell in batch.stored(column)]
        points = shapely.from_wkt(np.array(texts, dtype=object), on_invalid="ignore")
        for row in np.flatnonzero(shapely.get_type_id(points) != 0).tolist():
            if texts[row]:
                raise CannotJudge(
                    f"the {column} of fid {batch.fids[row]} is {show(texts[row])}, not a WKT point"
                )
        # digital-land writes this column in WGS 84, and tools that reproject a layer leave it so.
        crs, in_degrees = self._target.layer.crs.proj, (np.abs(shapely.bounds(points)) <= 180).all(axis=1)
        if crs and crs.is_projected and in_degrees.any():
            points[in_degrees] = transformed(points[in_degrees], pyproj.CRS(4326), crs)
        return Geometries.from_shapes(points)

    @cached_property
    def _features(self) -> tuple[Ints, np.ndarray, dict[Hashable, int]]:
        parts = [(batch.fids, batch.geometries.centres) for batch in self._batches()]
        fids = np.concatenate([np.empty(0, np.int64), *(fids for fids, _ in parts)])
        centres = np.concatenate([np.empty((0, 2)), *(centres for _, centres in parts)])
        return fids, centres, {key: row for row, key in enumerate(keys_of(self.entities))}

    def finding(self, row: int, message: str) -> Finding:
        fids, centres, _ = self._features
        x, y = centres[row].tolist()
        return Finding(message, int(fids[row]), self.entities[row], (x, y) if np.isfinite(x + y) else None)

    def findings_for(self, entities: Iterable[object], message: str) -> list[Finding]:
        rows = ((entity, self._features[2].get(key_of(business_id(entity)))) for entity in entities)
        return [
            Finding(f"{show(entity)}: {message}", id=business_id(entity))
            if row is None
            else self.finding(row, message)
            for entity, row in rows
        ]


def _spellings(field: str) -> tuple[str, str]:
    return field.replace("-", "_"), field.replace("_", "-")


def _sound(geometries: Geometries) -> Shapes:
    shapes, rows = np.full(len(geometries), None, dtype=object), rows_with_bounds(geometries)
    shapes[rows] = valid_shapes(geometries, rows)
    return shapes


def _attempt(load: Callable[[], T]) -> T | str:
    """A layer that cannot be used stops only the operations that ask for it."""
    try:
        return load()
    except Exception as error:
        return str(error) or repr(error)


def _or_raise(loaded: T | str) -> T:
    if isinstance(loaded, str):
        raise CannotJudge(loaded)
    return loaded


def _load_boundaries(target: Target, settings: Spreadsheet) -> Boundaries:
    if (other := settings.boundaries) is None or target.layer.geometry is None:
        raise CannotJudge(
            f"{target.layer.name} has no geometry column" if other else "there are no boundaries"
        )
    column = other.column or "reference"
    rows = read_other(target, other, [column], geometry=True)
    return Boundaries(target, other, rows, keys_of(rows.cells[column]), merge=True)


def _load_active(target: Target, settings: Spreadsheet) -> Active:
    if (other := settings.active_entities) is None:
        raise CannotJudge("there are no active_entities")
    column = other.column or "entity"
    cells = read_other(target, other, [column], optional=_ORGANISATION_COLUMNS).cells
    whose = [cells[name] for name in _ORGANISATION_COLUMNS if name in cells][:1]
    return Active(frozenset(keys_of(cells[column], *whose)) - {None}, bool(whose))


def _load_timetable(target: Target, settings: Spreadsheet) -> list[tuple[Hashable, object, object]] | None:
    delivered = (
        OtherLayer(layer=name)
        for name in _spellings("plan-timetable")
        if target.package.catalogue.layer(name)
    )
    if (other := settings.plan_timetable or next(delivered, None)) is None:
        return None
    column, optional = other.column or "plan", [*_spellings("plan-event"), *_spellings("actual-date")]
    read = read_other(target, other, [column], optional=optional).cells
    cells = {name.replace("_", "-"): values for name, values in read.items()}
    if not {"plan-event", "actual-date"} <= cells.keys():
        raise CannotJudge(f"{other} cannot be used: it needs the columns plan-event and actual-date")
    return list(zip(keys_of(read[column]), cells["plan-event"], cells["actual-date"], strict=True))
