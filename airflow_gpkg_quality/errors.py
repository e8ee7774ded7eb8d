"""Reasons why a run could not happen. Bad data is never one of them: that is a failed record."""

import difflib
from collections.abc import Iterable


class GpkgQualityError(Exception):
    """The root of our errors. The message names the cause; the CLI prints it and exits with 2."""


class UsageError(GpkgQualityError):
    """The arguments cannot work, whatever the data."""


class ContractError(GpkgQualityError):
    """The contract cannot be understood."""


class InputError(GpkgQualityError):
    """The input is missing, is not a file, or cannot be opened."""


class InputBusyError(InputError):
    """Someone is writing the input, or changed it under us. A later try may work."""


class UnreadableError(GpkgQualityError):
    """The input is not a GeoPackage that can be read. A check reports this as `file.readable`."""


class StorageError(GpkgQualityError):
    """Something could not be read from, or written to, its address."""


class PublicationError(GpkgQualityError):
    """Nothing was published, for a reason other than the verdict."""


class LimitError(GpkgQualityError):
    """Something took more time, rows or memory than `limits` allows."""


class CannotJudge(GpkgQualityError):
    """Raised by a rule that should judge and cannot. It is recorded as errored, and blocks."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Advice for a word that is none of `choices`: the nearest, or else what there is."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if nearest := difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.55):
        return f"did you mean {by_folded[nearest[0]]!r}?"
    names = list(by_folded.values())
    return f"there is {', '.join(names[:30]) or 'none'}{', ...' if len(names) > 30 else ''}"
