"""The names beside a published file that belong to it. No two files have one in common."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.storage import Address, locate
from airflow_gpkg_quality.storage.address import JOURNAL_SUFFIXES

# For `NAME.gpkg`, and for any other name. With one suffix, `a.gpkg` and `a` would share a sidecar.
SIDECAR_SUFFIXES = _USUAL, _OTHER = ".manifest.json", "-manifest.json"
SQLITE_SUFFIXES = (*JOURNAL_SUFFIXES, "-shm")


def sidecar_of(file: Address) -> Address:
    stem = file.name.removesuffix(".gpkg")
    return file.beside(_OTHER) if stem == file.name else file.parent / f"{stem}{_USUAL}"


def file_of(sidecar: Address) -> Address:
    """The reverse of `sidecar_of`."""
    if sidecar.name.endswith(_USUAL):
        return sidecar.parent / f"{sidecar.name.removesuffix(_USUAL)}.gpkg"
    return sidecar.parent / sidecar.name.removesuffix(_OTHER)


def state_folder_of(file: Address) -> Address:
    return file.parent / f".{file.name}.state"


def is_in_state_folder(file: Address) -> bool:
    return any(fnmatchcase(folder.name, ".?*.state") for folder in (file.parent, file.parent.parent))


def refuse_clash(source: Address, destination: Address) -> None:
    """Refuse a publication that would overwrite the input, or what belongs to another published file."""
    real, delivered = resolved(destination), resolved(source)
    if source.is_same_file(destination):
        raise UsageError(f"The input {source} is the destination itself. Deliver it somewhere else.")
    written = (sidecar_of(destination), sidecar_of(real), *map(real.beside, SQLITE_SUFFIXES))
    if any(map(source.is_same_file, written)) or delivered.parent.parent.is_same_file(state_folder_of(real)):
        raise UsageError(
            f"The input {source} is among the files that a publication to {destination} overwrites or "
            "deletes. Deliver it somewhere else."
        )
    if any(file.name.endswith((*SIDECAR_SUFFIXES, *SQLITE_SUFFIXES)) for file in (destination, real)):
        raise UsageError(
            f"The destination {destination} is named like the manifest or journal of another file. "
            "Give it a name that ends in .gpkg."
        )


def resolved(address: Address) -> Address:
    """Return the address with its symbolic links followed."""
    return locate(os.path.realpath(address.local_path)) if address.local_path else address
