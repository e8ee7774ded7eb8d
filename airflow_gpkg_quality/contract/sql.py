"""SQL as a contract gives it."""

from __future__ import annotations

import re
import sqlite3
from contextlib import closing

from airflow_gpkg_quality.geopackage.connection import fold, quote

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))|'[^']*(?:''[^']*)*'|"(?P<quoted>[^"]*(?:""[^"]*)*)"|"""
    r"`(?P<ticked>[^`]*(?:``[^`]*)*)`|\[(?P<boxed>[^\]]*)\]|(?P<word>\w+)",
    re.DOTALL,
)


def _strict(text: str) -> str:
    """Without comments, and with backticks for double quotes.

    SQLite takes a double-quoted name that matches no column for a string, so a slip would pass unseen.
    """

    def rewrite(token: re.Match[str]) -> str:
        if token["quoted"] is not None:
            return quote(token["quoted"].replace('""', '"'))
        return " " if token["comment"] else token[0]

    return _TOKEN.sub(rewrite, text).strip()


def as_query(text: str) -> str:
    """Refuses SQL that cannot work on any file. Whether its tables exist is the check's business."""
    query = _strict(text).rstrip("; \n")
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute(f"EXPLAIN SELECT * FROM ({query})")
        except sqlite3.Error as error:
            if not str(error).startswith("no such"):
                raise ValueError(
                    f"this is not one read-only SELECT that SQLite understands: {error}"
                ) from error
    return query


def as_condition(text: str) -> str:
    as_query(f"SELECT 1 FROM layer WHERE ({text}\n)")
    return _strict(text)


def mentions(query: str, name: str) -> bool:
    names = (
        (t["ticked"] or "").replace("``", "`") or t["boxed"] or t["word"] or ""
        for t in _TOKEN.finditer(query)
    )
    return fold(name) in map(fold, names)
