"""Restore an earlier version of a published file, or list the versions that are kept."""

from __future__ import annotations

import argparse

from airflow_gpkg_quality.cli.output import add_json_argument, guard_json, show
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.gate.rollback import roll_back
from airflow_gpkg_quality.publication import Destination, Published, Version
from airflow_gpkg_quality.text import log_safe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("destination", metavar="DEST", help="the published file: a path or a URL")
    parser.add_argument(
        "--to", metavar="HASH", help="the start of a version's hash (default: the last that the gate judged)"
    )
    parser.add_argument("--reason", help="why, for the manifest")
    parser.add_argument("--by", metavar="NAME", help="who decided it (default: your login name)")
    parser.add_argument("--history", metavar="DIR", help="record the rollback in this history")
    parser.add_argument("--dataset", metavar="NAME", help="its name in the history; by default the gate's")
    parser.add_argument("--list", action="store_true", help="show the kept versions and change nothing")
    add_json_argument(parser, "the result")


def run(arguments: argparse.Namespace) -> int:
    # How many versions to keep is the publisher's setting, so a rollback lets none go.
    destination = Destination(arguments.destination, keep=None)
    guard_json(arguments.json, {"published file": destination.address})
    if arguments.list:
        if arguments.to or arguments.reason:
            raise UsageError("--list changes nothing, so it takes neither --to nor --reason")
        text, facts = _listing(destination)
    else:
        options = {name: getattr(arguments, name) for name in ("by", "history", "dataset")}
        restored = roll_back(destination, arguments.to, arguments.reason, **options)
        text, facts = _outcome(destination, restored)
    document = {"format": 1, "destination": str(destination), **facts}
    show(text, document, arguments.json, published=not arguments.list)
    return 0


def _outcome(destination: Destination, result: Published) -> tuple[str, dict[str, object]]:
    version = str(result.manifest.sha256)[:12]
    if result.outcome == "unchanged":
        text = f"Unchanged: {destination} already holds {version}."
    else:
        text = f"Rolled back: {destination} now holds {version}, which is the baseline again."
        if not result.manifest.checkers:
            text += " That file is readable and undamaged, but has not been held to a contract."
    text = "\n".join(map(log_safe, (text, *result.warnings.values())))
    return text, {
        "warnings": [*result.warnings.values()],
        "outcome": result.outcome,
        "manifest": result.manifest,
    }


def _listing(destination: Destination) -> tuple[str, dict[str, object]]:
    versions = destination.versions()
    if not versions:
        raise UsageError(f"Nothing is published at {destination}")
    lines = [f"{'version':12}  {'published (UTC)':19}  {'bytes':>15}  {'features':>12}  state"]
    facts = []
    for version in versions:
        layers = version.manifest.layers.values() if version.manifest else ()
        features = sum(layer.count for layer in layers) if layers else None
        lines.append(
            f"{version.sha256[:12]}  {version.published_at:%Y-%m-%d %H:%M:%S}  {version.bytes:>15,}  "
            f"{'?' if features is None else format(features, ','):>12}  {_state(version)}"
            f"{'' if version.judged else ', never judged'}"
        )
        facts.append(
            {
                "sha256": version.sha256,
                "published_at": version.published_at.isoformat(),
                "bytes": version.bytes,
                "features": features,
                "state": _state(version),
                "judged": version.judged,
            }
        )
    return "\n".join(lines), {"versions": facts}


def _state(version: Version) -> str:
    return "current" if version.current else "rolled back" if version.rolled_back else "kept"
