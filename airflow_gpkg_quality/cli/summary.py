"""`gpkg-quality summary`"""

import argparse

from airflow_gpkg_quality.reports.nightly import write_nightly_page
from airflow_gpkg_quality.text import log_safe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("history", metavar="HISTORY", help="the folder that --history has been given")
    parser.add_argument("-o", "--out", metavar="PAGE", required=True, help="the HTML file to write")
    parser.add_argument("--steward", metavar="S", help="only the datasets whose contracts name this steward")
    parser.add_argument("--dataset", action="append", metavar="NAME", help="only this one; may be repeated")


def run(arguments: argparse.Namespace) -> int:
    nightly = write_nightly_page(
        arguments.history, arguments.out, datasets=arguments.dataset, steward=arguments.steward
    )
    for dataset in nightly.datasets:
        print(log_safe(dataset.line, 1000))
    print(f"Wrote {nightly.page}")
    return 0 if nightly.passed else 1
