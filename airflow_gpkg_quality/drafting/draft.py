"""Draft a contract from deliveries, try it on them, and comment on what it finds."""

from __future__ import annotations

from collections.abc import Sequence

from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.drafting.entries import Entry, comment_lines
from airflow_gpkg_quality.drafting.layers import draft_layer
from airflow_gpkg_quality.drafting.observations import LayerFacts, observe
from airflow_gpkg_quality.engine.run import Request
from airflow_gpkg_quality.gate.judgement import examine
from airflow_gpkg_quality.gate.verdict import dataset_name
from airflow_gpkg_quality.manifest import utc_now
from airflow_gpkg_quality.results import Record
from airflow_gpkg_quality.storage import Location, locate
from airflow_gpkg_quality.workers import worker_count

_LONGEST_MESSAGE = 220


def draft_contract(
    deliveries: Sequence[Location], *, name: str | None = None, workers: int | None = None
) -> str:
    """YAML that fits all of `deliveries`. It accepts none of their faults, and names each in a comment."""
    sources, workers, now = [locate(one) for one in deliveries], worker_count(workers), utc_now()
    seen: dict[str, list[LayerFacts]] = {}
    for source in sources:
        for facts in observe(source, workers):
            if not facts.layer.is_housekeeping:
                seen.setdefault(facts.layer.name.casefold(), []).append(facts)
    layers = {
        found[0].layer.name: draft_layer(found, optional=len(found) < len(sources), now=now)
        for found in seen.values()
    }
    title = (name or dataset_name(sources[0]))[:100]
    draft = Entry(children={"name": Entry(title), "version": Entry(1), "layers": Entry(children=layers)})

    request = Request(load_contract(draft.as_data()), now=now, workers=workers)
    faults: dict[str, Record] = {}
    for source in sources:
        with examine(source, request) as examination:
            report = examination.judgement.report
            faults |= {record.key: record for record in (*report.warnings, *report.blocking)}
    header = [
        f"Drafted from {', '.join(source.name for source in sources)}. Ranges and extents have headroom."
    ]
    by_name = {name.casefold(): entry for name, entry in layers.items()}
    for record in faults.values():
        layer = by_name.get((record.layer or "").casefold())
        message = record.message[:_LONGEST_MESSAGE]
        if layer and record.level == "topology":
            _doubt_class(layer.children["class"], record, message)
        else:
            verdict = "FAULT, which blocks until it is fixed or waived" if record.blocks else "Warning"
            (layer.comments if layer else header).append(f"{verdict}: {record.key}: {message}")
    return (
        "\n".join([*(line for comment in header for line in comment_lines(comment)), *draft.lines()]) + "\n"
    )


def _doubt_class(entry: Entry, record: Record, message: str) -> None:
    """The class was our guess, so what it finds may be no fault."""
    if record.blocks and not entry.proposed:
        entry.proposed = True
        entry.comments.insert(0, f"This looks like a {entry.value} layer, but would not pass as one.")
    entry.comments.append(f"{record.rule}: {message}")
