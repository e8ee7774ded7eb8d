"""`gpkg-quality validate`"""

import argparse

from airflow_gpkg_quality.cli.judging import contract_variables
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.errors import ContractError
from airflow_gpkg_quality.rules.registry import rules_for
from airflow_gpkg_quality.text import log_safe, plural


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("contracts", nargs="+", metavar="CONTRACT")
    parser.add_argument("--var", action="append", default=[], metavar="NAME=VALUE", help="set a variable")


def run(arguments: argparse.Namespace) -> int:
    variables, mistakes = contract_variables(arguments), []
    for source in arguments.contracts:
        try:
            contract = load_contract(source, variables).prepared()
            rules_for(contract)
        except ContractError as error:
            mistakes.append(str(error))
        else:
            defaults = " and every_layer" if contract.every_layer else ""
            layers = plural(len(contract.layers), "named layer")
            print(log_safe(f"{source} is valid: {contract.title}, with {layers}{defaults}"))
    if mistakes:
        raise ContractError("\n".join(mistakes))
    return 0
