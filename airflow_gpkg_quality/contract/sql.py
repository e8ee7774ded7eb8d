"""SQL as a contract gives it."""

from __future__ import annotations

import re
import sqlite3
from contextlib import closing
from itertools import pairwise
from typing import Annotated

from pydantic import AfterValidator

from airflow_gpkg_quality.errors import suggest
from airflow_gpkg_quality.geopackage.identifiers import fold, quote

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))|'[^']*(?:''[^']*)*'|"(?P<quoted>[^"]*(?:""[^"]*)*)"|"""
    r"`(?P<ticked>[^`]*(?:``[^`]*)*)`|\[(?P<boxed>[^\]]*)\]|(?P<word>\w+)|\{(?P<placeholder>\w+)\}",
    re.DOTALL,
)
# What a query writes in braces for the layer that it runs on. `layer_name` is text; the rest are names.
PLACEHOLDERS = ("layer", "layer_name", "geometry", "fid")
_FUNCTION_CALL = re.compile(r"\b(ST_\w+)\s*\(|\b(REGEXP)\b", re.IGNORECASE)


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
    if unknown := placeholders_in(query).difference(PLACEHOLDERS):
        raise ValueError(f"{{{min(unknown)}}} is not known; {suggest(min(unknown), PLACEHOLDERS)}")
    _check_functions(query)
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute(
                f"EXPLAIN SELECT * FROM ({filled_in(query, dict.fromkeys(PLACEHOLDERS, 'x'))})"
            )
        except sqlite3.Error as error:
            if not str(error).startswith("no such"):
                raise ValueError(
                    f"this is not one read-only SELECT that SQLite understands: {error}"
                ) from error
    return query


def _check_functions(query: str) -> None:
    """Refuse a misspelt `ST_` function and a bad pattern, which SQLite would only meet in a file."""
    if called := functions_in(query) - {"regexp"}:
        from airflow_gpkg_quality.spatial.sql_functions import FUNCTION_NAMES

        if unknown := called.difference(map(fold, FUNCTION_NAMES)):
            raise ValueError(f"there is no function {min(unknown)}; {suggest(min(unknown), FUNCTION_NAMES)}")
    for before, token in pairwise(_TOKEN.finditer(query)):
        is_whole = not query[token.end() :].lstrip().startswith("||")
        if fold(before[0]) == "regexp" and is_whole and not query[before.end() : token.start()].strip():
            as_pattern(_text_of(token) or "")


def as_pattern(text: str) -> str:
    """Return a regular expression as it is. Raises `ValueError` if it is none."""
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"this is not a regular expression: {error}") from error
    return text


Pattern = Annotated[str, AfterValidator(as_pattern)]


def functions_in(sql: str) -> set[str]:
    """Name, in lower case, the `ST_` functions that SQL calls, and `regexp` if it uses that."""
    bare = _TOKEN.sub(lambda token: token["word"] or " ", sql)
    return {fold(call[1] or call[2]) for call in _FUNCTION_CALL.finditer(bare)}


def placeholders_in(query: str) -> set[str]:
    return {token["placeholder"] for token in _TOKEN.finditer(query) if token["placeholder"]}


def filled_in(query: str, values: dict[str, str]) -> str:
    """Put SQL in the place of each placeholder, such as `{layer}`."""
    return _TOKEN.sub(lambda token: values.get(token["placeholder"], token[0]), query)


def as_condition(text: str) -> str:
    if placeholders := placeholders_in(text):
        raise ValueError(f"{{{min(placeholders)}}} can stand in a query under sql, but not in a where")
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
