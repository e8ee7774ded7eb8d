"""What only a terminal gets: colour and a progress bar."""

import os
import shutil
import time
from collections.abc import Callable
from typing import TextIO

_QUIET_SECONDS = 0.5
_SECONDS_BETWEEN_FRAMES = 0.1
_BAR_WIDTH = 30
_CLEAR_LINE = "\r\x1b[K"


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def use_colour(stream: TextIO) -> bool:
    return _is_terminal(stream) and not os.environ.get("NO_COLOR")


def progress_bar(stream: TextIO) -> Callable[[str, int, int], None] | None:
    """Return a `progress` callback that draws a bar after half a second, and wipes it when a stage ends."""
    if not _is_terminal(stream):
        return None
    due, drawn = time.monotonic() + _QUIET_SECONDS, False

    def draw(label: str, done: int, total: int) -> None:
        nonlocal due, drawn
        if done >= total:
            stream.write(_CLEAR_LINE if drawn else "")
            drawn = False
        elif time.monotonic() >= due:
            due, drawn = time.monotonic() + _SECONDS_BETWEEN_FRAMES, True
            bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, ".")
            line = f"[{bar}] {100 * done // total:3d}% {label}"
            stream.write(_CLEAR_LINE + line[: shutil.get_terminal_size().columns - 1])
        stream.flush()

    return draw
