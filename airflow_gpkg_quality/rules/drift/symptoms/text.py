"""Text that was garbled, cut short or mangled on its way."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from urllib.parse import unquote

import numpy as np

from airflow_gpkg_quality.comparison.changes import ColumnChanges
from airflow_gpkg_quality.comparison.hashing import codes_of
from airflow_gpkg_quality.comparison.pairing import count_distinct
from airflow_gpkg_quality.comparison.traits import ValueKind, traits_of
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools
from airflow_gpkg_quality.rules.drift.symptoms.base import (
    ANY,
    FEW,
    MANY,
    MOST,
    SOME,
    TRACE,
    Certainty,
    Pattern,
    Symptom,
    mostly,
)

_READ_AS = ("latin1", "cp1252", "cp1250", "cp1251", "cp437", "cp850", "mac_roman", "cp932", "gbk")
_WRITTEN_AS = ("utf-8", "cp1252", "cp1250", "cp1251")
_LONGEST_CODE, _LONGEST_TEXT = 20, 10_000
_GARBLED = "are garbled, as by a wrong encoding"

# Gives the texts that a value may have been before some accident.
Undo = Callable[[str], Iterator[str]]


def _decoded_again(text: str) -> Iterator[str]:
    for read_as in _READ_AS if not text.isascii() else ():
        for written_as in _WRITTEN_AS:
            with suppress(UnicodeError):
                yield text.encode(read_as).decode(written_as)


def _unescaped(text: str) -> Iterator[str]:
    yield from (html.unescape(text), unquote(text), text.replace('""', '"'), text.replace("''", "'"))
    yield re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), text)
    yield re.sub(r"""\\(['"\\/])""", r"\1", text)


def _unwrapped(text: str) -> Iterator[str]:
    yield from (text.strip(), text.rstrip(), text.lstrip("\ufeff"), text.removesuffix(".0"))
    if wrapped := re.fullmatch(r"""[b\[({]?(['"])(.*)\1,?[\])}]?""", text, re.DOTALL):
        yield wrapped[2]


def _with_zeros(text: str) -> Iterator[str]:
    if len(text) < _LONGEST_CODE:
        yield from ("0" * zeros + text for zeros in range(1, 9))


def _with_day_and_month_swapped(text: str) -> Iterator[str]:
    yield re.sub(r"^(\d\d?)([-/.])(\d\d?)(?=\2\d\d)", r"\3\2\1", text)


# Accidents that can be undone, each with the share of a column that it takes, and its words.
_ACCIDENTS: dict[str, tuple[Undo, float, str]] = {
    "escaped": (_unescaped, ANY, "are the old text with characters escaped"),
    "unpadded": (_with_zeros, ANY, "lost their leading zeros"),
    "wrapped": (_unwrapped, SOME, "are the old text with padding, quotes or '.0' around it"),
    "day_month": (_with_day_and_month_swapped, SOME, "have day and month swapped"),
}


def _is_undone_by(column: ColumnChanges, undo: Undo) -> Bools:
    """Return for each of the column's `new_values` whether `undo` gives the old value back."""
    pairs, values = column.new_values
    texts = [(at, str(value)) for at, value in enumerate(values) if isinstance(value, str | int)]
    guesses = [
        (at, one) for at, text in texts if len(text) < _LONGEST_TEXT for one in set(undo(text)) - {text}
    ]
    owners = np.array([at for at, _ in guesses], np.int64)
    undone = np.zeros(len(pairs), np.bool_)
    undone[owners[codes_of([guess for _, guess in guesses]) == column.before[pairs[owners]]]] = True
    return undone


def garbled(column: ColumnChanges) -> Symptom | None:
    """Find text that was read in the wrong encoding. No one types that, so one proven value is enough."""
    pairs, values = column.new_values
    looks = traits_of(values)["garbled"]
    undone = _is_undone_by(column, _decoded_again)
    is_proven = (looks & undone).any()
    if column.old_traits["garbled"].any():
        # Some of it was garbled before, and may only have been edited or put right.
        was = np.isin(pairs, column.edits.pairs[column.edits.old["garbled"]])
        looks &= ~was & mostly(looks)
        undone &= ~was
    shows = looks | undone
    if not (is_proven or shows.sum() >= 3):
        return None
    count = max(1, round(shows.mean() * len(column.overwritten)))
    about = "about " if len(pairs) < len(column.overwritten) and not shows.all() else ""
    return Symptom("garbled", f"{about}{count:,} {_GARBLED}", count, pairs[shows])


def garbled_arrivals(column: ColumnChanges) -> Symptom | None:
    """Find new features with garbled text, in a column that had none."""
    layer = column.layer
    if (
        len(layer.added) <= FEW
        or not column.new_traits["garbled"].any()
        or column.old_traits["garbled"].any()
    ):
        return None
    is_added = np.isin(layer.new.sample, layer.added)
    traits = column.new_traits[is_added]
    rows = layer.new.sample[is_added][traits["garbled"]]
    if len(rows) <= FEW or len(rows) < traits["accented"].sum() / 2:
        return None
    count = round(len(rows) / len(traits) * len(layer.added))
    about = "about " if len(traits) < len(layer.added) else ""
    return Symptom("garbled", f"{about}{count:,} new features {_GARBLED}", count, added=rows)


def mangled(column: ColumnChanges) -> Iterator[Symptom | None]:
    """Yield what is left of the old text after the things that software does to text."""
    for kind, (undo, share, words) in _ACCIDENTS.items():
        yield Pattern(kind, _is_undone_by(column, undo), words, share).in_column(column, column.new_values[0])
    for find in (_without_accents, _cut_short, _in_one_case):
        yield pattern.in_column(column) if (pattern := find(column)) else None


def _without_accents(column: ColumnChanges) -> Pattern | None:
    """Find that nearly all text with more than ASCII now has none: accents were dropped, or became `?`."""
    old, new = column.edits.old, column.edits.new
    shows = old["accented"] & ~old["garbled"] & ~new["accented"] & ~new["placeholder"]
    had = column.old_traits["accented"][column.layer.sampled_pairs[1]]
    # Text that was replaced altogether has none either, but then the rest of the column changes too.
    if shows.sum() < MOST * had.sum() or not mostly(old["accented"]):
        return None
    return Pattern("unaccented", shows, "lost their accents or other letters beyond ASCII", ANY)


def _cut_short(column: ColumnChanges) -> Pattern | None:
    old, new = column.edits.old, column.edits.new
    shows = (old["kind"] >= ValueKind.TEXT) & (new["kind"] == old["kind"]) & (new["length"] < old["length"])
    shows &= (new["start"] == old["start"]) | (new["length"] < 2)
    # Trimming is no loss.
    shows &= (new["folded"] != old["folded"]) | (old["kind"] == ValueKind.BLOB)
    if not shows.any():
        return None
    in_bytes = [
        len(one.encode(errors="replace")) if isinstance(one, str) else 0 for one in column.edits.values
    ]
    for sizes, unit in ((new["length"], "characters"), (np.array(in_bytes), "bytes")):
        width = int(np.bincount(sizes[shows]).argmax())
        # A field of fixed width leaves nothing longer.
        if mostly(sizes[shows] == width, 0.6) and column.new_traits["length"].max() <= width:
            return Pattern("cut", shows, f"were cut short, to {width} {unit}", ANY)
    # A category that gets a shorter name is one edit, however many features it has.
    if not mostly(shows) or count_distinct(column.before[column.edits.pairs[shows]]) < 3:
        return None
    return Pattern(
        "cut", shows, "were cut short", TRACE if mostly(new["length"] == np.median(new["length"])) else SOME
    )


def _in_one_case(column: ColumnChanges) -> Pattern | None:
    old, new = column.edits.old, column.edits.new
    same = (
        (old["kind"] == ValueKind.TEXT) & (new["folded"] == old["folded"]) & (new["length"] >= old["length"])
    )
    for is_one_case, words in ((str.isupper, "capitals"), (str.islower, "lower case")):
        shows = same & np.array([is_one_case(str(one)) for one in column.edits.values], np.bool_)
        if mostly(shows):
            return Pattern("recased", shows, f"are the old text in {words}", MANY, Certainty.LIKELY)
    return None
