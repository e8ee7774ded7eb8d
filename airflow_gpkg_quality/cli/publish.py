"""`gpkg-quality publish`"""

import argparse

from airflow_gpkg_quality.api import publish
from airflow_gpkg_quality.cli.judging import add_judging_arguments, judging_options, show_report
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.manifest import Override


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("destination", metavar="DEST")
    add_judging_arguments(parser)
    baseline = parser.add_mutually_exclusive_group()
    baseline.add_argument(
        "--baseline", metavar="MANIFEST", help="compare with this manifest or GeoPackage instead"
    )
    baseline.add_argument(
        "--no-baseline", action="store_true", help="DEST is a partition: compare it with no earlier release"
    )
    parser.add_argument(
        "--override", metavar="REASON", help="publish in spite of failed rules, for this reason"
    )
    parser.add_argument(
        "--override-rule", action="append", default=[], metavar="RULE", help="pass only this rule"
    )
    parser.add_argument("--override-sha256", metavar="HASH", help="pass only the file with this hash")
    parser.add_argument("--publish-sampled", action="store_true", help="let a sample's verdict publish")
    parser.add_argument(
        "--keep", type=int, default=3, metavar="N", help="versions kept for rollback (default 3)"
    )
    parser.add_argument("--quarantine", metavar="DIR", help="keep a blocked delivery here, with its results")


def run(arguments: argparse.Namespace) -> int:
    override = None
    if arguments.override is not None:
        rules = tuple(arguments.override_rule)
        override = Override(reason=arguments.override, rules=rules, sha256=arguments.override_sha256)
    elif arguments.override_rule or arguments.override_sha256:
        raise UsageError("an override needs a reason: add --override REASON")
    inputs = {"input": arguments.file, "destination": arguments.destination, "baseline": arguments.baseline}
    report = publish(
        arguments.file,
        arguments.destination,
        baseline=False if arguments.no_baseline else arguments.baseline,
        override=override,
        publish_sampled=arguments.publish_sampled,
        keep=arguments.keep,
        quarantine=arguments.quarantine,
        **judging_options(arguments, inputs),
    )
    show_report(report, arguments)
    return 0 if report.publication and report.publication.status != "blocked" else 1
