"""`gpkg-quality check`"""

import argparse

from airflow_gpkg_quality.api import check
from airflow_gpkg_quality.cli.judging import add_judging_arguments, judging_options, show_report
from airflow_gpkg_quality.results import LEVELS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    add_judging_arguments(parser)
    parser.add_argument("--baseline", metavar="MANIFEST", help="a manifest or GeoPackage for the drift rules")
    parser.add_argument(
        "--level", action="append", choices=LEVELS, help="run only this level; may be repeated"
    )
    parser.add_argument(
        "--verify", action="store_true", help="FILE is published, and must match its manifest"
    )


def run(arguments: argparse.Namespace) -> int:
    report = check(
        arguments.file,
        baseline=arguments.baseline,
        levels=arguments.level or LEVELS,
        verify=arguments.verify,
        **judging_options(arguments, {"input": arguments.file, "baseline": arguments.baseline}),
    )
    show_report(report, arguments)
    return 0 if report.passed else 1
