"""Find the earlier releases of a dataset that gets a new destination each time, such as one for each day."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.publication.backend import backend_of
from airflow_gpkg_quality.publication.names import SIDECAR_SUFFIXES, file_of, resolved, sidecar_of
from airflow_gpkg_quality.publication.sidecars import read_manifest
from airflow_gpkg_quality.publication.state import State
from airflow_gpkg_quality.storage import Address
from airflow_gpkg_quality.storage.dates import dates_in, mask_dates

_NUMBER = re.compile(r"\d+", re.ASCII)
# The numbers of such a date do not sort, and do not show whether the day or the month comes first.
_YEAR_LAST = re.compile(r"(?<!\d)\d\d?([-_.]?)\d\d?\1(19|20)\d\d(?!\d)", re.ASCII)


def dated_releases(file: Address) -> Iterator[Address]:
    """Yield the addresses that differ from the file's only by earlier dates, the nearest first.

    Folders are listed only as they are needed. An address may turn out to hold no release.
    """
    own = dates_in(str(file))
    return (other for other in _alike(file, file) if dates_in(str(other)) < own)


def _alike(address: Address, file: Address) -> Iterator[Address]:
    """Yield what differs only by dates from `address`, which is `file` or a folder of it, latest first."""
    if address.parent == address or not dates_in(str(address)):
        yield address
        return
    shape, latest = mask_dates(address.name), dates_in(str(address))
    for folder in _alike(address.parent, file):
        if shape == address.name:
            yield folder / address.name
            continue
        names = _published_in(folder) if address == file else _listed(folder)[1]
        alike = (folder / name for name in names if mask_dates(name) == shape)
        dated = sorted(((dates_in(str(one)), str(one), one) for one in alike), reverse=True)
        yield from (one for dates, _, one in dated if dates <= latest)


def _published_in(folder: Address) -> set[str]:
    """Return the names of the folder's files, and of those that have gone and left their record behind."""
    files, folders = _listed(folder)
    states = (name[1:].removesuffix(".state") for name in folders if re.fullmatch(r"\..+\.state", name))
    described = (file_of(folder / name).name for name in files if name.endswith(SIDECAR_SUFFIXES))
    return {*files, *states, *described}


def _listed(folder: Address) -> tuple[set[str], set[str]]:
    try:
        return folder.listing()
    except StorageError as error:
        raise StorageError(
            f"The earlier releases cannot be looked for. {error}. Allow it, name one with baseline= "
            "(--baseline), or give baseline=False (--no-baseline) if there is none to compare with."
        ) from error


def named_releases(file: Address, dataset: str, recorded: Iterable[Address], at: datetime) -> list[Address]:
    """Return a named dataset's releases before `file`, whose run dates from `at`, the nearest first.

    They are the files in its own folder whose manifests have the name, and any of `recorded`.
    """
    sidecars = (name for name in _listed(file.parent)[0] if name.endswith(SIDECAR_SUFFIXES))
    known = set(recorded)
    candidates = [*({file_of(file.parent / name) for name in sidecars} | known)]
    with ThreadPoolExecutor(8) as pool:
        manifests = dict(zip(candidates, pool.map(_last_manifest, candidates), strict=True))
    times = {
        other: manifest.run.at if manifest.run else manifest.created_at
        for other, manifest in manifests.items()
        if manifest and (other in known or manifest.dataset == dataset) and resolved(other) != resolved(file)
    }
    times[file] = at
    is_dated, names = bool(dates_in(str(file))), [str(one) for one in times]
    # Numbers give the order only if nothing else differs, as in `v9` and `v10`.
    are_numbered = len({_NUMBER.sub("0", name) for name in names}) == 1 and not _YEAR_LAST.search(file.name)

    def position(release: Address) -> tuple[object, ...]:
        numbers = [int(digits) for digits in _NUMBER.findall(str(release))] if are_numbered else []
        return dates_in(str(release)) if is_dated else [], numbers, times[release]

    in_order = sorted(times, key=position)
    return in_order[: in_order.index(file)][::-1]


def _last_manifest(file: Address) -> Manifest | None:
    return read_manifest(sidecar_of(file)) or State(backend_of(file)).last_manifest()


def manifests_of(releases: Iterable[Address]) -> list[Manifest]:
    """Return the manifest beside each release that has one, in the same order."""
    with ThreadPoolExecutor(8) as pool:
        return [*filter(None, pool.map(read_manifest, map(sidecar_of, releases)))]
