"""`gpkg-quality describe`"""

import argparse
import json

from airflow_gpkg_quality.cli.output import add_json_argument, guard_json, show
from airflow_gpkg_quality.drafting.entries import Entry
from airflow_gpkg_quality.drafting.observing import observe
from airflow_gpkg_quality.text import log_safe
from airflow_gpkg_quality.workers import worker_count

_LONGEST_LINE = 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    add_json_argument(parser, "the metrics")


def run(arguments: argparse.Namespace) -> int:
    guard_json(arguments.json, {"input": arguments.file})
    layers = {facts.layer.name: facts.as_json() for facts in observe(arguments.file, worker_count())}
    outline = Entry()
    for name, metrics in layers.items():
        keys = {key: Entry(value) for key, value in metrics.items() if value is not None}
        keys["columns"] = Entry(children={key: Entry(value) for key, value in metrics["columns"].items()})
        outline.children[name] = Entry(children=keys)
    text = "\n".join(log_safe(line, _LONGEST_LINE) for line in outline.lines()) or "The file has no layers."
    document = json.dumps({"format": 1, "layers": layers}, indent=1)
    show(None if arguments.json == "-" else text, document, arguments.json)
    return 0
