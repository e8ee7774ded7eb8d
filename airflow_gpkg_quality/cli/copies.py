"""List or discard the edited files that publications have replaced."""

from __future__ import annotations

import argparse
import json
import sys

from airflow_gpkg_quality.cli.output import guard_json, write_json
from airflow_gpkg_quality.publication import Destination


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("destination", metavar="DEST", help="the published file: a path or a URL")
    parser.add_argument("--discard", metavar="HASH", help="delete for good the copy whose hash starts so")
    parser.add_argument("--json", metavar="PATH", help="write the list as JSON; - is standard output")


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
    print(*heading, *lines, total, sep="\n", file=sys.stderr if arguments.json == "-" else sys.stdout)
    if arguments.json:
        facts = [
            {
                "sha256": one.sha256,
                "bytes": one.bytes,
                "modified": one.modified.isoformat(),
                "file": str(one.file),
            }
            for one in copies
        ]
        document = {"format": 1, "destination": str(destination), state: facts}
        write_json(json.dumps(document, indent=2), arguments.json)
    return 0
