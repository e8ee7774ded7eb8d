"""`gpkg-quality init`"""

import argparse
import sys

from airflow_gpkg_quality.drafting.draft import draft_contract


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", help="the draft fits all of these")
    parser.add_argument("--name", help="of the contract; by default the first file's")


def run(arguments: argparse.Namespace) -> int:
    sys.stdout.buffer.write(draft_contract(arguments.files, name=arguments.name).encode())
    return 0
