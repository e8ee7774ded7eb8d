"""The arguments and output that the commands which judge a file have in common."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from airflow_gpkg_quality.cli.output import add_json_argument, guard_json, show, text_stream
from airflow_gpkg_quality.contract.document import parse
from airflow_gpkg_quality.contract.files import contract_files
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.gate.unchecked import RunOutputs, report_files
from airflow_gpkg_quality.publication.outputs import Files
from airflow_gpkg_quality.reports.terminal import progress_bar, use_colour
from airflow_gpkg_quality.reports.text import render_text
from airflow_gpkg_quality.results import Report


def add_contract_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--contract", metavar="C", help="a YAML contract; without one, the default rules run")
    parser.add_argument(
        "--var", action="append", default=[], metavar="NAME=VALUE", help="set a variable of the contract"
    )


def contract_variables(arguments: argparse.Namespace) -> dict[str, Any]:
    variables = {}
    for written in arguments.var:
        name, equals, value = written.partition("=")
        if not equals:
            raise UsageError(f"--var takes NAME=VALUE, not {written!r}")
        variables[name] = parse(value.encode(), f"--var {name}") if value.startswith("[") else value
    return variables


def add_judging_arguments(parser: argparse.ArgumentParser) -> None:
    add_contract_arguments(parser)
    add_json_argument(parser, "the report")
    parser.add_argument("--report", metavar="DIR", help="write report.html, findings.gpkg and junit.xml")
    parser.add_argument("--history", metavar="DIR", help="append the results to this history")
    parser.add_argument("--dataset", metavar="NAME", help="its name in the history; by default the file's")
    parser.add_argument("--sample", type=int, metavar="N", help="judge N rows of each layer")
    parser.add_argument("--seed", type=int, default=0, help="of the sample (default 0)")
    parser.add_argument(
        "--incremental", action="store_true", help="judge the rows changed since the baseline"
    )
    parser.add_argument("--workers", "--threads", type=int, metavar="N", help="by default, one for each core")
    parser.add_argument("-v", "--verbose", action="store_true", help="list the rules that passed too")


def judging_options(arguments: argparse.Namespace, inputs: Files) -> dict[str, Any]:
    """Return the arguments for `check` or `publish`. `--json` must not replace any of `inputs`."""
    outputs = RunOutputs(
        arguments.file,
        arguments.report,
        arguments.history,
        arguments.dataset,
        inputs.get("destination"),
        verify=getattr(arguments, "verify", False),
        inputs={**inputs, "contract": arguments.contract},
    )
    with outputs.recording_errors():
        variables = contract_variables(arguments)
        contract = None if arguments.contract is None else load_contract(arguments.contract, variables)
    if contract is not None:
        inputs = {**inputs, **contract_files(contract)}
    guard_json(arguments.json, inputs, report_files(arguments.report))
    passed_on = ("history", "dataset", "sample", "seed", "incremental", "workers")
    return {name: getattr(arguments, name) for name in passed_on} | {
        "contract": contract,
        "report_dir": arguments.report,
        "progress": progress_bar(sys.stderr),
    }


def show_report(report: Report, arguments: argparse.Namespace) -> None:
    text = render_text(report, colour=use_colour(text_stream(arguments.json)), verbose=arguments.verbose)
    made = report.outcome in ("published", "unchanged")
    show(text, report, arguments.json, published=made)
