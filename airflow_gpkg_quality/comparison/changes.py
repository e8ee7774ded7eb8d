"""What differs between two versions of a layer: which features came, went and changed, and in what."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from airflow_gpkg_quality.comparison.fingerprints import GEOMETRY, Array, Fingerprints, Part
from airflow_gpkg_quality.comparison.hashing import Codes, is_filled
from airflow_gpkg_quality.comparison.matching import match_features
from airflow_gpkg_quality.comparison.rows import LayerRows
from airflow_gpkg_quality.comparison.traits import Traits, traits_of
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints

_MOST_READ = 300
# The relative differences that a change of writer can make, in double and in single precision.
_DOUBLE_NOISE, _SINGLE_NOISE = 1e-11, 3e-7


class LayerChanges:
    """The matched rows of two versions of a layer. A pair is an old and a new row that are one feature.

    `removed` and `added` are the rows without a partner. Pairs are numbered, and `old_rows` and `new_rows`
    give their rows. `rows` reads the new version.
    """

    def __init__(
        self,
        old: Fingerprints,
        new: Fingerprints,
        rows: LayerRows,
        id_columns: tuple[str, ...],
        *,
        same_crs: bool,
    ) -> None:
        self.old, self.new, self.rows = old, new, rows
        self.columns = [name for name in new.columns if old.has(name)]
        self.has_places = old.has_geometry and new.has_geometry and same_crs
        self.parts: list[Part] = [*self.columns, *([GEOMETRY] if self.has_places else [])]
        has_ids = all(one.has(name) or one.is_fid(name) for one in (old, new) for name in id_columns)
        self.id_columns = id_columns if has_ids else ()
        # The key is the business id, or else a column that is unique in both versions, or else empty.
        pairing, self.key = match_features(old, new, self.parts, self.id_columns)
        self.removed, self.added = pairing.removed, pairing.added
        self.old_rows, self.new_rows = pairing.pairs()

    @property
    def paired(self) -> int:
        return len(self.new_rows)

    def column(self, part: Part) -> ColumnChanges:
        return ColumnChanges(self, part, self.old.codes(part), self.new.codes(part))

    @property
    def key_name(self) -> str | None:
        return " and ".join(self.key) or None

    def keys(self) -> ColumnChanges:
        """Return the changes of the key, whose columns count as one."""
        return ColumnChanges(self, self.key_name, self.old.key_codes(self.key), self.new.key_codes(self.key))

    def measures(self, name: str, pairs: Ints) -> tuple[Array, Array]:
        """Return one of `Fingerprints.measure` for those pairs, before and after."""
        return self.old.measure(name)[self.old_rows[pairs]], self.new.measure(name)[self.new_rows[pairs]]

    @cached_property
    def reshaped(self) -> Ints:
        """The pairs whose geometry differs by more than the last digits of its coordinates."""
        if not self.has_places or not len(pairs := self.column(GEOMETRY).changed):
            return np.arange(0)
        same = np.ones(len(pairs), np.bool_)
        for name in ("x", "y", "width", "height", "area", "length", "z", "vertices", "heading"):
            before, after = self.measures(name, pairs)
            noise = _DOUBLE_NOISE if name in ("x", "y") else _SINGLE_NOISE
            same &= np.isclose(before, after, noise, _DOUBLE_NOISE, equal_nan=True)
        return pairs[~same]

    @cached_property
    def reidentified(self) -> Ints:
        """The pairs that no longer have their business id."""
        if not self.id_columns:
            return np.arange(0)
        column = self.keys()
        return column.changed[is_filled(column.before[column.changed])]

    @cached_property
    def shifts(self) -> tuple[Floats, Floats]:
        """How far each of `reshaped` moved, in x and in y."""
        if not len(self.reshaped):
            return np.empty(0), np.empty(0)
        before, after = zip(
            *(self.measures(name, self.reshaped) for name in ("x", "y", "width", "height")), strict=True
        )
        return box_shifts(before, after)

    @cached_property
    def sampled_codes(self) -> dict[str, Codes]:
        """Each old column's codes in the rows that have traits."""
        return {name: self.old.codes(name)[self.old.sample] for name in self.columns}

    @cached_property
    def sampled_pairs(self) -> tuple[Ints, Ints]:
        """The pairs whose old row has traits, and where in the old sample each is."""
        pair_of_row = np.full(self.old.count, -1)
        pair_of_row[self.old_rows] = np.arange(self.paired)
        pairs = pair_of_row[self.old.sample]
        return pairs[pairs >= 0], np.flatnonzero(pairs >= 0)


