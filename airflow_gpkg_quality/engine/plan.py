"""Which rules apply to a file, and which of them cannot run because something they need has failed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from airflow_gpkg_quality.contract.model import LayerContract, named
from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.geopackage.catalogue import GeometryColumn, Layer
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.manifest import Scope
from airflow_gpkg_quality.results import Record, Status, record_key
from airflow_gpkg_quality.rules.base import Phase, Rule, Target
from airflow_gpkg_quality.rules.column.schema import Present
from airflow_gpkg_quality.rules.file import Layers, Readable
from airflow_gpkg_quality.rules.layer import LayerCrs
from airflow_gpkg_quality.rules.sql.functions import add_functions
from airflow_gpkg_quality.storage import Address


@dataclass(frozen=True)
class Skip:
    reason: str
    # The key of the failed record that is to blame, if one is.
    cause: str | None = None


def file_target(package: Package, source: Address, request: Request) -> Target:
    scope: Scope = "full" if request.sample is None else "sampled"
    no_layer = Layer(""), LayerContract.model_construct()
    contract = request.contract.for_layers(package.catalogue.layers)
    add_functions(package, contract)
    file = Target(package, contract, source, request.now, scope, request.workers, *no_layer)
    return replace(file, baseline=request.baseline, compares=request.compares)


def layer_targets(file: Target) -> Iterator[Target]:
    """Give a target for each layer of the file, and then for each missing one that the contract names."""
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


def rule_behind(record: Record, package: Package, source: Address, request: Request) -> Rule:
    """Plan again the rule that gave `record`, in a check of this package with this request."""
    file, family = file_target(package, source, request), record.rule.partition(".")[0]
    known = request.rules(request.contract)
    named_so = [kind for kind in known if kind.id == record.rule]
    kinds = named_so or [kind for kind in known if kind.id.partition(".")[0] == family]
    # A rule about the file may name a layer in its records.
    rules = plan_rules(file, kinds, about_file=True)
    for target in layer_targets(file):
        if target.layer.name == record.layer:
            rules += plan_rules(target, kinds, about_file=False)
    return next(rule for rule in rules if rule.key == record.key)


def reason_to_skip(rule: Rule, layer: Layer, records: dict[str, Record]) -> Skip | None:
    """Say why a rule cannot run, given its layer as the file has it and the records made so far."""
    if rule.options.is_off:
        return Skip("the contract switches it off")
    if rule.target.package.damage:
        return None if isinstance(rule, Readable) else Skip("the file cannot be read", Readable.id)
    if rule.about_file:
        return None
    if layer.fault:
        missing = rule.target.package.catalogue.layer(layer.name) is None
        optional = missing and not rule.target.layer_contract.required
        return Skip(f"the layer {layer.fault}", None if optional else Layers.id)
    if rule.needs_geometry and layer.geometry is None and rule.target.layer.geometry:
        return Skip("the layer has no geometry column", Layers.id)
    measured = (name for aggregator in rule.aggregators for name in aggregator.columns)
    for column in (*rule.needs_columns, *measured):
        if layer.column(column) is None:
            return _missing_column(rule, column, records)
    crs = records.get(record_key(LayerCrs.id, layer.name, None))
    if rule.needs_crs and crs and crs.blocks and crs.details.get("wrong"):
        return Skip(crs.message, crs.key)
    if rule.phase is Phase.AFTER_LAYER:
        for record in records.values():
            if record.blocks and record.level in ("file", "layer") and record.layer in (None, layer.name):
                return Skip(f"{record.key} did not pass", record.key)
    return None


def _missing_column(rule: Rule, column: str, records: dict[str, Record]) -> Skip | None:
    reason = rule.target.layer.lacks(column)
    present = named(records, record_key(Present.id, rule.layer_name, column))
    if present is None:
        return None  # Nothing else would report it, so the rule must run and fail.
    return Skip(reason, present.key if present.status is Status.FAILED else None)
