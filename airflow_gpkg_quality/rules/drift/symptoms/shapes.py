"""Geometries that became coarse, fell to one point, changed places, moved or lost their detail."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from airflow_gpkg_quality.comparison.changes import LayerChanges
from airflow_gpkg_quality.comparison.fingerprints import GEOMETRY, Fingerprints
from airflow_gpkg_quality.comparison.pairing import count_distinct
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints
from airflow_gpkg_quality.rules.drift.distance import LayerScale
from airflow_gpkg_quality.rules.drift.symptoms import blanks, swaps
from airflow_gpkg_quality.rules.drift.symptoms.base import (
    FEW,
    HALF,
    MANY,
    MOST,
    SOME,
    TRACE,
    Certainty,
    Pattern,
    Symptom,
    is_many,
    lone_change,
)
from airflow_gpkg_quality.rules.drift.symptoms.numbers import FAR, number_patterns, relative_change

# Rounding to a finer grid is housekeeping: five decimals of a degree are about a metre.
_COARSE_METRES = 5
# A line or polygon is coarse on a grid of the first share of its size, and never on one of the second.
_COARSE_SHARE, _FINE_SHARE = 1 / 30, 1 / 5000


def shape_symptoms(layer: LayerChanges, scale: LayerScale, least_move: float) -> Iterator[Symptom]:
    """Yield the symptoms of the geometries, the most telling first. `least_move` is in metres."""
    return filter(None, _candidates(layer, scale, least_move))


def _candidates(layer: LayerChanges, scale: LayerScale, least_move: float) -> Iterator[Symptom | None]:
    if len(layer.reshaped) or len(layer.added):
        yield _at_origin(layer)
        yield _coarse(layer, scale)
        yield _without_geometry(layer)
        yield _turned(layer)
    if len(layer.reshaped) >= 3:
        yield _piled_up(layer)
        yield swaps.from_other_features(layer.column(GEOMETRY))
        yield _moved(layer, scale, least_move)
        yield from (find(layer) for find in (_thinned, _without_parts, _reversed, _heights, _resized))


def _of_new_rows(layer: LayerChanges, kind: str, shows: Bools, words: str) -> Symptom:
    """Return the symptom of the rows that show it and are new or reshaped."""
    pairs, added = layer.reshaped[shows[layer.new_rows[layer.reshaped]]], layer.added[shows[layer.added]]
    return Symptom(kind, f"{len(pairs) + len(added):,} {words}", len(pairs) + len(added), pairs, added)


def _at_origin(layer: LayerChanges) -> Symptom | None:
    def is_there(one: Fingerprints) -> Bools:
        return np.less(sum(np.abs(one.measure(name)) for name in ("x", "y", "width", "height")), 1e-7)

    if not (now := is_there(layer.new)).any():
        return None
    found = _of_new_rows(layer, "origin", now, "now lie at (0, 0)")
    if had := is_there(layer.old).sum():
        return found if is_many(now.sum() - had, layer.new.count, TRACE) else None
    x, y = (axis[np.isfinite(axis)] for axis in layer.old.centres())
    # A local grid may well have one point at its origin.
    is_local = len(x) == len(y) > 0 and np.hypot(x, y).min() < x.std() / 50
    return found if found.count > is_local else None


def _without_geometry(layer: LayerChanges) -> Symptom | None:
    before, after = layer.measures("vertices", layer.reshaped)
    pairs = layer.reshaped[(before > 0) & (after == 0)]
    # Without a key, a feature that loses its place may find no partner: one row goes, and an empty one comes.
    went = 0 if layer.key else np.count_nonzero(layer.old.measure("vertices")[layer.removed] > 0)
    came = layer.added[~(layer.new.measure("vertices")[layer.added] > 0)][:went]
    if not (count := len(pairs) + len(came)):
        return None
    certainty = Certainty.CERTAIN if is_many(count, layer.paired, TRACE) else Certainty.SLIGHT
    return Symptom("emptied", f"{count:,} lost their geometry", count, pairs, came, certainty=certainty)


def _lie_beyond(one: Fingerprints, rows: Ints, other: Fingerprints) -> Bools:
    """Return which of those rows of one version lie well outside the extent of the other."""
    beyond = np.zeros(len(rows), np.bool_)
    for axis, others in zip(one.centres(rows), other.centres(), strict=True):
        low, high = np.fmin.reduce(others), np.fmax.reduce(others)
        beyond |= np.maximum(low - axis, axis - high) > SOME * (high - low)
    return beyond


def _turned(layer: LayerChanges) -> Symptom | None:
    """Find features whose x and y changed places. One is enough if it thereby leaves the extent."""
    (old_x, new_x), (old_y, new_y) = (layer.measures(axis, layer.reshaped) for axis in "xy")
    pairs = layer.reshaped[(new_x == old_y) & (new_y == old_x) & (old_x != old_y)]
    if not len(pairs):
        return None
    astray = _lie_beyond(layer.new, layer.new_rows[pairs], layer.old)
    # A feature that comes back from afar was put right.
    pairs = pairs[astray | ~_lie_beyond(layer.old, layer.old_rows[pairs], layer.new)]
    if not (astray.any() or is_many(len(pairs), layer.paired, TRACE)):
        return None
    return Symptom("turned", f"{len(pairs):,} had x and y swapped", len(pairs), pairs)


def _coarse(layer: LayerChanges, scale: LayerScale) -> Symptom | None:
    def is_on_grid(one: Fingerprints, step: float, rows: Ints | slice) -> Bools:
        x, y = (one.measure(axis)[rows] / step for axis in "xy")
        is_near: Bools = np.hypot(x - np.round(x), y - np.round(y)) < 1e-6
        is_near &= np.hypot(x, y) > 0
        return is_near

    sizes = scale.lengths(*(layer.old.measure(side)[layer.old.sample] for side in ("width", "height")))
    size = float(np.median(np.nan_to_num(sizes)))
    finest = max(scale.least_move(_COARSE_METRES), _FINE_SHARE * size)
    finest = min(finest, _COARSE_SHARE * size) if size else finest
    for step in (10.0**power for power in range(4, -7, -1)):
        if scale.length(0, step) < finest:
            break
        was, now = (is_on_grid(one, step, one.sample).mean() for one in (layer.old, layer.new))
        if now - was < 2 * TRACE:
            continue
        before, after = is_on_grid(layer.old, step, slice(None)), is_on_grid(layer.new, step, slice(None))
        # Features that were finer must have gone that way. New ones may come from a coarser source.
        lost = min((~before).sum() - (~after).sum(), after.sum() - before.sum())
        if (
            is_many(lost, layer.old.count, 5 * TRACE)
            and lost >= (len(layer.reshaped) + len(layer.removed)) / 2
        ):
            words = (
                f"now have coordinates rounded to {step:g}, which is {scale.in_words(scale.length(0, step))}"
            )
            return _of_new_rows(layer, "coarse", after, words)
    return None


def _piled_up(layer: LayerChanges) -> Symptom | None:
    """Find features from many places that are now in one, such as a geocoder's fallback."""
    column = layer.column(GEOMETRY)
    pairs = blanks.commonest(column, layer.reshaped[layer.measures("vertices", layer.reshaped)[1] > 0])
    if not is_many(count_distinct(column.before[pairs]), column.held, TRACE):
        return None
    return Symptom("collapsed", f"{len(pairs):,} now have one and the same geometry", len(pairs), pairs)


