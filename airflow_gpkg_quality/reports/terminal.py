"""What only a terminal gets."""

import os
from collections.abc import Callable
from typing import TextIO


def use_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR")


def progress_bar(stream: TextIO) -> Callable[[str, int, int], None] | None:
    return None
