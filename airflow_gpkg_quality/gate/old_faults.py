"""Say which blocking geometries the published file holds too, and how to waive them."""

from __future__ import annotations

import shlex

import numpy as np

from airflow_gpkg_quality.comparison.fingerprints import GEOMETRY, Fingerprints
from airflow_gpkg_quality.comparison.pairing import is_among
from airflow_gpkg_quality.comparison.store import read_fingerprints
from airflow_gpkg_quality.contract.model import Contract
from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.gate.verdict import dataset_name
from airflow_gpkg_quality.results import Record, Report, Status
from airflow_gpkg_quality.rules.registry import rules_for
from airflow_gpkg_quality.storage import Address

# How far the last digits may differ after a re-export, in each measure of a geometry.
_NOISE = {"x": 1e-11, "y": 1e-11, "width": 3e-7, "height": 3e-7, "area": 3e-7, "length": 3e-7, "vertices": 0}


def with_old_faults(report: Report, request: Request, published: Address) -> Report:
    """Return the report with a remark on each record whose faults are published already, and a command."""
    rules = {rule.id for rule in rules_for(request.contract) if rule.about_one_geometry}
    suspects = [one for one in report.blocking if one.rule in rules and one.status is Status.FAILED]
    if not (suspects and request.published and request.fingerprints and request.fingerprints.exists()):
        return report
    delivered, remarked = read_fingerprints(request.fingerprints) or {}, {}
    for record in suspects:
        old, new = request.published.layer(str(record.layer)), delivered.get(str(record.layer))
        fids = [one.fid for one in report.findings[record.key] if one.fid is not None and not one.waiver]
        if old and new and old.has_geometry and (count := _count_published(old, new, fids)):
            remarked[record.key] = _with_remark(record, count)
    if not remarked:
        return report
    note = _how_to_waive(request.contract, published, [*dict.fromkeys(one.rule for one in remarked.values())])
    results = tuple(remarked.get(record.key, record) for record in report.results)
    return report.model_copy(update={"results": results, "notes": (note, *report.notes)})


def _count_published(old: Fingerprints, new: Fingerprints, fids: list[int]) -> int:
    """Count the delivered rows whose geometry the published layer holds, but for its last digits."""
    rows = np.flatnonzero(np.isin(new.fids, fids))
    others = rows[~is_among(new.codes(GEOMETRY)[rows], old.codes(GEOMETRY))]
    order = np.argsort(old.measure("x"))
    west, wanted = old.measure("x")[order], new.measure("x")[others]
    first = west.searchsorted(wanted - _NOISE["x"] * (1 + np.abs(wanted)))
    is_found = np.zeros(len(others), np.bool_)
    # A few neighbours can share a western edge.
    for step in range(min(8, old.count) if len(others) else 0):
        candidates = order.take(first + step, mode="clip")
        is_found |= np.logical_and.reduce(
            [
                np.isclose(old.measure(name)[candidates], new.measure(name)[others], noise, _NOISE["x"])
                for name, noise in _NOISE.items()
            ]
        )
    return len(rows) - int(np.count_nonzero(~is_found))


def _with_remark(record: Record, count: int) -> Record:
    if count == record.count:
        which = "it is" if count == 1 else "they are"
    else:
        which = f"{count:,} of them {'is' if count == 1 else 'are'}"
    headline, separator, first = record.message.partition("; first: ")
    message = f"{headline}; {which} the same as in the published file{separator}{first}"
    return record.model_copy(update={"message": message, "details": record.details | {"as_published": count}})


def _how_to_waive(contract: Contract, published: Address, rules: list[str]) -> str:
    """Word the command. It drafts from the published file, so that no new fault is waived with the old."""
    command = ["gpkg-quality", "waive", str(published), *(word for one in rules for word in ("--rule", one))]
    command += ["--reason", "Already in the published file"]
    file, then = f"{dataset_name(published)}.waivers.yaml", ""
    if contract.source:
        address, variables = contract.source
        command += ["--contract", str(address), "--save"]
        for name, value in variables.items():
            command += ["--var", f"{name}={list(value) if isinstance(value, tuple) else value}"]
    else:
        command += ["-o", file]
        use = (
            f"name {file} under the contract's waivers"
            if contract.name
            else f"publish with --contract {file}"
        )
        then = f", and then {use}"
    return f"To accept the faults that are published already, run this{then}: {shlex.join(command)}"
