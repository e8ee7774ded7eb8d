"""One rule's setting, from the contract's `drift` section and then the layer's."""

from __future__ import annotations

from typing import Any, TypeVar, cast

from airflow_gpkg_quality.contract.drift import Band, DriftSetting, LayerDrift
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.rules.base import Target

S = TypeVar("S", bound=DriftSetting)

_FIELD_SURVEY: dict[str, dict[str, Any]] = {
    "feature_count": {"shrink": 0.01, "grow": "any"},
    "size": {"shrink": 0.25, "grow": "any"},
    "extent": {"grow": "any"},
    "area": {"grow": "any"},
}


def setting_of(target: Target, name: str, kind: type[S]) -> S:
    """Only what the contract says is in its `model_fields_set`."""
    said: dict[str, Any] = {}
    watch, top, layer = False, target.contract.drift, target.layer_contract.drift
    if (
        top
        and top.enabled is False
        and layer
        and layer.enabled is None
        and (layer.watch or layer.field_survey)
    ):
        # These two name no rule, so they ask for all of them.
        top = top.model_copy(update={"enabled": None})
    for section in filter(None, (top, layer)):
        watch = watch if section.watch is None else section.watch
        _apply(section, name, said)
    if watch and said.get("severity") is not Severity.RECORD:
        said["severity"] = Severity.WARNING
    own = {key: value for key, value in said.items() if key in kind.model_fields}
    return cast(S, kind.model_construct(**own))


def is_stated(name: str, band: Band, *, rising: bool) -> bool:
    """Whether the contract gives this side's width. It is then taken at its word, with no allowances."""
    side = "grow" if rising else "shrink"
    width = getattr(band, side)
    return not isinstance(band.value, bool) if width is None else width != _FIELD_SURVEY[name].get(side)


def _apply(section: LayerDrift, name: str, said: dict[str, Any]) -> None:
    if section.enabled is False or (section.enabled and said.get("value") is False):
        said["value"] = section.enabled
    said |= section.model_dump(include={"against", "window"}, exclude_none=True)
    aggregator = _FIELD_SURVEY.get(name, {})
    if section.field_survey:
        said |= aggregator
    elif section.field_survey is False:
        for side in [side for side in aggregator if said.get(side) == aggregator[side]]:
            del said[side]
    own: DriftSetting | None = getattr(section, "schema_" if name == "schema" else name, None)
    if own is None:
        return
    written = {key: getattr(own, key) for key in own.model_fields_set}
    if said.get("value") is False:
        del said["value"]
    if not isinstance(written.get("value", True), bool):
        # A new width replaces the sides that it inherits, but a survey may still grow.
        said.pop("shrink", None)
        if not section.field_survey:
            said.pop("grow", None)
    said |= written
