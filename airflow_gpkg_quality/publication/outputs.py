"""The guard that keeps an output from replacing a file that the same command reads or also writes."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from airflow_gpkg_quality.errors import StorageError, UsageError
from airflow_gpkg_quality.publication.names import (
    SIDECAR_SUFFIXES,
    SQLITE_SUFFIXES,
    is_in_state_folder,
    resolved,
    sidecar_of,
)
from airflow_gpkg_quality.storage import Address, Location, locate

_DATA_SUFFIXES = (".gpkg", ".gpkg-wal", ".gpkg-journal", ".zip", ".yaml", ".yml", *SIDECAR_SUFFIXES)
_DATA_STARTS = (b"SQLite format 3\0", b"PAR1")

# Each file under the words that a message uses for it, such as "source". None stands for no file.
Files = Mapping[str, Location | None]


def require_apart(inputs: Files, outputs: Files) -> None:
    """Raise `UsageError` if an output is a folder, an input, another output, or belongs to one of them.

    A file's journals and manifest belong to it, and nothing is written in any destination's state folder.
    Symbolic and hard links are seen through, also for files that do not exist yet. No file is opened, so
    the caller's SQLite locks stand.
    """
    taken = [(role, locate(location)) for role, location in inputs.items() if location is not None]
    for role, location in outputs.items():
        if location is None:
            continue
        address = locate(location)
        if (found := address.stat()) and found.is_folder:
            raise UsageError(f"the {role} {address} is a folder; give a file name")
        if is_in_state_folder(resolved(address)):
            raise UsageError(f"the {role} {address} is in a published file's state folder; put it elsewhere")
        for other_role, other in taken:
            if clash := _clash(address, other, other_role):
                raise UsageError(f"the {role} {address} {clash}; give it another name")
        taken.append((role, address))


def require_no_data(target: Location) -> None:
    """Refuse to write JSON or a page where a database, contract, manifest or part of a history belongs."""
    address, start = locate(target), b""
    with suppress(StorageError):  # A folder may be for writing only.
        if (found := address.stat()) and found.size:
            start = address.read_range(0, 16)
    names = (file.name.lower() for file in (address, resolved(address)))
    if start.startswith(_DATA_STARTS) or any(name.endswith(_DATA_SUFFIXES) for name in names):
        raise UsageError(f"the output would overwrite data at {target}; give it a name of its own")


def _clash(output: Address, other: Address, role: str) -> str | None:
    if same_file(output, other):
        return f"is also the {role}"
    if any(same_file(output, sidecar_of(name)) for name in {other, resolved(other)}):
        return f"is also the manifest of the {role}"
    for suffix in SQLITE_SUFFIXES:
        if same_file(output, resolved(other).beside(suffix)):
            return f"is also the journal of the {role}"
        if same_file(resolved(output).beside(suffix), other):
            return f"would have the {role} as its journal"
    return None


def same_file(one: Address, other: Address) -> bool:
    """Whether both lead to one file, or will once it is written."""
    return resolved(one) == resolved(other) or one.is_same_file(other)
