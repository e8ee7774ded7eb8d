"""Find the places that lost their features while the rest of the map kept theirs."""

from __future__ import annotations

import math

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Hashes, Ints

_SHORTEST_RUN = 6
# A place must lose this much more of its features than the layer does, net of those that came.
_LEAST_EXCESS = 0.25
# The logarithm of how much rarer than once in a layer a run must be by chance.
_SURPRISE = 9
_CURVES, _BITS, _EDGE = 3, 20, 2
_SPARSE_LAYER = 20_000


def local_losses(x: Floats, y: Floats, change: Ints) -> tuple[Bools, int]:
    """Return which features were lost with their neighbours, and by how many they exceed those that came.

    `change` is -1 for a feature that went, 1 for one that came and 0 for the rest. The features are put in
    several orders that keep neighbours together, and each run is tested for more losses than chance gives.
    """
    hit = np.zeros(len(x), np.bool_)
    placed = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    lost = change < 0
    if not 0 < lost[placed].sum() < len(placed):
        return hit, 0
    orders = [placed[order] for order in _orders(x[placed], y[placed])]
    for order in orders:
        hit[order] |= _in_losing_runs(change[order])
    # The edge of a place shares its runs with features that stayed.
    core = hit & lost
    for order in orders[:_CURVES]:
        hit[order] |= _covered(core[order], 2 * _EDGE + 1)[_EDGE:-_EDGE] & (change[order] != 0)
    return hit & lost, max(0, -int(change[hit].sum()))


def _orders(x: Floats, y: Floats) -> list[Ints]:
    """Return space-filling curves with different seams, and then orders that follow strips."""
    # By rank, so that neither a stray feature nor a dense town decides the size of the cells.
    across, up = (np.interp(axis, *_quantiles(axis)) for axis in (x, y))
    shifts = np.arange(_CURVES) / _CURVES
    curves = [_spread(across + shift) << np.uint64(1) | _spread(up + shift) for shift in shifts]
    # In a denser layer, a strip that matters is wide enough for the curves to find.
    strips = [x, y, x + y, x - y] if len(x) < _SPARSE_LAYER else []
    return [np.argsort(keys) for keys in (*curves, *strips)]


def _quantiles(axis: Floats) -> tuple[Floats, Floats]:
    marks = np.unique(np.quantile(axis, np.linspace(0, 1, 65)))
    return marks, np.linspace(0, 0.999, len(marks))


def _spread(shares: Floats) -> Hashes:
    """Return the bits of each, with a zero between every two."""
    bits: Hashes = (shares * 2**_BITS).astype(np.uint64)
    masks = (
        0x0000FFFF0000FFFF,
        0x00FF00FF00FF00FF,
        0x0F0F0F0F0F0F0F0F,
        0x3333333333333333,
        0x5555555555555555,
    )
    for shift, mask in zip((16, 8, 4, 2, 1), masks, strict=True):
        bits = (bits | bits << np.uint64(shift)) & np.uint64(mask)
    return bits


def _in_losing_runs(change: Ints) -> Bools:
    lost, net = (np.append(0, one.cumsum(dtype=np.int32)) for one in (change < 0, -change))
    usual, usual_net = lost[-1] / len(change), max(0, net[-1] / len(change))
    hit = np.zeros(len(change), np.bool_)
    length = _SHORTEST_RUN
    while length <= min(len(change) / 2, 800):
        needed = math.log(len(change) / length) + _SURPRISE
        counts = range(math.ceil(length * usual), length + 1)
        least = next((k for k in counts if length * _divergence(k / length, usual) >= needed), length + 1)
        losing = lost[length:] - lost[:-length] >= least
        losing &= net[length:] - net[:-length] >= length * (usual_net + _LEAST_EXCESS * (1 - usual_net))
        hit |= _covered(losing, length)
        length *= 2
    return hit


def _covered(starts: Bools, length: int) -> Bools:
    """Return which positions lie in a run of that length that begins at one of `starts`."""
    begun = np.concatenate([np.zeros(length, np.int32), starts, np.zeros(length - 1, np.int32)]).cumsum()
    return begun[length:] > begun[:-length]


def _divergence(found: float, expected: float) -> float:
    """Return d, such that n random draws give a share as high as `found` at most once in exp(n * d)."""
    return sum(a * math.log(a / b) for a, b in ((found, expected), (1 - found, 1 - expected)) if a)
