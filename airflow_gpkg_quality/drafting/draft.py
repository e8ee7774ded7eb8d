"""Draft a contract from deliveries, try it on them, and comment on what it finds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from airflow_gpkg_quality.contract.classes import SHIPPED
from airflow_gpkg_quality.contract.loading import escape_variables
from airflow_gpkg_quality.contract.model import Contract, named
from airflow_gpkg_quality.drafting.columns import MANY_ROWS
from airflow_gpkg_quality.drafting.entries import Entry, comment_lines
from airflow_gpkg_quality.drafting.layers import draft_layer
from airflow_gpkg_quality.drafting.observations import LayerFacts
from airflow_gpkg_quality.drafting.observing import Observer, observe
from airflow_gpkg_quality.engine.request import Request
from airflow_gpkg_quality.engine.summary import Summary
from airflow_gpkg_quality.gate.scan import examine
from airflow_gpkg_quality.gate.verdict import dataset_name
from airflow_gpkg_quality.manifest import utc_now
from airflow_gpkg_quality.results import Record, Report
from airflow_gpkg_quality.rules.base import Aggregator, Rule, Scan
from airflow_gpkg_quality.rules.registry import rules_for
from airflow_gpkg_quality.rules.topology.rules import BY_NAME
from airflow_gpkg_quality.storage import Address, Location, locate
from airflow_gpkg_quality.workers import worker_count

_LONGEST_MESSAGE = 220
# Topology costs more than all else, so in a large file a class is tried only on the smaller layers.
_LARGE_BYTES = 100_000_000
_MOST_TRIED_VERTICES = 1_000_000
# The other keys are made to fit what was observed. Left out, they also cannot hide what a default finds.
_TRIED = ("required", "crs", "id_column", "class")


def draft_contract(
    deliveries: Sequence[Location], *, name: str | None = None, workers: int | None = None
) -> str:
    """Draft a YAML contract that fits `deliveries`. It accepts none of their faults, and comments on each."""
    sources, workers, now = [locate(one) for one in deliveries], worker_count(workers), utc_now()
    # A sample nearly always shows the class, and one pass can then both observe and judge.
    samples = [observe(source, workers, sample_batch=True) for source in sources]
    guess = _draft_layers(samples, now)
    is_large = any(facts.file_bytes > _LARGE_BYTES for layers in samples for facts in layers)
    for layer in guess.values() if is_large else ():
        layer.children.pop("class", None)
    request = Request(_trial(guess), _rules_of_data if is_large else rules_for, now=now, workers=workers)
    seen, reports = zip(*(_observe_and_check(source, request) for source in sources), strict=True)
    layers, faults = _draft_layers(seen, now), _faults(reports)
    untried = {}
    for key, layer in layers.items():
        found = [facts for one in seen for facts in one if facts.layer.name.casefold() == key.casefold()]
        if _has_distinct_points(found, reports):
            layer.children["geometry"].children["unique"] = Entry(True)
        if is_large and any(facts.geometry.vertices > _MOST_TRIED_VERTICES for facts in found):
            _let_class_warn(layer)
        elif _class(layer) != _class(guess[key]):
            untried[key] = layer

    if untried:
        faults = [one for one in faults if one.level != "topology" or not named(untried, one.layer or "")]
        again = replace(request, contract=_trial(untried), levels=("topology",))
        for source in sources:
            with examine(source, again) as examination:
                faults += _faults([examination.result.report])

    header = [
        f"Drafted from {', '.join(source.name for source in sources)}. Ranges and extents have headroom."
    ]
    for record in {record.key: record for record in faults}.values():
        _comment_on(record, named(layers, record.layer or ""), header)
    title = (name or dataset_name(sources[0]))[:100]
    draft = Entry(children={"name": Entry(title), "version": Entry(1), "layers": Entry(children=layers)})
    lines = [*(line for comment in header for line in comment_lines(comment)), *draft.lines()]
    return escape_variables("\n".join(lines)) + "\n"


class _ScanObserver(Observer, Aggregator[LayerFacts, LayerFacts]):
    """An `Observer` that is fed by a check's scan, so that the file is read once for both."""

    def merge(self, partials: list[LayerFacts], scan: Scan) -> LayerFacts:
        return self.merged([partials])


