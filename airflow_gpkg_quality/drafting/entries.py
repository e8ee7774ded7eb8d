"""A draft as a tree of keys with comments, and its YAML text."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

_WIDTH = 100
_LONGEST_PLAIN_KEY = 1000


@dataclass
class Entry:
    """A key with a value on one line, or with entries below it."""

    value: Any = None
    children: dict[str, Entry] = field(default_factory=dict)
    comments: list[str] = field(default_factory=list)
    # Written as a comment, for the user to switch on.
    proposed: bool = False

    def as_data(self) -> Any:
        if self.value is not None:
            return self.value
        return {key: entry.as_data() for key, entry in self.children.items() if not entry.proposed}

    def lines(self, indent: str = "") -> Iterator[str]:
        for key, entry in self.children.items():
            for comment in entry.comments:
                yield from comment_lines(comment, indent)
            value = "" if entry.children else f" {_inline(entry.as_data())}"
            name = _inline(key)
            name = name if len(name) <= _LONGEST_PLAIN_KEY else f"? {name}\n{indent}"
            yield f"{indent}{'# ' if entry.proposed else ''}{name}:{value}"
            yield from entry.lines(indent + "  ")


def comment_lines(comment: str, indent: str = "") -> list[str]:
    printable = "".join(character if character.isprintable() else " " for character in comment)
    return [f"{indent}# {line}" for line in textwrap.wrap(printable, _WIDTH - len(indent))]


class _OneLine(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Only double quotes keep a line break on one line, as an escape.
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if data.isprintable() else '"')


_OneLine.add_representer(str, _OneLine.represent_str)


def _inline(value: Any) -> str:
    text: str = yaml.dump(
        [value], Dumper=_OneLine, default_flow_style=True, width=math.inf, allow_unicode=True, sort_keys=False
    )
    return text.strip()[1:-1]


def rounded(number: float, step: float, *, up: bool) -> int | float:
    """Round up or down to a multiple of the largest power of ten that is no more than `step`."""
    digits = math.floor(math.log10(step))
    whole: int = (math.ceil if up else math.floor)(number / 10.0**digits)
    return whole * 10**digits if digits >= 0 else round(whole * 10.0**digits, -digits)
