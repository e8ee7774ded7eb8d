"""A contract: what a file must be for it to be published."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, NoReturn, Self, TypeVar, cast

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, create_model, field_validator

from airflow_gpkg_quality.contract.columns import ColumnContract
from airflow_gpkg_quality.contract.drift import DriftKeys, DriftLayerKeys
from airflow_gpkg_quality.contract.extensions import (
    COLUMNS,
    Extension,
    SettingError,
    installed_names,
    load_extension,
    unusable,
)
from airflow_gpkg_quality.contract.files import NamesFiles
from airflow_gpkg_quality.contract.geometry import CrsSetting, GeometryContract, GeometryTypeSetting
from airflow_gpkg_quality.contract.keys import ColumnName, UniqueKeys
from airflow_gpkg_quality.contract.names import NameRules
from airflow_gpkg_quality.contract.origin import Origin, Path
from airflow_gpkg_quality.contract.policy import Kinds, LayerChoice, Policy, kinds_of
from airflow_gpkg_quality.contract.queries import FileSqlSetting, SqlSetting
from airflow_gpkg_quality.contract.ranges import CountRange
from airflow_gpkg_quality.contract.relations import RelationLayerKeys
from airflow_gpkg_quality.contract.setting import (
    OneOrMore,
    Section,
    Setting,
    Switch,
    WholeSwitch,
    as_list,
    each_of,
)
from airflow_gpkg_quality.contract.topology import TopologyKeys, TopologyLayerKeys
from airflow_gpkg_quality.contract.waivers import WaiverKeys, WaiverLayerKeys
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.storage import Address

T = TypeVar("T")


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


class Permission(WholeSwitch):
    """`false` forbids something, so here it turns a rule on."""

    value: bool = False

    @property
    def is_off(self) -> bool:
        return False


class LayerContract(TopologyLayerKeys, DriftLayerKeys, RelationLayerKeys, WaiverLayerKeys):
    """What a contract says of one layer."""

    extension_prefix: ClassVar[str | None] = ""

    description: str | None = None
    required: bool = True
    crs: CrsSetting | None = None
    geometry_type: GeometryTypeSetting | None = None
    feature_count: Setting[CountRange] | None = None
    cached_count: WholeSwitch | None = None
    id_column: OneOrMore[ColumnName] | None = None
    unique: UniqueKeys = ()
    change_column: str | None = None
    columns: Annotated[dict[str, ColumnContract], AfterValidator(_distinct_names)] = {}
    other_columns: Permission | None = None
    foreign_keys: Switch | None = None
    geometry: GeometryContract = Field(default_factory=lambda: GeometryContract.model_construct())
    sql: dict[str, SqlSetting] = {}

    @property
    def id_columns(self) -> tuple[str, ...]:
        return each_of(self.id_column)

    @property
    def key_columns(self) -> tuple[str, ...]:
        """The columns that `id_column` and `unique` name."""
        return (*self.id_columns, *(name for key in self.unique for name in key.value))

    @property
    def expects_geometry(self) -> bool:
        return bool(
            self.geometry_type or self.geometry.model_fields_set or getattr(self, "layer_class", None)
        )


class LayerDefaults(LayerContract, LayerChoice):
    """An entry of `every_layer`: the keys of a layer, and those that choose the layers that inherit them."""

    @field_validator("waivers")
    @classmethod
    def _refuse_waivers(cls, _: object) -> NoReturn:
        raise ValueError("a waiver is for a finding in one layer; put it under that layer, or at the top")


class FileContract(Section):
    conformance: WholeSwitch | None = None
    sidecar: WholeSwitch | None = None
    foreign_keys: WholeSwitch | None = None


class Contract(TopologyKeys, DriftKeys, WaiverKeys, NamesFiles):
    """What a file must be for it to be published."""

    # The extensions whose keys it uses, by name, and the class of its layers, which has those keys.
    extensions: ClassVar[Mapping[str, Extension]] = {}
    layer_model: ClassVar[type[LayerContract]] = LayerContract

    name: Annotated[str, Field(min_length=1, max_length=100)]
    version: int | str = 1
    description: str | None = None
    # Who hears of a failure: an address that notifiers can use.
    steward: str | None = None
    file: FileContract = Field(default_factory=lambda: FileContract.model_construct())
    every_layer: Annotated[tuple[LayerDefaults, ...], BeforeValidator(as_list)] = ()
    # With `every_layer`, ask `layer` for the keys that apply to one of these.
    layers: Annotated[dict[str, LayerContract], AfterValidator(_distinct_names)] = {}
    other_layers: Permission | None = None
    layer_names: NameRules | None = None
    column_names: NameRules | None = None
    views: Permission | None = None
    sql: dict[str, FileSqlSetting] = {}

    # The YAML files that it was read from: its own, its bases and its waivers.
    _documents: tuple[Address, ...] = PrivateAttr(default=())
    # The file and the variables that it was loaded with, unless it was a mapping.
    _source: tuple[Address, dict[str, Any]] | None = PrivateAttr(default=None)
    # Kept for extensions and `every_layer`, whose mistakes may show later and need their lines.
    _origin: Origin | None = PrivateAttr(default=None)
    _policy: Policy | None = PrivateAttr(default=None)
    _is_prepared: bool = PrivateAttr(default=False)
    # Set by `for_layers`: the keys of each layer of one file, with all that it inherits.
    _of_file: dict[str, LayerContract] = PrivateAttr(default_factory=dict)

    @field_validator("version", mode="before")
    @classmethod
    def _whole_number_if_possible(cls, written: Any) -> int | str:
        return int(written) if str(written).isdecimal() else str(written)

    @property
    def source(self) -> tuple[Address, dict[str, Any]] | None:
        return self._source

    @property
    def title(self) -> str:
        """What runs and suites are called, such as `parcels_v3`."""
        return f"{self.name}_v{self.version}"

    @property
    def sha256(self) -> str:
        """The hash of what the prepared contract means, so comments and layout do not change it."""
        meaning = self.prepared().model_dump_json(exclude_defaults=True)
        return hashlib.sha256(
            (meaning + (self._policy.outline() if self._policy else "")).encode()
        ).hexdigest()

    def prepared(self) -> Self:
        """The contract as it is run, once its extensions have read the files and code that it names.

        Raises `ContractError`. A check starts with this, so that nothing is judged by half of the rules.
        """
        if self._is_prepared or self._origin is None:
            return self
        every_layer = tuple(
            self._prepared(entry, "every_layer", self._origin, ("every_layer", position))
            for position, entry in enumerate(self.every_layer)
        )
        layers = {
            name: self._prepared(layer, name, self._origin, ("layers", name))
            for name, layer in self.layers.items()
        }
        prepared = self.model_copy(update={"layers": layers, "every_layer": every_layer})
        prepared._is_prepared = True
        return prepared

    def _prepared(self, layer: LayerContract, name: str, origin: Origin, path: Path) -> LayerContract:
        changes = {}
        for key, extension in self.extensions.items():
            if extension.prepare and (settings := getattr(layer, key)) != extension.default:
                try:
                    changes[key] = extension.prepare(settings, name)
                except* SettingError as group:
                    errors = cast(tuple[SettingError, ...], group.exceptions)
                    raise origin.refusal(((*path, key, *one.path), (), str(one)) for one in errors) from None
        return layer.model_copy(update=changes)

    def files(self) -> Iterator[tuple[str, Address]]:
        return (("contract", file) for file in self._documents)

    def for_layers(self, layers: Iterable[Layer]) -> Self:
        """The contract as it applies to a file with these layers, whose kinds decide what each inherits."""
        if self._policy is None:
            return self
        bound = self.model_copy()
        bound._of_file = {
            one.name: self.layer_model.model_construct()
            if one.is_housekeeping and named(self.layers, one.name) is None
            else self.layer(one.name, kinds_of(one))
            for one in layers
        }
        return bound

    def layer(self, name: str, kinds: Kinds | None = None) -> LayerContract:
        """What the contract says of a layer, which may be nothing. `kinds` is for one that no file shows."""
        if self._policy is None or self._origin is None:
            return named(self.layers, name) or self.layer_model.model_construct()
        if of_file := self._of_file.get(name) or named(self._of_file, name):
            return of_file
        origin = Origin({"layers": {name: self._policy.keys_of(name, kinds)}}, self._origin.address)
        layer = origin.validate(self.layer_model, "layers", name)
        return self._prepared(layer, name, origin, ("layers", name)) if self._is_prepared else layer

    def all_layers(self) -> dict[str, LayerContract]:
        """The keys of each layer that the contract names and, after `for_layers`, of the file's others."""
        unnamed = (name for name in self._of_file if named(self.layers, name) is None)
        return {name: self.layer(name) for name in (*self.layers, *unnamed)}