def _moved(layer: LayerChanges, scale: LayerScale, least_move: float) -> Symptom | None:
    """Find features that moved together as in another datum, or across the map, or in great numbers."""
    distances = scale.lengths(*layer.shifts)
    has_moved = distances > scale.least_move(least_move)
    pairs, distances = layer.reshaped[has_moved], distances[has_moved]
    if len(pairs) < 3:
        return None
    shift, alike = scale.common_move(*(axis[has_moved] for axis in layer.shifts))
    if is_many(count := int(alike.sum()), layer.old.count, 3 * TRACE):
        return Symptom("shifted", f"{count:,} moved together, {scale.describe(*shift)}", count, pairs[alike])
    if not is_many(len(pairs), layer.old.count, MANY):
        is_leap = (distances > SOME * scale.width) & ~_lie_beyond(layer.old, layer.old_rows[pairs], layer.new)
        pairs, distances = pairs[is_leap], distances[is_leap]
        if not is_many(len(pairs), layer.old.count, TRACE):
            return None
    clause = f"{len(pairs):,} moved, typically by {scale.in_words(float(np.median(distances)))}"
    return Symptom("moved", clause, len(pairs), pairs, certainty=lone_change(layer, GEOMETRY, len(pairs)))


def _thinned(layer: LayerChanges) -> Symptom | None:
    before, after = layer.measures("vertices", layer.reshaped)
    pairs = layer.reshaped[(after > 0) & (after <= 0.6 * before) & (before > FEW)]
    detailed = int((layer.old.measure("vertices")[layer.old_rows] > FEW).sum())
    if not (is_many(len(pairs), detailed, MANY) and len(pairs) >= 5 * TRACE * layer.paired):
        return None
    clause = f"{len(pairs):,} lost much of their detail: {before.sum():,} vertices became {after.sum():,}"
    return Symptom("thinned", clause, len(pairs), pairs)


