"""Find the hashes that occur more than once, for the rules about uniqueness."""

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Hashes, Ints

# The sieve has about this many slots for each repeat.
_SLOTS_EACH = 16


class Repeats:
    """The hashes that occur more than once among some batches. They are numbered in ascending order."""

    def __init__(self, batches: list[Hashes]) -> None:
        hashes = np.concatenate([*batches, np.empty(0, np.uint64)])
        hashes.sort()
        again = hashes[1:] == hashes[:-1]
        again[1:] &= ~again[:-1]
        self._hashes = hashes[1:][again]
        # A binary search is slow, so most hashes are first ruled out by their low bits.
        self._sieve = np.zeros(1 << (_SLOTS_EACH * len(self)).bit_length(), dtype=bool)
        self._sieve[self._slots(self._hashes)] = True

    def __len__(self) -> int:
        return len(self._hashes)

    def among(self, hashes: Hashes) -> tuple[Ints, Ints]:
        """Return the positions of the `hashes` that are repeats, and which repeat each of those is."""
        likely = np.flatnonzero(self._sieve[self._slots(hashes)])
        groups = self._hashes.searchsorted(hashes[likely]).clip(max=len(self) - 1)
        found = self._hashes[groups] == hashes[likely]
        return likely[found], groups[found]

    def _slots(self, hashes: Hashes) -> Ints:
        return hashes.view(np.int64) & len(self._sieve) - 1
