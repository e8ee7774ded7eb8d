"""Choose a command, and turn its outcome into an exit code."""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path

from airflow_gpkg_quality import __version__
from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.text import log_safe

# Each is a module of this package with `add_arguments` and `run`, imported only when it is called.
COMMANDS = {
    "check": "judge a GeoPackage",
    "publish": "judge a GeoPackage and, if it passes, publish it",
    "validate": "check a contract, without any data",
    "init": "draft a contract from one or more deliveries",
    "describe": "print what a file holds, and judge nothing",
    "waive": "draft waivers for today's findings",
    "diff": "compare two GeoPackages, feature by feature",
    "rollback": "restore an earlier published version",
    "copies": "list or discard the edited files that publications replaced",
    "history": "query the log of past runs",
    "summary": "write one page on the latest runs of all datasets",
    "suites": "export a contract as Great Expectations suites",
    "schema": "print the contract's JSON Schema",
}
COULD_NOT_RUN = 2
# With these options, a check may not want the whole file read, or not on several cores.
_LESS_WORK = ("--sample", "--level", "--workers", "--threads")
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
# CPython maps its stack in small chunks, and unmaps one at each return across its start. In a busy loop, as
# in NumPy's import, that costs 25 ms. One large frame gets a chunk with room for all the calls below it.
_STACK_SLOTS = 17_000


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # We do no linear algebra, and starting a thread for each core delays the import of NumPy.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if argv is None:
        # pydantic would read the metadata of every installed package in search of plugins.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
        # The process is ours. Most of its objects are modules, which the collector would visit in vain.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    _run.__code__ = _run.__code__.replace(co_stacksize=_STACK_SLOTS)
    with _reading_ahead(words):
        return _run(words)


def _reading_ahead(words: list[str]) -> AbstractContextManager[None]:
    """Put the idle cores to work on the file to be judged while the libraries load.

    The words are not parsed yet, so this guesses which is the file. A wrong guess changes no result.
    """
    file = next((word for word in words[1:] if word.lower().endswith((".gpkg", ".zip"))), None)
    if not file or words[0] not in ("check", "publish") or any(word.startswith(_LESS_WORK) for word in words):
        return nullcontext()
    from airflow_gpkg_quality.geopackage.whole_file import reading_ahead

    return reading_ahead(Path(file))


def _run(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="gpkg-quality",
        description="Stop a bad GeoPackage from being published.",
        epilog="Exit codes: 0 passed, 1 the data failed, 2 could not run.",
    )
    parser.add_argument("--version", action="version", version=f"gpkg-quality {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        if words[:1] == [name]:
            module = import_module(f"{__package__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run_command=module.run)
    arguments = parser.parse_args(words)
    try:
        code: int = arguments.run_command(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (GpkgQualityError, OSError) as error:
        for line in f"gpkg-quality: {error}".split("\n"):
            print(log_safe(line, 10_000), file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    except Exception:
        # Python's own exit code would be 1, which says that the data failed.
        traceback.print_exc()
    else:
        return code
    return COULD_NOT_RUN
