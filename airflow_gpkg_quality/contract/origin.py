"""Validate what a contract wrote, and word its mistakes with their lines."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from airflow_gpkg_quality.contract.document import NO_BREAK_SPACE, place_of
from airflow_gpkg_quality.errors import ContractError
from airflow_gpkg_quality.storage import Address

Model = TypeVar("Model", bound=BaseModel)
Path = tuple[str | int, ...]

# How many of a contract's mistakes one error lists.
_MOST_PROBLEMS = 10
_PLAINER = {
    "missing": "{key} is missing",
    "dict_type": "expected keys with values here",
    "model_type": "expected keys with values here",
    "tuple_type": "expected a list here",
}


@dataclass(frozen=True)
class Origin:
    """A contract's document, and the address that it was loaded from."""

    document: dict[str, Any]
    address: Address

    def validate(self, model: type[Model], *path: str, read: list[Address] | None = None) -> Model:
        """Validate the part of the document at `path`. The files that it reads are added to `read`."""
        part = self.document
        for key in path:
            part = part[key]
        context = {"folder": self.address.parent, "read": [] if read is None else read}
        try:
            return model.model_validate(part, context=context)
        except ValidationError as error:
            raise self.refusal(
                ((*path, *problem["loc"]), _faulty_key(problem), _in_words(problem))
                for problem in error.errors()
            ) from None

    def refusal(self, problems: Iterable[tuple[Path, Path, str]]) -> ContractError:
        """Make the error for problems, each a path to name, further steps to its line, and a message."""
        lines: dict[str, None] = {}
        of_policy = set()
        for path, further, message in problems:
            name = place_of(self.document, path)[1]
            place = place_of(self.document, (*path, *further))[0] or self.address
            # A mistake in every_layer is met again in all that inherits it.
            if (place, message) in of_policy:
                continue
            if path[:1] == ("every_layer",):
                of_policy.add((place, message))
                name = ".".join(["every_layer", *name.split(".")[2:]])
            lines[f"{place}: {name + ': ' if name else ''}{message}"] = None
        return ContractError("\n".join(list(lines)[:_MOST_PROBLEMS]))


def _faulty_key(problem: ErrorDetails) -> Path:
    return (problem["ctx"]["key"],) if problem["type"] == "key" else ()


def _in_words(problem: ErrorDetails) -> str:
    kind, written, path = problem["type"], problem["input"], problem["loc"]
    message = problem["msg"].removeprefix("Value error, ")
    if kind in _PLAINER:
        message = _PLAINER[kind].format(key=path[-1] if path else "")
    elif written is None and kind.endswith("_type"):
        message = "this has no value; give it one, or take it out"
    elif isinstance(written, list | tuple) and kind.endswith("_type"):
        message = "expected one value here, not a list"
    elif kind == "string_type":
        # YAML reads text in braces, such as {slope}, as a key without a value.
        braces = isinstance(written, dict) and list(written.values()) == [None]
        message = "expected text here" + "; put it in single quotes" * braces
    elif message.startswith("Input should") and isinstance(written, str | int | float):
        message = f"{str(written)[:80]!r} {message.removeprefix('Input ').partition(', unable')[0]}"
    if isinstance(written, str) and NO_BREAK_SPACE.search(written):
        message += "; it holds a no-break space (U+00A0), which is not a plain one"
    return message
