"""The layers and columns that a GeoPackage says it holds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.geopackage.housekeeping import is_housekeeping_name
from airflow_gpkg_quality.geopackage.identifiers import fold
from airflow_gpkg_quality.geopackage.types import TILE_DATA_TYPES, ColumnType, column_type


@dataclass(frozen=True)
class Column:
    """A column as its table declares it. `declared` is the type as written, and `type` what that means."""

    name: str
    declared: str
    not_null: bool = False
    primary_key: bool = False
    generated: bool = False

    @property
    def type(self) -> ColumnType | None:
        return column_type(self.declared)


@dataclass(frozen=True)
class GeometryColumn:
    """A row of `gpkg_geometry_columns`. For `z` and `m`, 0 is prohibited, 1 mandatory and 2 optional."""

    name: str
    type_name: str = "GEOMETRY"
    srs_id: int | None = None
    z: int = 2
    m: int = 2


@dataclass(frozen=True)
class Layer:
    """A row of `gpkg_contents` with its table or view, or a table without one that GDAL shows even so."""

    name: str
    data_type: str = "features"
    is_view: bool = False
    # All but the geometry column.
    columns: tuple[Column, ...] = ()
    geometry: GeometryColumn | None = None
    # The column that holds the fid, if one does.
    fid_column: str | None = None
    # SQL for the fid. None if the rows have none, and are numbered from 1 as they come.
    fid_sql: str | None = None
    crs: Crs = field(default_factory=Crs)
    contents_srs_id: int | None = None
    declared_extent: tuple[float, float, float, float] | None = None
    cached_count: object = None
    # The R-tree's table, if it exists.
    rtree: str | None = None
    # Whether it has values that SQL makes up, which the size of the file does not bound.
    is_computed: bool = False
    # Why its rows cannot be read at all.
    fault: str | None = None
    # Whether gpkg_contents has a row for it.
    is_listed: bool = True
    # Whether an extension that the file registers keeps it for itself.
    is_of_extension: bool = False

    @property
    def is_tiles(self) -> bool:
        return self.data_type in TILE_DATA_TYPES

    @property
    def is_housekeeping(self) -> bool:
        """Whether an application keeps the layer for itself, as QGIS does with its styles."""
        return self.is_of_extension or is_housekeeping_name(self.name)

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return _by_name((column.name, column) for column in self.columns)

    def column(self, name: str) -> Column | None:
        """The column of that name, in any letter case."""
        return self._columns.get(name) or self._columns.get(name.casefold())

    def is_geometry_column(self, name: str) -> bool:
        return self.geometry is not None and self.geometry.name.casefold() == name.casefold()

    def lacks(self, name: str) -> str:
        """Say why `column` does not find this name."""
        if self.is_geometry_column(name):
            return f"{name!r} is the geometry column, whose rules go under geometry:"
        return f"column {name!r} is missing"


@dataclass(frozen=True)
class Catalogue:
    """The layers of a GeoPackage, and what else its own tables say about it."""

    layers: tuple[Layer, ...] = ()
    # Every table and view, and each trigger's SQL, by folded name.
    tables: frozenset[str] = frozenset()
    triggers: dict[str, str] = field(default_factory=dict)
    crs_by_id: dict[int, Crs] = field(default_factory=dict)
    free_bytes: int = 0
    # What GDAL lists from outside gpkg_contents but cannot be read, and why. These are not in `layers`.
    unreadable: dict[str, str] = field(default_factory=dict)
    # The folded names of the tables that NGA's extensions keep, layers or not.
    of_extensions: frozenset[str] = frozenset()
    # The tables whose definitions may hold a foreign key.
    referencing: tuple[str, ...] = ()

    @cached_property
    def _layers(self) -> dict[str, Layer]:
        return _by_name((layer.name, layer) for layer in self.layers)

    def layer(self, name: str) -> Layer | None:
        """The layer of that name, in any letter case."""
        return self._layers.get(name) or self._layers.get(name.casefold())

    def is_housekeeping(self, table: str) -> bool:
        """Whether an application or an extension keeps the table for itself, be it a layer or not."""
        if layer := self.layer(table):
            return layer.is_housekeeping
        return fold(table) in self.of_extensions or is_housekeeping_name(table)


def _by_name(named: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    exact = dict(named)
    return {name.casefold(): item for name, item in exact.items()} | exact
