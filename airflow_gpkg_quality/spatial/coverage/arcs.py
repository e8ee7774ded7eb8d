"""Arcs redrawn with chords that stay well within the tolerance, whatever their radius."""

from __future__ import annotations

import numpy as np

from airflow_gpkg_quality.errors import CannotJudge
from airflow_gpkg_quality.geopackage.geometry import Geometries, curves
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.wkb import BARE_HEADER
from airflow_gpkg_quality.spatial.scale import MetricScale

# The share of the tolerance by which a chord may stray from its arc. `MetricScale.reach` adds up to half.
_STRAY = 1 / 40
# Stands for the tolerance of a rule that has none.
_FALLBACK_M = 0.01
MOST_CHORDS = 2_000_000


def chord_counts(geometries: Geometries, which: Bools, metres: float, scale: MetricScale) -> Floats:
    """For each row, how many chords `with_fine_chords` would draw."""
    counts = np.zeros(len(geometries))
    if which.any():
        chords = _chords(geometries, which, metres, scale)
        counts[which] = chords.counts_by_row
    return counts


def with_fine_chords(geometries: Geometries, which: Bools, metres: float, scale: MetricScale) -> Geometries:
    """The same rows, with the arcs of those in `which` as lines."""
    if not which.any():
        return geometries
    blobs = np.array(blobs_at(geometries, np.arange(len(geometries))), object)
    blobs[which] = _chords(geometries, which, metres, scale).blobs()
    return Geometries(blobs.tolist())


def with_arcs_followed(geometries: Geometries, scale: MetricScale) -> Geometries:
    """The same rows, with every arc as chords that stray by well under a millimetre."""
    return with_fine_chords(geometries, geometries.curved, _FALLBACK_M, scale)


def blobs_at(geometries: Geometries, rows: Ints) -> list[bytes | None]:
    return [wkb and BARE_HEADER + wkb for wkb in geometries.wkb_at(rows)]


def _chords(geometries: Geometries, which: Bools, metres: float, scale: MetricScale) -> curves.Chords:
    def stray(x: Floats, y: Floats) -> Floats:
        if not scale.known:
            return np.full(len(x), np.inf)
        return scale.reach(_STRAY * (metres or _FALLBACK_M), x, y)

    rows = np.flatnonzero(which)
    chords = curves.Chords(blobs_at(geometries, rows), stray)
    if chords.counts_by_row.max() > MOST_CHORDS:
        x, y = geometries.centres[rows[chords.counts_by_row.argmax()]]
        raise CannotJudge(
            f"the arcs of the feature near {x:.8g}, {y:.8g} need more than {MOST_CHORDS:,} chords to be "
            "followed to within the tolerance; raise tolerance_m"
        )
    return chords
