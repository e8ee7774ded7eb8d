"""Keeping a copy from those who could not read the original."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from stat import S_IMODE, S_ISDIR

from airflow_gpkg_quality.storage import Address
from airflow_gpkg_quality.storage.local import ACCESS_LIST, LocalAddress

_GROUP, _OTHERS = 0o070, 0o007


def restrict_like(original: Address, copy: Address) -> None:
    """Take from `copy`, a file or folder, the permissions that `original` does not give. None is added.

    The folders on the way to the original count too. If it has gone, only the owner keeps access.
    """
    if original.local_path is None or not isinstance(copy, LocalAddress):
        return
    with copy.explained("restrict"):
        try:
            allowed = _allowed(original.local_path.resolve(), copy.path.resolve())
        except FileNotFoundError:
            allowed = 0
        mode = copy.path.stat().st_mode
        if S_ISDIR(mode):
            allowed = sum(bits for bits in (_GROUP, _OTHERS) if allowed & bits & 0o044)
        if lost := mode & (_GROUP | _OTHERS) & ~allowed:
            # A filesystem with one mode for all its files refuses, and the delivery is still worth keeping.
            with suppress(PermissionError):
                copy.path.chmod(S_IMODE(mode) & ~lost)


def _allowed(original: Path, copy: Path) -> int:
    """The bits of group and others that `copy` may have. It takes the original's group if need be."""
    allowed = S_IMODE(original.stat().st_mode)
    barriers = [
        (original, 0o044),
        *((folder, 0o011) for folder in original.parents if folder not in copy.parents),
    ]
    for path, passing in barriers:
        found = path.stat()
        if found.st_mode & passing == passing:
            continue
        if not found.st_mode & passing & _OTHERS:
            allowed &= ~_OTHERS
        with suppress(OSError):
            os.chown(copy, -1, original.stat().st_gid)
        # With an access list, the group's bits are its mask, and do not say what the group itself may do.
        if (
            not found.st_mode & passing & _GROUP
            or found.st_gid != copy.stat().st_gid
            or _has_access_list(path)
        ):
            allowed &= ~_GROUP
    return allowed


def _has_access_list(path: Path) -> bool:
    with suppress(OSError):
        return hasattr(os, "listxattr") and ACCESS_LIST in os.listxattr(path)
    return False
