"""Which rules apply to a file, and which of them cannot run because something they need has failed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.geopackage.catalogue import GeometryColumn, Layer
from airflow_gpkg_quality.results import Record, Status, record_key
from airflow_gpkg_quality.rules.base import Phase, Rule, Target


@dataclass(frozen=True)
class Skip:
    reason: str
    # The key of the failed record that is to blame, if one is.
    cause: str | None = None


def layer_targets(file: Target) -> Iterator[Target]:
    """One for each layer of the file, and then for each that the contract names in vain."""
    catalogue = file.package.catalogue
    missing = [Layer(name, fault="is missing") for name in file.contract.layers if not catalogue.layer(name)]
    for layer in (*catalogue.layers, *missing):
        yield replace(file, layer=layer, layer_contract=file.contract.layer(layer.name))


def plan_rules(target: Target, kinds: Iterable[type[Rule]], *, about_file: bool) -> list[Rule]:
    layer = target.layer
    expects_geometry = layer.data_type == "features" or target.layer_contract.expects_geometry
    if layer.geometry is None and expects_geometry and not about_file:
        # Plan as if it were there, so that its rules are seen to be skipped.
        target = replace(target, layer=replace(layer, geometry=GeometryColumn("geom")))
    return [rule for kind in kinds if kind.about_file == about_file for rule in kind.plan(target)]


def reason_to_skip(rule: Rule, layer: Layer, records: dict[str, Record]) -> Skip | None:
    """`layer` is as the file has it, and `records` are those judged so far."""
    if rule.options.is_off:
        return Skip("the contract switches it off")
    if rule.target.package.damage:
        return None if rule.id == "file.readable" else Skip("the file cannot be read", "file.readable")
    if rule.about_file:
        return None
    if layer.fault:
        optional = not rule.target.layer_contract.required and not rule.target.package.catalogue.layer(
            layer.name
        )
        return Skip(f"the layer {layer.fault}", None if optional else "file.layers")
    if rule.needs_geometry and layer.geometry is None and rule.target.layer.geometry:
        return Skip("the layer has no geometry column", "file.layers")
    for column in (
        *rule.needs_columns,
        *(name for aggregator in rule.aggregators for name in aggregator.columns),
    ):
        if layer.column(column) is None:
            return _missing_column(rule, column, records)
    crs = records.get(record_key("layer.crs", layer.name, None))
    if rule.needs_crs and crs and crs.blocks and crs.details.get("wrong"):
        return Skip(crs.message, crs.key)
    if rule.phase is Phase.AFTER_LAYER:
        for record in records.values():
            if record.blocks and record.level in ("file", "layer") and record.layer in (None, layer.name):
                return Skip(f"{record.key} did not pass", record.key)
    return None


def _missing_column(rule: Rule, column: str, records: dict[str, Record]) -> Skip | None:
    reason = f"column {column!r} is missing"
    present = named(records, record_key("column.present", rule.layer_name, column))
    if present is None:
        return None  # Nothing else would report it, so the rule must run and fail.
    return Skip(reason, present.key if present.status is Status.FAILED else None)
