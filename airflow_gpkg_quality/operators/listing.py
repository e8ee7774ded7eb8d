"""Find the files for a nightly run to check."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.operators.base import core_calls
from airflow_gpkg_quality.storage import Address, Location, locate

_DEEPEST = 3


def published_files(folder: Location) -> list[str]:
    """The GeoPackages in `folder` and two levels below it. Call it in a task.

    A file that has gone and left its manifest behind is listed too, so that its check fails.
    """
    with core_calls():
        found = sorted({str(file) for file in _files(locate(folder))})
        if not found:
            raise UsageError(f"Nothing is published in {locate(folder)}")
        return found


def _files(folder: Address, depth: int = _DEEPEST) -> Iterator[Address]:
    """Each folder is listed once. Hidden ones, such as those of a destination's state, are not entered."""
    from airflow_gpkg_quality.publication.names import SIDECAR_SUFFIXES, file_of

    files, folders = ({name for name in names if not name.startswith(".")} for names in folder.listing())
    for name in files:
        file = file_of(folder / name) if name.endswith(SIDECAR_SUFFIXES) else folder / name
        # `build-manifest.json` may be anyone's, and so may a zip without a manifest.
        if file.name.lower().endswith((".gpkg", ".gpkg.zip" if file.name == name else ".zip")):
            yield file
    if depth > 1:
        for name in folders:
            yield from _files(folder / name, depth - 1)
