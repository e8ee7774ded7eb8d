"""`gpkg-quality suites`"""

import argparse

from airflow_gpkg_quality.cli.judging import contract_variables
from airflow_gpkg_quality.contract.files import contract_files
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.publication.outputs import require_apart
from airflow_gpkg_quality.storage import locate
from airflow_gpkg_quality.text import log_safe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("contract")
    parser.add_argument("--out", required=True, metavar="DIR", help="such as a GX project's gx/expectations")
    parser.add_argument("--var", action="append", default=[], metavar="NAME=VALUE", help="set a variable")


def run(arguments: argparse.Namespace) -> int:
    contract, folder = load_contract(arguments.contract, contract_variables(arguments)), locate(arguments.out)
    contract = contract.prepared()
    if not contract.layers:
        raise UsageError(f"{arguments.contract} names no layers, so there is nothing to export")
    from airflow_gpkg_quality.gx.export import ALWAYS_LEFT_OUT, LayerSuite, left_out_of_file

    suites = [LayerSuite(contract, layer) for layer in contract.layers]
    files = {suite: folder / f"{suite.name}.json" for suite in suites if suite.expectations}
    require_apart(contract_files(contract), {f"suite of {one.layer}": file for one, file in files.items()})
    for file in files.values():
        if file.exists() and b'"left_out"' not in file.read_bytes():
            raise UsageError(f"{file} exists and was not exported from a contract; move it, or change --out")
    for suite in suites:
        if suite in files:
            files[suite].write_bytes(suite.json().encode())
            print(log_safe(f"{files[suite]}: {len(suite.expectations):,} expectations", 1000))
        else:
            print(log_safe(f"{suite.layer}: no suite, since an empty one would pass anything"))
    print("\nNot expressed:")
    for line in (*(line for suite in suites for line in suite.left_out), *left_out_of_file(contract)):
        print(f"  {log_safe(line)}")
    print(f"  {ALWAYS_LEFT_OUT}")
    return 0
