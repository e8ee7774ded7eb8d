"""Column rules that the deliveries support and that an ordinary next one will pass."""

from __future__ import annotations

from collections import Counter
from datetime import datetime, timedelta
from typing import Any

from airflow_gpkg_quality.drafting.entries import Entry, rounded
from airflow_gpkg_quality.drafting.ids import is_named_as_id, is_row_number
from airflow_gpkg_quality.drafting.naming import is_vocabulary, may_be_negative
from airflow_gpkg_quality.drafting.observations import ColumnFacts
from airflow_gpkg_quality.findings import show

# Fewer rows than this say too little about the next delivery.
ENOUGH_ROWS = 30
# What holds for this many rows without one exception is taken to be enforced where the data is made.
MANY_ROWS = 500
# The share of the rows that must keep to a rule for which the deliveries are weaker evidence.
_MOSTLY = 0.85
_RARE = 0.02
_SPARSE = 0.1
_MOST_LISTED = 12
_PLACEHOLDERS = {-1, -99, -999, -9999, -99999, 9999, 99999, 999999, -32768, 2**31 - 1}


def draft_column(seen: list[ColumnFacts], *, is_id: bool, optional: bool, now: datetime) -> Entry:
    """Draft a column's rules from `seen`, which has its facts from each delivery that has the column."""
    entry = Entry({})
    rules, comments = entry.value, entry.comments
    if optional:
        rules["present"] = False
        comments.append("Some of the deliveries lack this column.")
    whole = ColumnFacts(seen[0].column)
    if (kinds := {facts.column.type for facts in seen}) != {"integer", "real"} and len(kinds) > 1:
        comments.append(f"The deliveries disagree on its type: {', '.join(f.column.declared for f in seen)}.")
        return entry
    for facts in seen:
        whole.merge(facts)
    kind, filled = whole.column.type, whole.rows - whole.nulls
    if whole.rows and filled <= _SPARSE * whole.rows:
        # A writer that infers its schema drops or retypes such a column. The drift rules judge that.
        rules["present"] = False
    elif kind in ("integer", "real") and not (is_id and kinds == {"integer"}):
        # One NULL or one fraction makes such a writer choose REAL, and none makes it choose INTEGER.
        rules["type"] = "real" if whole.has_fractions and kinds == {"real"} else "number"
    elif kind:
        rules["type"] = kind
    is_settled = len(seen) > 2 and whole.rows >= MANY_ROWS
    if is_id or (whole.rows >= ENOUGH_ROWS and not whole.nulls):
        rules["required"] = True if is_id or is_settled else {"mostly": _MOSTLY}
    elif 0 < whole.nulls <= _RARE * whole.rows:
        comments.append(
            f"{whole.nulls:,} of {whole.rows:,} are NULL. If that is a fault, add required: true."
        )
    named_as_id, numbers_rows = is_named_as_id(whole.column.name), any(map(is_row_number, seen))
    repeats = None if any(facts.repeats is None for facts in seen) else sum(f.repeats or 0 for f in seen)
    if is_id or (named_as_id and repeats == 0 and filled >= (ENOUGH_ROWS if numbers_rows else MANY_ROWS)):
        rules["unique"] = True
    elif named_as_id and repeats:
        comments.append(f"{repeats:,} of {filled:,} repeat another. If that is a fault, add unique: true.")
    if named_as_id and numbers_rows:
        comments.append("This seems to number the rows. If each feature keeps its number, make it id_column.")
    if filled >= ENOUGH_ROWS and not (is_id or numbers_rows):
        if kind == "text" and whole.codes:
            rules |= _code_list(whole.column.name, whole.codes, len(seen), comments)
        elif isinstance(whole.highest, datetime):
            rules |= _date_range(whole.highest, now, comments)
        elif whole.highest is not None and not named_as_id:
            rules |= _number_range(whole, filled, comments)
    if whole.unusable and "range" in rules:
        comments.append(f"FAULT: {whole.unusable:,} are infinite or not of this type, and are in no range.")
    return entry


def _code_list(name: str, codes: Counter[object], deliveries: int, comments: list[str]) -> dict[str, Any]:
    texts = sorted(code for code in codes if type(code) is str and len(code) <= 60)
    # A single value is more likely this delivery's stamp than a list.
    if len(texts) != len(codes) or not 2 <= len(texts) <= min(_MOST_LISTED, codes.total() // 10):
        return {}
    if not is_vocabulary(name, Counter({text: codes[text] for text in texts})):
        return {}
    spellings = Counter(text.strip().casefold() for text in texts)
    doubtful = [t for t in texts if codes[t] < 5 or not t.strip() or spellings[t.strip().casefold()] > 1]
    if not doubtful:
        is_complete = deliveries > 1 and min(codes.values()) >= ENOUGH_ROWS
        return {"allowed": texts if is_complete else {"value": texts, "mostly": _MOSTLY}}
    listed = ", ".join(f"{show(text)} ({codes[text]:,})" for text in doubtful)
    comments.append(f"Rare, blank or spelt two ways, so the list only warns. Check: {listed}.")
    return {"allowed": {"value": texts, "severity": "warning"}}


def _date_range(newest: datetime, now: datetime, comments: list[str]) -> dict[str, Any]:
    if newest <= now + timedelta(days=1):
        return {"range": [None, "now + 1 day"]}
    comments.append(
        f"Dates run to {newest:%Y-%m-%d}. If none should be in the future, add range: [null, now]."
    )
    return {}


def _number_range(facts: ColumnFacts, filled: int, comments: list[str]) -> dict[str, Any]:
    low, high = facts.lowest, facts.highest
    if low == high or max(abs(low), abs(high)) > 1e15:
        return {}
    others = abs(facts.total - high) / (filled - 1)
    if placeholders := [end for end in (low, high) if end in _PLACEHOLDERS]:
        comments.append(
            f"{show(placeholders[0])} may stand for an unknown value, and this range lets it pass."
        )
    elif others and high > 1000 * others:
        comments.append(
            f"The highest value, {show(high)}, is far from the rest, and this range lets it pass."
        )
    elif low < 0 < high and -low < _RARE * high:
        comments.append(
            f"Values reach down to {show(low)}. If none should be negative, start the range at 0."
        )
    # The next record can be many times the last in a long tail, and a counter or a clock outgrows its span.
    room = max((high - low) * (30 if high > 5 * others else 5), abs(low), abs(high), 1e-6)
    lowest = rounded(low - room, room, up=False)
    if low >= 0 and not may_be_negative(facts.column.name):
        lowest = max(lowest, 0)
    return {"range": [lowest, rounded(high + room, room, up=True)]}
