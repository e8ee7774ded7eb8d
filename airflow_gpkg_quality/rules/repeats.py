"""Find the hashes that occur more than once, for the rules about uniqueness."""

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Hashes, Ints


def repeated_hashes(batches: list[Hashes]) -> Hashes:
    """Return the hashes that occur more than once, in ascending order."""
    hashes = np.concatenate([*batches, np.empty(0, np.uint64)])
    hashes.sort()
    again = hashes[1:] == hashes[:-1]
    again[1:] &= ~again[:-1]
    repeats: Hashes = hashes[1:][again]
    return repeats


def among_repeats(repeats: Hashes, hashes: Hashes) -> tuple[Ints, Ints]:
    """Return the positions of the `hashes` that are among `repeats`, and which repeat each of those is."""
    groups = repeats.searchsorted(hashes).clip(max=len(repeats) - 1)
    members = np.flatnonzero(repeats[groups] == hashes)
    return members, groups[members]
