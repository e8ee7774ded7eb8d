"""Judge many texts at once by their layouts. A text's layout is the text with every ASCII digit as 0.

A column of ids, codes or times has few layouts, however many values it has.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

_AS_LAYOUT = bytes.maketrans(b"123456789", b"000000000")
_PROBED_TEXTS = 32
# By a text's first byte in UTF-8. White space beyond ASCII starts with one of these four.
_STARTS_BLANK = np.array([byte <= ord(" ") or byte in b"\xc2\xe1\xe2\xe3" for byte in range(256)])
_PLAIN_INSTANT = re.compile(r"0000-00-00([T ]00:00:00(\.0{1,6})?Z?)?")
# The days that every year's month has, by its number.
_DAYS = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, *[0] * 87], np.uint8)
_SYNTAX_BLIND_TO_DIGITS = re.compile(
    r"""(?:
        \\[^0-9NuUx]                                                   # an escape, but no code or reference
      | \[\^? (?:[A-Za-z]-[A-Za-z] | 0-9 | \\[dsw.-] | [A-Za-z_. /])++ -?\]  # a plain set: all digits or none
      | \{ [0-9]*,?[0-9]* \}                                           # a number of repeats
      | \( (?:\?: | (?!\?))                                            # a plain group
      | [^0-9\\\[{(]
    )*+""",
    re.VERBOSE,
)


def treats_digits_alike(pattern: str) -> bool:
    """Return whether a regular expression is sure to match a text exactly if it matches its layout."""
    return _SYNTAX_BLIND_TO_DIGITS.fullmatch(pattern) is not None


def _layout(text: str) -> str:
    return text.encode().translate(_AS_LAYOUT).decode()


class Layouts:
    """The layouts of one or more texts."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts

    @cached_property
    def _joined(self) -> bytes:
        return "\0".join(self._texts).encode() + b"\0"

    @cached_property
    def _ends(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.frombuffer(self._joined, np.uint8) == 0)

    @property
    def hold_nul(self) -> bool:
        return len(self._ends) > len(self._texts)

    @property
    def may_be_blank(self) -> bool:
        """Whether a text is empty, or starts with what may be white space."""
        firsts = np.frombuffer(self._joined, np.uint8)[np.r_[0, self._ends[:-1] + 1]]
        return bool(_STARTS_BLANK.take(firsts).any())

    @cached_property
    def each(self) -> list[str]:
        layouts = self._joined.translate(_AS_LAYOUT).decode().split("\0")[:-1]
        # There are more if a text holds the separator.
        return layouts if len(layouts) == len(self._texts) else list(map(_layout, self._texts))

    @cached_property
    def distinct(self) -> set[str]:
        first, count = _layout(self._texts[0]), len(self._texts)
        unit = f"{first}\0".encode()
        is_even = len(unit) * count == len(self._joined) and "\0" not in first
        return {first} if is_even and unit * count == self._joined.translate(_AS_LAYOUT) else set(self.each)

    @property
    def seem_few(self) -> bool:
        """Whether a sample has so few layouts that it pays to find them all."""
        sample = self._texts[:: len(self._texts) // _PROBED_TEXTS + 1]
        return 2 * len(set(map(_layout, sample))) <= len(sample)

    def proven_instants(self) -> NDArray[np.bool_]:
        """Return which texts are sure to be dates or datetimes. Any of the others may be one too."""
        layout, *others = self.distinct
        if others or not _PLAIN_INSTANT.fullmatch(layout):
            return np.zeros(len(self._texts), np.bool_)
        digits = np.frombuffer(self._joined, np.uint8).reshape(len(self._texts), -1) - np.uint8(ord("0"))

        def field(start: int) -> NDArray[np.uint8]:
            return np.asarray(digits[:, start] * np.uint8(10) + digits[:, start + 1])

        day = field(8)
        proven = (field(0) > 0) & (day > 0) & (day <= _DAYS.take(field(5)))
        if ":" in layout:
            proven &= (field(11) < 24) & (digits[:, 14] < 6) & (digits[:, 17] < 6)
        return proven