def _observe_and_check(source: Address, request: Request) -> tuple[list[LayerFacts], Report]:
    observers: dict[Scan, _ScanObserver] = {}

    def summarise(scan: Scan, watermark: object) -> Summary:
        observers[scan] = _ScanObserver(source, scan.target.package, scan.target.layer)
        return Summary(scan, [observers[scan]])

    with examine(source, replace(request, summarise=summarise, hashed=False)) as examination:
        facts = [one.merged([scan.partials[one]]) for scan, one in observers.items()]
        return facts, examination.result.report


def _draft_layers(deliveries: Sequence[list[LayerFacts]], now: datetime) -> dict[str, Entry]:
    seen: dict[str, list[LayerFacts]] = {}
    for facts in (facts for layers in deliveries for facts in layers if not facts.layer.is_housekeeping):
        seen.setdefault(facts.layer.name.casefold(), []).append(facts)
    return {
        found[0].layer.name: draft_layer(found, optional=len(found) < len(deliveries), now=now)
        for found in seen.values()
    }


def _has_distinct_points(found: list[LayerFacts], reports: Sequence[Report]) -> bool:
    """Return whether a layer has many points in each delivery, and no two of them in one place."""
    key = f"geometry.unique {found[0].layer.name}".casefold()
    counts = {one.count for report in reports for one in report.results if one.key.casefold() == key}
    return counts == {0} and all(facts.geometry.types["Point"] >= MANY_ROWS for facts in found)


def _let_class_warn(layer: Entry) -> None:
    """Lower the errors of a class that is not tried to warnings, so that the draft passes its deliveries."""
    rules = SHIPPED.get(_class(layer) or "", {})
    errors = [name for name, level in rules.items() if (level or BY_NAME[name].default_severity) == "error"]
    if errors:
        comment = (
            "The layer is too large to try its class here. Run check, then delete this to make them block."
        )
        keys = [*layer.children.items()]
        warnings = Entry(dict.fromkeys(errors, "warning"), comments=[comment])
        keys.insert([*layer.children].index("class") + 1, ("topology", warnings))
        layer.children = dict(keys)


def _class(layer: Entry) -> str | None:
    return entry.value if (entry := layer.children.get("class")) else None


def _rules_of_data(contract: Contract) -> list[type[Rule]]:
    """Leave out the slow rules about how a file is stored, on which no key of a draft depends."""
    return [rule for rule in rules_for(contract) if not rule.about_storage]


def _trial(layers: dict[str, Entry]) -> Contract:
    """The contract to try on the deliveries, with only the keys that were not fitted to them."""
    tried = {
        name: {key: value for key, value in layer.as_data().items() if key in _TRIED}
        for name, layer in layers.items()
    }
    return Contract.model_validate({"name": "draft", "layers": tried})


def _faults(reports: Iterable[Report]) -> list[Record]:
    return [record for report in reports for record in (*report.warnings, *report.blocking)]


def _comment_on(record: Record, layer: Entry | None, header: list[str]) -> None:
    message = record.message[:_LONGEST_MESSAGE]
    if layer and record.level == "topology":
        # The class was our guess, so what it finds may be no fault.
        entry = layer.children["class"]
        if record.blocks and not entry.proposed:
            entry.proposed = True
            entry.comments.insert(0, f"This looks like a {entry.value} layer, but would not pass as one.")
        entry.comments.append(f"{record.rule}: {message}")
        return
    verdict = "FAULT, which blocks until it is fixed or waived" if record.blocks else "Warning"
    (layer.comments if layer else header).append(f"{verdict}: {record.key}: {message}")
    geometry = layer and record.rule == "geometry.extent" and layer.children.get("geometry")
    if geometry and (extent := geometry.children.get("extent")):
        extent.comments = ["This extent would accept coordinates that do not fit the CRS."]
        extent.proposed = True