def _without_parts(layer: LayerChanges) -> Symptom | None:
    before, after = layer.measures("rings", layer.reshaped)
    pairs = layer.reshaped[(after > 0) & (after < before)]
    several = np.count_nonzero(layer.old.measure("rings")[layer.old_rows] > 1)
    if len(pairs) <= FEW or len(pairs) < min(HALF * several, MOST * len(layer.reshaped)):
        return None
    certainty = Certainty.CERTAIN if len(pairs) >= HALF * several else Certainty.SLIGHT
    return Symptom("parts", f"{len(pairs):,} lost parts or holes", len(pairs), pairs, certainty=certainty)


def _reversed(layer: LayerChanges) -> Symptom | None:
    before, after = layer.measures("heading", layer.reshaped)
    pairs = layer.reshaped[(before * after < 0) & np.isclose(*layer.measures("length", layer.reshaped))]
    if not is_many(len(pairs), layer.paired, MANY):
        return None
    return Symptom("reversed", f"{len(pairs):,} lines now run the other way", len(pairs), pairs)


def _heights(layer: LayerChanges) -> Symptom | None:
    """Find Z values that were converted or set to 0."""
    before, after = (z.astype(np.float64) for z in layer.measures("z", layer.reshaped))
    differs = (before != after) & (before != 0)
    pairs, before, after = layer.reshaped[differs], before[differs], after[differs]
    for pattern in (Pattern("collapsed", after == 0, "are 0 or gone", SOME), *number_patterns(before, after)):
        if is_many(count := int(pattern.shows.sum()), layer.paired, pattern.share) and count >= MOST * len(
            pairs
        ):
            clause = f"the Z values of {count:,} {pattern.words}"
            return Symptom(
                f"z_{pattern.kind}", clause, count, pairs[pattern.shows], certainty=pattern.certainty
            )
    return None


def _resized(layer: LayerChanges) -> Symptom | None:
    """Find many lines or polygons of quite another size, as after a buffer or a clip."""
    areas, lengths = (relative_change(*layer.measures(name, layer.reshaped)) for name in ("area", "length"))
    pairs = layer.reshaped[np.maximum(areas, lengths) > FAR]
    if not is_many(len(pairs), layer.paired, MANY):
        return None
    certainty = Certainty.LIKELY if len(pairs) >= MOST * layer.paired > 2 * FEW else Certainty.POSSIBLE
    clause = f"{len(pairs):,} have quite another area or length"
    return Symptom("resized", clause, len(pairs), pairs, certainty=certainty)
