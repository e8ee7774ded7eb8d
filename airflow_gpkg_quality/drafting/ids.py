"""Find the column that identifies a feature from one delivery to the next."""

from __future__ import annotations

import re

from airflow_gpkg_quality.drafting.naming import is_contact_or_stamp, words_of
from airflow_gpkg_quality.drafting.observations import ColumnFacts

_FEWEST_CODES = 10
# Integers are codes if chance would have made at least this many pairs of them equal, and none are.
_REPEATS_BY_CHANCE = 5
_ID_WORDS = {"id", "identifier", "identifiant", "identificatie", "uri", "urn", "code", "key", "ref"}
_ID_LAST_WORDS = {"reference", "no", "nr", "num", "number", "nummer", "numero"}
_ID_ENDING = re.compile(r"(uuid|guid|uprn|toid|localid|lokaalid|globalid|fips|geoid)$")
# What writers call their own numbering, which the next export may deal out afresh.
_ROW_NUMBER = re.compile(
    r"(.* )?(object ?id|oid|fid|row ?(id|no|nr|num|number)?)( \d+)?|fid .*|gid|cat|index|(level|unnamed) 0"
)
# These may be unique today, but they describe a feature and change with it.
_NO_ID_WORDS = {"hash", "checksum", "md5", "sha", "sha1", "sha256", "zip", "post", "postal", "house", "rank"}
_CODE = re.compile(r"(?!-?\d*[.,]\d+$)[\w{][\w{}.:/#-]*")


def is_row_number(facts: ColumnFacts) -> bool:
    """Return whether a column only numbers the rows, by its name or because it counts from 0 or 1."""
    if _ROW_NUMBER.fullmatch(" ".join(words_of(facts.column.name))):
        return True
    if facts.repeats != 0 or facts.nulls:
        return False
    if facts.highest is not None:
        return facts.lowest in (0, 1) and facts.highest - facts.lowest + 1 == facts.rows
    return all(re.fullmatch(r"0|[1-9]\d{0,9}", text) and int(text) <= facts.rows for text in facts.texts)


def is_named_as_id(name: str) -> bool:
    words = words_of(name)
    return bool(_ID_WORDS & {*words} or _ID_LAST_WORDS & {*words[-1:]} or _ID_ENDING.search("".join(words)))


def choose_id_column(columns: dict[str, list[ColumnFacts]], deliveries: int) -> str | None:
    """Choose among the columns that are filled and unique in each delivery, by their names and values."""
    ranks = {}
    for name, seen in columns.items():
        if len(seen) < deliveries or not all(map(_could_identify, seen)):
            continue
        is_named, holds_codes = is_named_as_id(name), all(map(_holds_codes, seen))
        if is_named or holds_codes:
            ranks[name] = name.casefold() == "id", is_named, holds_codes, "id" in words_of(name)
    return max(ranks, key=ranks.__getitem__, default=None)


def _could_identify(facts: ColumnFacts) -> bool:
    name = facts.column.name
    if (
        facts.repeats != 0
        or facts.nulls
        or facts.unusable
        or facts.column.type == "boolean"
        or is_row_number(facts)
    ):
        return False
    return not (_NO_ID_WORDS & {*words_of(name)} or is_contact_or_stamp(name, facts.texts))


def _holds_codes(facts: ColumnFacts) -> bool:
    """Return whether the values were given out as codes, and are not names or measurements."""
    if facts.column.type == "integer" and facts.highest is not None:
        return bool(facts.rows**2 > 2 * _REPEATS_BY_CHANCE * (facts.highest - facts.lowest + 1))
    texts = facts.texts
    if len(texts) < _FEWEST_CODES or not all(map(_CODE.fullmatch, texts)):
        return False
    one_length = len({*map(len, texts)}) == 1
    if all(map(str.isdecimal, texts)):
        return one_length
    return all(re.search(r"\d", text) or (one_length and text.isupper()) for text in texts)
