"""`gpkg-quality waive`"""

import argparse
import sys

from airflow_gpkg_quality.api import make_request
from airflow_gpkg_quality.cli.judging import add_contract_arguments, contract_variables
from airflow_gpkg_quality.contract.waivers import parse_day
from airflow_gpkg_quality.drafting.waiver_files import add_to_file, save_in_contract
from airflow_gpkg_quality.drafting.waivers import draft_waivers
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.publication.outputs import require_apart
from airflow_gpkg_quality.storage import locate
from airflow_gpkg_quality.text import log_safe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    add_contract_arguments(parser)
    parser.add_argument("--reason", required=True, metavar="R", help="why these findings are accepted")
    parser.add_argument("--expires", metavar="DATE", help="their last day, as 2030-12-31")
    parser.add_argument("--rule", action="append", default=[], help="only this rule; may be repeated")
    parser.add_argument("--errors-only", action="store_true", help="leave warnings as they are")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "-o", "--output", metavar="PATH", help="add them to this file of waivers, not to standard output"
    )
    where.add_argument(
        "--save",
        action="store_true",
        help="add them to the contract's file of waivers, making one if need be",
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        expires = None if arguments.expires is None else parse_day(arguments.expires)
    except ValueError as error:
        raise UsageError(f"--expires: {error}") from error
    if arguments.save and arguments.contract is None:
        raise UsageError("--save needs --contract; without one, -o writes a file that serves as a contract")
    require_apart({"input": arguments.file}, {"file of waivers": arguments.output})
    draft = draft_waivers(
        locate(arguments.file),
        make_request(arguments.contract, variables=contract_variables(arguments)),
        arguments.reason,
        expires,
        rules=arguments.rule,
        warnings=not arguments.errors_only,
    )
    lines = [f"waived {count:,} of {key}" for key, count in draft.counts.items()] or ["nothing to waive"]
    if draft.text and arguments.save:
        lines.append(f"written to {save_in_contract(locate(arguments.contract), draft.text)}")
    elif draft.text and arguments.output:
        add_to_file(locate(arguments.output), draft.text)
        alone = "" if arguments.contract else ", or it is given as the contract"
        use = f"they apply once the contract names it under waivers{alone}"
        lines.append(f"written to {arguments.output}; {use}")
    elif draft.text:
        sys.stdout.buffer.write(f"waivers:\n{draft.text}".encode())
    lines += (f"still blocks: {record.key}: {record.message}" for record in draft.report.blocking)
    print(*map(log_safe, lines), sep="\n", file=sys.stderr)
    return 0 if draft.report.passed else 1
