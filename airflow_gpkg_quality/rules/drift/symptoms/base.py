"""What a symptom is, how sure it is, and how many features it takes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from airflow_gpkg_quality.comparison.changes import ColumnChanges, LayerChanges
from airflow_gpkg_quality.comparison.fingerprints import Part
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints

# So few features that a person may have edited each.
FEW = 5
# The shares of a column that a symptom takes. The less it looks like an edit, the smaller its share.
ANY, TRACE, SOME, MANY, HALF = 0, 0.01, 0.1, 0.3, 0.5
# The share of a column's changes that one explanation must cover to be the explanation.
MOST = 0.8


class Certainty(IntEnum):
    """How sure it is that a symptom is a fault, which decides what earlier publications can excuse."""

    # Software does this, and people do not. Only a layer that shows it again and again is excused.
    CERTAIN = 0
    # A live feed may do this, so it is excused where that much usually changes.
    LIKELY = 1
    # As `LIKELY`, but it only warns until earlier publications show that the layer is steady.
    POSSIBLE = 2
    # It never blocks.
    SLIGHT = 3


@dataclass(frozen=True)
class Symptom:
    # One word, which manifests keep so that a layer's habits can be learned.
    kind: str
    # What happened, as a clause with a count: "298 now hold another feature's value".
    clause: str
    count: int
    # Features that show it: pairs, and rows that only the new or only the old version has.
    pairs: Ints | None = None
    added: Ints | None = None
    removed: Ints | None = None
    certainty: Certainty = Certainty.CERTAIN


@dataclass(frozen=True)
class Pattern:
    """Something that some values of a sample show. It is a symptom if `share` of the whole column does."""

    kind: str
    shows: Bools
    # The rest of a clause that starts with a count.
    words: str
    share: float
    certainty: Certainty = Certainty.CERTAIN

    def in_column(self, column: ColumnChanges, pairs: Ints | None = None) -> Symptom | None:
        """Scale the pattern up from `pairs`, a sample of the overwritten values, by default the `edits`."""
        pairs = column.edits.pairs if pairs is None else pairs
        seen = int(np.count_nonzero(self.shows))
        count = round(seen / max(1, len(pairs)) * len(column.overwritten))
        if seen < 3 or not is_many(count, column.held, self.share):
            return None
        about = "" if len(pairs) in (seen, len(column.overwritten)) else "about "
        clause = f"{about}{count:,} {self.words}"
        return Symptom(self.kind, clause, count, pairs[self.shows], certainty=self.certainty)


def is_many(count: float, among: int, share: float) -> bool:
    """Return whether `count` is that share of the features and more than a few, or much of a tiny layer."""
    return count >= share * among and (count > FEW or (count >= 3 and count >= MANY * among))


def lone_change(layer: LayerChanges, part: Part, count: int) -> Certainty:
    """Return how sure it is that a sweeping change of one part, in `count` features, is a fault.

    In a live feed, features also come and go, or their other columns change.
    """
    is_live = count < 4 * FEW or len(layer.added) + len(layer.removed) > SOME * layer.paired
    is_live = is_live or any(len(other.changed) >= count / 2 for other in other_columns(layer, part))
    return Certainty.POSSIBLE if is_live else Certainty.LIKELY


def other_columns(layer: LayerChanges, part: Part) -> Iterator[ColumnChanges]:
    return (layer.column(name) for name in layer.columns if name != part)


def mostly(condition: Bools, share: float = MOST) -> bool:
    return bool(len(condition) and condition.mean() >= share)