def box_shifts(before: tuple[Array, ...], after: tuple[Array, ...]) -> tuple[Floats, Floats]:
    """Return how far the middle of each box moved, given its x, y, width and height before and after.

    A feature that was only reshaped has not moved: its box must keep about its size, or leave its place.
    """
    with np.errstate(all="ignore"):
        x, y, width, height = (new - old for old, new in zip(before, after, strict=True))
        dx, dy = x + width / 2, y + height / 2
        reach = np.maximum(np.hypot(*before[2:]), np.hypot(*after[2:])) / 2
        has_moved = np.isfinite(dx + dy) & (np.hypot(dx, dy) > np.minimum(3 * np.hypot(width, height), reach))
    return np.where(has_moved, dx, 0), np.where(has_moved, dy, 0)


@dataclass(frozen=True)
class Edits:
    """A fair sample of the overwritten values of a column, with the traits of each before and after."""

    pairs: Ints
    # Where each is in the old version's sample.
    positions: Ints
    old: Traits
    new: Traits
    values: list[Any]


@dataclass(frozen=True, eq=False)
class ColumnChanges:
    """One column, or the geometry, of a `LayerChanges`."""

    layer: LayerChanges
    part: Part
    # Of all rows, paired or not.
    old_codes: Codes
    new_codes: Codes

    @property
    def name(self) -> str:
        return "the geometry" if self.part is None else self.part

    @cached_property
    def before(self) -> Codes:
        """The old code of each pair."""
        return self.old_codes[self.layer.old_rows]

    @cached_property
    def after(self) -> Codes:
        """The new code of each pair."""
        return self.new_codes[self.layer.new_rows]

    @cached_property
    def changed(self) -> Ints:
        return np.flatnonzero(self.before != self.after)

    @cached_property
    def held(self) -> int:
        """How many pairs had a value."""
        return int(np.count_nonzero(is_filled(self.before)))

    @cached_property
    def overwritten(self) -> Ints:
        """The pairs that had a value, and now have another."""
        return self.changed[is_filled(self.before[self.changed]) & is_filled(self.after[self.changed])]

    @cached_property
    def emptied(self) -> Ints:
        """The pairs that had a value, and are now NULL or blank."""
        return self.changed[is_filled(self.before[self.changed]) & ~is_filled(self.after[self.changed])]

    @cached_property
    def filled(self) -> Ints:
        """The pairs that were NULL or blank, and now have a value."""
        return self.changed[~is_filled(self.before[self.changed]) & is_filled(self.after[self.changed])]

    @cached_property
    def old_traits(self) -> Traits:
        return self.layer.old.traits(self.name)

    @cached_property
    def new_traits(self) -> Traits:
        return self.layer.new.traits(self.name)

    def values(self, pairs: Ints) -> list[Any]:
        """Read the new values of those pairs."""
        return self.layer.rows.cells([self.name], self.layer.new.fids[self.layer.new_rows[pairs]])[0]

    def in_sample(self, pairs: Ints) -> tuple[Ints, Ints]:
        """Return those of the pairs whose old row has traits, and where in the sample each is."""
        sampled, positions = self.layer.sampled_pairs
        found = np.isin(sampled, pairs, kind="table")
        return sampled[found], positions[found]

    @cached_property
    def edits(self) -> Edits:
        pairs, positions = self.in_sample(self.overwritten)
        values = self.values(pairs)
        return Edits(pairs, positions, self.old_traits[positions], traits_of(values), values)

    @cached_property
    def new_values(self) -> tuple[Ints, list[Any]]:
        """Some overwritten pairs and their new values. Unlike `edits`, it has all of them if they are few."""
        pairs = spread_over(self.overwritten, _MOST_READ)
        return pairs, self.values(pairs)


def spread_over(rows: Ints, most: int) -> Ints:
    """Return at most that many of the rows, evenly spread."""
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]
