"""Where `--json PATH` goes, and what becomes of output that fails after a publication."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from airflow_gpkg_quality.publication.outputs import Files, require_apart, require_no_data
from airflow_gpkg_quality.storage import locate


def guard_json(target: str | None, inputs: Files, outputs: Files | None = None) -> None:
    """Refuse, before any work, a `--json` that would replace data, an input or one of the other `outputs`."""
    if target and target != "-":
        require_no_data(target)
        require_apart({**inputs, **(outputs or {})}, {"JSON output": target})


def write_json(text: str, target: str) -> None:
    if target == "-":
        sys.stdout.buffer.write(f"{text}\n".encode())
    else:
        locate(target).write_bytes(f"{text}\n".encode())


@contextmanager
def after_publication(made: bool) -> Iterator[None]:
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
