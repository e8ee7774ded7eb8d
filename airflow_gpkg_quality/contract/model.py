"""A contract: what a file must be for it to be published."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, field_validator

from airflow_gpkg_quality.contract.columns import ColumnContract, as_pair, ordered
from airflow_gpkg_quality.contract.drift import DriftKeys, DriftLayerKeys
from airflow_gpkg_quality.contract.geometry import CrsSetting, GeometryContract, GeometryTypeSetting
from airflow_gpkg_quality.contract.gx import GxLayerKeys
from airflow_gpkg_quality.contract.relations import RelationKeys, RelationLayerKeys
from airflow_gpkg_quality.contract.setting import Section, Setting, Switch, WholeSwitch
from airflow_gpkg_quality.contract.sql import as_query
from airflow_gpkg_quality.contract.topology import TopologyKeys, TopologyLayerKeys
from airflow_gpkg_quality.contract.waivers import WaiverKeys, WaiverLayerKeys
from airflow_gpkg_quality.storage import Address

T = TypeVar("T")
Count = Annotated[int, Field(ge=0)] | None


def _count_range(written: object) -> object:
    return as_pair([written, written] if isinstance(written, int | str) else written)


def _distinct_names(named: dict[str, T]) -> dict[str, T]:
    seen: dict[str, str] = {}
    for name in named:
        if (first := seen.setdefault(name.casefold(), name)) != name:
            raise ValueError(f"{name!r} repeats {first!r}: names do not differ by letter case")
    return named


def named(entries: Mapping[str, T], name: str) -> T | None:
    """The entry for a layer or column, in any letter case."""
    folded = name.casefold()
    return next((entry for key, entry in entries.items() if key.casefold() == folded), None)


class SqlSetting(Setting[Annotated[str, AfterValidator(as_query)]]):
    timeout_s: Annotated[float, Field(gt=0, le=86_400)] | None = None


class Permission(WholeSwitch):
    """`false` forbids something, so here it turns a rule on."""

    value: bool = False

    @property
    def is_off(self) -> bool:
        return False


class LayerContract(TopologyLayerKeys, DriftLayerKeys, GxLayerKeys, RelationLayerKeys, WaiverLayerKeys):
    description: str | None = None
    required: bool = True
    crs: CrsSetting | None = None
    geometry_type: GeometryTypeSetting | None = None
    feature_count: (
        Setting[Annotated[tuple[Count, Count], BeforeValidator(_count_range), AfterValidator(ordered)]] | None
    ) = None
    cached_count: WholeSwitch | None = None
    id_column: str | None = None
    change_column: str | None = None
    columns: Annotated[dict[str, ColumnContract], AfterValidator(_distinct_names)] = {}
    other_columns: Permission | None = None
    foreign_keys: Switch | None = None
    geometry: GeometryContract = Field(default_factory=lambda: GeometryContract.model_construct())
    sql: dict[str, SqlSetting] = {}

    @property
    def expects_geometry(self) -> bool:
        return bool(
            self.geometry_type or self.geometry.model_fields_set or getattr(self, "layer_class", None)
        )


class FileContract(Section):
    conformance: WholeSwitch | None = None
    sidecar: WholeSwitch | None = None
    foreign_keys: WholeSwitch | None = None


class Contract(TopologyKeys, DriftKeys, RelationKeys, WaiverKeys):
    name: Annotated[str, Field(min_length=1, max_length=100)]
    version: int | str = 1
    description: str | None = None
    # Who hears of a failure: an address that notifiers can use.
    steward: str | None = None
    file: FileContract = Field(default_factory=lambda: FileContract.model_construct())
    layers: Annotated[dict[str, LayerContract], AfterValidator(_distinct_names)] = {}
    other_layers: Permission | None = None

    # The YAML files that it was read from: its own, its bases and its waivers.
    _documents: tuple[Address, ...] = PrivateAttr(default=())

    @field_validator("version", mode="before")
    @classmethod
    def _whole_number_if_possible(cls, written: Any) -> int | str:
        return int(written) if str(written).isdecimal() else str(written)

    @property
    def title(self) -> str:
        """What runs and suites are called, such as `parcels_v3`."""
        return f"{self.name}_v{self.version}"

    @property
    def sha256(self) -> str:
        """Of the meaning, so comments and layout do not change it."""
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()

    def prepared(self) -> Contract:
        """The contract as it is run, with what its extensions read and build. Raises `ContractError`."""
        return self

    def layer(self, name: str) -> LayerContract:
        """What the contract says of a layer, which may be nothing."""
        return named(self.layers, name) or LayerContract.model_construct()


def no_contract() -> Contract:
    """Stands in when the user gave none: every rule has its default."""
    return Contract.model_construct(name="")
