"""64-bit hashes of numbers in arrays. Stored digests depend on `mix`, so its results must never change."""

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.geometry.arrays import Hashes, Ints

_FIRST_FACTOR, _SECOND_FACTOR = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def fold_halves(values: Hashes) -> Hashes:
    """Each value with its high half folded into its low half.

    Round numbers differ only in their high bits, which a product modulo 2**64 would mostly lose.
    """
    folded = values >> np.uint64(32)
    folded ^= values
    return folded


def mix(values: Hashes) -> Hashes:
    """A hash of each value, in which every bit depends on every bit of the value."""
    return fold_halves(_round(_round(values), _SECOND_FACTOR))


def splitmix(numbers: Ints) -> Hashes:
    """Return SplitMix64 of each number. The samples of ids in stored manifests depend on it."""
    bits: Hashes = numbers.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, _FIRST_FACTOR), (27, _SECOND_FACTOR)):
        bits ^= bits >> np.uint64(shift)
        bits *= factor
    bits ^= bits >> np.uint64(31)
    return bits


def hash_columns(first: NDArray[np.generic], *others: NDArray[np.generic]) -> Hashes:
    """A hash of each row of some 64-bit columns, such as x and y. Its high bits are the best mixed."""
    hashes = _round(first.view(np.uint64))
    for column in others:
        hashes = _round(hashes + column.view(np.uint64))
    return _round(hashes)


def sorted_with_positions(hashes: Hashes) -> tuple[Hashes, Ints]:
    """The hashes in order, without their low bits, and where each came from. Equal ones keep their order.

    With the position in place of the low bits, a plain sort does the work of a much slower argsort.
    """
    low = np.uint64(2 ** len(hashes).bit_length() - 1)
    keys = hashes & ~low
    keys |= np.arange(len(hashes), dtype=np.uint64)
    keys.sort()
    return keys & ~low, (keys & low).view(np.int64)


def _round(values: Hashes, factor: np.uint64 = _FIRST_FACTOR) -> Hashes:
    mixed = fold_halves(values)
    mixed *= factor
    return mixed
