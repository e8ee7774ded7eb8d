"""`gpkg-quality init`"""

import argparse
import sys

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.text import log_safe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="*", help="the draft fits all of these")
    parser.add_argument(
        "--from",
        dest="specification",
        metavar="FILE",
        help="start from PDOK table definitions, an ODCS v3 contract or a Frictionless Table Schema",
    )
    parser.add_argument("--layer", help="the layer that a Table Schema describes")
    parser.add_argument("--name", help="of the contract; by default the first file's")


def run(arguments: argparse.Namespace) -> int:
    if bool(arguments.files) == bool(arguments.specification):
        raise UsageError("give either deliveries to draft from, or a specification with --from")
    if arguments.layer and not arguments.specification:
        raise UsageError("--layer goes with --from")
    # Each way loads only what it needs: a specification is read without NumPy.
    if arguments.specification:
        from airflow_gpkg_quality.drafting.specifications.reading import translate

        text, not_carried_over = translate(
            arguments.specification, name=arguments.name, layer=arguments.layer
        )
        for sentence in not_carried_over:
            print(f"Not carried over: {log_safe(sentence)}", file=sys.stderr)
    else:
        from airflow_gpkg_quality.drafting.draft import draft_contract

        text = draft_contract(arguments.files, name=arguments.name)
    sys.stdout.buffer.write(text.encode())
    return 0
