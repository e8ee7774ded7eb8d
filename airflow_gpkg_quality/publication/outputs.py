"""The guard that keeps an output from replacing a file that the same command reads or also writes."""

from __future__ import annotations

import os
from collections.abc import Mapping

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.storage.address import JOURNAL_SUFFIXES, Address
from airflow_gpkg_quality.storage.locating import Location, locate

SQLITE_SUFFIXES = (*JOURNAL_SUFFIXES, "-shm")

# Each file under the words that a message uses for it, such as "source". None stands for no file.
Files = Mapping[str, Location | None]


def require_apart(inputs: Files, outputs: Files) -> None:
    """Raise `UsageError` if an output is a folder, an input, another output, or a journal of one of them.

    Symbolic and hard links are seen through, also for files that do not exist yet. No file is opened, so
    the caller's SQLite locks stand.
    """
    taken = [(role, resolved(locate(place))) for role, place in inputs.items() if place is not None]
    for role, place in outputs.items():
        if place is None:
            continue
        address = locate(place)
        if (found := address.stat()) and found.is_folder:
            raise UsageError(f"the {role} {address} is a folder; give a file name")
        real = resolved(address)
        for other_role, other in taken:
            if clash := _clash(real, other, other_role):
                raise UsageError(f"the {role} {address} {clash}; give it another name")
        taken.append((role, real))


def _clash(output: Address, other: Address, role: str) -> str | None:
    if same_file(output, other):
        return f"is also the {role}"
    for suffix in SQLITE_SUFFIXES:
        if same_file(output, other.beside(suffix)):
            return f"is also the journal of the {role}"
        if same_file(output.beside(suffix), other):
            return f"would have the {role} as its journal"
    return None


def same_file(one: Address, other: Address) -> bool:
    """Whether both lead to one file, or will once it is written."""
    return resolved(one) == resolved(other) or one.is_same_file(other)


def resolved(address: Address) -> Address:
    """With symbolic links followed."""
    return locate(os.path.realpath(address.local_path)) if address.local_path else address
