"""Make text from a file or a contract safe to show, and put counts into words."""

from __future__ import annotations

import re
from collections.abc import Sequence

# Control characters, line separators, marks that reorder text, and what is left of bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# Airflow and CI systems obey these wherever they stand in a line.
_LOG_COMMAND = re.compile(r":(?=:(?:end)?group::)|#(?=#(?:vso|teamcity)?\[)", re.IGNORECASE)


def printable(text: object, longest: int | None = None) -> str:
    """Put the text on one line, and escape whatever a terminal or a parser would act on."""
    line = str(text)
    if longest is not None and len(line) > longest:
        line = f"{line[: longest - 3]}..."
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], line)


def log_safe(text: object, longest: int = 1000) -> str:
    """Turn text from a file or a contract into one line that no terminal or log viewer acts on."""
    return _LOG_COMMAND.sub(r"\g<0> ", printable(text, longest))


def as_key(parts: Sequence[str]) -> str:
    """Word the names or values of a key: `ref` for one, and `(council, ref)` for several."""
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
