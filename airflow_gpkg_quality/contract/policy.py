"""`every_layer`: which layers each of its entries chooses, and what a layer inherits from them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from functools import reduce
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from airflow_gpkg_quality.contract.document import Mapping, Sequence
from airflow_gpkg_quality.contract.drift import LayerDrift
from airflow_gpkg_quality.contract.merging import copied, merged, without_idle_rules
from airflow_gpkg_quality.contract.setting import Section, as_list, one_of
from airflow_gpkg_quality.contract.sql import Pattern
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.types import geometry_type, is_kind_of

_GEOMETRY_KINDS = {
    "points": ("Point", "MultiPoint"),
    "lines": ("Curve", "MultiCurve"),
    "polygons": ("Surface", "MultiSurface"),
}
KINDS = ("features", "attributes", "tiles", *_GEOMETRY_KINDS)
# A layer without geometry does not inherit these.
GEOMETRY_KEYS = frozenset(
    {"crs", "geometry_type", "geometry", "class", "tolerance_m", "topology", "nodes", "relations", "counts"}
)
# All that a tile layer inherits from an entry that does not ask for tiles.
_TILE_KEYS = frozenset({"crs", "required", "drift"})

Kinds = frozenset[str]
FEATURES: Kinds = frozenset({"features"})


def kinds_of(layer: Layer) -> Kinds:
    """Say which of `KINDS` a layer is. One with geometry is also of the kind of its declared type."""
    if layer.is_tiles:
        return frozenset({"tiles"})
    if layer.geometry is None:
        return FEATURES if layer.data_type == "features" else frozenset({"attributes"})
    declared = geometry_type(layer.geometry.type_name)
    families = _GEOMETRY_KINDS.items()
    return FEATURES | {kind for kind, types in families if any(is_kind_of(declared, one) for one in types)}


class LayerChoice(Section):
    """The keys that choose layers. Without them, all layers are chosen."""

    kind: Annotated[
        tuple[Annotated[str, one_of(*KINDS)], ...], BeforeValidator(as_list), Field(min_length=1)
    ] = ()
    name_pattern: Pattern | None = None

    def chooses(self, name: str, kinds: Iterable[str]) -> bool:
        of_kind = not self.kind or not set(self.kind).isdisjoint(kinds)
        return of_kind and re.search(self.name_pattern or "", name, re.IGNORECASE) is not None


_CHOICE_KEYS = frozenset(LayerChoice.model_fields)


class Policy:
    """The entries of `every_layer` and the layers that override them, as they were written.

    They are merged before they are validated, because an override may give an option and inherit the value.
    """

    def __init__(self, entries: Sequence, layers: dict[str, Any], layer_model: type[Section]) -> None:
        self._entries, self._layer_model = entries, layer_model
        self._choices = [_choice(entry) for entry in entries]
        self._own = {name.casefold(): keys or {} for name, keys in layers.items()}

    def keys_of(self, name: str, kinds: Kinds | None) -> Mapping:
        """Merge what applies to a layer. Without `kinds`, it has geometry if its own keys say so."""
        own = self._own.get(name.casefold(), {})
        if kinds is None:
            kinds = FEATURES if GEOMETRY_KEYS & own.keys() else frozenset()
        inherited = [
            copied(entry, without=_not_inherited(entry, choice, kinds))
            for entry, choice in zip(self._entries, self._choices, strict=True)
            if choice.chooses(name, kinds)
        ]
        return self._merged([*inherited, own], bare_options=True)

    def widest_layer(self, name: str) -> Mapping:
        """Merge all that could apply to a named layer, whatever its kind, so that it can be validated."""
        chosen = zip(self._entries, self._choices, strict=True)
        inherited = [copied(entry, _CHOICE_KEYS) for entry, choice in chosen if choice.chooses(name, KINDS)]
        return self._merged([*inherited, self._own[name.casefold()]])

    def widest_entries(self) -> Sequence:
        """Merge each entry with all before it, so that it can be validated."""
        entries = Sequence()
        entries.places = self._entries.places
        for position, entry in enumerate(self._entries):
            entries.append(
                self._merged([*(copied(e, _CHOICE_KEYS) for e in self._entries[:position]), entry])
            )
        return entries

    def outline(self) -> str:
        """Give the keys that each part states. With the validated values, they say who inherits what."""
        own = {name: copied(keys, frozenset({"waivers"})) for name, keys in self._own.items()}
        return json.dumps([*map(_key_tree, self._entries), _key_tree(own)], sort_keys=True)

    def _merged(self, parts: list[dict[str, Any]], *, bare_options: bool = False) -> Mapping:
        keys = reduce(merged, map(_written_out, parts), Mapping())
        return without_idle_rules(keys, self._layer_model, bare_options=bare_options)


def _choice(entry: dict[str, Any]) -> LayerChoice:
    try:
        return LayerChoice.model_validate({key: entry[key] for key in _CHOICE_KEYS & entry.keys()})
    except ValidationError:
        return LayerChoice()  # Validating the contract reports the mistake, with its line.


def _key_tree(part: object) -> dict[str, Any]:
    return {key.casefold(): _key_tree(value) for key, value in part.items()} if isinstance(part, dict) else {}


def _not_inherited(entry: dict[str, Any], choice: LayerChoice, kinds: Kinds) -> frozenset[str]:
    if "features" in kinds:
        return _CHOICE_KEYS
    if "tiles" not in kinds:
        return _CHOICE_KEYS | GEOMETRY_KEYS
    return _CHOICE_KEYS | ((GEOMETRY_KEYS if choice.kind else frozenset(entry)) - _TILE_KEYS)


def _written_out(keys: dict[str, Any]) -> Mapping:
    """Turn shorthand into mappings where it would otherwise replace all that is inherited."""
    full = copied(keys)
    if "geometry" in full and full["geometry"] is None:
        full["geometry"] = {}
    if "drift" in full:
        full["drift"] = LayerDrift.from_shorthand(full["drift"])
    if isinstance(full.get("columns"), dict):
        full["columns"] = copied(full["columns"])
        full["columns"].update({name: {} for name, rules in keys["columns"].items() if rules is None})
    return full
