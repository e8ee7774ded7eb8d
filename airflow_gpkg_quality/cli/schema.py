"""`gpkg-quality schema`"""

import argparse
import json

from airflow_gpkg_quality.contract.schema import contract_schema


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> int:
    print(json.dumps(contract_schema(), indent=1))
    return 0
