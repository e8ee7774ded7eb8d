"""Print a command's answer as text, and write it as JSON where `--json` says."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from pydantic_core import to_json

from airflow_gpkg_quality.publication.outputs import Files, require_apart, require_no_data
from airflow_gpkg_quality.storage import locate


def guard_json(target: str | None, inputs: Files, outputs: Files | None = None) -> None:
    """Refuse, before any work, a `--json` that would replace data, an input or one of the other `outputs`."""
    if target and target != "-":
        require_no_data(target)
        require_apart({**inputs, **(outputs or {})}, {"JSON output": target})


def add_json_argument(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--json", metavar="PATH", help=f"write {what} as JSON; - is standard output")


def text_stream(target: str | None) -> TextIO:
    """Text goes to standard error when the JSON takes standard output."""
    return sys.stderr if target == "-" else sys.stdout


def show(text: str | None, document: object, target: str | None, *, published: bool = False) -> None:
    """Print `text`, and write `document` to `target` if there is one. A string is JSON already."""
    if text is not None:
        with _after_publication(published):
            print(text, file=text_stream(target))
    if target:
        with _after_publication(published):
            write = sys.stdout.buffer.write if target == "-" else locate(target).write_bytes
            write((document.encode() if isinstance(document, str) else to_json(document, indent=1)) + b"\n")


@contextmanager
def _after_publication(made: bool) -> Iterator[None]:
    """Once consumers have the file, output that cannot be written must not change the exit code."""
    try:
        yield
        sys.stdout.flush()
    except Exception as error:
        if not made:
            raise
        with suppress(OSError):
            print(f"gpkg-quality: the file is published, but output was lost: {error}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:  # Or Python would try again as it exits, and fail then.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
