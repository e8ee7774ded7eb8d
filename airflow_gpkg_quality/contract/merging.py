"""Lay one part of a contract over another, key by key, as `extends` and `every_layer` do."""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Mapping as AnyMapping
from inspect import isclass
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from airflow_gpkg_quality.contract.document import Mapping, Sequence
from airflow_gpkg_quality.contract.setting import Options

# A mapping with one of these says what the rule's value is, so it cannot be options for an inherited one.
_GIVES_A_VALUE = {"value", "file", "layer", "to"}
_RIVALS = {"mostly": "max_count", "max_count": "mostly"}


def copied(mapping: AnyMapping[str, Any], without: frozenset[str] = frozenset()) -> Mapping:
    """Make a shallow copy that still knows the line of each entry."""
    copy = Mapping()
    copy.update({key: value for key, value in mapping.items() if key not in without})
    copy.places.update(getattr(mapping, "places", {}))
    return copy


def joined(*lists: list[Any]) -> Sequence:
    """Join lists into one that still knows the line of each entry."""
    both = Sequence()
    for part in lists:
        both.places.update({len(both) + at: place for at, place in getattr(part, "places", {}).items()})
        both += part
    return both


def merged(base: AnyMapping[str, Any], overlay: AnyMapping[str, Any]) -> Mapping:
    """Merge mappings key by key, and add up waivers. Any other value replaces the base's."""
    result = copied(base)
    spellings = {key.casefold(): key for key in base}
    for written, value in overlay.items():
        key = spellings.pop(written.casefold(), written)
        inherited = result.get(key)
        if isinstance(value, dict) and isinstance(inherited, dict):
            value = merged(inherited, value)
        elif isinstance(value, dict) and _is_bare_value(inherited) and not value.keys() & _GIVES_A_VALUE:
            value = merged(_as_value(inherited, result.places.get(key)), value)
            if key in result.places:
                value.places["value"] = result.places[key]
        elif key == "waivers" and isinstance(value, list) and isinstance(inherited, list):
            value = joined(inherited, value)
        elif key in _RIVALS and _RIVALS[key] not in overlay and not isinstance(value, dict | None):
            result.pop(_RIVALS[key], None)
        result[key] = value
        if place := getattr(overlay, "places", {}).get(written):
            result.places[key] = place
    return result


def _as_value(bare: object, place: str | None) -> Mapping:
    """Write a bare value out in full. It keeps its place, since a file that it names lies beside that."""
    setting = copied({"value": bare})
    if place:
        setting.places["value"] = place
    return setting


def _is_bare_value(inherited: object) -> bool:
    several_rules = isinstance(inherited, list) and any(isinstance(one, dict) for one in inherited)
    return inherited is not None and not several_rules


def without_idle_rules(written: AnyMapping[str, Any], shape: Any, *, bare_options: bool = False) -> Mapping:
    """Leave out the rules that are set to `false` although they take a value, such as `crs: false`.

    `shape` is the type of what is written. With `bare_options`, so does a rule with options and no value.
    """
    kept = copied(written)
    for key, value in written.items():
        inner = _shape_under(shape, key)
        if inner is None:
            continue
        if (_is_false(value) and not _can_be_false(inner)) or (bare_options and _lacks_value(value, inner)):
            del kept[key]
        elif isinstance(value, dict) and not _models(inner, Options):
            kept[key] = without_idle_rules(value, inner, bare_options=bare_options)
    return kept


def _alternatives(shape: Any) -> Iterator[Any]:
    """Give the types that a value of this type may have, looking through unions, lists and annotations."""
    if get_args(shape) and get_origin(shape) is not dict:
        for member in get_args(shape):
            yield from _alternatives(member)
    else:
        yield shape


def _models(shape: Any, base: type[BaseModel] = BaseModel) -> list[type[BaseModel]]:
    return [one for one in _alternatives(shape) if isclass(one) and issubclass(one, base)]


def _shape_under(shape: Any, key: str) -> Any:
    for model in _models(shape):
        for name, field in model.model_fields.items():
            if key in (name, field.alias):
                return field.annotation
    return next((get_args(one)[1] for one in _alternatives(shape) if get_origin(one) is dict), None)


def _is_false(value: object) -> bool:
    bare = value.get("value") if isinstance(value, dict) else value
    return isinstance(bare, str | bool) and str(bare).casefold() == "false"


def _can_be_false(shape: Any) -> bool:
    shapes = (shape, _shape_under(shape, "value") if _models(shape) else None)
    return any(one is bool for each in shapes for one in _alternatives(each))


def _lacks_value(value: object, shape: Any) -> bool:
    needs_one = any(f.is_required() for rule in _models(shape, Options) for f in rule.model_fields.values())
    return needs_one and isinstance(value, dict) and value.keys() <= Options.model_fields.keys()