BUILT_IN_KEYS = {
    *LayerContract.model_fields,
    *LayerDefaults.spellings(),
    *(COLUMNS + key for key in ColumnContract.spellings()),
}


def extension_names() -> frozenset[str]:
    """The names of the installed extensions. Raises `ContractError` if a built-in key has one of them."""
    names = frozenset(installed_names())
    if taken := names & BUILT_IN_KEYS:
        raise unusable(min(taken), "a built-in key has that name")
    return names


@cache
def contract_model(names: frozenset[str]) -> type[Contract]:
    """The class of a contract whose layers and columns also have the keys of these extensions."""
    if not names:
        return Contract
    extensions = {name: load_extension(name) for name in sorted(names)}
    of_layer: dict[str, Any] = {}
    of_column: dict[str, Any] = {}
    # The order of the fields is part of stored hashes: after the relations' keys, and from z to a.
    for name, one in reversed(extensions.items()):
        field = (one.settings | None if one.default is None else one.settings), one.default
        (of_column if name.startswith(COLUMNS) else of_layer)[name.removeprefix(COLUMNS)] = field
    column = create_model("ColumnContract", __base__=ColumnContract, **of_column)
    added = create_model("ExtensionKeys", __base__=RelationLayerKeys, **of_layer)
    layer = create_model("LayerContract", __base__=(LayerContract, added), columns=_by_name(column))
    defaults: Any = create_model("LayerDefaults", __base__=(layer, LayerDefaults))
    every_layer: Any = Annotated[tuple[defaults, ...], BeforeValidator(as_list)], ()
    model = create_model("Contract", __base__=Contract, every_layer=every_layer, layers=_by_name(layer))
    model.extensions, model.layer_model = extensions, cast(type[LayerContract], layer)
    return model


def _by_name(section: Any) -> Any:
    return Annotated[dict[str, section], AfterValidator(_distinct_names)], {}


def no_contract() -> Contract:
    """Stands in when the user gave none: every rule has its default."""
    return Contract.model_construct(name="")
