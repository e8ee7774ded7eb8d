"""The topology of a file at one point in a pipeline."""

from __future__ import annotations

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from pydantic import ValidationError

from airflow_gpkg_quality.contract.model import Contract, LayerContract, named
from airflow_gpkg_quality.contract.policy import FEATURES
from airflow_gpkg_quality.contract.topology import TopologyLayerKeys
from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.gate.deliveries import signature_of
from airflow_gpkg_quality.gate.scan import examine
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.manifest import Stored
from airflow_gpkg_quality.results import Report, Status, level_of
from airflow_gpkg_quality.storage import Address, safe_name


class Measurement(Stored, ser_json_bytes="base64", val_json_bytes="base64"):
    format: Literal[1] = 1
    # It blocks only if something could not be measured: defects that are there already are no step's fault.
    report: Report
    # The WKB of each finding, waived ones included, by `Record.key`.
    places: dict[str, list[bytes]]

    def save(self, address: Address) -> None:
        address.write_bytes(gzip.compress(self.model_dump_json().encode(), 1))

    @classmethod
    def load(cls, address: Address) -> Measurement:
        return cls.from_json(gzip.decompress(address.read_bytes()), str(address))


def measurement_name(source: Address, contract: Contract) -> str:
    """A file name that lasts as long as the source and the rules do, so a measurement is reused."""
    return f"{safe_name(f'{contract.sha256} {signature_of(source)} {source}')}.json.gz"


def topology_contract(
    contract: Contract,
    layer: str | None = None,
    *,
    called: str | None = None,
    layer_class: str | None = None,
    tolerance_m: object = None,
) -> Contract:
    """The topology rules alone, of `layer` or of all. In this file that layer may be `called` otherwise.

    The rest of a contract describes the published file, and a file on the way there may have another CRS.
    """
    if layer is None and (layer_class or called):
        raise UsageError("name the layer= that layer_class= or layer_after= is meant for")
    given = {"layer_class": layer_class, "tolerance_m": tolerance_m}
    try:
        changes = TopologyLayerKeys.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        raise UsageError(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}") from None
    layers = {}
    for name in [layer] if layer else contract.layers:
        stated = name if named(contract.layers, name) or not called else called
        own = contract.layer(stated, FEATURES)
        keys: dict[str, Any] = {
            key: getattr(own, key) for key in ("id_column", *TopologyLayerKeys.model_fields)
        }
        waivers = tuple(
            waiver.model_copy(update={"layer": None})
            for waiver in contract.all_waivers()
            if level_of(waiver.rule.lower()) == "topology"
            and (waiver.layer or "").casefold() == stated.casefold()
        )
        keys |= changes.model_dump(exclude_unset=True)
        terms = LayerContract.model_construct(required=False, waivers=waivers, **keys)
        try:
            if not all(one.is_off for one in terms.topology_rules(contract.classes).rules.values()):
                layers[called or name] = terms
        except ValueError as error:
            raise UsageError(f"layer_class: {error}") from None
    if not layers:
        raise UsageError(
            f"{f'the layer {layer!r}' if layer else 'the file'} has no topology rules to be measured by; "
            "give a contract in which it has a class, or layer= and layer_class="
        )
    kept = {key: getattr(contract, key) for key in ("name", "version", "steward", "classes")}
    return Contract.model_construct(layers=layers, **kept)


@contextmanager
def measuring(source: Address, request: Request, dataset: str) -> Iterator[tuple[Measurement, Package]]:
    """Measures `source` by the request's `topology_contract`, and keeps the file open for reports."""
    with examine(source, request, dataset=dataset) as examination:
        report = examination.result.report
        counted = tuple(
            one.model_copy(update={"status": Status.PASSED})
            if one.level == "topology" and one.status is Status.FAILED
            else one
            for one in report.results
            if one.level == "topology" or one.blocks
        )
        places = {key: [one.place or b"" for one in findings] for key, findings in report.findings.items()}
        report = report.model_copy(update={"results": counted, "notes": ()})
        yield Measurement(report=report, places=places), examination.package
