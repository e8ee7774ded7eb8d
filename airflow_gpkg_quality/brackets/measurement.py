"""The topology of a file at one point in a pipeline."""

from __future__ import annotations

import gzip
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

import shapely
from pydantic import ValidationError

from airflow_gpkg_quality.brackets.ids import LayerIds, read_ids
from airflow_gpkg_quality.contract.model import Contract, LayerContract, named
from airflow_gpkg_quality.contract.policy import FEATURES
from airflow_gpkg_quality.contract.relations import CountSetting, OtherLayer, RelationSetting
from airflow_gpkg_quality.contract.topology import TopologyLayerKeys
from airflow_gpkg_quality.engine.plan import rule_behind
from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.findings import Findings
from airflow_gpkg_quality.gate.deliveries import signature_of
from airflow_gpkg_quality.gate.scan import examine
from airflow_gpkg_quality.geopackage.package import Package, open_package
from airflow_gpkg_quality.manifest import Stored
from airflow_gpkg_quality.results import Record, Report, Status
from airflow_gpkg_quality.rules.base import Rule
from airflow_gpkg_quality.storage import Address, safe_name

# The keys of a layer whose rules compare its places with another layer's.
_BETWEEN_LAYERS = ("relations", "counts")
# Stands for the place of a finding that has none, such as a count in a boundary without geometry.
_NOWHERE = shapely.Point(0, 0).wkb


class Measurement(Stored, ser_json_bytes="base64", val_json_bytes="base64"):
    format: Literal[1] = 1
    # It blocks only if something could not be measured: defects that are there already are no step's fault.
    report: Report
    # The WKB of each finding, waived ones included, by `Record.key`.
    places: dict[str, list[bytes]]
    # Only for a step that must keep them.
    ids: LayerIds = {}

    def save(self, address: Address) -> None:
        address.write_bytes(gzip.compress(self.model_dump_json().encode(), 1))

    @classmethod
    def load(cls, address: Address) -> Measurement:
        return cls.from_json(gzip.decompress(address.read_bytes()), str(address))


def measurement_name(source: Address, contract: Contract, keeps_ids: bool = False) -> str:
    """A file name that lasts as long as the source and the rules do, so a measurement is reused."""
    return f"{safe_name(f'{contract.sha256} {signature_of(source)} {source}')}{'.ids' * keeps_ids}.json.gz"


def for_file(contract: Contract, source: Address) -> Contract:
    """Work out what the layers of `source` inherit, if the contract has `every_layer`."""
    if not contract.every_layer:
        return contract
    with open_package(source) as package:
        return contract.for_layers(package.catalogue.layers)


def topology_contract(
    contract: Contract,
    layer: str | None = None,
    *,
    called: str | None = None,
    layer_class: str | None = None,
    tolerance_m: object = None,
    keeps_ids: bool | str | Sequence[str] = False,
) -> Contract:
    """The topology rules alone, of `layer` or of all. In this file that layer may be `called` otherwise.

    The rest of a contract describes the published file, and a file on the way there may have another CRS.
    With `keeps_ids`, which may name the id's columns, a layer is measured even if it only has an id.
    """
    if layer is None and (layer_class or called):
        raise UsageError("name the layer= that layer_class= or layer_after= is meant for")
    if layer is None and not isinstance(keeps_ids, bool):
        raise UsageError("name the layer= whose id column keeps_ids= names")
    given = {"layer_class": layer_class, "tolerance_m": tolerance_m}
    try:
        changes = TopologyLayerKeys.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        raise UsageError(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}") from None
    layers = {}
    for name in [layer] if layer else contract.all_layers():
        stated = name if named(contract.layers, name) or not called else called
        terms = _topology_terms(contract, stated).model_copy(update=changes.model_dump(exclude_unset=True))
        if not isinstance(keeps_ids, bool):
            columns = keeps_ids if isinstance(keeps_ids, str) else tuple(keeps_ids)
            terms = terms.model_copy(update={"id_column": columns})
        try:
            rules = terms.topology_rules(contract.classes).rules
        except ValueError as error:
            raise UsageError(f"layer_class: {error}") from None
        has_rules = not all(one.is_off for one in rules.values()) or terms.relations or terms.counts
        if has_rules or (keeps_ids and terms.id_columns):
            layers[called or name] = terms
    if keeps_ids and not any(terms.id_columns for terms in layers.values()):
        raise UsageError("keeps_ids=True needs an id_column in the contract; or give it the column's name")
    if layer:
        edited = {layer.casefold(), (called or layer).casefold()}
        for name in contract.all_layers():
            if name.casefold() not in edited and (about := _towards(_topology_terms(contract, name), edited)):
                layers[name] = about
        layers = {name: _renamed(terms, edited, called or layer) for name, terms in layers.items()}
    if not layers:
        raise UsageError(
            f"{f'the layer {layer!r}' if layer else 'the file'} has no topology rules to be measured by; "
            "give a contract in which it has a class or relations, or layer= and layer_class="
        )
    kept = {key: getattr(contract, key) for key in ("name", "version", "steward", "classes")}
    return Contract.model_construct(layers=layers, **kept)


