"""List or discard the edited files that publications have replaced."""

from __future__ import annotations

import argparse

from airflow_gpkg_quality.cli.output import add_json_argument, guard_json, show
from airflow_gpkg_quality.publication import Destination


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("destination", metavar="DEST", help="the published file: a path or a URL")
    parser.add_argument("--discard", metavar="HASH", help="delete for good the copy whose hash starts so")
    add_json_argument(parser, "the list")


def run(arguments: argparse.Namespace) -> int:
    destination = Destination(arguments.destination)
    guard_json(arguments.json, {"published file": destination.address})
    listing = arguments.discard is None
    copies = destination.unjudged_copies() if listing else destination.discard(arguments.discard)
    state = "kept" if listing else "discarded"
    lines = [
        f"{copy.sha256[:12]}  {copy.modified:%Y-%m-%d %H:%M:%S}  {copy.bytes:>15,}  {copy.file}"
        for copy in copies
    ]
    heading = [f"{'version':12}  {'modified (UTC)':19}  {'bytes':>15}  file"] if copies else []
    total = f"{len(copies):,} {state}, {sum(copy.bytes for copy in copies):,} bytes in all."
    facts = [vars(one) | {"modified": one.modified.isoformat(), "file": str(one.file)} for one in copies]
    document = {"format": 1, "destination": str(destination), state: facts}
    show("\n".join((*heading, *lines, total)), document, arguments.json)
    return 0
