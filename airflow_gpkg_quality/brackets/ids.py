"""The business ids on each side of a step that must keep them all."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from airflow_gpkg_quality.contract.model import Contract, named
from airflow_gpkg_quality.engine.waivers.fingerprints import as_text
from airflow_gpkg_quality.findings import Finding, Findings, Severity
from airflow_gpkg_quality.geopackage.batches import read_batches
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.results import Example, Record, Status

IDS_RULE = "step.keeps_ids"
_NAMED = 5
# The distinct ids of each layer, as text.
LayerIds = dict[str, list[str]]


def read_ids(package: Package, contract: Contract) -> tuple[LayerIds, list[Record]]:
    """Read the ids of each layer that has an id column in the contract, and give a record for each."""
    ids, records = {}, []
    for name, terms in contract.layers.items():
        if not (terms.id_columns and (layer := package.catalogue.layer(name))) or layer.fault:
            continue
        if absent := [column for column in terms.id_columns if not layer.column(column)]:
            records.append(
                _record(layer.name, Status.ERRORED, f"could not be checked: {layer.lacks(absent[0])}")
            )
            continue
        columns = [column.name for column in map(layer.column, terms.id_columns) if column]
        found: dict[str, None] = {}
        for batch in read_batches(package.connection, layer, id_columns=columns, geometry=False):
            found.update((as_text(one), None) for one in batch.id_values.present)
        ids[layer.name] = [*found]
        records.append(_record(layer.name, Status.PASSED, f"{len(found):,} ids", count=0, checked=len(found)))
    return ids, records


def lost_ids(step: str, before: LayerIds, after: LayerIds) -> Iterator[tuple[Record, Findings]]:
    """Judge each layer that had ids before the step. One that is gone has lost them all."""
    renamed = [name for name in after if named(before, name) is None]
    for name, old in before.items():
        is_renamed = named(after, name) is None and len(renamed) == 1 and len(before) == len(after)
        layer = renamed[0] if is_renamed else name
        kept = {*(named(after, layer) or ())}
        lost = [one for one in old if one not in kept]
        findings = Findings(Finding(f"id {one} is gone", id=one) for one in lost)
        message = f"step {step} lost {len(lost):,} of {len(old):,} ids"
        if lost:
            message += f": {', '.join(lost[:_NAMED])}{', ...' if len(lost) > _NAMED else ''}"
        facts = {
            "count": len(lost),
            "checked": len(old),
            "ids": tuple(one.id for one in findings.first),
            "examples": tuple(Example(message=one.message, id=one.id) for one in findings.first),
            "details": {"step": step, "before": 0, "new": len(lost), "grown": 0, "gone": 0},
        }
        yield _record(layer, Status.FAILED if lost else Status.PASSED, message, **facts), findings


def _record(layer: str, status: Status, message: str, **facts: Any) -> Record:
    return Record(
        rule=IDS_RULE,
        level="layer",
        layer=layer,
        status=status,
        severity=Severity.ERROR,
        message=message,
        expectation="The step keeps every id",
        **facts,
    )