def _topology_terms(contract: Contract, layer: str) -> LayerContract:
    """Keep what the contract says of a layer's topology, with the waivers of those rules."""
    own = contract.layer(layer, FEATURES)
    keys: dict[str, Any] = {
        key: getattr(own, key) for key in ("id_column", *_BETWEEN_LAYERS, *TopologyLayerKeys.model_fields)
    }
    waivers = tuple(
        waiver.model_copy(update={"layer": None})
        for waiver in contract.all_waivers()
        if waiver.rule.lower().partition(".")[0] in ("topology", "relation", "count")
        and (waiver.layer or "").casefold() == layer.casefold()
    )
    return LayerContract.model_construct(required=False, waivers=waivers, **keys)


def _is_among(other: OtherLayer, names: set[str]) -> bool:
    return not other.file and str(other.layer).casefold() in names


def _towards(terms: LayerContract, edited: set[str]) -> LayerContract | None:
    """Keep only a layer's rules about the edited layer, which a step can break without touching this one."""
    rules: dict[str, Any] = {
        key: {name: one for name, one in getattr(terms, key).items() if _is_among(one.other, edited)}
        for key in _BETWEEN_LAYERS
    }
    kept: dict[str, Any] = {"id_column": terms.id_column, "waivers": terms.waivers, "required": False}
    return LayerContract.model_construct(**kept, **rules) if any(rules.values()) else None


def _renamed(terms: LayerContract, edited: set[str], name: str) -> LayerContract:
    """Point the rules about the edited layer at the name that it has in this file."""

    def pointed(setting: RelationSetting | CountSetting) -> RelationSetting | CountSetting:
        if not _is_among(setting.other, edited):
            return setting
        return setting.model_copy(update={setting.relation: setting.other.model_copy(update={"layer": name})})

    rules = {
        key: {rule: pointed(one) for rule, one in getattr(terms, key).items()} for key in _BETWEEN_LAYERS
    }
    return terms.model_copy(update=rules)


def _places(findings: Findings, replan: Callable[[], Rule]) -> list[bytes]:
    """Give the WKB of each finding. One without a place has its offending part, or else its whole feature."""
    places: dict[int | None, bytes | None] = {}
    if fids := sorted({one.fid for one in findings if one.place is None and one.fid is not None}):
        rule = replan()
        for batch in rule.target.batches(fids=fids):
            shapes = shapely.force_2d(batch.geometries.shapes)
            places.update(zip(batch.fids.tolist(), shapely.to_wkb(shapes), strict=True))
        places.update((fid, place) for fid, (_, place) in rule.fault_sizes(fids) if place)
    return [one.place or places.get(one.fid) or _NOWHERE for one in findings]


def _as_measured(record: Record, contract: Contract, package: Package) -> Record:
    """Let a rule's findings pass, and skip a relation whose layer or key the file has yet to be given."""
    if record.level == "topology" and record.status is Status.FAILED:
        return record.model_copy(update={"status": Status.PASSED})
    family, _, name = record.rule.partition(".")
    if record.status is not Status.ERRORED or family not in ("relation", "count"):
        return record
    setting = getattr(contract.layer(str(record.layer), FEATURES), f"{family}s")[name]
    key = getattr(setting, "key", {})
    needed = [(record.layer, key), *([] if setting.other.file else [(setting.other.layer, key.values())])]
    layers = [(package.catalogue.layer(str(layer)), columns) for layer, columns in needed]
    if all(layer and all(map(layer.column, columns)) for layer, columns in layers):
        return record
    return record.model_copy(update={"status": Status.SKIPPED, "message": f"not run: it {record.message}"})


@contextmanager
def measuring(
    source: Address, request: Request, dataset: str, keeps_ids: bool = False
) -> Iterator[tuple[Measurement, Package]]:
    """Measures `source` by the request's `topology_contract`, and keeps the file open for reports."""
    with examine(source, request, dataset=dataset) as examination:
        report = examination.result.report
        records = (_as_measured(one, request.contract, examination.package) for one in report.results)
        counted = tuple(one for one in records if one.level == "topology" or one.blocks)
        places = {
            one.key: _places(found, partial(rule_behind, one, examination.package, source, request))
            for one in report.results
            if one.level == "topology" and (found := report.findings.get(one.key))
        }
        reads_ids = keeps_ids and not any(one.blocks for one in counted)
        ids, of_ids = read_ids(examination.package, request.contract) if reads_ids else ({}, [])
        report = report.model_copy(update={"results": (*counted, *of_ids), "notes": ()})
        yield Measurement(report=report, places=places, ids=ids), examination.package
