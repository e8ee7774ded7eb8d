"""The full dates in the names of files and folders, by which the releases of one dataset differ."""

from __future__ import annotations

import re
from datetime import date

# 2027-01-02, 2027_01_02, 2027.01.02 or 20270102, with or without a time such as T06:00 or T060000Z.
_DATE = re.compile(
    r"(?<!\d)(?P<year>(?:19|20)\d\d)(?P<separator>[-_.]?)(?P<month>\d\d)(?P=separator)(?P<day>\d\d)"
    r"(?:T(?P<time>\d\d(?::?\d\d){1,2})Z?)?(?!\d)",
    re.ASCII,
)
_PLACEHOLDER = "{date}"
_SEPARATORS = "-_.= "


def dates_in(text: str) -> list[tuple[date, str]]:
    """Return each full date in the text, with the digits of its time of day if it has one."""
    found = ((_day(match), match["time"] or "") for match in _DATE.finditer(text))
    return [(day, time.replace(":", "")) for day, time in found if day]


def mask_dates(text: str) -> str:
    """Put a placeholder for each full date, so that all releases of a dataset give the same text."""
    return _DATE.sub(lambda match: _PLACEHOLDER if _day(match) else match[0], text)


def without_dates(name: str) -> str:
    """Remove the full dates from a name: `parcels_2027-01-02` gives `parcels`."""
    if not dates_in(name):
        return name
    return re.sub(f"[{_SEPARATORS}]?{re.escape(_PLACEHOLDER)}", "", mask_dates(name)).strip(_SEPARATORS)


def _day(match: re.Match[str]) -> date | None:
    try:
        return date(int(match["year"]), int(match["month"]), int(match["day"]))
    except ValueError:
        return None
