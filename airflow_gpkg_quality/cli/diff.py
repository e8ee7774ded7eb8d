"""Show what changed between two GeoPackages."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from airflow_gpkg_quality.cli.output import add_json_argument
from airflow_gpkg_quality.diff.compare import LISTED, comparing
from airflow_gpkg_quality.diff.geopackage import write_geopackage
from airflow_gpkg_quality.diff.text import as_text, json_pieces
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.publication.outputs import Files, require_apart, require_no_data
from airflow_gpkg_quality.storage import locate

if TYPE_CHECKING:
    from airflow_gpkg_quality.contract.model import Contract


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the earlier GeoPackage")
    parser.add_argument("new", metavar="NEW", help="the later GeoPackage")
    parser.add_argument(
        "--id-column", metavar="NAME", help="match features by this column rather than by fid"
    )
    parser.add_argument("--contract", metavar="C", help="take each layer's id_column from this contract")
    parser.add_argument(
        "--var", action="append", default=[], metavar="NAME=VALUE", help="set a variable of the contract"
    )
    parser.add_argument(
        "--layer", metavar="NAME", action="append", default=[], help="only this layer; repeatable"
    )
    add_json_argument(parser, "every change")
    parser.add_argument("--gpkg", metavar="PATH", help="write the changed features as a GeoPackage")
    parser.add_argument(
        "--limit",
        metavar="N",
        type=int,
        default=LISTED,
        help=f"features of each kind to print (default {LISTED})",
    )


def _contract(arguments: argparse.Namespace) -> tuple[Contract | None, Files]:
    """Return the contract, and the files that it is made of or names."""
    if arguments.contract is None:
        if arguments.var:
            raise UsageError("--var sets a variable of a contract, so it needs --contract")
        return None, {}
    from airflow_gpkg_quality.cli.judging import contract_variables
    from airflow_gpkg_quality.contract.files import contract_files
    from airflow_gpkg_quality.contract.loading import load_contract

    contract = load_contract(arguments.contract, contract_variables(arguments))
    return contract, contract_files(contract)


def run(arguments: argparse.Namespace) -> int:
    if arguments.limit < 0:
        raise UsageError(f"--limit must be 0 or more, not {arguments.limit}")
    json_path = None if arguments.json == "-" else arguments.json
    contract, named = _contract(arguments)
    inputs = {"old file": arguments.old, "new file": arguments.new, **named}
    require_apart(inputs, {"JSON output": json_path, "GeoPackage output": arguments.gpkg})
    if json_path:
        require_no_data(json_path)
    with comparing(
        arguments.old,
        arguments.new,
        id_column=arguments.id_column,
        contract=contract,
        layers=arguments.layer,
    ) as comparison:
        if arguments.gpkg:
            write_geopackage(comparison, locate(arguments.gpkg))
        if json_path:
            with locate(json_path).writer() as write:
                for piece in json_pieces(comparison):
                    write(piece)
        if arguments.json == "-":
            sys.stdout.buffer.writelines(json_pieces(comparison))
        else:
            print(as_text(comparison.with_features(arguments.limit)))
    return 0
