"""Write waivers for the findings that a file has today."""

from __future__ import annotations

import datetime
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import shapely

from airflow_gpkg_quality.contract.document import parse
from airflow_gpkg_quality.contract.loading import escape_variables
from airflow_gpkg_quality.contract.model import Contract
from airflow_gpkg_quality.contract.waivers import WaiverKeys
from airflow_gpkg_quality.engine.plan import rule_behind
from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.engine.run import check_package
from airflow_gpkg_quality.engine.waivers.fingerprints import Fingerprint, fingerprints_of
from airflow_gpkg_quality.engine.waivers.matching import geometries_of, rounded_position, rounded_size
from airflow_gpkg_quality.engine.waivers.outlines import outline_of
from airflow_gpkg_quality.errors import LimitError, UsageError, suggest
from airflow_gpkg_quality.gate.scan import examine
from airflow_gpkg_quality.results import Report
from airflow_gpkg_quality.rules.base import Rule, WaivedBy
from airflow_gpkg_quality.storage import Address

# More than these would not fit in one YAML file of the largest size that we read.
MOST_DRAFTED = 70_000


@dataclass(frozen=True)
class Draft:
    # Items of a YAML list, one for each rule.
    text: str
    # How many findings they waive, by `Record.key`.
    counts: dict[str, int]
    # Of the same file, with these waivers added.
    report: Report


def draft_waivers(
    source: Address,
    request: Request,
    reason: str,
    expires: datetime.date | None = None,
    *,
    rules: Collection[str] = (),
    warnings: bool = True,
) -> Draft:
    """For the findings of failed rules that no waiver covers yet. The file is judged again to prove them."""
    if not reason.strip():
        raise UsageError("a waiver needs a reason")
    if expires and expires < request.now.date():
        raise UsageError(f"waivers that expire on {expires} have expired already")
    with examine(source, request) as examination:
        report, package = examination.result.report, examination.package
        known = {record.rule.casefold(): record.rule for record in report.results}
        if unknown := [rule for rule in rules if rule.casefold() not in known]:
            raise UsageError(f"no rule {unknown[0]!r} ran; {suggest(unknown[0], known.values())}")
        wanted = {rule.casefold() for rule in rules} or known
        failed = [
            record
            for record in report.results
            if record.count
            and (record.blocks or (warnings and record.warns))
            and record.rule.casefold() in wanted
        ]
        if (total := sum(record.count or 0 for record in failed)) > MOST_DRAFTED:
            worst = max(failed, key=lambda record: record.count or 0)
            raise LimitError(
                f"{total:,} findings are more than the {MOST_DRAFTED:,} that one draft may hold; choose "
                f"rules with --rule, or give {worst.key} ({worst.count:,}) a max_count or mostly instead"
            )
        whole = replace(request, sample=None)
        items = {
            one.key: "".join(_item(rule_behind(one, package, source, whole), report, reason, expires))
            for one in failed
        }
        if not items:
            return Draft("", {}, report)
        contract = _with_waivers(request.contract, "".join(items.values()))
        proof = check_package(package, source, replace(request, contract=contract))
    waived = {record.key: record.waived for record in proof.results}
    counts = {one.key: more for one in failed if (more := waived.get(one.key, 0) - one.waived) > 0}
    return Draft(escape_variables("".join(items[key] for key in counts)), counts, proof)


def _with_waivers(contract: Contract, items: str) -> Contract:
    more = WaiverKeys.model_validate(parse(f"waivers:\n{items}".encode(), "the draft")).waivers
    return contract.model_copy(update={"waivers": (*contract.waivers, *more)})


def _item(rule: Rule, report: Report, reason: str, expires: datetime.date | None) -> Iterator[str]:
    fingerprints = fingerprints_of(rule, [one for one in report.findings[rule.key] if one.waiver is None])
    yield f"  - rule: {_yaml(rule.name)}\n"
    for key, value in {"layer": rule.layer_name, "column": rule.column, "reason": reason.strip()}.items():
        if value is not None:
            yield f"    {key}: {_yaml(value)}\n"
    if expires:
        yield f"    expires: {expires}\n"
    yield "    findings:\n"
    # In an order that fids do not change, so that two drafts can be compared.
    yield from sorted(
        "      - {" + ", ".join(f"{key}: {_yaml(value)}" for key, value in _keys(rule, *pair)) + "}\n"
        for pair in zip(fingerprints, shapely.bounds(geometries_of(fingerprints)).tolist(), strict=True)
    )


def _keys(rule: Rule, fingerprint: Fingerprint, bounds: list[float]) -> Iterator[tuple[str, Any]]:
    # The polygons around a gap are split and merged while the gap stays as it is.
    ids = () if rule.waived_by is WaivedBy.HOLE else fingerprint.ids
    if ids:
        yield "ids", ids
    if fingerprint.at and (not ids or rule.level == "topology"):
        yield "at", rounded_position(fingerprint.at)
    if fingerprint.size is not None:
        yield "size", rounded_size(fingerprint.size)
    if fingerprint.place is not None:
        yield "within", rounded_position(bounds)
        if outline := outline_of(fingerprint.place):
            yield "outline", outline
    for key in ("row", "value", "shape", "found", "unshown"):
        if getattr(fingerprint, key) is not None:
            yield key, getattr(fingerprint, key)
    if fingerprint.sums:
        yield "sums", fingerprint.sums.values


def _yaml(value: object) -> str:
    """JSON is YAML, and keeps text as text. An escape is the only safe way to write what cannot be seen."""
    return "".join(
        letter if letter.isprintable() else f"\\U{ord(letter):08x}"
        for letter in json.dumps(value, ensure_ascii=False)
    )
