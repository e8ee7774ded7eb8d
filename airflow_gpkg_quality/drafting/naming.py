"""What a column's name and a few of its values say about the kind of thing that it holds."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_CONTACT_OR_STAMP_NAME = re.compile(r"phone|telefon|\b(tel|fax|mobile|e?mail|date|datum|time|timestamp)\b")
_CONTACT_OR_STAMP = re.compile(
    r"\S+@\S+|\+\d[\d ().-]{6,}|\(?0\d+\)?( \d{2,}){1,4}|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}"
    r"|(19|20)\d\d([-/.]?)[01]\d\3[0-3]\d([T _]?\d\d:?\d\d.*)?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d([T ].*)?"
)
_OPEN_NAME = re.compile(
    r"name|user|author|editor|creator|owner|surveyor|inspector|contact|version|release|batch|comment|remark"
    r"|country|county|region|district|province|municipality|city|town|number|nummer"
    r"|\b(by|nom|naam|nombre|notes?|source|file|url)\b"
)
_CATEGORY_NAME = re.compile(
    r"(typ[eo]?|class|klasse|kind|categor\w+|kategorie|status|statut|use|usage|tenure|level|grade"
    r"|surface|material|condition|access|function|nature|zone|zoning|cover|soort|art)( \d+)?$"
)
_SIGNED_NAME = re.compile(
    r"\b(temp\w*|elev\w*|alt(itude)?|level|depth|z|mag(nitude)?|change|delta|diff\w*|growth|anomaly|balance)\b"
)
# People and places are capitalised. Dates, phone numbers and web addresses have digits or dots.
_PROPER_NAME = re.compile(r"(?![a-z])[^\W\d_][^\d_]{3,}")
_NUMBERED = re.compile(r"\d{4}|\d+[-/.: ]\d+[-/.: ]\d|://|www\.")


def words_of(name: str) -> list[str]:
    """Split a name into words in lower case: `parcelID_2` gives parcel, id and 2."""
    return [word.casefold() for word in _WORD.findall(name)]


def is_contact_or_stamp(name: str, texts: Sequence[str]) -> bool:
    """Return whether a column holds phone numbers, mail addresses, dates or times."""
    matches = sum(_CONTACT_OR_STAMP.fullmatch(text) is not None for text in texts)
    return bool(_CONTACT_OR_STAMP_NAME.search(" ".join(words_of(name)))) or matches > len(texts) / 2


def may_be_negative(name: str) -> bool:
    """Return whether a column measures from a chosen zero, as temperatures, heights and changes do."""
    return bool(_SIGNED_NAME.search(" ".join(words_of(name))))


def is_vocabulary(name: str, counts: Counter[str]) -> bool:
    """Return whether a column's few values are a fixed set of terms.

    The people, places and days that one delivery happens to name are not.
    """
    words = " ".join(words_of(name))
    if _CATEGORY_NAME.search(words):
        return not is_contact_or_stamp("", [*counts])
    if _OPEN_NAME.search(words) or is_contact_or_stamp(name, [*counts]) or any(map(_NUMBERED.search, counts)):
        return False
    filled = Counter({text: count for text, count in counts.items() if text.strip()})
    return sum(count for text, count in filled.items() if _PROPER_NAME.fullmatch(text)) < filled.total() / 2
