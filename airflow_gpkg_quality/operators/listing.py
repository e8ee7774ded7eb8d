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


def _files(folder: Address) -> Iterator[Address]:
    from airflow_gpkg_quality.publication.names import SIDECAR_SUFFIXES, file_of

    for depth in range(_DEEPEST):
        yield from folder.glob("*/" * depth + "*.[gG][pP][kK][gG]")
        for suffix in SIDECAR_SUFFIXES:
            named = map(file_of, folder.glob("*/" * depth + f"*{suffix}"))
            # `build-manifest.json` may be anyone's.
            yield from (file for file in named if file.name.lower().endswith(".gpkg"))
