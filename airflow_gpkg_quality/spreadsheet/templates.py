"""`{{ organisation.name }}` in a cell.

Jinja's sandbox keeps a template from reaching Python, but not from looping or growing for ever. So only the
part of the language is accepted whose work is bounded by its length: no loop, call, variable or arithmetic.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.sandbox import SandboxedEnvironment

from airflow_gpkg_quality.contract.csv_table import plain_name
from airflow_gpkg_quality.errors import suggest

LONGEST_TEXT = 20_000
_MOST_NODES = 200
_NODES = (
    *(nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const, nodes.Getattr, nodes.Getitem, nodes.Filter),
    *(nodes.If, nodes.CondExpr, nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not),
)
_FILTERS = ("default", "int", "float", "string", "lower", "upper", "title", "capitalize", "trim", "tojson")


class _Json(str):
    """Text that is JSON already."""


def _to_json(value: object) -> _Json:
    return _Json(json.dumps(_short(str(value)) if isinstance(value, str | jinja2.Undefined) else value))


def _short(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"it is longer than the limit of {LONGEST_TEXT:,} characters")
    return text


def _inside_json(value: object) -> str:
    """A quote in an organisation's name stays in its string, and cannot add a parameter."""
    return value if isinstance(value, _Json) else json.dumps(str(value))[1:-1]


class _Sandbox(SandboxedEnvironment):
    """The only attributes are an organisation's columns."""

    def __init__(self, finalize: Callable[[object], str]) -> None:
        super().__init__(undefined=jinja2.StrictUndefined, finalize=finalize, optimized=False)
        self.globals.clear()
        # Jinja's own `int` and `float` make 0 of a blank, and the rule would then be about something else.
        self.filters |= {"tojson": _to_json, "int": int, "float": float}

    def getattr(self, obj: Any, attribute: str) -> Any:
        if not isinstance(obj, dict):
            return obj if isinstance(obj, jinja2.Undefined) else self.undefined(f"there is no {attribute!r}")
        if (name := plain_name(attribute)) in obj:
            return obj[name]
        return self.undefined(f"the organisations have no column {attribute!r}; {suggest(name, obj)}")

    def getitem(self, obj: Any, argument: Any) -> Any:
        return self.getattr(obj, str(argument))


_SANDBOXES = {False: _Sandbox(str), True: _Sandbox(_inside_json)}


@lru_cache(maxsize=64)
def _compiled(text: str, is_json: bool) -> jinja2.Template:
    sandbox = _SANDBOXES[is_json]
    tree = sandbox.parse(text)
    for count, node in enumerate(tree.find_all(nodes.Node)):
        if count > _MOST_NODES:
            raise ValueError(f"it has more than {_MOST_NODES} parts, which is the limit")
        if not isinstance(node, _NODES):
            raise ValueError("a template may only fill in columns, with filters and if")
        if isinstance(node, nodes.Filter) and node.name not in _FILTERS:
            raise ValueError(f"the filter {node.name!r} is not allowed; {suggest(node.name, _FILTERS)}")
    return sandbox.from_string(tree)


def fill(text: str, organisation: Mapping[str, str] | None, *, is_json: bool = False) -> str:
    """A cell's text with the organisation's columns filled in. Raises `ValueError` with the cause."""
    if "{{" not in _short(text) and "{%" not in text:
        return text
    nobody = jinja2.StrictUndefined("the row names no organisations")
    filled = ""
    try:
        for piece in _compiled(text, is_json).generate(organisation=organisation or nobody):
            filled = _short(filled + piece)
    except (RecursionError, SyntaxError):
        raise ValueError("it is nested too deeply") from None
    except (jinja2.TemplateError, TypeError, OverflowError) as error:
        raise ValueError(str(error)) from None
    return filled
