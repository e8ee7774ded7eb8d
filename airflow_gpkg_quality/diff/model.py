"""The differences between two GeoPackages."""

from __future__ import annotations

from typing import Literal

from airflow_gpkg_quality.findings import BusinessId
from airflow_gpkg_quality.manifest import Stored

Change = Literal["added", "removed", "changed"]
MatchedBy = Literal["id", "fid", "tile", "content"]


class FeatureChange(Stored):
    """One feature that was added, removed or changed."""

    change: Change
    # The value by which features were matched.
    id: BusinessId
    old_fid: int | None
    new_fid: int | None
    geometry: bool = False
    # The old and the new value of each column that changed.
    attributes: dict[str, tuple[BusinessId, BusinessId]] = {}


class SchemaChange(Stored):
    """One change to what a layer declares. An added column has no `old`, and a removed one no `new`."""

    subject: Literal["column", "crs", "geometry_type", "data_type"]
    column: str | None = None
    old: str | None
    new: str | None


class Identity(Stored):
    """How many of one file's rows have a NULL id, and how many share their id with another."""

    null: int = 0
    duplicated: int = 0


class LayerDiff(Stored):
    """What changed in one layer. The counts are complete even if `features` is cut short."""

    name: str
    status: Literal["added", "removed", "changed", "unchanged", "unreadable"]
    matched_by: MatchedBy | None = None
    id_column: str | None = None
    old_count: int | None = None
    new_count: int | None = None
    schema_changes: list[SchemaChange] = []
    added: int = 0
    removed: int = 0
    changed: int = 0
    # A feature in which both changed counts in each.
    attributes_changed: int = 0
    geometry_changed: int = 0
    unchanged: int = 0
    # How many features changed in each column.
    columns_changed: dict[str, int] = {}
    old_ids: Identity = Identity()
    new_ids: Identity = Identity()
    notes: list[str] = []
    features: list[FeatureChange] = []


class Diff(Stored):
    format: Literal[1] = 1
    old: str
    new: str
    identical: bool
    layers: list[LayerDiff]

    def layer(self, name: str) -> LayerDiff:
        return {layer.name: layer for layer in self.layers}[name]
