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
    """The SQL without comments, and with backticks for double quotes.

    SQLite takes a double-quoted name that matches no column for a string, so a slip would pass unseen.
    """

    def rewrite(token: re.Match[str]) -> str:
        if token["quoted"] is not None:
            return quote(token["quoted"].replace('""', '"'))
        return " " if token["comment"] else token[0]

    return _TOKEN.sub(rewrite, text).strip()


def as_query(text: str) -> str:
    """The query as it is run. SQL that cannot work on any file is refused; a missing table is not."""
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


def _text_of(token: re.Match[str]) -> str | None:
    return token[0][1:-1].replace("''", "'") if token[0].startswith("'") else None


def texts_in(query: str) -> list[str]:
    """The values that stand in single quotes."""
    return [text for token in _TOKEN.finditer(query) if (text := _text_of(token)) is not None]


def with_texts(query: str, replacements: dict[str, str]) -> str:
    """The query with other values in some of its single quotes."""

    def rewrite(token: re.Match[str]) -> str:
        text = _text_of(token)
        return "'{}'".format(replacements[text].replace("'", "''")) if text in replacements else token[0]

    return _TOKEN.sub(rewrite, query)


def fid_names(fid_column: str | None) -> str:
    """A pattern for the names under which a query returns fids, such as other_fid, fid_b, fid2 and fid:1."""
    return rf"(?:(?:\w+_)?(?:fid|rowid)(?:_\w+|\d+)?|{re.escape(fid_column or 'fid')})(?::\d+)?"


def mentions(query: str, name: str) -> bool:
    names = (
        (t["ticked"] or "").replace("``", "`") or t["boxed"] or t["word"] or ""
        for t in _TOKEN.finditer(query)
    )
    return fold(name) in map(fold, names)
