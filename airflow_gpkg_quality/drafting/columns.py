"""Column rules that the deliveries support and that an ordinary next one will pass."""

from __future__ import annotations

import re
from collections import Counter
from datetime import datetime, timedelta
from typing import Any

from airflow_gpkg_quality.drafting.entries import Entry, rounded
from airflow_gpkg_quality.drafting.observations import ColumnFacts
from airflow_gpkg_quality.findings import show

# Fewer rows than this say too little about the next delivery.
ENOUGH_ROWS = 30
_RARE = 0.02
_MOST_LISTED = 12
_PLACEHOLDERS = {-1, -99, -999, -9999, -99999, 9999, 99999, 999999, -32768, 2**31 - 1}
_ID_NAME = re.compile(
    r"(^|[_\W])(id|code|ref|reference|key|no|nr)$|(uuid|guid|uprn|toid|objectid|localid|globalid|fips|geoid)$",
    re.IGNORECASE,
)


def choose_id_column(columns: dict[str, list[ColumnFacts]], deliveries: int) -> str | None:
    """The column that is most like a business id: filled and unique in each delivery, and named as one."""
    candidates = [
        name
        for name, seen in columns.items()
        if len(seen) == deliveries and _is_named_as_id(name) and all(f.repeats == 0 == f.nulls for f in seen)
    ]
    return min(candidates, key=lambda name: name.lower() != "id", default=None)


def _is_named_as_id(name: str) -> bool:
    return bool(_ID_NAME.search(re.sub(r"(?<=[a-z])(?=I[dD]$)", "_", name)))


def draft_column(seen: list[ColumnFacts], *, is_id: bool, optional: bool, now: datetime) -> Entry:
    """Draft a column's rules from `seen`, which has its facts from each delivery that has the column."""
    entry = Entry({})
    rules, comments = entry.value, entry.comments
    if optional:
        rules["present"] = False
        comments.append("Some of the deliveries lack this column.")
    kinds = {facts.column.type for facts in seen}
    if len(kinds) > 1:
        comments.append(f"The deliveries disagree on its type: {', '.join(f.column.declared for f in seen)}.")
        return entry
    whole = ColumnFacts(seen[0].column)
    for facts in seen:
        whole.merge(facts)
    kind, filled = whole.column.type, whole.rows - whole.nulls
    if kind:
        rules["type"] = kind
    if is_id or (whole.rows >= ENOUGH_ROWS and not whole.nulls):
        rules["required"] = True
    elif 0 < whole.nulls <= _RARE * whole.rows:
        comments.append(
            f"{whole.nulls:,} of {whole.rows:,} are NULL. If that is a fault, add required: true."
        )
    named_as_id = _is_named_as_id(whole.column.name)
    repeats = None if any(facts.repeats is None for facts in seen) else sum(f.repeats or 0 for f in seen)
    if is_id or (named_as_id and repeats == 0 and filled >= ENOUGH_ROWS):
        rules["unique"] = True
    elif named_as_id and repeats:
        comments.append(f"{repeats:,} of {filled:,} repeat another. If that is a fault, add unique: true.")
    if filled >= ENOUGH_ROWS and not is_id:
        if kind == "text" and whole.codes:
            rules |= _code_list(whole.codes, comments)
        elif isinstance(whole.highest, datetime):
            rules |= _date_range(whole.highest, now, comments)
        elif whole.highest is not None and not named_as_id:
            rules |= _number_range(whole, filled, comments)
    if whole.unusable and "range" in rules:
        comments.append(f"FAULT: {whole.unusable:,} are infinite or not of this type, and are in no range.")
    return entry


def _code_list(codes: Counter[object], comments: list[str]) -> dict[str, Any]:
    texts = sorted(code for code in codes if type(code) is str and len(code) <= 60)
    # One value, or dates, are more likely this delivery's stamp than a list.
    stamped = len(texts) < 2 or any(re.match(r"\d{4}-\d\d", text) for text in texts)
    if stamped or len(texts) != len(codes) or len(texts) > min(_MOST_LISTED, codes.total() // 10):
        return {}
    spellings = Counter(text.strip().casefold() for text in texts)
    doubtful = [t for t in texts if codes[t] < 5 or not t.strip() or spellings[t.strip().casefold()] > 1]
    if not doubtful:
        return {"allowed": texts}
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
    # In a long tail, such as areas, the next record can be several times the last.
    room = max(high - low, 1e-6) * (9 if high > 5 * others else 2)
    lowest = rounded(low - room, room, up=False)
    return {"range": [max(lowest, 0) if low >= 0 else lowest, rounded(high + room, room, up=True)]}
